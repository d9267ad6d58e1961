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

/// Whether a path leads to something. `None` if there is a link on the way, or it cannot be searched.
fn exists_plainly(text: &[u8], follows: bool) -> Option<bool> {
    match open_directly(CWD, text, follows, ResolveFlags::NO_SYMLINKS) {
        Ok(_) => Some(true),
        Err(errno) => (errno == Errno::NOENT).then_some(false),
    }
}

impl Files {
    /// `None` where it takes the full judgement.
    pub(super) fn shortcut(&self, given: Given<'_>, how: Use) -> Option<Shortcut> {
        let text = given.as_written()?;
        let (way, name) = match split_last_name(&text) {
            (_, b"" | b"." | b".." | [.., b'/']) if how.changes_folder => return None,
            (_, b"" | b"." | b".." | [.., b'/']) => (&text[..], &[][..]),
            split => split,
        };
        let known = self.folders.borrow_mut().current().get(way).cloned();
        let may_be_link = how.follows && !name.is_empty() && (known.is_some() || how.changes_folder);
        let folder = match known {
            Some(folder) => folder,
            None if how.changes_folder => self.learn(way, exists_plainly(way, true)?)?,
            None => match exists_plainly(&text, how.follows)? {
                // Compilers and loaders mostly search. Only a mask could make such a miss a denial.
                false if !self.only_watches() => return Some(Shortcut::Kernel),
                exists => self.learn(way, exists)?,
            },
        };
        let wants = if how.changes_folder { Access::Write } else { how.wants };
        let layout = &self.run.layout;
        if folder.floor < wants || layout.has_globs {
            let path = folder.path.join(name);
            let may_change = !how.changes_folder || (folder.access == wants && !layout.is_pinned(&path));
            (may_change && layout.zone(&path) == Zone::Ordinary && layout.access(&path) >= wants).then_some(())?;
        }
        if folder.covered >= wants {
            let is_link = may_be_link && readlinkat_raw(CWD, &text, &mut [0; 1]).is_ok();
            (!is_link).then_some(Shortcut::Kernel)
        } else {
            how.changes_folder.then(|| Shortcut::Broker(Place(folder.path.join(name))))
        }
    }

    /// For a folder that has just been seen to have no link on its way.
    fn learn(&self, text: &[u8], exists: bool) -> Option<Folder> {
        let path = AbsPath::parse(Os::Linux, text)?;
        let (floor, access) = self.run.layout.floor_and_access(&path);
        let covered = self.granted.as_ref().map_or(Access::Write, |granted| granted.over(&path));
        let folder = Folder { path, access, floor, covered };
        // A link that is being made could take a missing folder's name at any moment.
        if exists {
            self.folders.borrow_mut().known.insert(text.to_vec(), folder.clone());
        }
        // The broker must not act there: `missing/..` is not the folder that it seems to be.
        (exists || covered == Access::Write).then_some(folder)
    }
}
