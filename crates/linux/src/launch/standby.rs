//! A sandbox that is built before its command is known, and the checks that keep it from being used when stale.
//!
//! The owner finds the policy for the files as they are now, and uses the sandbox only if the plan is the same. That leaves
//! what can change under equal paths: the supervisor looks at the host's side of that here, and init at its mounts
//! or, in the broker tier, at the files that it has made rules for.
//! Nothing is put in the workspace until the command comes.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat, fstatfs, makedev};

use super::error::{Result, Step};
use super::files::handles;
use super::stamps::{Held, Stamps};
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
    pub stamps: Stamps,
}

impl Surroundings {
    pub fn note(plan: &Plan) -> Result<Self> {
        let (mount_changes, mut stamps) = (handles::watch_mounts().step("watch the mounts")?, Stamps::new());
        let sources = plan.mounts.iter().filter(|mount| !mount.is_guard()).filter_map(|mount| match &mount.source {
            Source::Host { path, .. } => Some(path),
            Source::Device => Some(&mount.target),
            _ => None,
        });
        sources.chain(&plan.pins).for_each(|path| stamps.note(path, Held::Itself));
        plan.grants.iter().for_each(|grant| match grant {
            Grant::Write(path) | Grant::Read(path) | Grant::List(path) | Grant::Connect(path) => {
                stamps.note(path, Held::Itself);
            }
            Grant::ReadEntries { folder, .. } => stamps.note(folder, Held::WithEntries),
        });
        Ok(Self { mount_changes, stamps })
    }

    pub fn has_other_mounts(&self) -> bool {
        poll(&mut [PollFd::new(&self.mount_changes, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }
}
