//! Most calls name, with no link on the way, a place that the policy allows. They skip the full judgement.
//!
//! What is known of their folders is remembered, and no guarantee rests on its being true still. Either the call
//! continues, and Landlock or the mounts decide, or the broker acts on the very path that was judged, through no link.

use std::cell::Cell;
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use hedgerow_policy::{AbsPath, Access, Os};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, readlinkat_raw};
use rustix::io::{Errno, Result};

use super::Files;
use crate::broker::layout::Zone;
use crate::broker::resolve::{Entry, Given, open_directly, split_last_name};

/// How long a folder that is replaced from outside the run may be mistaken for the old one.
const LIFETIME: Duration = Duration::from_millis(4);

thread_local!(static CHANGES: Cell<u64> = const { Cell::new(0) });

/// Call it when a call may put a link in a folder's place, or part a folder from its Landlock rule.
pub fn forget_folders() {
    CHANGES.set(CHANGES.get() + 1);
}

/// What a call does with its path.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub wants: Access,
    /// It may make or remove the last name.
    pub changes_folder: bool,
    /// It follows a link there.
    pub follows: bool,
}

impl Use {
    pub const ENTRY: Self = Self { wants: Access::Write, changes_folder: true, follows: false };
}

/// Who can carry out an allowed call.
#[derive(Debug)]
pub enum Shortcut {
    Kernel,
    Broker(Place),
}

/// A name that may be made or removed, in a folder that Landlock does not cover.
#[derive(Debug)]
pub struct Place(AbsPath);

impl Place {
    /// Fails if anything has the name.
    pub fn create(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let (flags, mode) = (flags | OFlags::EXCL | OFlags::CLOEXEC, mode & Mode::from_raw_mode(0o7777));
        openat2(CWD, self.0.as_bytes(), flags, mode, ResolveFlags::NO_SYMLINKS)
    }

    pub fn entry(&self) -> Result<Entry> {
        let (folder, name) = split_last_name(self.0.as_bytes());
        let folder = open_directly(CWD, folder, true, ResolveFlags::NO_SYMLINKS)?;
        Ok(Entry { folder, name: name.to_vec(), path: self.0.clone() })
    }
}

/// A folder with no link on the way to it.
#[derive(Clone, Debug)]
struct Folder {
    path: AbsPath,
    exists: bool,
    /// What the policy allows for the folder itself.
    access: Access,
    /// What it allows everywhere below, but for globs.
    floor: Access,
    /// What the kernel allows there, as far as the policy does.
    covered: Access,
}

/// By their paths as written.
#[derive(Debug, Default)]
pub struct Folders {
    known: HashMap<Vec<u8>, Folder>,
    /// When the first was added, and the count of changes then.
    since: Option<(Instant, u64)>,
}

impl Folders {
    fn current(&mut self) -> &mut HashMap<Vec<u8>, Folder> {
        let now = Instant::now();
        if self.since.is_none_or(|(then, changes)| now - then > LIFETIME || changes != CHANGES.get()) {
            self.known.clear();
            self.since = Some((now, CHANGES.get()));
        }
        &mut self.known
    }
}

impl Files {
    /// `None` where it takes the full judgement.
    pub(super) fn shortcut(&self, given: Given<'_>, how: Use) -> Option<Shortcut> {
        let text = given.as_written()?;
        let (way, name) = split_last_name(&text);
        if matches!(name, b"" | b"." | b"..") || name.ends_with(b"/") {
            let folder = self.folder(&text).filter(|_| !how.changes_folder)?;
            return (folder.access.min(folder.covered) >= how.wants).then_some(Shortcut::Kernel);
        }
        let (folder, layout) = (self.folder(way)?, &self.run.layout);
        let wants = if how.changes_folder { Access::Write } else { how.wants };
        if folder.floor < wants || layout.has_globs {
            let path = folder.path.join(name);
            let may_change = !how.changes_folder || (folder.access == wants && !layout.is_pinned(&path));
            (may_change && layout.zone(&path) == Zone::Ordinary && layout.access(&path) >= wants).then_some(())?;
        }
        if folder.covered >= wants {
            let is_link = || readlinkat_raw(CWD, &text, &mut [0; 1]).is_ok();
            (!(how.follows && folder.exists && is_link())).then_some(Shortcut::Kernel)
        } else {
            (how.changes_folder && folder.exists).then(|| Shortcut::Broker(Place(folder.path.join(name))))
        }
    }

    fn folder(&self, text: &[u8]) -> Option<Folder> {
        let mut folders = self.folders.borrow_mut();
        let known = folders.current();
        if let Some(folder) = known.get(text) {
            return Some(folder.clone());
        }
        let (path, layout) = (AbsPath::parse(Os::Linux, text)?, &self.run.layout);
        let (floor, access) = Some(layout.floor_and_access(&path)).filter(|(_, access)| *access > Access::Deny)?;
        let exists = match open_directly(CWD, text, true, ResolveFlags::NO_SYMLINKS) {
            Ok(_) => true,
            Err(Errno::NOENT) => false,
            Err(_) => return None,
        };
        let covered = self.granted.as_ref().map_or(Access::Write, |granted| granted.over(&path));
        let folder = Folder { path, exists, access, floor, covered };
        // A link that is being made could take a missing folder's name at any moment.
        if exists {
            known.insert(text.to_vec(), folder.clone());
        }
        Some(folder)
    }
}
