//! Landlock's rules in the broker tier.
//!
//! Landlock cannot take a right away lower down, so a folder above a guarded path is not granted whole: the entries
//! that it has at launch are. What the kernel allows is therefore never more than the policy does.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hedgerow_policy::{AbsPath, Access};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, Stat, fcntl_getfl, fstat, openat};
use rustix::io::{Errno, Result};

use super::layout::Layout;
use super::resolve::{HANDLE, identity, kind_of, open_directly};
use super::spares::Spares;
use crate::entries;
use crate::launch::ruleset::{Rights, Ruleset, unless_unreachable};
use crate::launch::stamps::Held;
use crate::launch::terminal::standard_streams;

const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];

type Note<'a> = &'a mut dyn FnMut(&AbsPath, Held);

/// What the command's Landlock rules allow. A rule belongs to an inode, so a path keeps it only while it leads there.
#[derive(Debug, Default)]
pub struct Granted {
    folders: HashMap<Vec<u8>, ((u64, u64), Access)>,
    files: HashMap<(u64, u64), Access>,
    pub spares: Spares,
}

/// Follows no link.
fn handle(path: &[u8]) -> Result<OwnedFd> {
    match open_directly(CWD, path, false, ResolveFlags::NO_SYMLINKS) {
        // An outer broker refuses `openat2`.
        Err(Errno::NOSYS) => {}
        opened => return opened,
    }
    let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
    names.try_fold(entry_of(CWD, b"/")?, entry_of)
}

fn entry_of(folder: impl AsFd, name: &[u8]) -> Result<OwnedFd> {
    openat(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())
}

fn rights(access: Access) -> Rights {
    if access == Access::Write { Rights::WRITE } else { Rights::READ }
}

/// The rules for init, and so for the broker: a second wall, should it ever be talked into something.
pub fn for_broker(layout: &Layout, ruleset: &Ruleset) -> Result<()> {
    let allow = |path: &[u8], rights| unless_unreachable(handle(path).and_then(|at| ruleset.allow(at, rights)));
    let writes_all = layout.access(&AbsPath::unix_root()) == Access::Write;
    allow(b"/", if writes_all { Rights::WRITE } else { Rights::READ_AND_LINK })?;
    allow(b"/proc", Rights::WRITE_CONTENT)?;
    allow(b"/dev", Rights::WRITE_CONTENT)?;
    allow(b"/dev/shm", Rights::WRITE)?;
    // `mq_open` does not go by this path, but only a rule on this file system lets it through.
    allow(b"/dev/mqueue", Rights::WRITE)?;
    for boundary in layout.policy.boundaries().filter(|boundary| boundary.rule.access == Access::Write) {
        allow(boundary.rule.path.as_bytes(), Rights::WRITE)?;
    }
    allow_streams(ruleset)
}

/// The standard streams, which the command may open again, as `/dev/stdout` does, whatever their paths.
fn streams() -> impl Iterator<Item = (BorrowedFd<'static>, Stat, Access)> {
    standard_streams().into_iter().filter_map(|stream| {
        let is_read_only = fcntl_getfl(stream).ok()? & OFlags::ACCMODE == OFlags::RDONLY;
        let status = fstat(stream).ok().filter(|status| !kind_of(status).is_dir())?;
        Some((stream, status, if is_read_only { Access::Read } else { Access::Write }))
    })
}

pub fn stream_identities() -> Vec<((u64, u64), Access)> {
    streams().map(|(_, status, access)| (identity(&status), access)).collect()
}

fn allow_streams(ruleset: &Ruleset) -> Result<()> {
    streams().try_for_each(|(stream, status, access)| {
        unless_unreachable(ruleset.allow_known(stream, &status, rights(access)))
    })
}

/// Links are followed, since `/dev/ptmx` is one in containers.
fn devices() -> impl Iterator<Item = (OwnedFd, Stat)> {
    let open = |name| rustix::fs::open(format!("/dev/{name}"), HANDLE, Mode::empty());
    DEVICES.into_iter().flat_map(open).flat_map(|device| fstat(&device).map(|status| (device, status)))
}

impl Granted {
    pub fn devices_only() -> Self {
        let mut granted = Self::default();
        devices().for_each(|(_, status)| granted.add_file(&status, Access::Write));
        granted
    }

    /// `note` gets each file that the rules depend on, before it is used.
    pub fn for_command(layout: &Layout, ruleset: &Ruleset, note: Note<'_>) -> Result<Self> {
        let mut granted = Self::default();
        let widened = layout.policy.boundaries().filter(|boundary| boundary.rule.access > boundary.above);
        let starts: HashSet<_> =
            widened.map(|boundary| boundary.rule.path.clone()).chain([AbsPath::unix_root()]).collect();
        for path in &starts {
            note(path, Held::Itself);
            let Ok(place) = handle(path.as_bytes()) else { continue };
            if layout.floor_and_access(path) == (Access::Deny, Access::Write) {
                granted.spares.stock(&place, ruleset)?;
            }
            granted.add(layout, ruleset, place, path, Access::Deny, note)?;
        }
        for (device, status) in devices() {
            unless_unreachable(ruleset.allow_known(device, &status, Rights::WRITE_CONTENT))?;
            granted.add_file(&status, Access::Write);
        }
        allow_streams(ruleset)?;
        Ok(granted)
    }

    fn add(
        &mut self,
        layout: &Layout,
        ruleset: &Ruleset,
        place: OwnedFd,
        path: &AbsPath,
        had: Access,
        note: Note<'_>,
    ) -> Result<()> {
        let (floor, access) = layout.floor_and_access(path);
        let status = fstat(&place)?;
        let is_folder = kind_of(&status).is_dir();
        if floor > had {
            unless_unreachable(ruleset.allow_known(&place, &status, rights(floor)).map(|()| match is_folder {
                true => drop(self.folders.insert(path.as_bytes().to_vec(), (identity(&status), floor))),
                false => self.add_file(&status, floor),
            }))?;
        }
        if floor == access || !is_folder {
            return Ok(());
        }
        note(path, Held::WithEntries);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Ok(listing) = openat(place, ".", flags, Mode::empty()) else { return Ok(()) };
        // A folder that cannot be listed whole only lacks rules.
        let mut names = Vec::new();
        let _ = entries::for_each(&listing, |entry| {
            // Only running a file takes a rule. Serving the few that are written costs less than a rule for each.
            let can_be_run = entry.file_type().is_file() && had.max(floor) >= Access::Read;
            names.extend(
                (!entry.file_type().is_symlink() && !can_be_run).then(|| entry.file_name().to_bytes().to_vec()),
            );
            Ok(())
        });
        names.iter().try_for_each(|name| {
            let add = |place| self.add(layout, ruleset, place, &path.join(name), had.max(floor), note);
            unless_unreachable(entry_of(&listing, name).and_then(add))
        })
    }

    pub fn add_file(&mut self, status: &Stat, access: Access) {
        self.files.insert(identity(status), access);
    }

    /// Whether this very file has a rule.
    pub fn has_file(&self, status: &Stat, wanted: Access) -> bool {
        self.files.get(&identity(status)).is_some_and(|access| *access >= wanted)
    }

    /// Whether a folder at or above `path` has a rule, even one that has been renamed since. True if that is unknown.
    pub fn may_have_folder_over(&self, path: &AbsPath) -> bool {
        let has_rule = |status: Stat| self.folders.values().any(|(inode, _)| *inode == identity(&status));
        path.ancestors().chain([path.clone()]).any(|folder| rustix::fs::lstat(folder.as_bytes()).map_or(true, has_rule))
    }

    /// What the rules give at `path`, of the folders at or above it that are where they were at launch.
    pub fn over(&self, path: &AbsPath) -> Access {
        let path = path.as_bytes();
        // A deeper rule is made only where it gives more.
        let ends = (1..path.len()).filter(|&end| path[end] == b'/').chain([path.len()]).rev();
        let rules = ends.filter_map(|end| self.folders.get_key_value(&path[..end]));
        let mut kept =
            rules.filter(|(folder, (inode, _))| rustix::fs::lstat(*folder).is_ok_and(|now| identity(&now) == *inode));
        kept.next().map_or(Access::Deny, |(_, (_, access))| *access)
    }
}
