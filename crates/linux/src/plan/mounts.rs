//! One mount for each place where the access changes.

use hedgerow_policy::{AbsPath, Access, Node, Policy, Rule};

use super::{GlobMatch, Mount, Place, Source, may_need_reserving};

/// What [`Source::Dev`] provides itself. A rule cannot swap these for the host's.
const OWN_DEVICES: [&str; 10] =
    ["null", "zero", "full", "random", "urandom", "tty", "console", "ptmx", "pts", "mqueue"];

/// A little more than the default profile has.
const USUAL_RULES: usize = 100;

pub(super) fn plan(policy: &Policy, matches: &[GlobMatch], replaced: &[(AbsPath, String)]) -> Vec<Mount> {
    let root = AbsPath::unix_root();
    let (dev, proc, shm) = (root.join("dev"), root.join("proc"), root.join("dev/shm"));
    let mut wanted: Vec<(&AbsPath, Source, &Node)> = Vec::with_capacity(USUAL_RULES + replaced.len() + matches.len());
    let is_own_device =
        |path: &AbsPath| *path == dev || OWN_DEVICES.iter().any(|name| path.starts_with(&dev.join(name)));
    let is_in_force = |rule: &&Rule| {
        rule.access == Access::Deny || policy.globs.is_empty() || policy.decide(&rule.path).access == rule.access
    };
    for rule in policy.rules().filter(|rule| !rule.path.is_root()).filter(is_in_force) {
        let in_dev = || rule.path.starts_with(&dev) && !rule.path.starts_with(&shm);
        let source = match rule.access {
            Access::Deny => Source::Mask { stand_in: rule.stand_in().map(String::from), holds_mounts: false },
            _ if rule.path.starts_with(&proc) || (in_dev() && is_own_device(&rule.path)) => continue,
            Access::Write if in_dev() => Source::Device,
            access => Source::Host { path: policy.stored_at(rule), writable: access == Access::Write },
        };
        wanted.push((&rule.path, source, &rule.node));
    }
    for (path, source) in [(&dev, Source::Dev), (&shm, Source::Memory), (&proc, Source::Proc)] {
        wanted.insert(wanted.partition_point(|(ruled, ..)| *ruled < path), (path, source, &Node::Folder));
    }
    if !(replaced.is_empty() && matches.is_empty()) {
        let texts = replaced.iter().map(|(path, text)| (path, Some(text.clone())));
        for (path, stand_in) in texts.chain(matches.iter().map(|found| (&found.path, None))) {
            wanted.push((path, Source::Mask { stand_in, holds_mounts: false }, &Node::File));
        }
        wanted.retain(|(path, ..)| !is_below_match(path, matches));
        wanted.sort_by_key(|(path, ..)| *path);
    }
    // Of two for one path, the later stays. A match may be another run's placeholder, so it must still be reserved.
    wanted.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        if is_same {
            std::mem::swap(later, earlier);
            earlier.2 = if may_need_reserving(later.2) { &Node::Folder } else { earlier.2 };
        }
        is_same
    });
    nest(policy.decide(&root).access, wanted)
}

/// `matches` is sorted, and none lies below another.
fn is_below_match(path: &AbsPath, matches: &[GlobMatch]) -> bool {
    let before = &matches[..matches.partition_point(|found| found.path < *path)];
    before.last().is_some_and(|found| path.starts_with(&found.path))
}

/// Works out what each mount lies in, and drops those that would change nothing there.
fn nest(root: Access, wanted: Vec<(&AbsPath, Source, &Node)>) -> Vec<Mount> {
    let mut mounts: Vec<Mount> = Vec::with_capacity(wanted.len());
    let mut enclosing: Vec<usize> = Vec::new();
    for (target, source, node) in wanted {
        while enclosing.pop_if(|index| !target.starts_with(&mounts[*index].target)).is_some() {}
        let parent = enclosing.last().map(|&index| &mut mounts[index]);
        // How much of the host's own file at `target` shows without this mount.
        let shown = match parent.as_deref() {
            None => root,
            Some(Mount { source: Source::Host { path, writable: true }, target, .. }) if path == target => {
                Access::Write
            }
            Some(Mount { source: Source::Host { writable: false, .. } | Source::Proc | Source::Device, .. }) => {
                Access::Read
            }
            Some(_) => Access::Deny,
        };
        let is_hidden =
            parent.as_deref().map_or(root == Access::Deny, |parent| matches!(parent.source, Source::Mask { .. }));
        let changes_nothing = match &source {
            Source::Mask { .. } => is_hidden,
            Source::Host { path, writable } => {
                path == target && shown == if *writable { Access::Write } else { Access::Read }
            }
            _ => false,
        };
        if changes_nothing {
            continue;
        }
        let place = match shown {
            Access::Deny => Place::Ours,
            Access::Read if *node == Node::Missing => Place::Absent,
            Access::Read => Place::ReadOnly,
            Access::Write if matches!(source, Source::Dev | Source::Proc) || !may_need_reserving(node) => {
                Place::Writable
            }
            Access::Write if matches!(source, Source::Host { writable: true, .. }) => Place::Writable,
            Access::Write => Place::Reserved,
        };
        if let Some(Mount { source: Source::Mask { holds_mounts, .. }, .. }) = parent {
            *holds_mounts = true;
        }
        enclosing.push(mounts.len());
        mounts.push(Mount { target: target.clone(), source, place });
    }
    mounts
}
