//! Local users and groups.

use std::io;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{
    ERROR_ALIAS_EXISTS, ERROR_FILE_NOT_FOUND, ERROR_MEMBER_IN_ALIAS, ERROR_NO_SUCH_ALIAS, ERROR_PATH_NOT_FOUND,
    GetLastError,
};
use windows_sys::Win32::NetworkManagement::NetManagement::{
    LOCALGROUP_INFO_1, LOCALGROUP_MEMBERS_INFO_0, NERR_GroupExists, NERR_GroupNotFound, NERR_UserNotFound,
    NetApiBufferFree, NetLocalGroupAdd, NetLocalGroupAddMembers, NetLocalGroupDel, NetLocalGroupGetInfo, NetUserAdd,
    NetUserDel, NetUserGetInfo, NetUserSetInfo, UF_DONT_EXPIRE_PASSWD, UF_NORMAL_ACCOUNT, UF_PASSWD_CANT_CHANGE,
    UF_SCRIPT, USER_INFO_1, USER_INFO_23, USER_INFO_1003, USER_INFO_1008, USER_PRIV_USER,
};
use windows_sys::Win32::Security::{LookupAccountNameW, LookupAccountSidW, SECURITY_MAX_SID_SIZE};
use windows_sys::Win32::System::SystemInformation::{GetVersionExW, OSVERSIONINFOEXW};
use windows_sys::Win32::System::WindowsProgramming::GetComputerNameW;
use windows_sys::Win32::UI::Shell::DeleteProfileW;

use super::security::{copy_sid, raw_sid};
use super::{Buffer, c_wide, check, from_c_wide, size_of32, status};
use crate::acl::Sid;
use crate::setup::Principal;

/// Setting these also clears "disabled" and "locked out". `UF_SCRIPT` is required.
const FLAGS: u32 = UF_SCRIPT | UF_NORMAL_ACCOUNT | UF_DONT_EXPIRE_PASSWD | UF_PASSWD_CANT_CHANGE;
const NO_SUCH_GROUP: [u32; 2] = [NERR_GroupNotFound, ERROR_NO_SUCH_ALIAS];
const NAME_LIMIT: u32 = 512;
const VER_NT_DOMAIN_CONTROLLER: u8 = 2;

/// Reads the `T` that a `Net*Get*` function allocates. `None` if it returns one of the `absent` codes.
///
/// # Safety
/// On success, `get` stores a pointer to a `T` from `NetApiBufferAllocate`.
unsafe fn query<T, R>(
    absent: &[u32],
    get: impl FnOnce(&mut *mut u8) -> u32,
    read: impl FnOnce(&T) -> io::Result<R>,
) -> io::Result<Option<R>> {
    let mut buffer = null_mut();
    let code = get(&mut buffer);
    status(code, absent)?;
    if code != 0 {
        return Ok(None);
    }
    // SAFETY: the caller's promise.
    unsafe {
        let result = read(&*buffer.cast());
        NetApiBufferFree(buffer.cast());
        result.map(Some)
    }
}

/// Whether this computer is a domain controller, where no account is local.
pub fn is_domain_controller() -> io::Result<bool> {
    let mut info = OSVERSIONINFOEXW { dwOSVersionInfoSize: size_of32::<OSVERSIONINFOEXW>(), ..Default::default() };
    // SAFETY: `info` states its size.
    check(unsafe { GetVersionExW((&raw mut info).cast()) })?;
    Ok(info.wProductType == VER_NT_DOMAIN_CONTROLLER)
}

/// The local user called `name`.
pub fn user(name: &str) -> io::Result<Option<Principal>> {
    // SAFETY: level 23 is a USER_INFO_23, whose strings and SID lie in the same allocation.
    unsafe {
        query(
            &[NERR_UserNotFound],
            |out| NetUserGetInfo(null(), c_wide(name).as_ptr(), 23, out),
            |info: &USER_INFO_23| {
                let comment = from_c_wide(info.usri23_comment).to_string_lossy().into_owned();
                Ok(Principal { sid: copy_sid(info.usri23_user_sid)?, comment })
            },
        )
    }
}

/// The local group called `name`.
pub fn group(name: &str) -> io::Result<Option<Principal>> {
    // SAFETY: level 1 is a LOCALGROUP_INFO_1, whose strings lie in the same allocation.
    unsafe {
        query(
            &NO_SUCH_GROUP,
            |out| NetLocalGroupGetInfo(null(), c_wide(name).as_ptr(), 1, out),
            |info: &LOCALGROUP_INFO_1| {
                let comment = from_c_wide(info.lgrpi1_comment).to_string_lossy().into_owned();
                Ok(Principal { sid: local_sid(name)?, comment })
            },
        )
    }
}

/// The name is qualified with the computer's, so that a domain's group of the same name cannot answer.
fn local_sid(name: &str) -> io::Result<Sid> {
    let (mut sid, mut size) = (Buffer::zeroed(SECURITY_MAX_SID_SIZE as usize), SECURITY_MAX_SID_SIZE);
    let (mut domain, mut length, mut kind) = ([0; NAME_LIMIT as usize], NAME_LIMIT, 0);
    let (mut computer, mut room) = ([0; NAME_LIMIT as usize], NAME_LIMIT);
    // SAFETY: the buffers have the stated sizes, and the computer's name is terminated.
    unsafe {
        check(GetComputerNameW(computer.as_mut_ptr(), &mut room))?;
        let name = c_wide(format!(r"{}\{name}", from_c_wide(computer.as_ptr()).display()));
        check(LookupAccountNameW(
            null(),
            name.as_ptr(),
            sid.as_mut_ptr(),
            &mut size,
            domain.as_mut_ptr(),
            &mut length,
            &mut kind,
        ))?;
        copy_sid(sid.as_ptr())
    }
}

/// The name of a built-in group in this Windows' language.
pub fn name_of(sid: &Sid) -> io::Result<String> {
    let ([mut name, mut domain], [mut length, mut domain_length]) = ([[0; NAME_LIMIT as usize]; 2], [NAME_LIMIT; 2]);
    let (sid, mut kind) = (raw_sid(sid), 0);
    // SAFETY: both buffers have the stated sizes.
    check(unsafe {
        LookupAccountSidW(
            null(),
            sid.as_ptr(),
            name.as_mut_ptr(),
            &mut length,
            domain.as_mut_ptr(),
            &mut domain_length,
            &mut kind,
        )
    })?;
    // SAFETY: the name is terminated. Its length is only documented for a failure.
    Ok(unsafe { from_c_wide(name.as_ptr()) }.to_string_lossy().into_owned())
}

/// Creates a local group.
pub fn add_group(name: &str, comment: &str) -> io::Result<()> {
    let (mut name, mut comment) = (c_wide(name), c_wide(comment));
    let info = LOCALGROUP_INFO_1 { lgrpi1_name: name.as_mut_ptr(), lgrpi1_comment: comment.as_mut_ptr() };
    // SAFETY: `info` is of level 1, and its strings outlive the call.
    status(
        unsafe { NetLocalGroupAdd(null(), 1, (&raw const info).cast(), null_mut()) },
        &[NERR_GroupExists, ERROR_ALIAS_EXISTS],
    )
}

/// Deletes a local group, if it exists.
pub fn delete_group(name: &str) -> io::Result<()> {
    // SAFETY: the name is terminated.
    status(unsafe { NetLocalGroupDel(null(), c_wide(name).as_ptr()) }, &NO_SUCH_GROUP)
}

/// Puts `member` in the local group called `group`.
pub fn add_member(group: &str, member: &Sid) -> io::Result<()> {
    let sid = raw_sid(member);
    let info = LOCALGROUP_MEMBERS_INFO_0 { lgrmi0_sid: sid.as_ptr() };
    // SAFETY: `info` is one entry of level 0, and its SID outlives the call.
    let code = unsafe { NetLocalGroupAddMembers(null(), c_wide(group).as_ptr(), 0, (&raw const info).cast(), 1) };
    status(code, &[ERROR_MEMBER_IN_ALIAS])
}

/// Creates a local user.
pub fn add_user(name: &str, password: &str, comment: &str) -> io::Result<()> {
    let [mut name, mut password, mut comment] = [name, password, comment].map(c_wide);
    let info = USER_INFO_1 {
        usri1_name: name.as_mut_ptr(),
        usri1_password: password.as_mut_ptr(),
        usri1_priv: USER_PRIV_USER,
        usri1_comment: comment.as_mut_ptr(),
        usri1_flags: FLAGS,
        ..Default::default()
    };
    // SAFETY: `info` is of level 1, and its strings outlive the call.
    status(unsafe { NetUserAdd(null(), 1, (&raw const info).cast(), null_mut()) }, &[])
}

/// Enables and unlocks a user, whose password neither expires nor can be changed by them.
pub fn reset_flags(name: &str) -> io::Result<()> {
    let info = USER_INFO_1008 { usri1008_flags: FLAGS };
    // SAFETY: `info` is of level 1008.
    status(unsafe { NetUserSetInfo(null(), c_wide(name).as_ptr(), 1008, (&raw const info).cast(), null_mut()) }, &[])
}

/// Replaces a user's password.
pub fn set_password(name: &str, password: &str) -> io::Result<()> {
    let mut password = c_wide(password);
    let info = USER_INFO_1003 { usri1003_password: password.as_mut_ptr() };
    // SAFETY: `info` is of level 1003, and its string outlives the call.
    status(unsafe { NetUserSetInfo(null(), c_wide(name).as_ptr(), 1003, (&raw const info).cast(), null_mut()) }, &[])
}

/// Deletes a user's profile folder and registry hive, if they exist.
pub fn delete_profile(sid: &Sid) -> io::Result<()> {
    let sid = c_wide(sid.to_string());
    // SAFETY: the string is terminated.
    unsafe {
        let deleted = DeleteProfileW(sid.as_ptr(), null(), null()) != 0;
        status(if deleted { 0 } else { GetLastError() }, &[ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND])
    }
}

/// Deletes a local user, if they exist.
pub fn delete_user(name: &str) -> io::Result<()> {
    // SAFETY: the name is terminated.
    status(unsafe { NetUserDel(null(), c_wide(name).as_ptr()) }, &[NERR_UserNotFound])
}
