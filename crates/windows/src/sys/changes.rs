//! Learns which folders appear in a tree, without walking it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use hedgerow_policy::AbsPath;
use windows_sys::Win32::Foundation::ERROR_OPERATION_ABORTED;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ACTION_ADDED, FILE_ACTION_RENAMED_NEW_NAME, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OVERLAPPED,
    FILE_NOTIFY_CHANGE_DIR_NAME, ReadDirectoryChangesW,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::{Buffer, check, own};

/// Room for about ten thousand changes. Between two requests, Windows keeps as many for us.
const ROOM: u32 = 1 << 20;

/// A watch on a tree. It must be used on one thread.
pub struct NewFolders {
    root: PathBuf,
    folder: File,
    /// Windows writes to these two while a request is pending, so they are on the heap.
    request: Box<OVERLAPPED>,
    buffer: Buffer,
    is_pending: bool,
    _event: OwnedHandle,
}

impl NewFolders {
    /// Starts to watch the tree at `root`.
    pub fn watch(root: &AbsPath) -> io::Result<Self> {
        let (root, flags) = (root.to_host().into_owned(), FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED);
        let folder = File::options().read(true).custom_flags(flags).open(&root)?;
        // SAFETY: the handle is new.
        let event = unsafe { own(CreateEventW(null(), 1, 0, null())) }?;
        let request = Box::new(OVERLAPPED { hEvent: event.as_raw_handle(), ..Default::default() });
        let mut watch =
            Self { root, folder, request, buffer: Buffer::zeroed(ROOM as usize), is_pending: false, _event: event };
        watch.ask().map(|()| watch)
    }

    /// The folders that were created or moved in so far. It fails if there were too many to remember.
    pub fn list(mut self) -> io::Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        loop {
            match self.collect() {
                Err(error) if error.raw_os_error() == Some(ERROR_OPERATION_ABORTED.cast_signed()) => {
                    return Ok(folders);
                }
                Ok(0) => return Err(io::Error::other("too many folders have changed")),
                length => {
                    let records = &self.buffer.to_bytes()[..length? as usize];
                    folders.extend(new_names(records).into_iter().map(|name| self.root.join(name)));
                }
            }
            self.ask()?;
        }
    }

    fn ask(&mut self) -> io::Result<()> {
        let (folder, out, request) = (self.folder.as_raw_handle(), self.buffer.as_mut_ptr(), &raw mut *self.request);
        // SAFETY: `out` has the stated size. It and `request` are left alone until `collect`, which `drop` calls too.
        check(unsafe {
            ReadDirectoryChangesW(folder, out, ROOM, 1, FILE_NOTIFY_CHANGE_DIR_NAME, null_mut(), request, None)
        })?;
        self.is_pending = true;
        Ok(())
    }

    /// Ends the pending request. One that had changes to report has ended by itself, and gives their length.
    fn collect(&mut self) -> io::Result<u32> {
        let (folder, request, mut length) = (self.folder.as_raw_handle(), &raw const *self.request, 0);
        self.is_pending = false;
        // SAFETY: `request` is the only one on this handle, and the second call waits until Windows is done with it.
        unsafe {
            CancelIoEx(folder, request);
            check(GetOverlappedResult(folder, request, &mut length, 1)).map(|()| length)
        }
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        if self.is_pending {
            let _ = self.collect();
        }
    }
}

impl std::fmt::Debug for NewFolders {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewFolders").field("root", &self.root).finish_non_exhaustive()
    }
}

/// Reads a chain of `FILE_NOTIFY_INFORMATION`.
fn new_names(mut records: &[u8]) -> Vec<OsString> {
    let mut names = Vec::new();
    while let Some((header, rest)) = records.split_first_chunk::<12>() {
        let [next, action, length] = [0, 1, 2].map(|field| u32::from_le_bytes(header.as_chunks().0[field]));
        if let (FILE_ACTION_ADDED | FILE_ACTION_RENAMED_NEW_NAME, Some(name)) = (action, rest.get(..length as usize)) {
            let units: Vec<_> = name.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            names.push(OsString::from_wide(&units));
        }
        records = records.get(next as usize..).filter(|_| next != 0).unwrap_or_default();
    }
    names
}
