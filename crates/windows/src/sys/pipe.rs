//! One-way named pipes whose two ends check each other's process ID.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_CONNECTED, GetLastError};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_GENERIC_READ, FILE_READ_ATTRIBUTES, FILE_WRITE_DATA, PIPE_ACCESS_INBOUND,
    PIPE_ACCESS_OUTBOUND, SECURITY_ANONYMOUS, SYNCHRONIZE,
};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeClientProcessId, GetNamedPipeServerProcessId,
    PIPE_REJECT_REMOTE_CLIENTS, PeekNamedPipe,
};

use super::process::Process;
use super::security::{attributes, raw_descriptor};
use super::{c_wide, check, own, status};
use crate::acl::Dacl;

const BUFFER: u32 = 64 * 1024;

/// Which way the bytes go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// From the process that creates the pipe.
    ToClient,
    /// To the process that creates the pipe.
    ToServer,
}

/// A pipe that waits for its one client.
#[derive(Debug)]
pub struct Listener {
    pipe: File,
    name: String,
    flow: Flow,
}

fn path(name: &str, flow: Flow) -> String {
    format!(r"\\.\pipe\hedgerow-{name}-{flow:?}")
}

impl Listener {
    /// Creates the pipe. It fails if the name is taken. `dacl` must admit this user too.
    pub fn new(name: &str, flow: Flow, dacl: &Dacl) -> io::Result<Self> {
        let direction = if flow == Flow::ToClient { PIPE_ACCESS_OUTBOUND } else { PIPE_ACCESS_INBOUND };
        let (mode, descriptor) = (direction | FILE_FLAG_FIRST_PIPE_INSTANCE, raw_descriptor(None, dacl)?);
        let (path, security) = (c_wide(path(name, flow)), attributes(&descriptor));
        // SAFETY: the name is terminated, `descriptor` outlives the call, and the handle is new.
        let pipe = unsafe {
            own(CreateNamedPipeW(path.as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, BUFFER, BUFFER, 0, &security))
        }?;
        Ok(Self { pipe: pipe.into(), name: name.to_owned(), flow })
    }

    /// Waits for `client` to connect. It fails as soon as that process ends, or another connects, or `limit` passes.
    pub fn accept(self, client: &Process, limit: Option<Duration>) -> io::Result<File> {
        let (watched, Self { pipe, name, flow }) = (client.try_clone()?, self);
        // Connecting to our own pipe ends the wait below. If the client has connected by then, it just fails.
        std::thread::spawn(move || drop((watched.wait(limit), open(&name, flow))));
        let mut id = 0;
        // SAFETY: the handle is an open, synchronous pipe.
        unsafe {
            if ConnectNamedPipe(pipe.as_raw_handle(), null_mut()) == 0 {
                // The client was first, and in the second case has even finished.
                status(GetLastError(), &[ERROR_PIPE_CONNECTED, ERROR_NO_DATA])?;
            }
            check(GetNamedPipeClientProcessId(pipe.as_raw_handle(), &mut id))?;
        }
        match id {
            _ if id == client.id() => Ok(pipe),
            _ if id == std::process::id() => Err(io::Error::new(io::ErrorKind::TimedOut, "it did not connect")),
            _ => Err(io::Error::other(format!("another process ({id}) connected in its place"))),
        }
    }
}

/// How many bytes can be read from `pipe` at once, or `None` if it has ended. No other thread may be reading it.
pub fn unread(pipe: &File) -> io::Result<Option<u32>> {
    let mut count = 0;
    // SAFETY: the handle is open, and it writes one number.
    unsafe {
        if PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &mut count, null_mut()) == 0 {
            return status(GetLastError(), &[ERROR_BROKEN_PIPE]).map(|()| None);
        }
    }
    Ok(Some(count))
}

fn open(name: &str, flow: Flow) -> io::Result<File> {
    let access =
        if flow == Flow::ToClient { FILE_GENERIC_READ } else { FILE_WRITE_DATA | FILE_READ_ATTRIBUTES | SYNCHRONIZE };
    // Anonymous, so that the server cannot act as its client.
    File::options().read(true).access_mode(access).security_qos_flags(SECURITY_ANONYMOUS).open(path(name, flow))
}

/// Opens the pipe that the process with the ID `server` has created.
pub fn connect(name: &str, flow: Flow, server: u32) -> io::Result<File> {
    let (pipe, mut id) = (open(name, flow)?, 0);
    // SAFETY: the handle is an open pipe.
    check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut id) })?;
    if id == server { Ok(pipe) } else { Err(io::Error::other(format!("the pipe belongs to another process ({id})"))) }
}
