//! Well-known folders, and the UAC prompt.

use std::io;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Win32::System::Com::CoTaskMemFree;
use windows_sys::Win32::UI::Shell::{
    FOLDERID_LocalAppData, FOLDERID_Profile, FOLDERID_ProgramFiles, FOLDERID_System, FOLDERID_Windows,
    SEE_MASK_FLAG_NO_UI, SEE_MASK_NOASYNC, SEE_MASK_NOCLOSEPROCESS, SHELLEXECUTEINFOW, SHGetKnownFolderPath,
    ShellExecuteExW,
};
use windows_sys::Win32::UI::WindowsAndMessaging::SW_HIDE;

use super::com::Apartment;
use super::process::Process;
use super::{c_wide, check, from_c_wide, own, size_of32};

/// A folder whose place Windows knows.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "they are named as in Windows")]
pub enum Known {
    Profile,
    LocalAppData,
    ProgramFiles,
    System,
    Windows,
}

/// Asks Windows where `folder` is.
pub fn known_folder(folder: Known) -> io::Result<PathBuf> {
    let id = match folder {
        Known::Profile => FOLDERID_Profile,
        Known::LocalAppData => FOLDERID_LocalAppData,
        Known::ProgramFiles => FOLDERID_ProgramFiles,
        Known::System => FOLDERID_System,
        Known::Windows => FOLDERID_Windows,
    };
    let mut text = null_mut();
    // SAFETY: `text` ends up null or a terminated string, and must be freed either way.
    unsafe {
        let result = SHGetKnownFolderPath(&id, 0, null_mut(), &mut text);
        let path = from_c_wide(text);
        CoTaskMemFree(text.cast());
        if result < 0 { Err(io::Error::from_raw_os_error(result)) } else { Ok(path.into()) }
    }
}

/// Starts `program` as an administrator, after the UAC prompt if this process is not elevated.
pub fn elevate(program: &Path, arguments: &str) -> io::Result<Process> {
    let (verb, file, arguments) = (c_wide("runas"), c_wide(program), c_wide(arguments));
    // A mapped drive does not exist for the elevated logon, so it must not be the working folder.
    let folder = c_wide(known_folder(Known::System)?);
    let mut info = SHELLEXECUTEINFOW {
        cbSize: size_of32::<SHELLEXECUTEINFOW>(),
        fMask: SEE_MASK_NOCLOSEPROCESS | SEE_MASK_NOASYNC | SEE_MASK_FLAG_NO_UI,
        lpVerb: verb.as_ptr(),
        lpFile: file.as_ptr(),
        lpParameters: arguments.as_ptr(),
        lpDirectory: folder.as_ptr(),
        nShow: SW_HIDE,
        ..Default::default()
    };
    let _com = Apartment::enter()?;
    // SAFETY: the strings are terminated and outlive the call. The process handle is new.
    unsafe {
        check(ShellExecuteExW(&mut info))?;
        // That is a success, so there is no error code.
        own(info.hProcess)
            .map(Process)
            .map_err(|_| io::Error::other("the shell handed the request on and started nothing"))
    }
}
