//! Calls on files. Each is judged by the policy; an allowed one continues where Landlock allows it too, and is
//! otherwise carried out here. In the namespace tier the mounts enforce, and this only watches.

mod change;
mod crossings;
mod entries;
mod execute;
mod moves;
mod open;
mod shared_memory;
mod shortcut;
mod terminals;
mod trees;
mod umask;
pub mod watch;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

pub use change::{Change, Times};
use hedgerow_policy::{AbsPath, Access, Attempt};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
pub use shared_memory::SharedMemory;
use shortcut::Folders;
use umask::Umasks;

use super::caller::{Answer, Caller, Reply};
use super::grants::Granted;
use super::layout::Zone;
use super::resolve::{Entry, Given, Object};
use super::{Run, lock};

/// A path argument, still in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub folder: i32,
    /// `None` for a call on the descriptor `folder` itself.
    pub address: Option<u64>,
}

impl Name {
    fn read(self, caller: &Caller) -> Result<Vec<u8>> {
        self.address.map_or(Ok(Vec::new()), |address| caller.string(address))
    }

    fn given<'a>(self, caller: &'a Caller, text: &'a [u8]) -> Given<'a> {
        Given { caller, folder: self.folder, text }
    }

    /// Obeys `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW`.
    fn object(self, caller: &Caller, text: &[u8], flags: i32) -> Result<Object> {
        if text.is_empty() && (self.address.is_none() || flags & libc::AT_EMPTY_PATH != 0) {
            return Object::new(caller.handle(self.folder)?);
        }
        self.given(caller, text).object(flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    }
}

#[derive(Debug)]
pub struct Files {
    run: Arc<Run>,
    /// `None` in the namespace tier.
    granted: Option<Granted>,
    umasks: RefCell<Umasks>,
    folders: RefCell<Folders>,
    /// The links and renames that the mounts have stopped, by the name that each would have made.
    crossings: RefCell<HashMap<AbsPath, Attempt>>,
    last_opened: trees::LastOpened,
}

impl Files {
    pub fn new(run: Arc<Run>, granted: Option<Granted>) -> Self {
        let (folders, crossings, last_opened) = Default::default();
        Self { umasks: Umasks::new(run.duties.enforces).into(), run, granted, folders, crossings, last_opened }
    }

    pub fn note_umask(&mut self, caller: &Caller, umask: i32) -> Answer {
        self.umasks.get_mut().note_change(caller.thread, umask.cast_unsigned());
        Ok(Reply::Continue)
    }

    /// The kernel applies it, since a default ACL overrides it.
    pub fn adopt_umask(&self, caller: &Caller) -> Result<()> {
        self.umasks.borrow_mut().of(caller.thread).map(umask::adopt)
    }

    fn only_watches(&self) -> bool {
        self.granted.is_none()
    }

    fn access(&self, path: &AbsPath) -> Access {
        match self.run.layout.zone(path) {
            Zone::Ordinary => self.run.layout.access(path),
            // The namespace tier has these to itself, and no grant would change them.
            _ if self.only_watches() => Access::Write,
            Zone::SharedMemory if lock(&self.run.shared_memory).is_free_or_own(path) => Access::Write,
            Zone::SharedMemory => Access::Deny,
            Zone::Devices | Zone::Processes => Access::Read,
        }
    }

    fn refuse<T>(&self, attempt: Attempt) -> Result<T> {
        self.record(attempt);
        Err(Errno::ACCESS)
    }

    fn record(&self, attempt: Attempt) {
        if !(self.only_watches() && self.mounts_allow(&attempt)) {
            self.run.record(attempt);
        }
    }

    /// What `name` leads to. `attempt` is what the call would be if a mask were in the way.
    fn find(&self, caller: &Caller, name: Name, flags: i32, attempt: fn(AbsPath) -> Attempt) -> Result<Object> {
        let text = name.read(caller)?;
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        name.object(caller, &text, flags).inspect_err(|_| self.note_unseen(name.given(caller, &text), follows, attempt))
    }

    /// The place for a name that the call makes.
    pub fn find_new(&self, given: Given<'_>) -> Result<Entry> {
        given.entry().inspect_err(|_| self.note_unseen_folder(given))
    }

    /// Whether `entry` may be created, removed or replaced.
    fn may_replace(&self, entry: &Entry) -> bool {
        let in_shared_memory = self.run.layout.zone(&entry.path) == Zone::SharedMemory;
        let is_writable = |path: &AbsPath| self.access(path) == Access::Write;
        is_writable(&entry.path) && (in_shared_memory || entry.path.parent().is_some_and(|up| is_writable(&up)))
    }

    pub fn check_entry(&self, entry: &Entry) -> Result<()> {
        if self.may_replace(entry) { Ok(()) } else { self.refuse(Attempt::Replace(entry.path.clone())) }
    }

    /// As in the kernel, a name that is taken is `EEXIST` wherever it is. `mkdir -p` relies on that.
    fn check_free(&self, entry: &Entry) -> Result<()> {
        match self.may_replace(entry) {
            // The call itself will tell.
            true => Ok(()),
            false if entry.status().is_ok() => Err(Errno::EXIST),
            false => self.check_entry(entry),
        }
    }

    /// As [`Files::check_free`], for a call that cannot use what is there.
    fn check_new(&self, entry: &Entry) -> Result<()> {
        // In the namespace tier, a folder that holds a protected name is there only to be in the way.
        if self.only_watches() && self.is_reserved(entry) { self.check_entry(entry) } else { self.check_free(entry) }
    }

    /// A pinned name stays a folder, even one that is missing. It is no denial if the call would fail anyway.
    fn check_unpinned(&self, entry: &Entry, would_work: impl FnOnce() -> bool) -> Result<()> {
        if !self.run.layout.is_pinned(&entry.path) {
            return Ok(());
        }
        if would_work() {
            self.record(Attempt::Move(entry.path.clone()));
        }
        Err(Errno::BUSY)
    }

    fn check_unpinned_new(&self, entry: &Entry) -> Result<()> {
        let is_free = || entry.status().is_err();
        self.check_unpinned(entry, is_free).map_err(|errno| if is_free() { errno } else { Errno::EXIST })
    }

    /// Whether the kernel would let the caller create or remove `entry` itself.
    fn kernel_allows(&self, entry: &Entry) -> bool {
        let covers = |granted: &Granted| entry.path.parent().is_some_and(|up| granted.over(&up) == Access::Write);
        self.granted.as_ref().is_none_or(covers)
    }

    /// Call it once the broker has put something at `entry`.
    pub fn note_made(&self, entry: &Entry) {
        if !self.only_watches() && self.run.layout.zone(&entry.path) == Zone::SharedMemory {
            lock(&self.run.shared_memory).claim(entry);
        }
    }
}

fn mode(bits: i32) -> Mode {
    Mode::from_raw_mode(bits.cast_unsigned())
}
