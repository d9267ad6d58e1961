//! The part of the baseline that guards what a repository tells git to run or obey. It only ever narrows.

use std::collections::BTreeSet;

use super::Resolver;
use super::links::Followed;
use super::repository::Repository;
use crate::git::Setting;
use crate::{AbsPath, Access, Node, Origin, PolicyError};

impl Resolver<'_> {
    /// Guards the repository that each writable root lies in, and its submodules.
    pub(super) fn protect_repositories(&mut self, roots: &[AbsPath]) -> Result<(), PolicyError> {
        let enclosing = |root: &AbsPath| {
            std::iter::once(root.clone()).chain(root.ancestors()).find_map(|folder| self.links.repository(&folder))
        };
        let mut pending: Vec<_> = roots.iter().filter_map(enclosing).collect();
        if pending.is_empty() {
            return Ok(());
        }
        let users = self.links.user_git_configs(self.site);
        let for_all = self.protect_config_files(users)?;
        let mut seen = BTreeSet::new();
        while let Some(repository) = pending.pop() {
            if seen.insert(repository.work_tree.clone()) {
                self.protect_repository(&repository, &for_all)?;
                pending.extend(self.protect_submodules(&repository.work_tree));
            }
        }
        Ok(())
    }

    fn protect_repository(&mut self, repository: &Repository, for_all: &[Setting]) -> Result<(), PolicyError> {
        let Repository { work_tree, own, common } = repository;
        for folder in [common, own] {
            self.needed.push(folder.path.clone());
            self.narrow_unless_lifted(folder.clone(), Access::Read, Origin::ProtectedName);
        }
        let files = [(common, "config"), (own, "config.worktree")];
        let files = files.map(|(folder, name)| self.links.follow_from(folder, name.as_bytes()));
        let settings = self.protect_config_files(files.into_iter().filter(|file| file.node == Node::File).collect())?;

        let usual_hooks = self.links.follow_from(common, b"hooks");
        if usual_hooks.links.len() > common.links.len() {
            self.guard(usual_hooks.clone());
        }
        self.protect_linked_hooks(&usual_hooks);
        for setting in for_all.iter().chain(&settings) {
            if setting.is("core", "hookspath")
                && let Some(hooks) = self.links.follow_setting(work_tree, setting, self.site)
            {
                // Husky's hooks are in `.husky/_`, and each runs the script of its name in the folder above.
                if hooks.path.file_name() == Some(b"_") {
                    let scripts = self.links.follow_from(&hooks, b"..");
                    self.guard(scripts);
                }
                self.protect_linked_hooks(&hooks);
                self.guard(hooks);
            } else if setting.is("core", "fsmonitor")
                && let Some(program) =
                    self.links.follow_setting(work_tree, setting, self.site).filter(|it| it.node == Node::File)
            {
                self.guard(program);
            }
        }
        Ok(())
    }

    /// Guards `pending` and all that they include, on any condition, and returns their settings.
    fn protect_config_files(&mut self, mut pending: Vec<Followed>) -> Result<Vec<Setting>, PolicyError> {
        let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(file) = pending.pop() {
            if !seen.insert(file.path.clone()) {
                continue;
            }
            let settings = self.links.git_settings(&file);
            // Git starts from the name that it opened, which may be a link to the file.
            let names = file.links.last().map(|(link, _)| link).into_iter().chain([&file.path]);
            let bases: Vec<_> = names.filter_map(AbsPath::parent).collect();
            for include in settings.iter().filter(|it| it.is("include", "path") || it.is("includeif", "path")) {
                let mut places: Vec<_> =
                    bases.iter().filter_map(|base| self.links.follow_setting(base, include, self.site)).collect();
                if places.iter().any(|place| place.node != Node::Missing) {
                    places.retain(|place| place.node != Node::Missing);
                }
                pending.extend(places);
            }
            all.extend(settings);
            // A missing name is held with a folder, and git stops at an include that is one.
            let missing = (file.node == Node::Missing).then(|| file.path.clone());
            if let (true, Some(path)) = (self.guard(file), missing) {
                return Err(PolicyError::MissingGitInclude(path));
            }
        }
        Ok(all)
    }

    /// A hook is often a link to a script in the work tree.
    fn protect_linked_hooks(&mut self, hooks: &Followed) {
        let linked = if hooks.node == Node::Folder { self.links.linked_entries(&hooks.path) } else { Vec::new() };
        for (_, hook) in linked.into_iter().filter(|(link, _)| !link.as_bytes().ends_with(b".sample")) {
            self.guard(hook);
        }
    }

    /// `git status` runs git in each submodule, with whatever config it finds there. Returns those that are checked out.
    fn protect_submodules(&mut self, work_tree: &AbsPath) -> Vec<Repository> {
        let places = self.links.submodules(work_tree);
        if !places.is_empty() {
            // Or one command could take a submodule off the list, and the next would find it unguarded.
            let list = self.links.follow(work_tree, b".gitmodules");
            self.guard(list);
        }
        let mut checked_out = Vec::new();
        for place in places {
            let dot_git = self.links.follow_from(&place, b".git");
            if dot_git.node != Node::Missing {
                self.guard(dot_git);
                checked_out.extend(self.links.repository(&place.path));
            } else if place.node != Node::File && self.links.disk.list(&place.path).is_empty() {
                // Git fails on an empty `.git` folder, so the submodule's own folder is held.
                self.guard(place);
            }
        }
        checked_out
    }

    /// Returns whether `found` was writable until now.
    fn guard(&mut self, found: Followed) -> bool {
        self.narrow_unless_lifted(found, Access::Read, Origin::GitSetting)
    }
}
