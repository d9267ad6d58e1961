//! The three ways in which a process is created.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT, CreateProcessAsUserW, CreateProcessW,
    CreateProcessWithLogonW, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST,
    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION, ResumeThread, STARTF_FORCEOFFFEEDBACK,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, STARTUPINFOW, UpdateProcThreadAttribute,
};

use super::console::PseudoConsole;
use super::job::Job;
use super::process::Process;
use super::shell::{Known, known_folder};
use super::token::Token;
use super::{Buffer, c_wide, check, own, size_of32};
use crate::setup::Login;

/// What to start and where. No string has a terminator.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    /// The full path of the executable. Windows is never left to search for it.
    pub executable: &'a [u16],
    /// The command line.
    pub command_line: &'a [u16],
    /// The working folder.
    pub folder: &'a [u16],
    /// `station\desktop`.
    pub desktop: &'a str,
}

impl Image<'_> {
    fn terminated(&self) -> [Vec<u16>; 4] {
        let end = |text: &[u16]| [text, &[0]].concat();
        [end(self.executable), end(self.command_line), end(self.folder), c_wide(self.desktop)]
    }
}

/// A process that has not run yet.
#[derive(Debug)]
pub struct Suspended {
    /// The process.
    pub process: Process,
    /// Its first thread.
    pub thread: OwnedHandle,
}

impl Suspended {
    /// Creates a process as this user or, through Secondary Logon, as `login`. It inherits no handle.
    ///
    /// The account's profile is not loaded and its environment is not used: commands could edit both.
    pub fn new(image: Image<'_>, login: Option<&Login>) -> io::Result<Self> {
        let [executable, mut line, folder, mut desktop] = image.terminated();
        let (executable, line, folder) = (executable.as_ptr(), line.as_mut_ptr(), folder.as_ptr());
        let startup = STARTUPINFOW {
            cb: size_of32::<STARTUPINFOW>(),
            lpDesktop: desktop.as_mut_ptr(),
            dwFlags: STARTF_FORCEOFFFEEDBACK,
            ..Default::default()
        };
        let environment = c_wide(format!("SystemRoot={}\0", known_folder(Known::Windows)?.display()));
        let (flags, mut made) =
            (CREATE_SUSPENDED | CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT, PROCESS_INFORMATION::default());
        let login = login.map(|login| [&*login.name, ".", &login.password].map(c_wide));
        // SAFETY: every string is terminated and outlives the call. On success, both handles are new.
        unsafe {
            check(match &login {
                None => CreateProcessW(executable, line, null(), null(), 0, flags, null(), folder, &startup, &mut made),
                Some([name, domain, password]) => CreateProcessWithLogonW(
                    name.as_ptr(),
                    domain.as_ptr(),
                    password.as_ptr(),
                    0,
                    executable,
                    line,
                    flags,
                    environment.as_ptr().cast(),
                    folder,
                    &startup,
                    &mut made,
                ),
            })?;
            Ok(Self { process: Process(own(made.hProcess)?), thread: own(made.hThread)? })
        }
    }

    /// Lets it run.
    pub fn resume(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check((unsafe { ResumeThread(self.thread.as_raw_handle()) } != u32::MAX).into())
    }
}

/// Where a command's input and output go.
#[derive(Debug, Clone, Copy)]
pub enum Streams<'a> {
    /// Three different, inheritable handles. No others are inherited.
    Handles([BorrowedHandle<'a>; 3]),
    /// A terminal.
    Console(&'a PseudoConsole),
}

/// Starts a process with `token`, a member of `job` from its first instruction. `environment` is a whole block.
pub fn in_job(
    image: Image<'_>,
    environment: &[u16],
    token: &Token,
    job: &Job,
    streams: Streams<'_>,
) -> io::Result<Process> {
    let [executable, mut line, folder, mut desktop] = image.terminated();
    let jobs = [job.as_handle().as_raw_handle()];
    let handles: [HANDLE; 3] = match streams {
        Streams::Handles(handles) => handles.map(|handle| handle.as_raw_handle()),
        // Without this, Windows gives the child the parent's redirected streams and not the terminal.
        Streams::Console(_) => [INVALID_HANDLE_VALUE; 3],
    };
    let mut list = Attributes::with_room_for(2)?;
    let mut startup = STARTUPINFOEXW { lpAttributeList: list.0.as_mut_ptr(), ..Default::default() };
    startup.StartupInfo = STARTUPINFOW {
        cb: size_of32::<STARTUPINFOEXW>(),
        lpDesktop: desktop.as_mut_ptr(),
        dwFlags: STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK,
        hStdInput: handles[0],
        hStdOutput: handles[1],
        hStdError: handles[2],
        ..Default::default()
    };
    let mut made = PROCESS_INFORMATION::default();
    // SAFETY: `jobs` and `handles` outlive `list`; a pseudoconsole is passed by value, as documented. Every string is
    // terminated and outlives the call. On success, both handles are new.
    unsafe {
        list.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, jobs.as_ptr().cast(), size_of_val(&jobs))?;
        let (inherit, window) = match streams {
            Streams::Handles(_) => {
                list.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles.as_ptr().cast(), size_of_val(&handles))?;
                (1, CREATE_NO_WINDOW)
            }
            Streams::Console(console) => {
                list.set(PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, console.0 as *const c_void, size_of_val(&console.0))?;
                (0, 0)
            }
        };
        check(CreateProcessAsUserW(
            token.as_handle().as_raw_handle(),
            executable.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            inherit,
            CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT | window,
            environment.as_ptr().cast(),
            folder.as_ptr(),
            (&raw const startup).cast(),
            &mut made,
        ))?;
        drop(own(made.hThread)?);
        own(made.hProcess).map(Process)
    }
}

struct Attributes(Buffer);

impl Attributes {
    fn with_room_for(count: u32) -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: the first call only reports the size, and the second gets a buffer of that size.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), count, 0, &mut size);
            let mut buffer = Buffer::zeroed(size);
            check(InitializeProcThreadAttributeList(buffer.as_mut_ptr(), count, 0, &mut size))?;
            Ok(Self(buffer))
        }
    }

    /// # Safety
    /// `value` is what `attribute` expects, and outlives the list.
    unsafe fn set(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        let list = self.0.as_mut_ptr();
        // SAFETY: the list is initialised; the rest is the caller's promise.
        check(unsafe { UpdateProcThreadAttribute(list, 0, attribute as usize, value, size, null_mut(), null()) })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialised.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr()) }
    }
}
