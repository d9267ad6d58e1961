//! Tells whether the files that a sandbox holds by their identity are still the ones at their paths.

use hedgerow_policy::AbsPath;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::time::{ClockId, clock_gettime};

/// What of a file must stay the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Held {
    Itself,
    /// For a folder whose entries are granted one by one.
    WithEntries,
}

#[derive(Debug)]
pub(crate) struct Stamps {
    since: (i64, i64),
    noted: Vec<(AbsPath, Held, Option<Stamp>)>,
}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    device: (u32, u32),
    inode: u64,
    born: (i64, u32),
    changed: Option<(i64, i64)>,
}

impl Stamps {
    pub fn new() -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self { since: (now.tv_sec, now.tv_nsec), noted: Vec::new() }
    }

    /// Call it before the file is used.
    pub fn note(&mut self, path: &AbsPath, held: Held) {
        self.noted.push((path.clone(), held, stamp(path, held)));
    }

    pub fn are_same(&self) -> bool {
        // File times are coarse, so a folder that had only just changed could change again unseen.
        let was_settled = |stamp: &Stamp| stamp.changed.is_none_or(|changed| changed < self.since);
        self.noted.iter().all(|(path, held, noted)| noted.iter().all(was_settled) && stamp(path, *held) == *noted)
    }
}

fn stamp(path: &AbsPath, held: Held) -> Option<Stamp> {
    let wanted = StatxFlags::INO | StatxFlags::BTIME | StatxFlags::CTIME;
    let found = statx(CWD, path.as_bytes(), AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    Some(Stamp {
        device: (found.stx_dev_major, found.stx_dev_minor),
        inode: found.stx_ino,
        born: (found.stx_btime.tv_sec, found.stx_btime.tv_nsec),
        changed: (held == Held::WithEntries).then(|| (found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec.into())),
    })
}
