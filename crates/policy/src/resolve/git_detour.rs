//! `--git` where nothing can be mounted: the private folders are writable where they are stored.

use bstr::ByteSlice;
use globset::GlobBuilder;

use super::Links;
use super::repository::Repository;
use crate::git::{Detour, Setting, spelling};
use crate::{AbsPath, Access, Node, Origin, Os, Policy, Rule, Site};

impl Policy {
    /// The private folders are already listed, and `store` holds them.
    pub(super) fn add_git_detour(
        &mut self,
        covered: &[Repository],
        store: &AbsPath,
        links: &mut Links<'_>,
        site: &Site,
    ) {
        let programs = store.join("bin");
        let private = self.git.iter().map(|folder| (folder.private(), Access::Write));
        for (path, access) in private.chain([(programs.clone(), Access::Read)]) {
            self.rules.set(Rule { path, access, origin: Origin::PrivateGit, node: Node::Folder });
        }
        self.put_first_on_path(&programs);
        let includes = covered.iter().map(|it| (it.common.path.clone(), lost_includes(it, links, site))).collect();
        self.git_detour = Some(Detour { programs, includes });
    }

    fn put_first_on_path(&mut self, programs: &AbsPath) {
        let is_windows = self.os == Os::Windows;
        let (separator, usual) = if is_windows { (b";", "") } else { (b":", "/usr/bin:/bin") };
        let search = self.variables.entry("PATH".into()).or_insert_with(|| usual.into());
        *search = [programs.as_bytes(), separator, search.as_encoded_bytes()].concat().to_os_str_lossy().into_owned();
        // Agents run commands in login shells, which set `PATH` anew. Bash expands this value.
        let start_up = spelling(&programs.join(Detour::START_UP));
        if start_up.find_byteset("$`\\").is_none() {
            self.variables.entry("BASH_ENV".into()).or_insert(start_up.to_os_str_lossy().into_owned());
        }
        if is_windows {
            return;
        }
        // Zsh has no such file, so ours stand in for the user's, and read those.
        let ours = programs.as_bytes().to_os_str_lossy().into_owned();
        let users = self.variables.insert("ZDOTDIR".into(), ours).unwrap_or_default();
        // In a run within a run, the outer one has noted the user's.
        self.variables.entry("HEDGEROW_ZDOTDIR".into()).or_insert(users);
    }
}

fn lost_includes(repository: &Repository, links: &mut Links<'_>, site: &Site) -> Vec<AbsPath> {
    let (mut includes, own) = (Vec::new(), &repository.own.path);
    let own_config = links.follow_from(&repository.common, b"config");
    for file in links.user_git_configs(site).into_iter().chain([own_config.clone()]) {
        let Some(base) = file.links.last().map_or(&file.path, |(link, _)| link).parent() else { continue };
        for setting in links.git_settings(&file) {
            let is_moved = setting.is("include", "path") && file.path == own_config.path;
            if is_moved || (setting.is("includeif", "path") && holds_for(&setting, own, &base, site)) {
                includes.extend(links.follow_setting(&base, &setting, site).map(|found| found.path));
            }
        }
    }
    includes
}

/// Whether the condition is a `gitdir` pattern that matches `git_folder`. It is in a file in `base`.
fn holds_for(include: &Setting, git_folder: &AbsPath, base: &AbsPath, site: &Site) -> bool {
    let condition = include.subsection.to_str_lossy();
    let Some((kind @ ("gitdir" | "gitdir/i"), pattern)) = condition.split_once(':') else { return false };
    let literal = |folder: &AbsPath| globset::escape(&spelling(folder).to_str_lossy());
    let start = match pattern.split_once('/') {
        Some(("~", rest)) => format!("{}/{rest}", site.homes.first().map(literal).unwrap_or_default()),
        Some((".", rest)) => format!("{}/{rest}", literal(base)),
        _ if AbsPath::parse(site.os, pattern).is_some() => pattern.to_owned(),
        _ => format!("**/{pattern}"),
    };
    let whole = if start.ends_with('/') { start + "**" } else { start };
    let glob = GlobBuilder::new(&whole).literal_separator(true).case_insensitive(kind == "gitdir/i").build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(spelling(git_folder).to_path_lossy()))
}
