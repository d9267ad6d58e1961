//! Thin, typed wrappers around Win32. They decide nothing, and they hold all of this crate's `unsafe`.
#![allow(unsafe_code)]

pub mod accounts;
pub mod changes;
mod com;
pub mod console;
pub mod desktop;
pub mod dpapi;
pub mod files;
pub mod filters;
pub mod firewall;
pub mod job;
pub mod logon;
pub mod pipe;
pub mod process;
pub mod schannel;
pub mod security;
pub mod shell;
pub mod spawn;
pub mod token;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, RtlNtStatusToDosError};

/// For functions that return `FALSE` and set the last error. Nothing may be freed in between: that can change the error.
fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For functions that return an error code. The `harmless` codes count as success.
fn status(code: u32, harmless: &[u32]) -> io::Result<()> {
    if code == 0 || harmless.contains(&code) { Ok(()) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
}

fn nt_status(code: NTSTATUS) -> io::Result<()> {
    // SAFETY: it only translates a number.
    if code >= 0 { Ok(()) } else { status(unsafe { RtlNtStatusToDosError(code) }, &[]) }
}

/// Takes over the result of a function that creates a handle.
///
/// # Safety
/// `handle` is null, invalid, or open and owned by nobody else.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// `text` with a terminating NUL.
fn c_wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// `text` is null or points to a NUL-terminated string.
unsafe fn from_c_wide(text: *const u16) -> OsString {
    if text.is_null() {
        return OsString::new();
    }
    let text = windows::core::PCWSTR(text);
    // SAFETY: the caller's promise.
    OsString::from_wide(unsafe { text.as_wide() })
}

/// A size as Win32 takes it. Nothing here comes near 4 GiB.
fn size32(size: usize) -> u32 {
    u32::try_from(size).unwrap_or(u32::MAX)
}

fn size_of32<T>() -> u32 {
    size32(size_of::<T>())
}

/// Bytes that are aligned for any Win32 structure.
#[derive(Debug)]
struct Buffer(Vec<u64>);

impl Buffer {
    fn zeroed(size: usize) -> Self {
        Self(vec![0; size.div_ceil(8)])
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        Self(bytes.chunks(8).map(word).collect())
    }

    /// Calls `fill` with a pointer and a size, and again with the size that it asks for if that was too small.
    fn filled(mut fill: impl FnMut(*mut std::ffi::c_void, u32, &mut u32) -> io::Result<()>) -> io::Result<Self> {
        let mut size = 1024;
        loop {
            let (mut buffer, mut needed) = (Self::zeroed(size as usize), 0);
            match fill(buffer.as_mut_ptr(), size, &mut needed) {
                Err(_) if needed > size => size = needed,
                outcome => return outcome.map(|()| buffer),
            }
        }
    }

    /// For parameters that Win32 declares mutable and only reads.
    fn as_ptr<T>(&self) -> *mut T {
        self.0.as_ptr().cast_mut().cast()
    }

    fn as_mut_ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}
