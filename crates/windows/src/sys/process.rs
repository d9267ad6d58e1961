//! Open processes, and the handles that pass between them.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_INVALID_PARAMETER, ERROR_NO_MORE_FILES, GetHandleInformation,
    GetLastError, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetExitCodeProcess, GetProcessId, INFINITE, OpenProcess, OpenThread, QueryFullProcessImageNameW,
    TerminateProcess, WaitForSingleObject,
};

use super::{check, from_c_wide, own, size_of32, status};
use crate::acl::rights::WRITE_DAC;

const MAX_PATH_UNITS: u32 = 32_767;

/// An open process.
#[derive(Debug)]
pub struct Process(pub(super) OwnedHandle);

impl Process {
    /// Its ID, which stays its own while this handle is open.
    pub fn id(&self) -> u32 {
        // SAFETY: the handle is open.
        unsafe { GetProcessId(self.0.as_raw_handle()) }
    }

    /// Another handle to it.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Its exit code, or `None` if it still runs after `limit`.
    pub fn wait(&self, limit: Option<Duration>) -> io::Result<Option<u32>> {
        let limit = limit.and_then(|limit| u32::try_from(limit.as_millis()).ok()).unwrap_or(INFINITE);
        let mut code = 0;
        // SAFETY: the handle is open.
        unsafe {
            match WaitForSingleObject(self.0.as_raw_handle(), limit) {
                WAIT_OBJECT_0 => check(GetExitCodeProcess(self.0.as_raw_handle(), &mut code)).map(|()| Some(code)),
                WAIT_TIMEOUT => Ok(None),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// Whether it is known to have ended.
    pub fn has_ended(&self) -> bool {
        matches!(self.wait(Some(Duration::ZERO)), Ok(Some(_)))
    }

    /// The path of its executable.
    pub fn executable(&self) -> io::Result<PathBuf> {
        let (mut path, mut room) = (vec![0; MAX_PATH_UNITS as usize], MAX_PATH_UNITS);
        // SAFETY: the handle is open, and the buffer has the stated size. On success, the path is terminated.
        unsafe {
            check(QueryFullProcessImageNameW(self.0.as_raw_handle(), 0, path.as_mut_ptr(), &mut room))?;
            Ok(from_c_wide(path.as_ptr()).into())
        }
    }

    /// Ends it.
    pub fn terminate(&self, exit_code: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateProcess(self.0.as_raw_handle(), exit_code) })
    }

    /// Copies `handle` into it, inheritable, and returns the number that it has there.
    pub fn give(&self, handle: BorrowedHandle<'_>) -> io::Result<usize> {
        let (source, target, mut copy) = (handle.as_raw_handle(), self.0.as_raw_handle(), null_mut());
        // SAFETY: the handles are open. The copy is only a number in this process.
        check(unsafe { DuplicateHandle(GetCurrentProcess(), source, target, &mut copy, 0, 1, DUPLICATE_SAME_ACCESS) })?;
        Ok(copy as usize)
    }
}

impl From<OwnedHandle> for Process {
    fn from(handle: OwnedHandle) -> Self {
        Self(handle)
    }
}

/// What a process is opened for.
#[derive(Debug, Clone, Copy)]
pub enum Right {
    /// `PROCESS_TERMINATE`.
    Terminate = 0x1,
    /// `PROCESS_VM_READ`.
    ReadMemory = 0x10,
    /// `SYNCHRONIZE` and `PROCESS_QUERY_LIMITED_INFORMATION`.
    Watch = 0x10_1000,
}

/// Opens the process with the ID `id` for one right.
pub fn open(id: u32, right: Right) -> io::Result<Process> {
    // SAFETY: the handle is new.
    unsafe { own(OpenProcess(right as u32, 0, id)) }.map(Process)
}

impl AsHandle for Process {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

/// The other half of [`Process::give`]. Only the runner calls it, once for each number that its launcher sent.
pub(crate) fn accept_given(number: usize) -> io::Result<OwnedHandle> {
    let mut flags = 0;
    // SAFETY: the authenticated launcher has put this handle into the process for it to own, and it is checked to be open.
    unsafe {
        check(GetHandleInformation(number as HANDLE, &mut flags))?;
        own(number as HANDLE)
    }
}

/// Keeps a child that outlives this process from inheriting its standard streams, whose reader would wait for it.
pub fn keep_streams_private() {
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: it only clears a flag. It fails for a stream that is missing, which needs no care.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Every thread of this process, open for `WRITE_DAC`. It fails sooner than leave one out.
pub fn own_threads() -> io::Result<Vec<OwnedHandle>> {
    let mut entry = THREADENTRY32 { dwSize: size_of32::<THREADENTRY32>(), ..Default::default() };
    let mut threads = Vec::new();
    // SAFETY: each handle is new, and `entry` states its size.
    unsafe {
        let snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        check(Thread32First(snapshot.as_raw_handle(), &mut entry))?;
        loop {
            if entry.th32OwnerProcessID == std::process::id() {
                threads.extend(unless_gone(own(OpenThread(WRITE_DAC, 0, entry.th32ThreadID)))?);
            }
            // Each call replaces it by the number of bytes written.
            entry.dwSize = size_of32::<THREADENTRY32>();
            if Thread32Next(snapshot.as_raw_handle(), &mut entry) == 0 {
                return status(GetLastError(), &[ERROR_NO_MORE_FILES]).map(|()| threads);
            }
        }
    }
}

/// `None` if the process or thread that was to be opened by its ID has ended.
fn unless_gone<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.raw_os_error() == Some(ERROR_INVALID_PARAMETER.cast_signed()) => Ok(None),
        other => other.map(Some),
    }
}

/// Makes this process and its children fail at once where Windows would show an error dialog.
pub fn suppress_dialogs() {
    // SAFETY: it has no preconditions.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
}
