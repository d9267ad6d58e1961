//! The user's console, and the pseudoconsole that stands for it in the sandbox.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, COORD, ClosePseudoConsole, CreatePseudoConsole, DISABLE_NEWLINE_AUTO_RETURN,
    ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, ENABLE_PROCESSED_INPUT, ENABLE_PROCESSED_OUTPUT,
    ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode, GetConsoleScreenBufferInfo,
    HPCON, PSEUDOCONSOLE_INHERIT_CURSOR, ResizePseudoConsole, SetConsoleCtrlHandler, SetConsoleMode, WriteConsoleW,
};

use super::check;
use crate::launch::Size;

/// A ConPTY. Dropping it ends its output, and may block until that output has been read.
#[derive(Debug)]
pub struct PseudoConsole(pub(super) HPCON);

fn hresult(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::from_raw_os_error(result)) } else { Ok(()) }
}

impl PseudoConsole {
    /// It reads keys from `input` and writes VT text to `output`, through copies of those handles.
    pub fn new(
        size: Size,
        input: BorrowedHandle<'_>,
        output: BorrowedHandle<'_>,
        inherits_cursor: bool,
    ) -> io::Result<Self> {
        let (size, mut console) = (COORD { X: size.columns, Y: size.rows }, 0);
        let flags = if inherits_cursor { PSEUDOCONSOLE_INHERIT_CURSOR } else { 0 };
        // SAFETY: both handles are open.
        hresult(unsafe {
            CreatePseudoConsole(size, input.as_raw_handle(), output.as_raw_handle(), flags, &mut console)
        })?;
        Ok(Self(console))
    }

    /// Changes its size.
    pub fn resize(&self, size: Size) -> io::Result<()> {
        // SAFETY: the pseudoconsole is open.
        hresult(unsafe { ResizePseudoConsole(self.0, COORD { X: size.columns, Y: size.rows }) })
    }
}

impl Drop for PseudoConsole {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { ClosePseudoConsole(self.0) }
    }
}

/// The size of the console window that standard output goes to.
pub fn size() -> io::Result<Size> {
    let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: it writes one structure, and fails for a handle that is not a console's.
    check(unsafe { GetConsoleScreenBufferInfo(io::stdout().as_raw_handle(), &mut info) })?;
    let window = info.srWindow;
    Ok(Size { columns: window.Right - window.Left + 1, rows: window.Bottom - window.Top + 1 })
}

fn mode(handle: HANDLE) -> io::Result<u32> {
    let mut mode = 0;
    // SAFETY: it writes one number, and fails for a handle that is not a console's.
    check(unsafe { GetConsoleMode(handle, &mut mode) }).map(|()| mode)
}

/// Whether `handle` is a console's. Such a handle is useless to a process on another console.
pub fn is_console(handle: BorrowedHandle<'_>) -> bool {
    // One that is open only for writing, as after `>CON`, does not tell its mode.
    // SAFETY: it writes no character, and fails for a handle that is not a console's.
    is_interactive(handle)
        || unsafe { WriteConsoleW(handle.as_raw_handle(), [0].as_ptr(), 0, &mut 0, std::ptr::null()) } != 0
}

/// Whether `handle` is a console's, and is open for all that [`RawMode`] does.
pub fn is_interactive(handle: BorrowedHandle<'_>) -> bool {
    mode(handle.as_raw_handle()).is_ok()
}

/// While it lives, keys and escape sequences pass through the console untouched.
#[derive(Debug)]
pub struct RawMode([u32; 2]);

impl RawMode {
    /// Switches standard input and output.
    pub fn enter() -> io::Result<Self> {
        let before = Self([mode(io::stdin().as_raw_handle())?, mode(io::stdout().as_raw_handle())?]);
        let cooked = ENABLE_ECHO_INPUT | ENABLE_LINE_INPUT | ENABLE_PROCESSED_INPUT;
        let output = ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING | DISABLE_NEWLINE_AUTO_RETURN;
        set_modes([before.0[0] & !cooked | ENABLE_VIRTUAL_TERMINAL_INPUT, before.0[1] | output]).map(|()| before)
    }
}

fn set_modes([input, output]: [u32; 2]) -> io::Result<()> {
    // SAFETY: both calls fail for a handle that is not a console's.
    unsafe {
        check(SetConsoleMode(io::stdin().as_raw_handle(), input))?;
        check(SetConsoleMode(io::stdout().as_raw_handle(), output))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the console is gone.
        let _ = set_modes(self.0);
    }
}

/// From now on Ctrl-C and Ctrl-Break set the returned flag, and do not end this process.
pub fn catch_interrupts() -> io::Result<&'static AtomicBool> {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    extern "system" fn handler(_event: u32) -> i32 {
        INTERRUPTED.store(true, Ordering::Relaxed);
        1
    }
    // SAFETY: the handler may run on any thread at any time.
    check(unsafe { SetConsoleCtrlHandler(Some(handler), 1) }).map(|()| &INTERRUPTED)
}

/// Secondary Logon starts a process with Ctrl-C ignored, and its children would inherit that.
pub fn heed_interrupts() {
    // SAFETY: it has no preconditions. It sets the flag even in a process that has no console.
    unsafe { SetConsoleCtrlHandler(None, 0) };
}
