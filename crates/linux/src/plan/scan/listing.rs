//! Lists a folder, and tells later whether its entries have changed.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime};

use hedgerow_policy::AbsPath;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, fstatfs, open, stat, statat};

use crate::entries;

pub(super) const EXT4: u32 = 0xEF53;
pub(super) const TMPFS: u32 = 0x0102_1994;
/// ext2 to ext4, XFS, Btrfs, F2FS, bcachefs and tmpfs. Only this kernel changes them. It sets a folder's change time
/// whenever an entry comes or goes, and no program can set that back.
const LOCAL: [u32; 6] = [EXT4, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0xCA45_1A4E, TMPFS];
/// Overlayfs and ZFS keep the time too, but a change to a layer, or a rollback, goes by any watch.
const UNWATCHABLE: [u32; 2] = [0x794C_7630, 0x2FC1_2FC1];

/// Two changes within one tick of the kernel's clock get the same time. A tick is at most 10 ms.
pub(super) const SETTLING_TIME: Duration = Duration::from_millis(50);

pub(super) struct Listing(OwnedFd);

impl Listing {
    pub fn open(folder: &AbsPath) -> io::Result<Self> {
        Ok(Self(open(folder.as_bytes(), OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub fn stamp(&self, now: SystemTime) -> Option<Stamp> {
        let kind = u32::try_from(fstatfs(&self.0).ok()?.f_type).ok()?;
        let is_watchable = LOCAL.contains(&kind);
        Stamp::of(&fstat(&self.0).ok()?, now, is_watchable).filter(|_| is_watchable || UNWATCHABLE.contains(&kind))
    }

    /// Calls `each` with every entry's name, and whether it is a folder.
    pub fn for_each(self, mut each: impl FnMut(&[u8], bool)) -> io::Result<()> {
        let listed = entries::for_each(&self.0, |entry| {
            let name = entry.file_name();
            let kind = match entry.file_type() {
                // What cannot be looked at is taken for a folder, and hidden if it cannot be listed either.
                FileType::Unknown => statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Directory, |found| FileType::from_raw_mode(found.st_mode)),
                kind => kind,
            };
            each(name.to_bytes(), kind.is_dir());
            Ok(())
        });
        Ok(listed?)
    }
}

pub(super) struct Stamp {
    version: Version,
    is_watchable: bool,
}

impl Stamp {
    /// `None` unless every change after `now` is sure to give the folder another stamp.
    pub fn of(status: &Stat, now: SystemTime, is_watchable: bool) -> Option<Self> {
        Some(Self { version: Version::of(status).filter(|version| version.is_settled(now))?, is_watchable })
    }

    pub fn is_still_on(&self, folder: &AbsPath) -> bool {
        stat(folder.as_bytes()).is_ok_and(|found| Version::of(&found).as_ref() == Some(&self.version))
    }

    pub fn is_watchable(&self) -> bool {
        self.is_watchable
    }
}

/// Which folder it is, and when it last changed.
#[derive(PartialEq, Eq)]
struct Version {
    device: u64,
    inode: u64,
    changed: Duration,
}

impl Version {
    fn of(found: &Stat) -> Option<Self> {
        let changed = Duration::new(found.st_ctime.try_into().ok()?, found.st_ctime_nsec.try_into().ok()?);
        Some(Self { device: found.st_dev, inode: found.st_ino, changed })
    }

    fn is_settled(&self, now: SystemTime) -> bool {
        // Older formats of ext4 keep whole seconds.
        let step = Duration::from_secs((self.changed.subsec_nanos() == 0).into());
        now.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|now| self.changed + step + SETTLING_TIME < now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_another_change_could_get_too_is_not_relied_on() {
        let is_settled = |changed, now| {
            Version { device: 1, inode: 1, changed: Duration::from_millis(changed) }
                .is_settled(SystemTime::UNIX_EPOCH + Duration::from_millis(now))
        };
        assert!(is_settled(5_001, 5_100) && is_settled(5_000, 6_100));
        assert!(!is_settled(5_001, 5_011) && !is_settled(5_000, 5_900) && !is_settled(9_001, 5_000));
    }
}
