//! What a git folder has to guard against on Windows, where a command needs no privilege to make links.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use hedgerow_policy::printable;

/// `ERROR_SHARING_VIOLATION`.
const IN_USE: i32 = 32;

/// A command cannot replace its private folder, but it can empty it and turn it into a junction.
pub(super) fn refuse_junction(folder: &Path) -> io::Result<()> {
    if folder.is_symlink() { Err(io::Error::other("it has become a junction or link")) } else { Ok(()) }
}

/// The other name may be that of a file that the command cannot read or write.
pub(super) fn refuse_hard_link(file: &std::fs::File, path: &Path) -> io::Result<()> {
    if hedgerow_windows::sys::files::link_count(file)? <= 1 {
        return Ok(());
    }
    let path = printable(path.as_os_str().as_encoded_bytes());
    Err(io::Error::new(ErrorKind::InvalidData, format!("{path} is a hard link; remove one of its names")))
}

/// A file cannot be replaced or removed while git or a virus scanner has it open.
pub(super) fn insist(retry: impl Fn() -> io::Result<()>, limit: Duration) -> io::Result<()> {
    let may_be_open =
        |error: &io::Error| error.kind() == ErrorKind::PermissionDenied || error.raw_os_error() == Some(IN_USE);
    let (start, mut outcome) = (Instant::now(), retry());
    while outcome.as_ref().is_err_and(may_be_open) && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(10));
        outcome = retry();
    }
    outcome
}
