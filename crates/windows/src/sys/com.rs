//! COM on the calling thread, which may be that of a program that embeds the library.

use std::io;
use std::marker::PhantomData;

use windows::Win32::Foundation::RPC_E_CHANGED_MODE;
use windows::Win32::System::Com::{COINIT_APARTMENTTHREADED, COINIT_DISABLE_OLE1DDE, CoInitializeEx, CoUninitialize};

/// While it lives, this thread can use COM. Dropping it leaves the thread as it was.
#[derive(Debug)]
pub(super) struct Apartment {
    is_ours: bool,
    _same_thread: PhantomData<*const ()>,
}

impl Apartment {
    pub fn enter() -> io::Result<Self> {
        // SAFETY: it has no preconditions.
        let result = unsafe { CoInitializeEx(None, COINIT_APARTMENTTHREADED | COINIT_DISABLE_OLE1DDE) };
        // A thread that is in the other kind of apartment can use COM as it is.
        if result != RPC_E_CHANGED_MODE {
            result.ok()?;
        }
        Ok(Self { is_ours: result.is_ok(), _same_thread: PhantomData })
    }
}

impl Drop for Apartment {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: it balances one successful call on this thread.
            unsafe { CoUninitialize() }
        }
    }
}
