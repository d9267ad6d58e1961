//! File operations in a git folder, through a handle that no link can lead out of.

use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use cap_std::fs::{Dir, OpenOptions};
use hedgerow_policy::{AbsPath, printable};

#[cfg(windows)]
use super::folder_windows as windows;
use super::names::{HOST, is_literal};

/// No file that is read into memory may be larger.
pub(super) const FILE_LIMIT: u64 = 1 << 30;
const DEPTH_LIMIT: usize = 64;
/// How long git itself waits for the lock on `packed-refs`.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Folder {
    pub dir: Dir,
    /// Not for reading or writing what a command can change.
    pub path: PathBuf,
    /// No git can be running in it, so any lock file was left by one that was killed.
    pub breaks_locks: bool,
}

/// The files and folders below a folder, by their paths from the git folder.
#[derive(Debug, Default)]
pub(super) struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

impl Folder {
    pub fn open(path: &AbsPath) -> io::Result<Self> {
        let path = path.to_host().into_owned();
        #[cfg(windows)]
        windows::refuse_junction(&path)?;
        Ok(Self { dir: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?, path, breaks_locks: false })
    }

    /// `None` unless there is a regular file.
    pub fn open_file(&self, name: &str) -> io::Result<Option<std::fs::File>> {
        Ok(self.open_measured(name)?.map(|(file, _)| file))
    }

    pub fn open_measured(&self, name: &str) -> io::Result<Option<(std::fs::File, std::fs::Metadata)>> {
        let opened = self.open_any(name);
        #[cfg(windows)]
        opened.iter().try_for_each(|file| windows::refuse_hard_link(file, &self.path.join(name)))?;
        match opened {
            Ok(file) => Ok(Some(file.metadata()?).filter(std::fs::Metadata::is_file).map(|found| (file, found))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(_) if self.dir.symlink_metadata(name).is_ok_and(|found| !found.is_file()) => Ok(None),
            Err(error) => Err(about(name, &error)),
        }
    }

    fn open_any(&self, name: &str) -> io::Result<std::fs::File> {
        Ok(self.dir.open_with(name, without_waiting().read(true))?.into_std())
    }

    pub fn set_modified(&self, name: &str, time: SystemTime) -> io::Result<()> {
        self.open_any(name)?.set_modified(time)
    }

    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_dated(name)?.map(|(content, _)| content))
    }

    pub fn read_dated(&self, name: &str) -> io::Result<Option<(Vec<u8>, SystemTime)>> {
        let Some((file, found)) = self.open_measured(name)? else { return Ok(None) };
        if found.len() > FILE_LIMIT {
            return Err(about(name, &ErrorKind::FileTooLarge.into()));
        }
        let mut content = Vec::with_capacity(found.len().try_into().unwrap_or(0));
        file.take(found.len()).read_to_end(&mut content)?;
        Ok(Some((content, found.modified()?)))
    }

    /// A missing file counts as an empty one. It is read in pieces, since fresh memory costs more than reading does.
    pub fn holds(&self, name: &str, content: &[u8]) -> io::Result<bool> {
        let Some((mut file, found)) = self.open_measured(name)? else { return Ok(content.is_empty()) };
        let mut buffer = [0; 1 << 14];
        let is_next = |piece: &[u8]| file.read_exact(&mut buffer[..piece.len()]).is_ok() && buffer.starts_with(piece);
        Ok(found.len() == content.len() as u64 && content.chunks(1 << 14).all(is_next))
    }

    /// What is below `name`, and `name` itself. Links, and names that are not UTF-8 or not literal, are left out.
    pub fn list(&self, name: &str) -> io::Result<Listing> {
        self.list_except(name, &[])
    }

    pub fn list_except(&self, name: &str, skipped: &[&str]) -> io::Result<Listing> {
        let (mut listing, mut pending) = (Listing::default(), vec![name.to_owned()]);
        while let Some(folder) = pending.pop() {
            let entries = match self.dir.read_dir(&folder) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
                entries => entries.map_err(|error| about(&folder, &error))?,
            };
            for entry in entries {
                let entry = entry?;
                let Some(path) = entry.file_name().to_str().map(|name| format!("{folder}/{name}")) else { continue };
                match entry.file_type()? {
                    _ if skipped.contains(&path.as_str()) || !is_literal(HOST, &path) => {}
                    kind if kind.is_file() => listing.files.push(path),
                    kind if kind.is_dir() && path.matches('/').count() < DEPTH_LIMIT => pending.push(path),
                    _ => {}
                }
            }
            listing.folders.push(folder);
        }
        Ok(listing)
    }

    /// Takes the lock that git takes before it changes `name`.
    pub fn lock(&self, name: &str) -> io::Result<Lock<'_>> {
        let (lock_name, start) = (format!("{name}.lock"), Instant::now());
        loop {
            match self.create(&lock_name) {
                Ok(file) => return Ok(Lock { folder: self, name: name.into(), lock_name, file: Some(file) }),
                Err(error) if start.elapsed() > PATIENCE => return Err(about(&lock_name, &error)),
                Err(_) if self.breaks_locks && self.dir.remove_file(&lock_name).is_ok() => {}
                Err(_) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    pub fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.lock(name)?.replace(content, None)
    }

    /// Makes a file that is not there yet, and its folder.
    pub fn create(&self, name: &str) -> io::Result<std::fs::File> {
        if !is_literal(HOST, name) {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let create = || self.dir.open_with(name, OpenOptions::new().write(true).create_new(true));
        Ok(create().or_else(|_| self.make_parent(name).and_then(|()| create()))?.into_std())
    }

    pub fn append(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.dir.open_with(name, without_waiting().append(true).create(true))?.write_all(content)
    }

    pub fn make_parent(&self, name: &str) -> io::Result<()> {
        name.rsplit_once('/').map_or(Ok(()), |(parent, _)| self.dir.create_dir_all(parent))
    }

    /// Removes whatever has this name, if anything does.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        match self.dir.symlink_metadata(name) {
            // Windows would remove something else.
            _ if !is_literal(HOST, name) => Ok(()),
            Ok(found) if found.is_dir() => self.dir.remove_dir_all(name),
            Ok(found) if cfg!(windows) && found.is_symlink() => {
                self.dir.remove_dir(name).or_else(|_| self.dir.remove_file(name))
            }
            Ok(_) => insist(|| self.dir.remove_file(name)),
            Err(_) => Ok(()),
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        insist(|| self.dir.rename(from, &self.dir, to))
    }

    /// Makes room for a file where a ref's folder was. It leaves any folder that holds a file.
    fn remove_empty_folders(&self, name: &str) {
        for folder in self.list(name).unwrap_or_default().folders.iter().rev() {
            let _ = self.dir.remove_dir(folder);
        }
    }
}

/// Released when it is dropped.
#[derive(Debug)]
pub(super) struct Lock<'a> {
    folder: &'a Folder,
    name: String,
    lock_name: String,
    file: Option<std::fs::File>,
}

impl Lock<'_> {
    /// Replaces the locked file in one step.
    pub fn replace(self, content: &[u8], modified: Option<SystemTime>) -> io::Result<()> {
        self.replace_with(&[content], modified)
    }

    pub fn replace_with(self, parts: &[&[u8]], modified: Option<SystemTime>) -> io::Result<()> {
        self.replace_by(|file| parts.iter().try_for_each(|part| file.write_all(part)), modified)
    }

    pub fn replace_by(
        mut self,
        fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            fill(file)?;
            modified.map_or(Ok(()), |time| file.set_modified(time))?;
        }
        let dir = &self.folder.dir;
        let renamed = dir.rename(&self.lock_name, dir, &self.name).or_else(|_| {
            self.folder.remove_empty_folders(&self.name);
            self.folder.rename(&self.lock_name, &self.name)
        });
        renamed.map_err(|error| about(&self.name, &error))?;
        self.file = None;
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            let _ = self.folder.dir.remove_file(&self.lock_name);
        }
    }
}

fn insist(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    #[cfg(windows)]
    return windows::insist(change, PATIENCE);
    #[cfg(not(windows))]
    change()
}

/// Opening a FIFO would wait for its other end.
pub(super) fn without_waiting() -> OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut, reason = "only Unix has FIFOs"))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(&mut options, rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    options
}

fn about(name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", printable(name)))
}
