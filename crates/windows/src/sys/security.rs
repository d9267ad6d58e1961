//! Security descriptors of open objects of any type.
//!
//! These are the native calls. `SetKernelObjectSecurity` is not meant for files, and `SetSecurityInfo` would walk a
//! folder's whole tree by itself.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle};

use windows_sys::Wdk::Storage::FileSystem::{NtQuerySecurityObject, NtSetSecurityObject};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetLengthSid, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES,
};

use super::{Buffer, nt_status, size_of32};
use crate::acl::{Ace, Dacl, Descriptor, Sid};

/// The owner and list of `object`, which is open for `READ_CONTROL`.
pub fn descriptor(object: BorrowedHandle<'_>) -> io::Result<Descriptor> {
    let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    // SAFETY: the handle is open, and `out` has room for `size` bytes.
    let fill = |out, size, needed: &mut u32| unsafe {
        nt_status(NtQuerySecurityObject(object.as_raw_handle(), parts, out, size, needed))
    };
    Ok(Descriptor::from_bytes(&Buffer::filled(fill)?.to_bytes())?)
}

/// Replaces the list of `object`, which is open for `WRITE_DAC`. Children are not touched.
pub fn set_dacl(object: BorrowedHandle<'_>, dacl: &Dacl) -> io::Result<()> {
    let raw = raw_descriptor(None, dacl)?;
    // SAFETY: the handle is open, and `raw` is a whole self-relative descriptor.
    nt_status(unsafe { NtSetSecurityObject(object.as_raw_handle(), DACL_SECURITY_INFORMATION, raw.as_ptr()) })
}

/// Replaces the owner of `object`, which is open for `WRITE_OWNER`.
pub fn set_owner(object: BorrowedHandle<'_>, owner: &Sid) -> io::Result<()> {
    let raw = raw_descriptor(Some(owner), &Dacl::default())?;
    // SAFETY: the handle is open, and `raw` is a whole self-relative descriptor.
    nt_status(unsafe { NtSetSecurityObject(object.as_raw_handle(), OWNER_SECURITY_INFORMATION, raw.as_ptr()) })
}

/// Adds one entry to the list of `object`, unless it is there.
pub fn add_entry(object: BorrowedHandle<'_>, ace: &Ace) -> io::Result<()> {
    let mut dacl = descriptor(object)?.dacl;
    if dacl.has(ace) {
        return Ok(());
    }
    dacl.add(ace);
    set_dacl(object, &dacl)
}

pub(super) fn raw_descriptor(owner: Option<&Sid>, dacl: &Dacl) -> io::Result<Buffer> {
    Ok(Buffer::from_bytes(&Descriptor::encode(owner, dacl)?))
}

/// It points into `descriptor`, which must outlive its use.
pub(super) fn attributes(descriptor: &Buffer) -> SECURITY_ATTRIBUTES {
    let length = size_of32::<SECURITY_ATTRIBUTES>();
    SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor.as_ptr(), bInheritHandle: 0 }
}

pub(super) fn raw_sid(sid: &Sid) -> Buffer {
    Buffer::from_bytes(&sid.to_bytes())
}

/// # Safety
/// `sid` points to a valid SID.
pub(super) unsafe fn copy_sid(sid: PSID) -> io::Result<Sid> {
    // SAFETY: a valid SID is as long as GetLengthSid says.
    let bytes = unsafe { std::slice::from_raw_parts(sid.cast::<u8>(), GetLengthSid(sid) as usize) };
    Ok(Sid::from_bytes(bytes)?.0)
}
