//! From symbolic entries to real paths and anchored globs.

use super::Resolver;
use super::links::Followed;
use crate::context::Listed;
use crate::{AbsPath, Access, DenyGlob, Entry, EntryPath, Node, Os, PolicyError, Site, Special, printable};

/// Half of the mounts that Linux allows in one namespace by default.
const ENTRY_LIMIT: usize = 50_000;
/// Compiling more than this takes longer than a command should wait.
const GLOB_LIMIT: usize = 2_000;

/// Where entries lead.
#[derive(Default)]
pub(super) struct Located<'e> {
    /// Each entry with each real path that it names.
    pub targets: Vec<(&'e Entry, Followed)>,
    /// The folder where each of the resolver's globs starts.
    pub glob_bases: Vec<(&'e Entry, Followed)>,
}

impl Resolver<'_> {
    pub(super) fn locate<'e>(&mut self, entries: &'e [Entry]) -> Result<Located<'e>, PolicyError> {
        let copies = |entry: &Entry| match &entry.path {
            EntryPath::Special(Special::WorkspaceRoots { .. }) => self.roots.len(),
            EntryPath::Glob(glob) if glob.starts_with(EntryPath::EACH_ROOT) => self.roots.len(),
            _ => 1,
        };
        let globs = entries.iter().filter(|entry| matches!(entry.path, EntryPath::Glob(_))).map(copies).sum();
        for (kind, count, limit) in
            [("entries", entries.iter().map(copies).sum(), ENTRY_LIMIT), ("globs", globs, GLOB_LIMIT)]
        {
            if count > limit {
                return Err(PolicyError::TooMany { kind, count, limit });
            }
        }
        let mut located = Located::default();
        for entry in entries {
            entry.validate()?;
            let targets = match &entry.path {
                EntryPath::Glob(glob) => self.add_glob(entry, glob, &mut located)?,
                _ => self.expand(entry)?,
            };
            self.listing.extend((entry.path == Special::PrivateTemp.into()).then_some(Listed::PrivateTemp));
            for at in targets.into_iter().filter(|at| !(entry.skip_if_missing && at.node == Node::Missing)) {
                self.listing.push(match &entry.path {
                    EntryPath::Special(Special::WorkspaceRoots { .. }) => Listed::Path(at.path.clone()),
                    EntryPath::Special(special) => Listed::Special(special.clone(), at.path.clone()),
                    _ => Listed::Path(at.path.clone()),
                });
                located.targets.push((entry, at));
            }
        }
        Ok(located)
    }

    /// Returns the plain paths that `glob` names.
    fn add_glob<'e>(
        &mut self,
        entry: &'e Entry,
        glob: &str,
        located: &mut Located<'e>,
    ) -> Result<Vec<Followed>, PolicyError> {
        let mut plain = Vec::new();
        for (base, pattern) in self.anchor(glob)? {
            if pattern.is_empty() {
                plain.push(base);
                continue;
            }
            // Names such as `app/[id]` are real, and do not match themselves as globs.
            let literal = pattern.contains(['[', '{', '\\']).then(|| self.links.follow_from(&base, pattern.as_bytes()));
            plain.extend(literal.filter(|literal| !matches!(literal.node, Node::Missing | Node::Unknown)));
            let glob = DenyGlob { base: base.path.clone(), pattern, origin: entry.origin.clone() };
            self.listing.push(Listed::Glob(glob.clone()));
            self.globs.push(glob);
            located.glob_bases.push((entry, base));
        }
        Ok(plain)
    }

    /// The real paths that a non-glob entry names.
    fn expand(&mut self, entry: &Entry) -> Result<Vec<Followed>, PolicyError> {
        let site = self.site;
        let paths = match &entry.path {
            EntryPath::Path(text) => return Ok(vec![self.follow_text(text)?]),
            EntryPath::Glob(pattern) => return Err(PolicyError::GrantingGlob(pattern.clone())),
            EntryPath::Special(Special::WorkspaceRoots { subpath }) => {
                let subpath = subpath.as_deref().unwrap_or_default().as_bytes();
                return Ok(self.roots.iter().map(|root| self.links.follow(root, subpath)).collect());
            }
            EntryPath::Special(Special::Root) => roots(site),
            EntryPath::Special(Special::Minimal) => super::minimal::folders(site),
            EntryPath::Special(Special::Tmpdir) => super::temp::of_launcher(site),
            EntryPath::Special(Special::SlashTmp) if site.os != Os::Windows => vec![super::temp::slash_tmp()],
            // Ignoring an unknown name is safe only where it would have granted something.
            EntryPath::Special(Special::Unknown { name, .. }) if entry.access == Access::Deny => {
                return Err(PolicyError::BadPath(printable(name)));
            }
            EntryPath::Special(Special::SlashTmp | Special::PrivateTemp | Special::Unknown { .. }) => Vec::new(),
        };
        let optional = entry.path == Special::Minimal.into();
        let followed = paths.iter().map(|path| self.links.follow_path(path));
        Ok(followed.filter(|followed| !optional || followed.node != Node::Missing).collect())
    }

    /// Follows a path as users write it: absolute, from `~`, or from the workspace.
    pub(super) fn follow_text(&mut self, text: &str) -> Result<Followed, PolicyError> {
        if text.contains('\0') {
            return Err(PolicyError::BadPath(text.to_owned()));
        }
        let separator = |character| character == '/' || (character == '\\' && self.site.os == Os::Windows);
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(separator) => {
                let home = self.site.homes.first().ok_or_else(|| PolicyError::NoHome(text.to_owned()))?;
                Ok(self.links.follow(&home.root(), &[home.as_bytes(), rest.as_bytes()].concat()))
            }
            // On Windows, a leading separator means the root of the current drive.
            _ if text.starts_with(separator) => Ok(self.links.follow(&self.site.workspace.root(), text.as_bytes())),
            _ => Ok(self.links.follow(&self.site.workspace, text.as_bytes())),
        }
    }

    /// Splits a glob into the real folder where it starts and the pattern below that, which is empty if there is none.
    fn anchor(&mut self, glob: &str) -> Result<Vec<(Followed, String)>, PolicyError> {
        let each_root = glob.strip_prefix(EntryPath::EACH_ROOT);
        let mut text = each_root.unwrap_or(glob).to_owned();
        if self.site.os == Os::Windows {
            text = text.strip_prefix(r"\\?\").unwrap_or(&text).replace('\\', "/");
        }
        // A workspace's own name is literal even if it has glob characters in it.
        let in_root =
            |root: &&AbsPath| text.as_bytes().strip_prefix(root.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"));
        let mut literal_len =
            self.roots.iter().filter(in_root).map(|root| root.as_bytes().len() + 1).max().unwrap_or(0);
        let is_literal = |name: &&str| !EntryPath::looks_like_glob(name) && !name.contains('\\');
        literal_len += text[literal_len..].split_inclusive('/').take_while(is_literal).map(str::len).sum::<usize>();
        let (literal, pattern) = text.split_at(literal_len);
        let names: Vec<_> = pattern.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if names.contains(&"..") {
            return Err(PolicyError::BadGlob {
                pattern: glob.to_owned(),
                cause: "`..` cannot follow a wildcard".into(),
            });
        }
        let bases = match each_root {
            Some(_) => self.roots.iter().map(|root| self.links.follow(root, literal.as_bytes())).collect(),
            None => vec![self.follow_text(literal)?],
        };
        Ok(bases.into_iter().map(|base| (base, names.join("/"))).collect())
    }
}

/// On Windows it is every drive letter, in use or not: asking about a share that has gone can take many seconds.
fn roots(site: &Site) -> Vec<AbsPath> {
    let own = site.workspace.root();
    let drives = (b'A'..=b'Z').filter_map(|letter| AbsPath::parse(site.os, [letter, b':', b'\\']));
    [own.clone()].into_iter().chain(drives.filter(|drive| *drive != own)).collect()
}
