//! One file system in memory that holds every mask and every folder we furnish ourselves.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, mkdirat, openat};
use rustix::io::Result;

use super::handles::{self, INERT, READ_ONLY};
use crate::launch::ruleset::{Rights, Ruleset};

/// Keeps git from listing a placeholder, and from trying to clean or stash it.
const IGNORE_EVERYTHING: &[u8] = b"*\n";

/// What covers a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cover<'a> {
    File { stand_in: Option<&'a str> },
    Folder { listable: bool },
    Placeholder,
}

#[derive(Debug)]
pub(super) struct Stage<'a> {
    root: OwnedFd,
    ruleset: &'a Ruleset,
    covers: HashMap<Cover<'a>, String>,
    /// Mounts of [`Cover::Placeholder`] that were made before they were needed.
    placeholders: Vec<OwnedFd>,
    made: usize,
    /// The name of the folder that is mounted as `/dev`.
    dev: Option<String>,
}

impl<'a> Stage<'a> {
    /// Older kernels copy only attached mounts, so the stage goes `on` a folder that a later mount will cover.
    pub fn new(on: impl AsFd, ruleset: &'a Ruleset) -> Result<Self> {
        let root = handles::new_file_system("tmpfs", &[], INERT)?;
        handles::attach(&root, on, b"")?;
        Ok(Self { root, ruleset, covers: HashMap::new(), placeholders: Vec::new(), made: 0, dev: None })
    }

    /// A detached, read-only mount. Equal covers share one file.
    pub fn cover(&mut self, cover: Cover<'a>) -> Result<OwnedFd> {
        self.placeholders.pop_if(|_| cover == Cover::Placeholder).map_or_else(|| self.new_cover(cover), Ok)
    }

    pub fn make_placeholders_ahead(&mut self, count: usize) -> Result<()> {
        self.placeholders = (0..count).map(|_| self.new_cover(Cover::Placeholder)).collect::<Result<_>>()?;
        Ok(())
    }

    fn new_cover(&mut self, cover: Cover<'a>) -> Result<OwnedFd> {
        if !self.covers.contains_key(&cover) {
            let name = self.make(cover)?;
            self.covers.insert(cover, name);
        }
        handles::restricted_copy(&self.root, self.covers[&cover].as_bytes(), READ_ONLY)
    }

    /// A detached mount of a new, empty folder. Seal it once it is furnished.
    pub fn folder(&mut self, listable: bool) -> Result<OwnedFd> {
        let name = self.make(Cover::Folder { listable })?;
        handles::copy_tree(&self.root, name.as_bytes())
    }

    /// As [`Stage::folder`], for `/dev`.
    pub fn dev_folder(&mut self) -> Result<OwnedFd> {
        let folder = self.folder(true)?;
        self.dev = Some(self.made.to_string());
        Ok(folder)
    }

    /// A detached, read-only mount of a new file.
    pub fn file(&mut self, content: &[u8]) -> Result<OwnedFd> {
        self.made += 1;
        self.write(&self.made.to_string(), Some(content))?;
        handles::restricted_copy(&self.root, self.made.to_string().as_bytes(), READ_ONLY)
    }

    /// A handle through which `/dev` can be changed, although the command sees it read-only.
    pub fn writable_dev(&self) -> Result<Option<OwnedFd>> {
        self.open(self.dev.as_ref())
    }

    /// The same for a cover that is in use.
    pub fn writable_cover(&self, cover: Cover<'a>) -> Result<Option<OwnedFd>> {
        self.open(self.covers.get(&cover))
    }

    fn open(&self, name: Option<&String>) -> Result<Option<OwnedFd>> {
        name.map(|name| handles::open_in(&self.root, name.as_bytes(), OFlags::PATH)).transpose()
    }

    fn make(&mut self, cover: Cover<'_>) -> Result<String> {
        self.made += 1;
        let name = self.made.to_string();
        match cover {
            Cover::File { stand_in } => self.write(&name, stand_in.map(str::as_bytes))?,
            Cover::Folder { listable } => mkdirat(&self.root, &name, folder_mode(listable))?,
            Cover::Placeholder => {
                mkdirat(&self.root, &name, folder_mode(true))?;
                self.write(&format!("{name}/.gitignore"), Some(IGNORE_EVERYTHING))?;
            }
        }
        Ok(name)
    }

    /// Makes a file that can be read if it has `content`, and cannot be opened if not.
    fn write(&self, name: &str, content: Option<&[u8]>) -> Result<()> {
        let mode = Mode::from(if content.is_some() { 0o644 } else { 0 });
        let file = openat(&self.root, name, OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC, mode)?;
        let Some(content) = content else { return Ok(()) };
        rustix::io::write(&file, content)?;
        self.ruleset.allow(&file, Rights::READ)
    }
}

/// A hidden folder can still be passed through, since a deeper rule may reopen part of it.
fn folder_mode(listable: bool) -> Mode {
    Mode::from(if listable { 0o755 } else { 0o111 })
}
