//! A file's length, mode, owner, times and attributes. Landlock does not govern these, so none may ever continue.

use hedgerow_policy::{Access, Attempt};
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::{Files, Name, mode};
use crate::broker::caller::{Answer, Caller, Reply};
use crate::broker::resolve::{Object, by_handle};

const LARGEST_ATTRIBUTE: usize = 1 << 16;

/// Addresses are in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Length(u64),
    Mode(i32),
    Owner(i32, i32),
    Times(Times, u64),
    SetAttribute { name: u64, value: u64, size: u64, flags: i32 },
    RemoveAttribute(u64),
}

/// The unit of a pair of times.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub enum Times {
    Whole,
    Micro,
    Nano,
}

impl Files {
    pub fn change(&self, caller: &Caller, name: Name, flags: i32, change: Change) -> Answer {
        if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let object = self.find(caller, name, flags, Attempt::Change)?;
        // What has no name left, or never had one, is nobody else's concern.
        if let Some(path) = object.path()?.filter(|_| object.status.st_nlink > 0)
            && self.access(&path) < Access::Write
            && (self.only_watches() || !super::terminals::is_own(caller, &path))
        {
            return self.refuse(Attempt::Change(path));
        }
        if self.only_watches() { Ok(Reply::Continue) } else { apply(caller, &object, change).map(Reply::done) }
    }
}

fn apply(caller: &Caller, object: &Object, change: Change) -> Result<()> {
    // Following this link ends at the object, even if that is a link itself.
    let path = by_handle(&object.handle);
    match change {
        Change::Length(_) if object.kind().is_dir() => Err(Errno::ISDIR),
        Change::Length(_) if !object.kind().is_file() => Err(Errno::INVAL),
        Change::Length(length) => {
            rustix::fs::ftruncate(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, length)
        }
        Change::Mode(_) if object.kind().is_symlink() => Err(Errno::OPNOTSUPP),
        Change::Mode(bits) => rustix::fs::chmod(path, mode(bits)),
        Change::Owner(user, group) => {
            let given = |id: i32| (id != -1).then_some(id.cast_unsigned());
            rustix::fs::chown(path, given(user).map(Uid::from_raw), given(group).map(Gid::from_raw))
        }
        Change::Times(unit, address) => {
            rustix::fs::utimensat(CWD, path, &read_times(caller, unit, address)?, AtFlags::empty())
        }
        Change::SetAttribute { name, value, size, flags } => {
            let size = usize::try_from(size).ok().filter(|size| *size <= LARGEST_ATTRIBUTE).ok_or(Errno::TOOBIG)?;
            let flags = XattrFlags::from_bits_retain(flags.cast_unsigned());
            rustix::fs::setxattr(path, caller.string(name)?, &caller.bytes(value, size)?, flags)
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(path, caller.string(name)?),
    }
}

fn read_times(caller: &Caller, unit: Times, address: u64) -> Result<Timestamps> {
    let words = match unit {
        _ if address == 0 => [0, rustix::fs::UTIME_NOW, 0, rustix::fs::UTIME_NOW],
        Times::Nano => caller.words(address)?.map(u64::cast_signed),
        Times::Micro => {
            let [accessed, first, modified, second] = caller.words(address)?.map(u64::cast_signed);
            let scale = |micro: i64| if (0..1_000_000).contains(&micro) { Ok(micro * 1000) } else { Err(Errno::INVAL) };
            [accessed, scale(first)?, modified, scale(second)?]
        }
        Times::Whole => {
            let [accessed, modified] = caller.words(address)?.map(u64::cast_signed);
            [accessed, 0, modified, 0]
        }
    };
    let time = |at: usize| Timespec { tv_sec: words[at], tv_nsec: words[at + 1] };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
