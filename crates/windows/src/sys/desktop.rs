//! Window stations, desktops, and the objects of the logon session that a process needs in order to start.

use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use windows_sys::Wdk::Storage::FileSystem::NtOpenDirectoryObject;
use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
use windows_sys::Win32::System::StationsAndDesktops::{
    CloseDesktop, CloseWindowStation, CreateDesktopW, CreateWindowStationW, DESKTOP_CREATEWINDOW, DESKTOP_READOBJECTS,
    DESKTOP_WRITEOBJECTS, GetProcessWindowStation, GetThreadDesktop, GetUserObjectInformationW, HDESK, HWINSTA,
    SetProcessWindowStation, SetThreadDesktop, UOI_NAME,
};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;
use windows_sys::Win32::UI::WindowsAndMessaging::{WINSTA_CREATEDESKTOP, WINSTA_READATTRIBUTES};

use super::files::with_object_attributes;
use super::security::{add_entry, attributes, descriptor, raw_descriptor};
use super::{Buffer, c_wide, check, from_c_wide, nt_status, own};
use crate::acl::rights::{READ_CONTROL, WRITE_DAC};
use crate::acl::{Ace, Dacl};
use crate::digest::random_name;

/// A window station that has no screen, and a clipboard that is not the user's.
#[derive(Debug)]
pub struct Station(HWINSTA);

/// A desktop of its own, where hooks and window messages do not reach the user's programs.
#[derive(Debug)]
pub struct Desktop {
    handle: HDESK,
    /// `station\desktop`.
    pub name: String,
}

impl Station {
    /// Creates or opens the one that is named after this logon session. Only administrators may choose a name.
    pub fn hidden() -> io::Result<Self> {
        let access = (WINSTA_CREATEDESKTOP | WINSTA_READATTRIBUTES).cast_unsigned() | READ_CONTROL | WRITE_DAC;
        // SAFETY: a process's own station stays open. `list` outlives the call, and the new handle is checked.
        staying_in_place(|usual| unsafe {
            // Browsers put their sandboxes on the same station, and expect the list of the usual one.
            let list = raw_descriptor(None, &descriptor(BorrowedHandle::borrow_raw(usual))?.dacl)?;
            let handle = CreateWindowStationW(null(), 0, access, &attributes(&list));
            check((!handle.is_null()).into()).map(|()| Self(handle))
        })
    }

    /// Adds `ace` to its list.
    pub fn add(&self, ace: &Ace) -> io::Result<()> {
        // SAFETY: the handle stays open while it is borrowed.
        add_entry(unsafe { BorrowedHandle::borrow_raw(self.0) }, ace)
    }

    /// Creates a desktop with a random name on it.
    pub fn desktop(&self, dacl: &Dacl) -> io::Result<Desktop> {
        let (short, list) = (format!("hedgerow-{}", random_name()?), raw_descriptor(None, dacl)?);
        let (name, short) = (format!(r"{}\{short}", self.name()?), c_wide(short));
        let access = DESKTOP_CREATEWINDOW | DESKTOP_READOBJECTS | DESKTOP_WRITEOBJECTS;
        // SAFETY: the station is open, the name is terminated, and `list` outlives the call.
        staying_in_place(|_| unsafe {
            check(SetProcessWindowStation(self.0))?;
            let handle = CreateDesktopW(short.as_ptr(), null(), null(), 0, access, &attributes(&list));
            check((!handle.is_null()).into()).map(|()| Desktop { handle, name })
        })
    }

    fn name(&self) -> io::Result<String> {
        // SAFETY: `out` has room for `size` bytes, and receives a terminated string.
        unsafe {
            let name = Buffer::filled(|out, size, needed| {
                check(GetUserObjectInformationW(self.0, UOI_NAME, out, size, needed))
            })?;
            Ok(from_c_wide(name.as_ptr()).to_string_lossy().into_owned())
        }
    }
}

/// Creating a station or a desktop also moves the caller there. This gives `action` the present station, and moves back.
fn staying_in_place<T>(action: impl FnOnce(HWINSTA) -> io::Result<T>) -> io::Result<T> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: both handles are the system's, and stay open.
    unsafe {
        let (station, desktop) = (GetProcessWindowStation(), GetThreadDesktop(GetCurrentThreadId()));
        check((!station.is_null()).into())?;
        let outcome = action(station);
        check(SetProcessWindowStation(station))?;
        SetThreadDesktop(desktop);
        outcome
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this process is not on it.
        unsafe { CloseWindowStation(self.0) };
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and no thread of this process is on the desktop.
        unsafe { CloseDesktop(self.handle) };
    }
}

/// Adds `ace` to the session's folder of named objects. Session 0 uses the global one, which is open to everyone.
pub fn add_to_named_objects(ace: &Ace) -> io::Result<()> {
    let (mut session, mut handle) = (0, null_mut());
    // SAFETY: it writes one number.
    check(unsafe { ProcessIdToSessionId(std::process::id(), &mut session) })?;
    if session == 0 {
        return Ok(());
    }
    // SAFETY: the attributes are valid during the call. On success, `handle` is a new handle.
    let folder =
        with_object_attributes(None, format!(r"\Sessions\{session}\BaseNamedObjects").as_ref(), |name| unsafe {
            nt_status(NtOpenDirectoryObject(&mut handle, READ_CONTROL | WRITE_DAC, name))?;
            own(handle)
        })?;
    add_entry(folder.as_handle(), ace)
}
