//! Caches that are private to a workspace. The user's own are never written: the user's tools would later run what
//! a command had put there.

mod table;

use std::borrow::Cow;
use std::ffi::OsStr;

use bstr::ByteSlice;
pub use table::Planting;
use table::{CACHES, Cache};

use crate::network::Reach;
use crate::{AbsPath, Access, Disk, EnvironmentRules, Node, Origin, Os, Policy, Rule, Site};

/// The cache folder that belongs to one workspace.
#[derive(Clone, Debug)]
pub struct PrivateCaches {
    pub folder: AbsPath,
    /// What the launcher puts there before a command starts.
    pub seeds: Vec<Seed>,
}

/// A part of the user's own cache that a tool should find in the private one.
#[derive(Clone, Debug)]
pub struct Seed {
    pub source: AbsPath,
    /// Relative to the private cache folder.
    pub target: String,
    pub planting: Planting,
}

impl Policy {
    /// A policy with a private temp folder gets private caches too.
    pub(crate) fn add_caches(&mut self, rules: &EnvironmentRules, site: &Site, disk: &dyn Disk) {
        let Some(folder) = self.temp.as_ref().map(|temp| temp.stored_at.join("../cache")) else { return };
        let mut setup = Setup { policy: self, rules, site, disk, caches: PrivateCaches { folder, seeds: Vec::new() } };
        CACHES.iter().for_each(|cache| setup.add(cache));
        setup.reuse_go_modules();
        setup.reuse_gradle_dependencies();
        setup.move_maven_repository();
        let caches = setup.caches;
        let path = caches.folder.clone();
        self.rules.set(Rule { path, access: Access::Write, origin: Origin::PrivateCache, node: Node::Folder });
        self.caches = Some(caches);
    }
}

struct Setup<'a> {
    policy: &'a mut Policy,
    rules: &'a EnvironmentRules,
    site: &'a Site,
    disk: &'a dyn Disk,
    caches: PrivateCaches,
}

impl Setup<'_> {
    fn add(&mut self, cache: &Cache) {
        let private = self.caches.folder.join(cache.folder);
        let is_used = || cache.in_place_unless.is_some_and(|name| self.exists(&private.join(name)));
        let network = &self.policy.network;
        let is_offline = network.reach == Reach::Blocked && network.host_ports.is_empty();
        if cache.in_place_unless.is_some() && is_offline && !is_used() {
            return;
        }
        let users = self.users(cache.variable, cache.usual);
        if users.as_ref().is_some_and(|users| self.is_granted(users)) {
            return;
        }
        let is_wanted = cache.project_file.is_none_or(|name| self.exists(&self.site.workspace.join(name)) || is_used());
        if (cache.seeds.is_empty() && !is_wanted) || !self.set(cache.variable, private.as_bytes()) {
            return;
        }
        let Some(users) = users else { return };
        let is_above = users.parent().is_some_and(|parent| self.site.workspace.starts_with(&parent));
        for &(part, planting) in cache.seeds {
            if if planting == Planting::Config { !is_above } else { is_wanted } {
                let target = [cache.folder, "/", part].concat();
                self.caches.seeds.push(Seed { source: users.join(part), target, planting });
            }
        }
    }

    /// Go reads the download folder of another module cache as a proxy.
    fn reuse_go_modules(&mut self) {
        if !self.is_moved("GOMODCACHE") {
            return;
        }
        let in_go_path = || Some(self.users("GOPATH", "go")?.join("pkg/mod"));
        let downloads = self.site.path_variable("GOMODCACHE").or_else(in_go_path).map(|it| it.join("cache/download"));
        let Some(downloads) = downloads.filter(|it| self.exists(it)) else { return };
        // The variable would override what `go env -w` has saved.
        let saved = || {
            let settings = match self.site.os {
                Os::Linux => self.users("XDG_CONFIG_HOME", ".config"),
                Os::Macos => self.users("", "Library/Application Support"),
                Os::Windows => self.users("APPDATA", "AppData/Roaming"),
            };
            let text = self.disk.read_small(&self.site.path_variable("GOENV").or(Some(settings?.join("go/env")))?)?;
            text.lines().find_map(|line| line.strip_prefix(b"GOPROXY=")).map(Vec::from)
        };
        let others = self.current("GOPROXY").or_else(saved).unwrap_or_else(|| "https://proxy.golang.org,direct".into());
        let escape = |&byte: &u8| match byte {
            b'\\' if self.site.os == Os::Windows => "/".into(),
            b'/' | b':' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let path: String = downloads.as_bytes().iter().map(escape).collect();
        self.set("GOPROXY", &[format!("file:///{},", path.trim_start_matches('/')).into_bytes(), others].concat());
    }

    fn reuse_gradle_dependencies(&mut self) {
        let Some(users) = self.users("GRADLE_USER_HOME", ".gradle").map(|home| home.join("caches")) else { return };
        if self.is_moved("GRADLE_USER_HOME")
            && self.current("GRADLE_RO_DEP_CACHE").is_none()
            && self.exists(&users.join("modules-2"))
        {
            self.set("GRADLE_RO_DEP_CACHE", users.as_bytes());
        }
    }

    /// Maven has no variable for this, but takes options from one, and from 3.9 reads a second repository.
    fn move_maven_repository(&mut self) {
        let Some(users) = self.users("", ".m2/repository").filter(|users| !self.is_granted(users)) else { return };
        let private = self.caches.folder.join("maven");
        let mut options = self.current("MAVEN_OPTS").unwrap_or_default();
        for (property, folder) in [("maven.repo.local", private), ("maven.repo.local.tail", users)] {
            // Maven's script splits the variable at spaces, and obeys quotes only on Windows.
            let quote: &[u8] = match folder.as_bytes().iter().any(u8::is_ascii_whitespace) {
                true if self.site.os == Os::Windows => b"\"",
                true => return,
                false => b"",
            };
            options.extend([b" -D", property.as_bytes(), b"=", quote, folder.as_bytes(), quote].concat());
        }
        self.set("MAVEN_OPTS", options.trim_ascii_start());
    }

    /// The folder that the launcher's `variable` names, or else `usual` in the home folder.
    fn users(&self, variable: &str, usual: &str) -> Option<AbsPath> {
        let named = self.site.variables.get(&*self.name(variable));
        let named = named.and_then(|value| AbsPath::parse(self.site.os, value.as_encoded_bytes()));
        named.or_else(|| Some(self.site.homes.first()?.join(usual)))
    }

    /// Whether the user has made their own cache writable, and so means it to be used.
    fn is_granted(&self, users: &AbsPath) -> bool {
        self.policy.rules.deciding(users).is_some_and(|rule| rule.access == Access::Write && rule.origin.is_explicit())
    }

    fn exists(&self, path: &AbsPath) -> bool {
        !self.policy.found_missing(path) && !matches!(self.disk.node(path), Node::Missing | Node::Unknown)
    }

    fn name<'n>(&self, variable: &'n str) -> Cow<'n, OsStr> {
        if self.site.os == Os::Windows {
            Cow::Owned(variable.to_uppercase().into())
        } else {
            OsStr::new(variable).into()
        }
    }

    fn current(&self, variable: &str) -> Option<Vec<u8>> {
        let value = self.policy.variables.get(&*self.name(variable)).filter(|value| !value.is_empty())?;
        Some(value.as_encoded_bytes().into())
    }

    fn is_moved(&self, variable: &str) -> bool {
        self.current(variable).is_some_and(|value| value.starts_with(self.caches.folder.as_bytes()))
    }

    /// Sets a variable unless the user's own rules decide it. Returns whether it did.
    fn set(&mut self, variable: &str, value: &[u8]) -> bool {
        let name = self.name(variable);
        let is_free = self.rules.leaves_open(&name);
        if is_free {
            // npm reads its variables in any letter case.
            if variable.starts_with(char::is_lowercase) {
                self.policy.variables.remove(OsStr::new(&variable.to_ascii_uppercase()));
            }
            self.policy.variables.insert(name.into_owned(), value.to_os_str_lossy().into_owned());
        }
        is_free
    }
}
