//! The private temp folder.

use std::collections::BTreeSet;
use std::ffi::OsString;

use bstr::ByteSlice;

use super::Resolver;
use crate::{AbsPath, Access, Node, Origin, Os, PrivateTemp, Rule, Site, Variables};

pub(super) fn slash_tmp() -> AbsPath {
    AbsPath::unix_root().join("tmp")
}

/// Unix tools also read the last two when they are set.
const VARIABLES: [&str; 3] = ["TMPDIR", "TEMP", "TMP"];

pub(super) fn is_variable(name: &OsString) -> bool {
    VARIABLES.iter().any(|variable| name == variable)
}

/// What `:tmpdir` means.
pub(super) fn of_launcher(site: &Site) -> Vec<AbsPath> {
    variable_names(site.os).iter().filter_map(|name| site.path_variable(name)).collect()
}

impl PrivateTemp {
    /// Points the variables that tools read at this folder.
    pub(super) fn name_in(&self, variables: &mut Variables, site: &Site) {
        let is_read = |name: &&str| variable_names(site.os).contains(name) || site.path_variable(name).is_some();
        for name in VARIABLES.into_iter().filter(is_read) {
            variables.insert(name.into(), self.seen_at.as_bytes().to_os_str_lossy().into_owned());
        }
    }
}

/// The variables that name the temp folder.
fn variable_names(os: Os) -> &'static [&'static str] {
    if os == Os::Windows { &["TEMP", "TMP"] } else { &["TMPDIR"] }
}

impl Resolver<'_> {
    pub(super) fn add_private_temp(&mut self) -> PrivateTemp {
        let stored_at = self.links.follow_path(&self.site.private_folder).path.join("tmp");
        let seen_at = self.replace_slash_tmp().unwrap_or_else(|| stored_at.clone());
        self.rules.set(Rule {
            path: seen_at.clone(),
            access: Access::Write,
            origin: Origin::PrivateTemp,
            node: Node::Folder,
        });
        PrivateTemp { stored_at, seen_at }
    }

    /// Clears `/tmp` for the private folder, unless the profile means the host's. Entries of the host's `/tmp` that
    /// hold something the command needs stay as they are, so that a workspace there works like any other.
    fn replace_slash_tmp(&mut self) -> Option<AbsPath> {
        let tmp = self.site.can_replace_tmp.then(|| self.links.follow_path(&slash_tmp()))?;
        let means_host = self.rules.at(&tmp.path).is_some() || self.rules.access(&tmp.path) == Access::Write;
        if means_host || tmp.node != Node::Folder || self.needed.contains(&tmp.path) {
            return None;
        }
        let tmp = tmp.path;
        let mut needed = std::mem::take(&mut self.needed);
        needed.extend(self.site.homes.iter().chain(&self.site.needed_paths).cloned());
        needed.extend(self.rules.rules_in(&tmp).filter(|rule| rule.origin.is_explicit()).map(|rule| rule.path.clone()));
        let entry_of_tmp = |path: &AbsPath| Some(tmp.join(tmp.split(path.strip_prefix(&tmp)?).next()?));
        let kept: BTreeSet<_> = needed.iter().filter_map(entry_of_tmp).collect();

        self.rules.keep_entries(&tmp, &kept);
        for path in kept {
            let node = self.links.node(&path);
            let slot = self.rules.slot(&path);
            if slot.rule.is_none() && node != Node::Missing {
                *slot.rule = Some(Rule { path, access: slot.access, origin: Origin::HostTemp, node });
            }
        }
        Some(tmp)
    }
}
