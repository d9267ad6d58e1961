//! The policy as the broker tier lays it over the host's own file tree.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hedgerow_policy::{AbsPath, Access, Disk, Policy, RealDisk, Reason};
use rustix::io::Errno;

use super::resolve::identity;
use crate::GlobMatch;

/// The parts of the tree where the host's files are not simply shown as the policy says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Ordinary,
    /// `/proc`, of which the command sees its own processes and the system's facts.
    Processes,
    /// `/dev`, of which it sees a few harmless devices and its own terminals.
    Devices,
    /// Below `/dev/shm`, where it sees what it has made.
    SharedMemory,
}

/// A guarded path, or a folder above one.
#[derive(Debug)]
struct Split {
    /// The least access to anything below it.
    floor: Access,
    /// The entries that lead to a guarded path, by their names with letter case folded.
    guarded: BTreeMap<Vec<u8>, Vec<(Vec<u8>, Split)>>,
}

impl Split {
    const NONE: Self = Self { floor: Access::Write, guarded: BTreeMap::new() };

    fn add(&mut self, path: &AbsPath, floor: Access) {
        path.names().fold(self, |split, name| {
            split.floor = split.floor.min(floor);
            let folded = fold_case(name);
            if !split.guarded.contains_key(&*folded) {
                split.guarded.insert(folded.to_vec(), Vec::new());
            }
            let alike = split.guarded.get_mut(&*folded).expect("it was just added");
            let index = alike.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
                alike.push((name.to_vec(), Self::NONE));
                alike.len() - 1
            });
            &mut alike[index].1
        });
    }

    /// The entries that are spelt as `name` is, but for letter case.
    fn alike(&self, name: &[u8]) -> &[(Vec<u8>, Self)] {
        self.guarded.get(&*fold_case(name)).map_or(&[], Vec::as_slice)
    }

    fn entry(&self, name: &[u8]) -> Option<&Self> {
        self.alike(name).iter().find(|(known, _)| known == name).map(|(_, split)| split)
    }
}

#[derive(Debug)]
pub struct Layout {
    pub policy: Policy,
    /// For an inner run, which gets only what both allow.
    outer: Option<Arc<Self>>,
    root: Split,
    pins: BTreeSet<AbsPath>,
    /// What the globs matched at launch, and the folders that could not be searched for matches.
    pub matches: BTreeSet<AbsPath>,
    /// If so, any new name could be hidden.
    pub has_globs: bool,
}

impl Layout {
    pub fn new(policy: Policy, matches: &[GlobMatch], outer: Option<Arc<Self>>) -> Self {
        let mut pins = policy.pinned_folders();
        let by_path = matches.iter().filter(|found| !found.by_name_alone);
        pins.extend(by_path.flat_map(|found| policy.movable_ancestors(&found.path)));
        let matches: BTreeSet<_> = matches.iter().map(|found| found.path.clone()).collect();
        let mut root = Split::NONE;
        let narrowed = policy.boundaries().filter(|boundary| boundary.rule.access < boundary.above);
        narrowed.for_each(|boundary| root.add(&boundary.rule.path, boundary.rule.access));
        matches.iter().for_each(|path| root.add(path, Access::Deny));
        pins.iter().for_each(|path| root.add(path, Access::Read));
        for name in ["dev", "proc"] {
            root.add(&AbsPath::unix_root().join(name), Access::Deny);
        }
        let has_globs = !policy.globs.is_empty() || outer.as_ref().is_some_and(|outer| outer.has_globs);
        Self { policy, outer, root, pins, matches, has_globs }
    }

    pub fn zone(&self, path: &AbsPath) -> Zone {
        let mut names = path.names();
        let zone = match (names.next(), names.next(), names.next()) {
            (Some(b"proc"), ..) => Zone::Processes,
            (Some(b"dev"), Some(b"shm"), Some(_)) => Zone::SharedMemory,
            (Some(b"dev"), ..) => Zone::Devices,
            _ => return Zone::Ordinary,
        };
        // A rule can hide anything there, and can grant one device or one folder in /dev/shm.
        let decision = self.policy.decide(path);
        let outer_zone = self.outer.as_ref().map(|outer| outer.zone(path));
        match decision.reason {
            // An inner run's rules can only hide.
            _ if outer_zone == Some(zone) && decision.access > Access::Deny => zone,
            _ if outer_zone == Some(Zone::Ordinary) => Zone::Ordinary,
            Reason::Glob(_) => Zone::Ordinary,
            Reason::Rule(rule) if rule.path.names().count() < 2 => zone,
            Reason::Rule(_) if zone != Zone::Processes || decision.access == Access::Deny => Zone::Ordinary,
            _ => zone,
        }
    }

    pub fn access(&self, path: &AbsPath) -> Access {
        self.access_as(path, self.other_spelling(path).as_ref())
    }

    fn access_as(&self, path: &AbsPath, other_spelling: Option<&AbsPath>) -> Access {
        let access = self.policy.decide(path).access;
        let access = self.outer.as_ref().map_or(access, |outer| access.min(outer.access(path)));
        other_spelling.map_or(access, |other| access.min(self.policy.decide(other).access))
    }

    /// What Landlock may allow at `path` and everywhere below it, and what the policy allows at `path` itself.
    pub fn floor_and_access(&self, path: &AbsPath) -> (Access, Access) {
        if self.zone(path) != Zone::Ordinary || self.matches.contains(path) {
            return (Access::Deny, Access::Deny);
        }
        let other = self.other_spelling(path);
        let access = self.access_as(path, other.as_ref());
        let split = other.as_ref().unwrap_or(path).names().try_fold(&self.root, Split::entry);
        let floor = split.map_or(access, |split| split.floor.min(access));
        (self.outer.as_ref().map_or(floor, |outer| floor.min(outer.floor_and_access(path).0)), access)
    }

    /// Whether renaming or removing `path` would take a guarded path from under its rule.
    pub fn is_pinned(&self, path: &AbsPath) -> bool {
        self.pins.contains(self.other_spelling(path).as_ref().unwrap_or(path))
            || self.outer.as_ref().is_some_and(|outer| outer.is_pinned(path))
    }

    /// Where a file system ignores letter case, as a folder shared from macOS or Windows does, `.GIT` is `.git`.
    fn other_spelling(&self, path: &AbsPath) -> Option<AbsPath> {
        let (mut split, mut respelt) = (&self.root, None);
        for (depth, name) in path.names().enumerate() {
            let (mut next, now): (_, &AbsPath) = (None, respelt.as_ref().unwrap_or(path));
            let with =
                |name| now.names().take(depth).chain([name]).fold(AbsPath::unix_root(), |up, name| up.join(name));
            let mut other = None;
            for (known, below) in split.alike(name) {
                if known == name {
                    next = Some(below);
                } else if may_be_same(&with(known), &with(name)) {
                    other = Some(path.names().skip(depth + 1).fold(with(known), |up, name| up.join(name)));
                    next = Some(below);
                    break;
                }
            }
            respelt = other.or(respelt);
            let Some(next) = next else { break };
            split = next;
        }
        respelt
    }
}

fn fold_case(name: &[u8]) -> Cow<'_, [u8]> {
    match name {
        _ if !name.is_ascii() => String::from_utf8_lossy(name).to_uppercase().to_lowercase().into_bytes().into(),
        _ if name.iter().any(u8::is_ascii_uppercase) => name.to_ascii_lowercase().into(),
        _ => name.into(),
    }
}

/// While a guarded name is missing, there is no telling.
fn may_be_same(guarded: &AbsPath, given: &AbsPath) -> bool {
    let look = |path: &AbsPath| rustix::fs::lstat(path.as_bytes()).map(|status| identity(&status));
    match (look(guarded), look(given)) {
        (Err(Errno::NOENT), given) => given.is_err(),
        // Some file systems in user space give each spelling an inode number of its own.
        (Ok(ours), Ok(theirs)) => ours == theirs || !is_listed(given) || !is_listed(guarded),
        _ => false,
    }
}

fn is_listed(path: &AbsPath) -> bool {
    let names = path.parent().map(|folder| RealDisk.list(&folder)).unwrap_or_default();
    names.iter().any(|name| Some(&name[..]) == path.file_name())
}
