//! `--git`: each git folder of the workspace is covered by a private one, which the launcher keeps in step with it.

use super::Links;
use super::repository::Repository;
use crate::git::GitFolder;
use crate::{AbsPath, Access, Disk, Node, Origin, Policy, PolicyError, Rule, Site};

/// What the command sees of the real folder, read-only. Private folders are nested in the last two.
const SHOWN: [&str; 7] = ["commondir", "hooks", "info", "remotes", "branches", "modules", "worktrees"];

impl Policy {
    pub(super) fn add_private_git(&mut self, site: &Site, disk: &dyn Disk) -> Result<(), PolicyError> {
        let mut links = Links::new(site.os, disk);
        let Some(top) = links.repository(&site.workspace) else {
            return match site.workspace.ancestors().find_map(|folder| links.repository(&folder)) {
                Some(outer) if self.decide(&outer.own.path).access != Access::Write => Err(PolicyError::Git(format!(
                    "the workspace is only a part of the repository in {0}; pass --workspace {0}",
                    outer.work_tree
                ))),
                _ => Ok(()),
            };
        };
        if self.decide(&top.common.path).access == Access::Write {
            return Ok(());
        }
        if !points_back(&mut links, &top) {
            return Err(PolicyError::Git(format!(
                "the workspace's .git leads to {}, which does not point back at it; if the workspace has been \
                 moved, run `git worktree repair` in it",
                top.own.path
            )));
        }
        let store = links.follow_path(&site.private_folder).path.join("git");
        let (mut pending, mut covered) = (vec![top], Vec::new());
        while let Some(repository) = pending.pop() {
            let Repository { work_tree, own, common } = &repository;
            let folder = |path: &AbsPath| GitFolder {
                path: path.clone(),
                state: store.join(Site::private_folder_name(path)),
                common: common.path.clone(),
                work_tree: work_tree.clone(),
                is_checked_out: *path == own.path,
            };
            if common.path != own.path {
                self.cover(folder(&common.path), site, disk)?;
            }
            self.cover(folder(&own.path), site, disk)?;
            for place in links.submodules(work_tree) {
                let is_ours = |it: &Repository| {
                    it.own.path == it.common.path
                        && (it.own.path.starts_with(&own.path.join("modules")) || it.own.path.starts_with(&place.path))
                        && self.decide(&it.own.path).access == Access::Read
                };
                pending.extend(links.repository(&place.path).filter(|it| is_ours(it) && points_back(&mut links, it)));
            }
            covered.push(repository);
        }
        if !site.can_replace_tmp {
            self.add_git_detour(&covered, &store, &mut links, site);
        }
        Ok(())
    }

    fn cover(&mut self, folder: GitFolder, site: &Site, disk: &dyn Disk) -> Result<(), PolicyError> {
        let is_hidden = |path: &AbsPath| self.decide(path).access == Access::Deny;
        let mut read =
            ["HEAD", "config", "index", "objects", "refs", "logs"].map(|name| folder.path.join(name)).into_iter();
        if let Some(hidden) = read.find(is_hidden) {
            return Err(PolicyError::Git(format!("it needs to read {hidden}, which the profile hides")));
        }
        self.git.push(folder.clone());
        if !site.can_replace_tmp {
            return Ok(());
        }
        let mut add = |path: AbsPath, access, node| {
            if path == folder.path || self.rules.at(&path).is_none() {
                self.rules.set(Rule { path, access, origin: Origin::PrivateGit, node });
            }
        };
        add(folder.path.clone(), Access::Write, Node::Folder);
        if folder.is_common() {
            add(folder.path.join(GitFolder::REAL_OBJECTS), Access::Read, Node::Folder);
        }
        for path in SHOWN.map(|name| folder.path.join(name)) {
            match disk.node(&path) {
                Node::Missing => {}
                node => add(path, Access::Read, node),
            }
        }
        Ok(())
    }
}

/// A command may have written the work tree's `.git`, but not the folder that it names. So that folder must agree.
fn points_back(links: &mut Links<'_>, Repository { work_tree, own, common }: &Repository) -> bool {
    let dot_git = work_tree.join(".git");
    if own.path != common.path {
        let is_listed = own.path.parent() == Some(common.path.join("worktrees"));
        return is_listed && links.follow_pointer(&own.path, "gitdir", "").is_some_and(|back| back.path == dot_git);
    }
    if own.path == dot_git {
        return true;
    }
    let config = links.follow_from(own, b"config");
    let named = links.git_settings(&config).into_iter().rfind(|setting| setting.is("core", "worktree"));
    named.and_then(|it| links.follow_untrusted(&own.path, &it.value)).is_some_and(|back| back.path == *work_tree)
}
