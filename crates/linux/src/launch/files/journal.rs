//! Notes which placeholders a run may make, so that the next run can remove them if this one is killed.
//!
//! A note is a file of NUL-terminated paths, locked for as long as its run lives. Notes are reused, not deleted:
//! creating and removing a file would cost more than all the rest.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hedgerow_policy::{AbsPath, Os};

use super::placeholder;

#[derive(Debug)]
pub struct Journal {
    folder: PathBuf,
    /// This run's note, and the paths that it lists.
    own: Option<(File, Vec<u8>)>,
}

impl Journal {
    pub fn begin<'a>(folder: PathBuf, reserved: impl Iterator<Item = &'a AbsPath>) -> io::Result<Self> {
        let mut paths: Vec<u8> = reserved.flat_map(|path| path.as_bytes().iter().chain(&[0])).copied().collect();
        if paths.is_empty() {
            return Ok(Self { folder, own: None });
        }
        for number in 0u32.. {
            let Some((note, left_behind)) = claim(&folder.join(number.to_string()), true)? else { continue };
            // What a killed run left stays listed until this run has dealt with it.
            let unlisted = |path: &&[u8]| !entries(&paths).any(|own| own == *path);
            paths.extend(
                entries(&left_behind).filter(unlisted).flat_map(|path| [path, &[0]]).collect::<Vec<_>>().concat(),
            );
            note.write_all_at(&[&paths[..], &[0]].concat(), 0)?;
            return Ok(Self { folder, own: Some((note, paths)) });
        }
        Err(io::ErrorKind::QuotaExceeded.into())
    }

    /// Removes this run's placeholders.
    pub fn clean_up(&self) {
        self.own.iter().for_each(|(note, paths)| release_all(note, paths));
    }

    /// Removes the placeholders of every run that was killed.
    pub fn clean_up_after_others(&self) {
        let notes = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let abandoned = notes.filter_map(|note| claim(&note.path(), false).ok().flatten());
        abandoned.for_each(|(note, paths)| release_all(&note, &paths));
    }
}

/// If one fails, they stay noted for next time.
fn release_all(note: &File, paths: &[u8]) {
    let listed = entries(paths).filter_map(|path| AbsPath::parse(Os::Linux, path));
    let failures = listed.filter(|path| placeholder::release(path).is_err()).count();
    if failures == 0 && entries(paths).next().is_some() {
        let _ = note.write_all_at(&[0], 0);
    }
}

/// Locks and reads a note, unless its run is alive.
fn claim(path: &Path, create: bool) -> io::Result<Option<(File, Vec<u8>)>> {
    let mut note = File::options().read(true).write(true).create(create).truncate(false).open(path)?;
    match note.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(None),
        other => other?,
    }
    let mut content = Vec::new();
    note.read_to_end(&mut content)?;
    Ok(Some((note, content)))
}

/// An empty path ends the list.
fn entries(note: &[u8]) -> impl Iterator<Item = &[u8]> {
    note.split(|&byte| byte == 0).take_while(|path| !path.is_empty())
}
