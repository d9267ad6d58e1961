//! Finds what a caller's path leads to, as a handle. The broker judges that handle and acts on it, never on the path.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use hedgerow_policy::{AbsPath, Disk, Os, RealDisk};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, StatxFlags, fstat, fstatfs, openat, readlinkat, statat,
    statx,
};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::links;

/// As many links as Linux follows in one path.
const LINK_LIMIT: usize = 40;
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path as the caller gave it.
#[derive(Clone, Copy, Debug)]
pub struct Given<'a> {
    pub caller: &'a Caller,
    /// Where a relative path starts: one of the caller's descriptors, or `AT_FDCWD`.
    pub folder: i32,
    pub text: &'a [u8],
}

/// Something that exists.
#[derive(Debug)]
pub struct Object {
    pub handle: OwnedFd,
    pub status: Stat,
}

/// A name in a folder, whether or not anything has that name.
#[derive(Debug)]
pub struct Entry {
    pub folder: OwnedFd,
    /// As given, with any final slashes, for the kernel to judge.
    pub name: Vec<u8>,
    pub path: AbsPath,
}

pub fn open_directly(start: impl AsFd, text: &[u8], follow: bool, limits: ResolveFlags) -> Result<OwnedFd> {
    rustix::fs::openat2(start, text, if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW }, Mode::empty(), limits)
}

/// The way to a path's last name, and that name with any final slashes. The root has no name.
pub fn split_last_name(text: &[u8]) -> (&[u8], &[u8]) {
    let Some(last) = text.iter().rposition(|&byte| byte != b'/') else { return (text, &[]) };
    text.split_at(text[..last].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1))
}

pub fn is_in_proc(handle: &OwnedFd) -> Result<bool> {
    Ok(fstatfs(handle)?.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

/// A path that means `handle` to this process, for calls that take no handle.
pub fn by_handle(handle: impl AsFd) -> String {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd())
}

/// `None` for what has no path, such as a pipe.
pub fn path_of(handle: impl AsFd) -> Result<Option<AbsPath>> {
    Ok(AbsPath::parse(Os::Linux, links::read(links::OWN, handle.as_fd().as_raw_fd())?))
}

/// The process whose folder in `/proc` holds `path`.
pub fn process_in(path: &AbsPath) -> Option<i32> {
    let name = path.as_bytes().strip_prefix(b"/proc/")?.split(|&byte| byte == b'/').next()?;
    str::from_utf8(name).ok()?.parse().ok()
}

pub fn identity(status: &Stat) -> (u64, u64) {
    (status.st_dev, status.st_ino)
}

/// The mount that holds `name` in `start`, or `start` itself if the name is empty.
pub fn mount_of(start: impl AsFd, name: &[u8]) -> Result<u64> {
    Ok(statx(start, name, AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW, StatxFlags::MNT_ID)?.stx_mnt_id)
}

/// Neither a link nor a rename can go from one mount to another.
pub fn share_a_mount(one: &OwnedFd, other: &OwnedFd) -> Result<bool> {
    Ok(mount_of(one, b"")? == mount_of(other, b"")?)
}

pub fn kind_of(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

impl Object {
    pub fn new(handle: OwnedFd) -> Result<Self> {
        Ok(Self { status: fstat(&handle)?, handle })
    }

    pub fn kind(&self) -> FileType {
        kind_of(&self.status)
    }

    /// A file from `memfd_create` looks as if it had been deleted from `/`.
    pub fn is_in_memory(&self, path: &AbsPath) -> bool {
        self.status.st_nlink == 0 && path.as_bytes().starts_with(b"/memfd:")
    }

    /// For a deleted file, the path that it had.
    pub fn path(&self) -> Result<Option<AbsPath>> {
        let Some(path) = path_of(&self.handle)? else { return Ok(None) };
        let Some(former) = path.as_bytes().strip_suffix(b" (deleted)") else { return Ok(Some(path)) };
        // A file can also really have such a name.
        let is_real = rustix::fs::lstat(path.as_bytes()).is_ok_and(|found| identity(&found) == identity(&self.status));
        Ok(if is_real { Some(path) } else { AbsPath::parse(Os::Linux, former) })
    }
}

impl Entry {
    fn new(folder: OwnedFd, name: &[u8]) -> Result<Self> {
        let path = path_of(&folder)?.ok_or(Errno::NOTDIR)?.join(name);
        Ok(Self { folder, name: name.to_vec(), path })
    }

    /// The name without final slashes, with which the kernel would follow a link.
    pub fn bare_name(&self) -> &[u8] {
        self.name.split(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether a folder there could be removed or replaced, as far as its entries go.
    pub fn holds_nothing(&self) -> bool {
        RealDisk.list(&self.path).is_empty()
    }

    pub fn status(&self) -> Result<Stat> {
        statat(&self.folder, self.bare_name(), AtFlags::SYMLINK_NOFOLLOW)
    }
}

impl Given<'_> {
    fn start(&self) -> Result<Option<OwnedFd>> {
        match self.text.first() {
            None => Err(Errno::NOENT),
            Some(b'/') => Ok(None),
            Some(_) => self.caller.handle(self.folder).map(Some),
        }
    }

    pub fn object(&self, follow: bool) -> Result<Object> {
        Object::new(self.walk().open(self.start()?, self.text, follow)?)
    }

    pub fn entry(&self) -> Result<Entry> {
        self.walk().entry(self.start()?, self.text)
    }

    /// Where `O_CREAT` would make a file: it follows a link to a name that is not there yet.
    pub fn entry_behind_links(&self) -> Result<Entry> {
        let mut walk = self.walk();
        let mut entry = walk.entry(self.start()?, self.text)?;
        while let Ok(target) = readlinkat(&entry.folder, entry.bare_name(), Vec::new()) {
            walk.count_link()?;
            entry = walk.entry(Some(entry.folder), target.as_bytes())?;
        }
        Ok(entry)
    }

    /// The absolute path as written, which may hold links, `.` and `..`.
    pub fn as_written(&self) -> Option<Vec<u8>> {
        if *self.text.first()? == b'/' {
            return Some(self.text.to_vec());
        }
        let start = links::read(self.caller.thread, self.folder).ok()?;
        (start.starts_with(b"/") && !start.ends_with(b" (deleted)")).then(|| [&start, &b"/"[..], self.text].concat())
    }

    fn walk(&self) -> Walk<'_> {
        Walk { caller: self.caller, links: 0 }
    }
}

struct Walk<'a> {
    caller: &'a Caller,
    links: usize,
}

fn or_root(start: Option<&OwnedFd>) -> BorrowedFd<'_> {
    // Without a start the path is absolute, and the kernel ignores this.
    start.map_or(CWD, AsFd::as_fd)
}

impl Walk<'_> {
    fn count_link(&mut self) -> Result<()> {
        self.links += 1;
        if self.links > LINK_LIMIT { Err(Errno::LOOP) } else { Ok(()) }
    }

    fn entry(&mut self, start: Option<OwnedFd>, text: &[u8]) -> Result<Entry> {
        let (folder, name) = split_last_name(text);
        if name.is_empty() {
            return Entry::new(self.open(None, b"/", true)?, b".");
        }
        match start {
            Some(start) if folder.is_empty() => Entry::new(start, name),
            start => Entry::new(self.open(start, folder, true)?, name),
        }
    }

    fn open(&mut self, start: Option<OwnedFd>, text: &[u8], follow: bool) -> Result<OwnedFd> {
        let open = |limits| open_directly(or_root(start.as_ref()), text, follow, limits);
        match open(ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            opened => return opened,
        }
        // To the kernel `/proc/self`, and so `/dev/stdout`, mean the broker. It may follow links that end elsewhere.
        match open(ResolveFlags::NO_MAGICLINKS) {
            Ok(handle) if !is_in_proc(&handle)? => Ok(handle),
            // A walk that stays on the root's own mount has not met `/proc`.
            Err(Errno::NOENT) if start.is_none() && open(ResolveFlags::NO_XDEV).err() == Some(Errno::NOENT) => {
                Err(Errno::NOENT)
            }
            _ => self.open_by_names(start, text, follow),
        }
    }

    fn open_by_names(&mut self, start: Option<OwnedFd>, text: &[u8], follow: bool) -> Result<OwnedFd> {
        let mut at = match start {
            Some(start) if !text.starts_with(b"/") => start,
            _ => openat(CWD, "/", HANDLE, Mode::empty())?,
        };
        let wants_folder = text.ends_with(b"/").then_some(&b"."[..]);
        let mut names = text.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).chain(wants_folder).peekable();
        while let Some(name) = names.next() {
            at = match open_directly(&at, name, follow || names.peek().is_some(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::LOOP) => self.follow(at, name)?,
                opened => opened?,
            };
        }
        Ok(at)
    }

    fn follow(&mut self, folder: OwnedFd, name: &[u8]) -> Result<OwnedFd> {
        self.count_link()?;
        let in_proc = is_in_proc(&folder)?;
        let target = match name {
            b"self" if in_proc => self.caller.status()?.process.to_string().into_bytes(),
            b"thread-self" if in_proc => {
                format!("{}/task/{}", self.caller.status()?.process, self.caller.thread).into()
            }
            // A process's links lead to open files, not to paths. The broker's own are not for the caller.
            _ if in_proc && let Some(process) = path_of(&folder)?.as_ref().and_then(process_in) => {
                let is_inside = self.caller.is_with(process);
                return if is_inside { openat(folder, name, HANDLE, Mode::empty()) } else { Err(Errno::ACCESS) };
            }
            _ => match readlinkat(&folder, name, Vec::new()) {
                // It was a link a moment ago.
                Err(Errno::INVAL) => name.to_vec(),
                target => target?.into_bytes(),
            },
        };
        self.open(Some(folder), &target, true)
    }
}
