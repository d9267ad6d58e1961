//! What every profile that restricts writes gets: hidden secrets and protected names. It only ever narrows.

use super::links::Followed;
use super::{Resolver, secrets};
use crate::rule_tree::Slot;
use crate::{AbsPath, Access, Node, Origin, PolicyError, Rule};

/// Other tools run what these hold, so a missing one must not be created either.
const ALWAYS_PROTECTED: [&str; 5] = [".git", ".codex", ".agents", ".claude", ".hedgerow"];
const PROTECTED_IF_PRESENT: [&str; 3] = [".mcp.json", ".vscode", ".envrc"];
/// Asking about this many names takes as long as listing a usual folder.
const WORTH_A_LISTING: usize = 16;

/// Whether an entry of a writable root would be read-only.
pub(crate) fn is_protected_name(name: &[u8], exists: bool) -> bool {
    ALWAYS_PROTECTED.iter().chain(PROTECTED_IF_PRESENT.iter().filter(|_| exists)).any(|known| known.as_bytes() == name)
}

impl Resolver<'_> {
    pub(super) fn hide_secrets(&mut self) {
        let site = self.site;
        self.rules
            .reserve(site.homes.len() * secrets::in_home(site.os).iter().map(|(_, list)| list.len()).sum::<usize>());
        for home in &site.homes {
            let home = self.links.follow_path(home).path;
            for (folder, list) in secrets::in_home(site.os) {
                self.hide_all(&home.join(folder), list);
            }
            self.hide_ssh_keys(&home);
        }
        for (variable, list) in secrets::MOVED_BY_VARIABLE {
            for path in site.path_list_variable(variable) {
                self.hide_all(&path, list);
            }
        }
    }

    fn hide_all(&mut self, base: &AbsPath, list: &[&str]) {
        let base = self.links.follow_path(base);
        // A launch on Linux lists these folders anyway, so a very large one costs it nothing new.
        if base.node == Node::Folder && list.len() >= WORTH_A_LISTING {
            self.links.list_ahead(&base.path);
        }
        for secret in self.links.follow_all(&base, list) {
            self.hide(secret);
        }
    }

    fn hide(&mut self, secret: Followed) -> bool {
        // People link such files to /dev/null; and a writable home must not fill up with reserved names.
        let is_missing = secret.node == Node::Missing;
        let would_be_reserved = |access| is_missing && access == Access::Write;
        if secret.node == Node::Special
            || (!secret.links.is_empty() && would_be_reserved(self.rules.access(&secret.path)))
        {
            return false;
        }
        self.narrow_if(secret, Access::Deny, Origin::Secret, |slot| !would_be_reserved(slot.access) && !is_lifted(slot))
    }

    fn hide_ssh_keys(&mut self, home: &AbsPath) {
        let ssh = self.links.follow(home, b".ssh");
        let (folder, is_folder) = (ssh.path.clone(), ssh.node == Node::Folder);
        if !self.hide(ssh) || !is_folder {
            return;
        }
        for (path, node) in self.links.links_and(&folder, secrets::is_public_in_ssh) {
            let name = path.file_name().unwrap_or_default();
            if secrets::is_public_in_ssh(name) && matches!(node, Node::File | Node::Link(_)) {
                if self.rules.at(&path).is_none() {
                    self.rules.set(Rule { path, access: Access::Read, origin: Origin::PublicPartOfSecret, node });
                }
            } else if matches!(node, Node::Link(_)) {
                let key = self.links.follow(&folder, name);
                self.hide(key);
            }
        }
    }

    pub(super) fn writable_roots(&self) -> Vec<AbsPath> {
        let is_root =
            |rule: &&Rule| rule.access == Access::Write && rule.node == Node::Folder && rule.origin.is_explicit();
        self.rules.rules().filter(is_root).map(|rule| rule.path.clone()).collect()
    }

    pub(super) fn protect_names(&mut self, roots: &[AbsPath]) -> Result<(), PolicyError> {
        for root in roots {
            for name in ALWAYS_PROTECTED.iter().chain(&PROTECTED_IF_PRESENT) {
                let found = self.links.follow(root, name.as_bytes());
                if found.node != Node::Missing || !found.links.is_empty() || ALWAYS_PROTECTED.contains(name) {
                    self.protect_with_linked_entries(found);
                }
            }
        }
        self.protect_repositories(roots)
    }

    /// A `settings.json` that is a link into the workspace is obeyed just the same.
    fn protect_with_linked_entries(&mut self, found: Followed) {
        let folder = (found.node == Node::Folder).then(|| found.path.clone());
        if let (true, Some(folder)) = (self.narrow_unless_lifted(found, Access::Read, Origin::ProtectedName), folder) {
            for (_, entry) in self.links.linked_entries(&folder) {
                self.narrow_unless_lifted(entry, Access::Read, Origin::ProtectedName);
            }
        }
    }

    /// Unlike the rest of the baseline, no entry lifts this.
    pub(super) fn protect_own_files(&mut self) {
        let site = self.site;
        let own = site.own_paths.iter().map(|path| (path, Access::Read));
        for (path, access) in own.chain([(&site.private_root, Access::Deny)]) {
            let mut found = self.links.follow_path(path);
            if access == Access::Deny {
                // The launcher makes it before it starts a command.
                found.node = Node::Folder;
            }
            let writable = self.rules.rules_in(&found.path).filter(|rule| rule.access == Access::Write);
            for rule in writable.cloned().collect::<Vec<_>>() {
                self.rules.set(Rule { access, origin: Origin::Hedgerow, ..rule });
            }
            self.narrow(found, access, Origin::Hedgerow);
        }
    }

    pub(super) fn narrow_unless_lifted(&mut self, found: Followed, access: Access, origin: Origin) -> bool {
        self.narrow_if(found, access, origin, |slot| !is_lifted(slot))
    }
}

/// An explicit entry for the very same path lifts the baseline there.
fn is_lifted(slot: &Slot<'_>) -> bool {
    slot.rule.as_ref().is_some_and(|rule| rule.origin.is_explicit())
}
