//! Landlock's rules: a second wall behind the mounts.
//!
//! A mask covers the file that is there at launch. If a tool outside replaces `~/.git-credentials`, or first creates
//! `~/.aws`, the new file has none. So a folder that holds a hidden path is not granted whole: its other entries are.

use hedgerow_policy::{AbsPath, Access, Boundary, Policy};

use super::Grant;

pub(super) fn plan(policy: &Policy) -> Vec<Grant> {
    let mut grants: Vec<_> = policy.network.socket_paths().map(Grant::Connect).collect();
    if policy.is_unrestricted() {
        grants.push(Grant::Write(AbsPath::unix_root()));
        return grants;
    }
    let boundaries: Vec<_> = policy.boundaries().collect();
    let split = split_folders(policy, &boundaries);
    for Boundary { rule, above } in boundaries {
        let is_split = || split.binary_search_by(|(folder, _)| folder.cmp(&rule.path)).is_ok();
        match rule.access {
            Access::Write => grants.push(Grant::Write(policy.stored_at(rule))),
            Access::Read if is_split() => grants.push(Grant::List(rule.path.clone())),
            Access::Read if above == Access::Deny => grants.push(Grant::Read(rule.path.clone())),
            _ => {}
        }
    }
    let present = split.into_iter().filter(|(folder, _)| !policy.found_missing(folder));
    grants.extend(present.map(|(folder, except)| Grant::ReadEntries { folder, except }));
    grants
}

/// Each read-only folder above a hidden path, with its entries that are hidden or lead to something hidden. Both are
/// in order, as the boundaries are.
fn split_folders(policy: &Policy, boundaries: &[Boundary<'_>]) -> Vec<(AbsPath, Vec<AbsPath>)> {
    let mut split: Vec<(AbsPath, Vec<AbsPath>)> = Vec::with_capacity(32);
    // Those that a later boundary may lie in, outermost first.
    let mut open: Vec<usize> = Vec::with_capacity(16);
    for hidden in boundaries.iter().filter(|boundary| boundary.rule.access == Access::Deny) {
        let mut entry = hidden.rule.path.clone();
        while open.pop_if(|index| !entry.starts_with(&split[*index].0)).is_some() {}
        let known = split.len();
        while let Some(folder) = entry.parent() {
            if let Some(&index) = open.last().filter(|&&index| split[index].0 == folder) {
                split[index].1.push(entry);
                break;
            }
            let is_parent = split.len() == known && policy.globs.is_empty();
            let access = if is_parent { hidden.above } else { policy.decide(&folder).access };
            if access != Access::Read {
                break;
            }
            split.push((folder.clone(), vec![entry]));
            entry = folder;
        }
        split[known..].reverse();
        open.extend(known..split.len());
    }
    split.sort_by(|(left, _), (right, _)| left.cmp(right));
    debug_assert!(split.iter().all(|(_, entries)| entries.is_sorted()));
    split
}
