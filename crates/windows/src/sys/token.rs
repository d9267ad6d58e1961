//! Access tokens.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Security::{
    CreateRestrictedToken, DISABLE_MAX_PRIVILEGE, GetTokenInformation, ImpersonateLoggedOnUser, LUA_TOKEN,
    RevertToSelf, SID_AND_ATTRIBUTES, SetTokenInformation, TOKEN_ALL_ACCESS, TOKEN_DEFAULT_DACL, TOKEN_GROUPS,
    TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TOKEN_USER, TokenDefaultDacl, TokenGroups, TokenRestrictedSids, TokenUser,
    WRITE_RESTRICTED,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::security::{copy_sid, raw_sid};
use super::{Buffer, check, own, size_of32, size32};
use crate::acl::{Dacl, Sid};

/// `SE_GROUP_LOGON_ID`. It is two bits, and both must be set.
const LOGON_ID: u32 = 0xC000_0000;

/// An open primary token.
#[derive(Debug)]
pub struct Token(OwnedHandle);

impl Token {
    /// This process's token, for reading.
    pub fn current() -> io::Result<Self> {
        Self::open(TOKEN_QUERY)
    }

    /// This process's token, for changing it and deriving others.
    pub fn current_for_change() -> io::Result<Self> {
        Self::open(TOKEN_ALL_ACCESS)
    }

    fn open(access: u32) -> io::Result<Self> {
        let mut handle = null_mut();
        // SAFETY: on success, `handle` is a new handle.
        unsafe {
            check(OpenProcessToken(GetCurrentProcess(), access, &mut handle))?;
            own(handle).map(Self)
        }
    }

    fn information(&self, class: TOKEN_INFORMATION_CLASS) -> io::Result<Buffer> {
        // SAFETY: the handle is open, and `out` has room for `size` bytes.
        Buffer::filled(|out, size, needed| unsafe {
            check(GetTokenInformation(self.0.as_raw_handle(), class, out, size, needed))
        })
    }

    fn groups(&self, class: TOKEN_INFORMATION_CLASS) -> io::Result<Vec<(Sid, u32)>> {
        let buffer = self.information(class)?;
        let list = buffer.as_ptr::<TOKEN_GROUPS>();
        // SAFETY: both classes that are asked for give a TOKEN_GROUPS whose array and SIDs lie in `buffer`.
        unsafe {
            let first = (&raw const (*list).Groups).cast::<SID_AND_ATTRIBUTES>();
            let groups = std::slice::from_raw_parts(first, (*list).GroupCount as usize);
            groups.iter().map(|group| Ok((copy_sid(group.Sid)?, group.Attributes))).collect()
        }
    }

    /// The account.
    pub fn user(&self) -> io::Result<Sid> {
        let buffer = self.information(TokenUser)?;
        // SAFETY: that class gives a TOKEN_USER whose SID lies in `buffer`.
        unsafe { copy_sid((*buffer.as_ptr::<TOKEN_USER>()).User.Sid) }
    }

    /// The SIDs of the logon session. Services that run as SYSTEM have none.
    pub fn logon_sids(&self) -> io::Result<Vec<Sid>> {
        let is_logon = |(sid, attributes)| (attributes & LOGON_ID == LOGON_ID).then_some(sid);
        Ok(self.groups(TokenGroups)?.into_iter().filter_map(is_logon).collect())
    }

    /// The restricting SIDs.
    pub fn restricting_sids(&self) -> io::Result<Vec<Sid>> {
        Ok(self.groups(TokenRestrictedSids)?.into_iter().map(|(sid, _)| sid).collect())
    }

    /// A write-restricted copy without administrator rights, and without any privilege but traversal.
    pub fn restricted(&self, deny_only: &[Sid], restricting: &[Sid]) -> io::Result<Self> {
        let raw = [deny_only, restricting].map(|sids| sids.iter().map(raw_sid).collect::<Vec<_>>());
        let entry = |sid: &Buffer| SID_AND_ATTRIBUTES { Sid: sid.as_ptr(), Attributes: 0 };
        let [deny_only, restricting] = raw.each_ref().map(|sids| sids.iter().map(entry).collect::<Vec<_>>());
        let mut handle = null_mut();
        // SAFETY: both arrays have the stated lengths and point into `raw`. On success, `handle` is a new handle.
        unsafe {
            check(CreateRestrictedToken(
                self.0.as_raw_handle(),
                DISABLE_MAX_PRIVILEGE | LUA_TOKEN | WRITE_RESTRICTED,
                size32(deny_only.len()),
                deny_only.first().map_or(null(), |_| deny_only.as_ptr()),
                0,
                null(),
                size32(restricting.len()),
                restricting.as_ptr(),
                &mut handle,
            ))?;
            own(handle).map(Self)
        }
    }

    /// Sets the list of the objects that are created with this token and no list of their own.
    pub fn set_default_dacl(&self, dacl: &Dacl) -> io::Result<()> {
        let list = Buffer::from_bytes(&dacl.to_bytes()?);
        let (value, size) = (TOKEN_DEFAULT_DACL { DefaultDacl: list.as_ptr() }, size_of32::<TOKEN_DEFAULT_DACL>());
        // SAFETY: the value is of the class's type, and points to a whole list.
        check(unsafe { SetTokenInformation(self.0.as_raw_handle(), TokenDefaultDacl, (&raw const value).cast(), size) })
    }

    /// Runs `action` on this thread with the token's rights.
    pub fn impersonating<T>(&self, action: impl FnOnce() -> T) -> io::Result<T> {
        // SAFETY: the handle is an open token.
        check(unsafe { ImpersonateLoggedOnUser(self.0.as_raw_handle()) })?;
        let result = action();
        // SAFETY: it has no preconditions.
        check(unsafe { RevertToSelf() }).map(|()| result)
    }
}

impl AsHandle for Token {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}
