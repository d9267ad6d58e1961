//! Job objects.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, GetLastError, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::IO::{CreateIoCompletionPort, GetQueuedCompletionStatus};
use windows_sys::Win32::System::JobObjects::*;

use super::process::{self, Process, Right};
use super::{Buffer, check, own, size_of32, size32, status};

/// The second flag keeps a crash from waiting for a click on a desktop that nobody sees.
const ALWAYS: u32 = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
/// A job counts time in ticks of this length.
const TICK_NANOS: u64 = 100;
/// Bytes for a list of about five hundred process IDs.
const LIST_ROOM: usize = 4096;

/// A job that no process can leave, and whose processes end when it is dropped or its creator dies.
///
/// It has no UI limits: a job that has them cannot be nested, and Cargo and Node make jobs of their own.
#[derive(Debug)]
pub struct Job(OwnedHandle);

/// What Windows is to refuse a job's processes, all together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Quota {
    /// Bytes of committed memory.
    pub memory: Option<u64>,
    /// Processes alive at one time.
    pub processes: Option<u64>,
    /// Seconds in user mode.
    pub user_seconds: Option<u64>,
}

/// What a job's processes use.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// How many are alive.
    pub processes: u32,
    /// Processor time in both modes, with that of the processes that have ended.
    pub time: Duration,
}

impl Job {
    /// An empty job.
    pub fn new() -> io::Result<Self> {
        // SAFETY: the handle is new.
        let job = Self(unsafe { own(CreateJobObjectW(null(), null())) }?);
        job.set_limits(Quota::default()).map(|_| job)
    }

    /// Applies `quota`, and reads it back.
    pub fn restrict(&self, quota: Quota) -> io::Result<()> {
        let flags = self.set_limits(quota)?;
        // SAFETY: the type is the class's.
        let stored: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = unsafe { self.query(JobObjectExtendedLimitInformation) }?;
        let is_kept = stored.BasicLimitInformation.LimitFlags & flags == flags;
        is_kept
            .then_some(())
            .ok_or_else(|| io::Error::other("this system accepts a job's limits and does not keep them"))
    }

    fn set_limits(&self, Quota { memory, processes, user_seconds }: Quota) -> io::Result<u32> {
        let flags = ALWAYS
            | memory.map_or(0, |_| JOB_OBJECT_LIMIT_JOB_MEMORY)
            | processes.map_or(0, |_| JOB_OBJECT_LIMIT_ACTIVE_PROCESS)
            | user_seconds.map_or(0, |_| JOB_OBJECT_LIMIT_JOB_TIME);
        let ticks = user_seconds.unwrap_or(0).saturating_mul(1_000_000_000 / TICK_NANOS);
        let limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
            BasicLimitInformation: JOBOBJECT_BASIC_LIMIT_INFORMATION {
                LimitFlags: flags,
                ActiveProcessLimit: processes.unwrap_or(0).try_into().unwrap_or(u32::MAX),
                PerJobUserTimeLimit: ticks.try_into().unwrap_or(i64::MAX),
                ..Default::default()
            },
            JobMemoryLimit: memory.unwrap_or(0).try_into().unwrap_or(usize::MAX),
            ..Default::default()
        };
        // SAFETY: the type is the class's.
        unsafe { self.set(JobObjectExtendedLimitInformation, &limits) }.map(|()| flags)
    }

    /// What it uses now.
    pub fn usage(&self) -> io::Result<Usage> {
        // SAFETY: the type is the class's.
        let used: JOBOBJECT_BASIC_ACCOUNTING_INFORMATION = unsafe { self.query(JobObjectBasicAccountingInformation) }?;
        let ticks = (used.TotalUserTime + used.TotalKernelTime).unsigned_abs();
        Ok(Usage { processes: used.ActiveProcesses, time: Duration::from_nanos(ticks.saturating_mul(TICK_NANOS)) })
    }

    /// Its processes that can be opened for watching. Of a very large job, it yields only some.
    pub fn members(&self) -> io::Result<Vec<Process>> {
        let open = |id: usize| process::open(id.try_into().ok()?, Right::Watch).ok();
        let mut opened: Vec<_> = self.ids()?.into_iter().filter_map(open).collect();
        // An ID may have passed to a stranger before it was opened. It cannot after.
        let ids = self.ids()?;
        opened.retain(|process| ids.contains(&(process.id() as usize)));
        Ok(opened)
    }

    fn ids(&self) -> io::Result<Vec<usize>> {
        let (job, mut buffer) = (self.0.as_raw_handle(), Buffer::zeroed(LIST_ROOM));
        let (list, room) = (buffer.as_mut_ptr::<JOBOBJECT_BASIC_PROCESS_ID_LIST>(), size32(LIST_ROOM));
        // SAFETY: the buffer has the stated size, and holds as many IDs as the list says.
        unsafe {
            if QueryInformationJobObject(job, JobObjectBasicProcessIdList, list.cast(), room, null_mut()) == 0 {
                status(GetLastError(), &[ERROR_MORE_DATA])?;
            }
            let first = (&raw const (*list).ProcessIdList).cast::<usize>();
            Ok(std::slice::from_raw_parts(first, (*list).NumberOfProcessIdsInList as usize).to_vec())
        }
    }

    /// Has Windows report what happens in the job. It can be called once.
    pub fn messages(&self) -> io::Result<Messages> {
        // SAFETY: the handle is new, and the type is the class's.
        unsafe {
            let port = own(CreateIoCompletionPort(INVALID_HANDLE_VALUE, null_mut(), 0, 1))?;
            let link =
                JOBOBJECT_ASSOCIATE_COMPLETION_PORT { CompletionKey: null_mut(), CompletionPort: port.as_raw_handle() };
            self.set(JobObjectAssociateCompletionPortInformation, &link).map(|()| Messages(port))
        }
    }

    /// Adds a process that has not run yet.
    pub fn add(&self, process: &Process) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process.as_handle().as_raw_handle()) })
    }

    /// Starts to end every process in the job. They may still hold their files when it returns.
    pub fn terminate(&self, exit_code: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), exit_code) })
    }

    /// # Safety
    /// `T` is the structure of `class`.
    unsafe fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (job, value) = (self.0.as_raw_handle(), std::ptr::from_ref(value).cast());
        // SAFETY: the handle is open; the rest is the caller's promise.
        check(unsafe { SetInformationJobObject(job, class, value, size_of32::<T>()) })
    }

    /// # Safety
    /// `T` is the structure of `class`.
    unsafe fn query<T: Default>(&self, class: JOBOBJECTINFOCLASS) -> io::Result<T> {
        let (job, mut value) = (self.0.as_raw_handle(), T::default());
        // SAFETY: the handle is open; the rest is the caller's promise.
        check(unsafe { QueryInformationJobObject(job, class, (&raw mut value).cast(), size_of32::<T>(), null_mut()) })?;
        Ok(value)
    }
}

impl AsHandle for Job {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

/// Yields the `JOB_OBJECT_MSG_*` numbers that have arrived. It never waits.
#[derive(Debug)]
pub struct Messages(OwnedHandle);

impl Iterator for Messages {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let (mut message, mut key, mut detail) = (0, 0, null_mut());
        // SAFETY: the port is open, and the call writes three numbers.
        let arrived =
            unsafe { GetQueuedCompletionStatus(self.0.as_raw_handle(), &mut message, &mut key, &mut detail, 0) };
        (arrived != 0).then_some(message)
    }
}
