//! Reads a folder without allocating.

use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::fs::{RawDir, RawDirEntry};
use rustix::io::Result;

/// Calls `each` with every entry of the open `folder`, other than `.` and `..`.
pub(crate) fn for_each(folder: impl AsFd, mut each: impl FnMut(&RawDirEntry<'_>) -> Result<()>) -> Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 8 << 10];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            each(&entry)?;
        }
    }
    Ok(())
}
