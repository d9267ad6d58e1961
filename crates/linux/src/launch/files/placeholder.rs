//! Empty folders that hold a missing name, since a mount needs something to be mounted on.
//!
//! Removing one lifts the mount in every sandbox that uses it. So each run holds a shared lock on it, and only a run
//! that can get the exclusive lock removes it. A placeholder is known by its mode, which `mkdir` sets atomically:
//! sticky, yet writable by its owner alone, a combination that has no other use.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use hedgerow_policy::AbsPath;
use rustix::fs::{
    AtFlags, Dir, FileType, FlockOperation, Mode, OFlags, Stat, chmod, fchmod, flock, fstat, mkdirat, statat, unlinkat,
};
use rustix::io::{Errno, Result};

use super::handles;

const MODE: u32 = 0o1755;
/// Another run holds the exclusive lock only while it removes the folder. This allows it ten seconds.
const ATTEMPTS: u32 = 10_000;
const PAUSE: Duration = Duration::from_millis(1);

/// Keeps a placeholder from being removed.
#[derive(Debug)]
pub(super) struct Hold {
    pub folder: OwnedFd,
    /// False once someone outside has started to use the folder.
    pub is_empty: bool,
}

impl Hold {
    pub fn unlock(&self) {
        let _ = flock(&self.folder, FlockOperation::Unlock);
    }

    pub fn make_permanent(self) -> Result<()> {
        unmark(&self.folder)
    }
}

/// Whether `path` is missing, or is a placeholder.
pub(super) fn is_needed(path: &AbsPath) -> bool {
    rustix::fs::lstat(path.as_bytes()).map_or_else(|error| error == Errno::NOENT, |status| is_marked(&status))
}

/// Makes sure that something is at `path`, and stays there. `None` if it is the user's own.
pub(super) fn hold(path: &AbsPath) -> Result<Option<Hold>> {
    for _ in 0..ATTEMPTS {
        let (folder, is_new) = match open_folder(path) {
            Err(Errno::NOENT) => (make(path).and_then(|()| open_folder(path)), true),
            other => (other, false),
        };
        let folder = match folder {
            Err(Errno::NOENT) => continue,
            Err(Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            other => other?,
        };
        let status = fstat(&folder)?;
        if !is_marked(&status) {
            return Ok(None);
        }
        match flock(&folder, FlockOperation::NonBlockingLockShared) {
            Err(Errno::WOULDBLOCK) => std::thread::sleep(PAUSE),
            Err(error) => return Err(error),
            Ok(()) if is_still_at(&status, path) => {
                return Ok(Some(Hold { is_empty: is_new || names(&folder)?.is_empty(), folder }));
            }
            Ok(()) => {}
        }
    }
    Err(Errno::BUSY)
}

/// Removes the placeholder at `path`, and those made above it, unless a run still holds it.
pub(super) fn release(path: &AbsPath) -> Result<()> {
    let Some(above) = path.parent() else { return Ok(()) };
    let parent = handles::open(&above, OFlags::PATH | OFlags::DIRECTORY);
    let is_users = || parent.as_ref().is_ok_and(|parent| fstat(parent).is_ok_and(|status| !is_marked(&status)));
    match parent.as_ref().map_err(|error| *error).and_then(|parent| remove_if_unused(parent, path)) {
        Ok(true) | Err(Errno::NOENT) if is_users() => Ok(()),
        Ok(true) | Err(Errno::NOENT) => release(&above),
        Ok(false) | Err(Errno::NOTDIR | Errno::LOOP | Errno::WOULDBLOCK) => Ok(()),
        Err(error) => Err(error),
    }
}

fn remove_if_unused(parent: &OwnedFd, path: &AbsPath) -> Result<bool> {
    let Some(name) = path.file_name() else { return Ok(false) };
    with_owner_access(parent, || {
        if !is_marked(&statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?) {
            return Ok(false);
        }
        let folder = handles::open_in(parent, name, OFlags::RDONLY | OFlags::DIRECTORY)?;
        flock(&folder, FlockOperation::NonBlockingLockExclusive)?;
        let status = fstat(&folder)?;
        if !is_marked(&status) || !is_still_at(&status, path) {
            return Ok(false);
        }
        match unlinkat(parent, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => hand_over_if_used(&folder).map(|()| false),
            removed => removed.map(|()| true),
        }
    })
}

/// The command may have made `folder` read-only so that our clean-up fails. Its mode is put back afterwards.
fn with_owner_access<T>(folder: &OwnedFd, action: impl Fn() -> Result<T>) -> Result<T> {
    match action() {
        Err(Errno::ACCESS) => {
            let by_handle = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(folder));
            let mode = Mode::from_raw_mode(fstat(folder)?.st_mode);
            chmod(&by_handle, mode | Mode::RWXU)?;
            let result = action();
            chmod(&by_handle, mode).and(result)
        }
        other => other,
    }
}

/// A placeholder with the user's files in it is the user's folder now.
fn hand_over_if_used(folder: &OwnedFd) -> Result<()> {
    let is_users =
        |name: &Vec<u8>| statat(folder, &name[..], AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|status| !is_marked(&status));
    if names(folder)?.iter().any(is_users) {
        unmark(folder)?;
    }
    Ok(())
}

fn unmark(folder: &OwnedFd) -> Result<()> {
    fchmod(folder, Mode::from_raw_mode(fstat(folder)?.st_mode) - Mode::SVTX)
}

fn make(path: &AbsPath) -> Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let open_parent = || handles::open(&parent, OFlags::PATH | OFlags::DIRECTORY);
    let parent = match open_parent() {
        Err(Errno::NOENT) => make(&parent).and_then(|()| open_parent()),
        other => other,
    };
    match mkdirat(parent?, name, Mode::from(MODE)) {
        Err(Errno::EXIST) => Ok(()),
        other => other,
    }
}

fn open_folder(path: &AbsPath) -> Result<OwnedFd> {
    handles::open(path, OFlags::RDONLY | OFlags::DIRECTORY)
}

fn is_marked(status: &Stat) -> bool {
    FileType::from_raw_mode(status.st_mode).is_dir() && status.st_mode & 0o1022 == 0o1000
}

fn is_still_at(held: &Stat, path: &AbsPath) -> bool {
    rustix::fs::lstat(path.as_bytes()).is_ok_and(|now| (now.st_dev, now.st_ino) == (held.st_dev, held.st_ino))
}

fn names(folder: impl AsFd) -> Result<Vec<Vec<u8>>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))).collect()
}
