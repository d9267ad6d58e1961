//! A sandbox that is built before its command is known, and the checks that keep it from being used when stale.
//!
//! The owner finds the policy for the files as they are now, and uses the sandbox only if the plan is the same. That leaves
//! what can change under equal paths: the supervisor looks at the host's side of that here, and init at its mounts.
//! Nothing is put in the workspace until the command comes.

use std::os::fd::{BorrowedFd, OwnedFd};

use hedgerow_policy::AbsPath;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, fstat, fstatfs, makedev, statx};
use rustix::time::{ClockId, clock_gettime};

use super::error::{Result, Step};
use super::files::handles;
use crate::{Grant, Plan, Source};

const PIPE_FILE_SYSTEM: i64 = 0x5049_5045;

/// Whether a stream needs no Landlock rule and no mount of its own, which a built sandbox would lack.
pub(super) fn can_take(stream: &BorrowedFd<'_>) -> bool {
    fstat(stream).is_ok_and(|status| match FileType::from_raw_mode(status.st_mode) {
        FileType::Socket => true,
        FileType::Fifo => fstatfs(stream).is_ok_and(|found| found.f_type == PIPE_FILE_SYSTEM),
        FileType::CharacterDevice => status.st_rdev == makedev(1, 3),
        _ => false,
    })
}

/// The host's files as they were before the sandbox was built.
#[derive(Debug)]
pub(super) struct Surroundings {
    mount_changes: OwnedFd,
    stamps: Vec<Option<Stamp>>,
    /// File times are coarse, so a folder that had only just changed could change again unseen.
    were_settled: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    device: (u32, u32),
    inode: u64,
    born: (i64, u32),
    /// Only for a folder whose entries are granted one by one.
    changed: Option<(i64, i64)>,
}

impl Surroundings {
    pub fn note(plan: &Plan) -> Result<Self> {
        let (now, mount_changes) = (clock_gettime(ClockId::RealtimeCoarse), handles::watch_mounts());
        let stamps = stamps(plan);
        let is_settled = |stamp: &Stamp| stamp.changed.is_none_or(|changed| changed < (now.tv_sec, now.tv_nsec));
        let were_settled = stamps.iter().flatten().all(is_settled);
        Ok(Self { mount_changes: mount_changes.step("watch the mounts")?, stamps, were_settled })
    }

    pub fn has_other_mounts(&self) -> bool {
        poll(&mut [PollFd::new(&self.mount_changes, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }

    pub fn has_same_files(&self, plan: &Plan) -> bool {
        self.were_settled && stamps(plan) == self.stamps
    }
}

/// One for each file that the sandbox holds by its identity, and no longer by its name.
fn stamps(plan: &Plan) -> Vec<Option<Stamp>> {
    let sources = plan.mounts.iter().filter(|mount| !mount.is_guard()).filter_map(|mount| match &mount.source {
        Source::Host { path, .. } => Some(path),
        Source::Device => Some(&mount.target),
        _ => None,
    });
    let granted = plan.grants.iter().map(|grant| match grant {
        Grant::Write(path) | Grant::Read(path) | Grant::List(path) | Grant::Connect(path) => stamp(path, false),
        Grant::ReadEntries { folder, .. } => stamp(folder, true),
    });
    sources.chain(&plan.pins).map(|path| stamp(path, false)).chain(granted).collect()
}

fn stamp(path: &AbsPath, with_entries: bool) -> Option<Stamp> {
    let wanted = StatxFlags::INO | StatxFlags::BTIME | StatxFlags::CTIME;
    let found = statx(CWD, path.as_bytes(), AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    Some(Stamp {
        device: (found.stx_dev_major, found.stx_dev_minor),
        inode: found.stx_ino,
        born: (found.stx_btime.tv_sec, found.stx_btime.tv_nsec),
        changed: with_entries.then(|| (found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec.into())),
    })
}
