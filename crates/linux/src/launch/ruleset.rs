//! The Landlock layer.

use std::os::fd::{AsFd, OwnedFd};

use hedgerow_policy::AbsPath;
use rustix::fs::{FileType, Mode, OFlags, Stat, fstat, openat};
use rustix::io::Errno;

use super::error::{Result, Step};
use super::files::handles::{open, open_path};
use super::sys::landlock;
use crate::{Grant, Host, entries};

const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
/// Bits 4 to 13: removing and making each kind of file, and moving one between folders.
const CHANGE_ENTRIES: u64 = (1 << 14) - (1 << 4);
const TRUNCATE: u64 = 1 << 14;
/// Connecting to a Unix socket that was bound outside the sandbox. The command's own sockets need no right.
const RESOLVE_UNIX: u64 = 1 << 16;
/// Abstract Unix sockets and signals stay inside.
const SCOPES: u64 = 0b11;

/// What a rule allows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rights(u64);

impl Rights {
    pub const LIST: Self = Self(READ_DIR);
    pub const READ: Self = Self(READ_FILE | READ_DIR);
    /// Changing what files hold, but not which files there are.
    pub const WRITE_CONTENT: Self = Self(Self::READ.0 | WRITE_FILE | TRUNCATE);
    pub const WRITE: Self = Self(Self::WRITE_CONTENT.0 | CHANGE_ENTRIES);
    /// The second right lets a file be linked from there, but only to where it gains no right.
    pub const READ_AND_LINK: Self = Self(Self::READ.0 | 1 << 13);
    const OF_FILES: u64 = READ_FILE | WRITE_FILE | TRUNCATE | RESOLVE_UNIX;
}

/// Rules that are not yet in force. A forked child adds to the same set. Without Landlock, it does nothing.
#[derive(Debug)]
pub(crate) struct Ruleset {
    descriptor: Option<OwnedFd>,
    handled: u64,
}

impl Ruleset {
    pub fn new(host: Host) -> Result<Self> {
        let since = |abi: u32, bits: u64| if host.landlock_abi >= abi { bits } else { 0 };
        let handled = (Rights::WRITE.0 & !TRUNCATE) | since(3, TRUNCATE) | since(9, RESOLVE_UNIX);
        let descriptor = host.has_landlock().then(|| landlock::create_ruleset(handled, since(6, SCOPES)));
        Ok(Self { descriptor: descriptor.transpose().step("create the Landlock ruleset")?, handled })
    }

    /// Allows `rights` at and below `place`, a file or a folder.
    pub fn allow(&self, place: impl AsFd, rights: Rights) -> rustix::io::Result<()> {
        self.allow_known(&place, &fstat(&place)?, rights)
    }

    /// The same, for a caller that has the place's status.
    pub fn allow_known(&self, place: impl AsFd, status: &Stat, rights: Rights) -> rustix::io::Result<()> {
        let is_folder = FileType::from_raw_mode(status.st_mode).is_dir();
        self.add(place, if is_folder { rights.0 } else { rights.0 & Rights::OF_FILES })
    }

    fn add(&self, place: impl AsFd, rights: u64) -> rustix::io::Result<()> {
        match &self.descriptor {
            Some(ruleset) if rights != 0 => landlock::add_rule(ruleset.as_fd(), place.as_fd(), rights & self.handled),
            _ => Ok(()),
        }
    }

    pub fn add_grants(&self, grants: &[Grant]) -> Result<()> {
        for grant in grants {
            let allow = |path: &AbsPath, rights: Rights| self.allow(open_path(path)?, rights);
            let (path, added) = match grant {
                Grant::Write(path) => (path, allow(path, Rights::WRITE)),
                Grant::Read(path) => (path, allow(path, Rights::READ)),
                Grant::List(path) => (path, allow(path, Rights::LIST)),
                Grant::Connect(path) => (path, allow(path, Rights(RESOLVE_UNIX & self.handled))),
                Grant::ReadEntries { folder, except } => {
                    (folder, self.allow_entries(folder, |entry| except.binary_search(entry).is_err()))
                }
            };
            unless_unreachable(added).step(format_args!("add a Landlock rule for {path}"))?;
        }
        Ok(())
    }

    fn allow_entries(&self, folder: &AbsPath, is_wanted: impl Fn(&AbsPath) -> bool) -> rustix::io::Result<()> {
        let listing = open(folder, OFlags::RDONLY | OFlags::DIRECTORY)?;
        entries::for_each(&listing, |entry| {
            let name = entry.file_name();
            if entry.file_type().is_symlink() || !is_wanted(&folder.join(name.to_bytes())) {
                return Ok(());
            }
            let opened = openat(&listing, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
            unless_unreachable(opened.and_then(|entry| self.add(entry, READ_FILE)))
        })
    }

    /// Puts the rules in force for this thread and all that it starts.
    pub fn enforce(&self) -> Result<()> {
        self.descriptor
            .as_ref()
            .map_or(Ok(()), |ruleset| landlock::restrict_self(ruleset.as_fd()))
            .step("enforce the Landlock rules")
    }
}

/// What is gone or out of the user's reach needs no rule, and a missing rule only denies.
pub(crate) fn unless_unreachable(added: rustix::io::Result<()>) -> rustix::io::Result<()> {
    match added {
        // EBADFD: something of the kernel's own, such as a namespace file, is mounted there.
        Err(
            Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP | Errno::BADFD | Errno::NOTCONN | Errno::STALE,
        ) => Ok(()),
        other => other,
    }
}
