//! Windows' own TLS provider.

use std::io;
use std::ptr::null;

use windows_sys::Win32::Security::Authentication::Identity::{
    AcquireCredentialsHandleW, FreeCredentialsHandle, SCH_CRED_NO_DEFAULT_CREDS, SCHANNEL_CRED, SCHANNEL_CRED_VERSION,
    SECPKG_CRED_OUTBOUND, UNISP_NAME_W,
};
use windows_sys::Win32::Security::Credentials::SecHandle;

use super::status;

/// The first step of every client that uses Schannel. It makes no connection.
pub fn acquire_credentials() -> io::Result<()> {
    let (mut handle, mut expiry, purpose) = (SecHandle::default(), 0, SECPKG_CRED_OUTBOUND);
    let anonymous =
        SCHANNEL_CRED { dwVersion: SCHANNEL_CRED_VERSION, dwFlags: SCH_CRED_NO_DEFAULT_CREDS, ..Default::default() };
    // SAFETY: `anonymous` is what this package expects, and the optional parameters are null. On success, `handle` is ours to free.
    unsafe {
        let code = AcquireCredentialsHandleW(
            null(),
            UNISP_NAME_W,
            purpose,
            null(),
            (&raw const anonymous).cast(),
            None,
            null(),
            &mut handle,
            &mut expiry,
        );
        status(code.cast_unsigned(), &[])?;
        FreeCredentialsHandle(&handle);
    }
    Ok(())
}
