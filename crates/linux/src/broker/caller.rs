//! The thread that waits in a trapped call.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::links;
use super::sys::memory;
use super::sys::notify::Listener;
use super::tree::{self, Status};

const PATH_MAX: usize = 4096;
/// Holds most paths.
const CHUNK: u64 = 256;
/// Divides every page size. A read must not run into a page that the string does not.
const PAGE: u64 = 4096;

/// How the broker ends a call.
pub enum Reply {
    /// The kernel carries it out. Safe only where a kernel rule decides, or where what was judged cannot change.
    Continue,
    Value(i64),
    /// The call fails, even where the broker otherwise only watches.
    Error(Errno),
    Descriptor {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The call has been ended already.
    Sent,
    /// Work that may block, and is repeated while it fails with `EINTR`.
    Later(Box<dyn FnMut() -> Answer + Send>),
}

pub type Answer = Result<Reply>;

impl Reply {
    pub fn done((): ()) -> Self {
        Self::Value(0)
    }
}

/// A file in memory, to hand to a caller.
pub fn file_holding(name: &str, bytes: &[u8]) -> Result<OwnedFd> {
    let file = rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?;
    rustix::io::pwrite(&file, bytes, 0).map(|_| file)
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub listener: Arc<Listener>,
    pub id: u64,
    pub thread: i32,
    /// The process that all of its run descends from.
    pub init: i32,
    pub arguments: [u64; 6],
    /// Some two processes of the run have been given one table of descriptors.
    pub may_share_descriptors: bool,
}

/// The low half of a register, which is all that the kernel reads of an `int`.
#[expect(clippy::cast_possible_truncation)]
pub fn int(register: u64) -> i32 {
    (register as u32).cast_signed()
}

impl Caller {
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length > 0 {
            memory::read(self.thread, address, &mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn words<const COUNT: usize>(&self, address: u64) -> Result<[u64; COUNT]> {
        let bytes = self.bytes(address, COUNT * 8)?;
        Ok(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    /// A C string, without its terminator.
    pub fn string(&self, mut address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            let (length, start) = (CHUNK.min(PAGE - address % PAGE), text.len());
            text.resize(start + usize::try_from(length).map_err(|_| Errno::FAULT)?, 0);
            memory::read(self.thread, address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|&byte| byte == 0).filter(|end| start + end < PATH_MAX) {
                text.truncate(start + end);
                return Ok(text);
            }
            address = address.wrapping_add(length);
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.still_waiting()?;
        memory::write(self.thread, address, bytes)
    }

    pub fn still_waiting(&self) -> Result<()> {
        if self.listener.is_waiting(self.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    /// Whether a thread belongs to the caller's run.
    pub fn is_with(&self, thread: i32) -> bool {
        thread == self.thread || tree::is_inside(self.init, thread) == Ok(true)
    }

    /// Whether its descriptors keep their meaning until the call ends, since no other thread has them.
    pub fn is_alone(&self) -> bool {
        // The folder has two links, and one more for each thread.
        let has_one_thread =
            || rustix::fs::stat(format!("/proc/{}/task", self.thread)).is_ok_and(|it| it.st_nlink == 3);
        !self.may_share_descriptors && has_one_thread()
    }

    pub fn status(&self) -> Result<Status> {
        Status::of(self.thread)
    }

    /// The name by which its program was started. It can choose that, so no guarantee may rest on it.
    pub fn program(&self) -> String {
        let line = tree::read_text(&format!("/proc/{}/cmdline", self.thread)).unwrap_or_default();
        // A login shell's starts with a dash.
        line.split('\0')
            .next()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default()
            .trim_start_matches('-')
            .into()
    }

    /// A handle on what a descriptor names, or on the working folder for `AT_FDCWD`. It can be neither read nor written.
    pub fn handle(&self, descriptor: i32) -> Result<OwnedFd> {
        links::follow(self.thread, descriptor).map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// A duplicate of a descriptor. Container runtimes forbid this.
    pub fn take(&self, descriptor: i32) -> Result<OwnedFd> {
        let open = |process| pidfd_open(Pid::from_raw(process).ok_or(Errno::SRCH)?, PidfdFlags::empty());
        // Only a process's first thread has a pidfd before Linux 6.9.
        let process = open(self.thread).or_else(|_| open(self.status()?.process))?;
        self.still_waiting()?;
        pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
    }

    /// Ends the call with a descriptor. If this fails, the caller still waits.
    pub fn send(&self, file: &OwnedFd, close_on_exec: bool) -> Answer {
        self.listener.answer_with(self.id, file.as_fd(), close_on_exec).map(|_| Reply::Sent)
    }

    pub fn reply(self, answer: Answer) {
        match answer {
            Ok(Reply::Continue) => self.listener.let_continue(self.id),
            Ok(Reply::Value(value)) => self.listener.answer(self.id, Ok(value)),
            Ok(Reply::Descriptor { file, close_on_exec }) => {
                if let Err(errno) = self.send(&file, close_on_exec) {
                    self.listener.answer(self.id, Err(errno));
                }
            }
            Ok(Reply::Sent) => {}
            Ok(Reply::Later(work)) => super::blocking::start(self, work),
            Ok(Reply::Error(errno)) | Err(errno) => self.listener.answer(self.id, Err(errno)),
        }
    }
}
