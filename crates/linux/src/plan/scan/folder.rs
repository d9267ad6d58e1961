//! What was found in one folder.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::time::SystemTime;

use hedgerow_policy::{AbsPath, DenyGlob, DenyGlobs};

use super::{GlobMatch, Leaves, Listing, Stamp, Watcher};

/// An entry of a folder whose path is longer than this may be too long to name in a system call.
const LONGEST_PATH: usize = 4096 - 2 - 255;

/// Each watch that has had an event, with the names in its folder that may now mean another subfolder.
pub(super) type Changes = BTreeMap<i32, BTreeSet<Vec<u8>>>;

pub(super) struct Search<'a> {
    pub globs: &'a DenyGlobs,
    /// When the search began, if a later one will use what it finds.
    pub remembers_from: Option<SystemTime>,
    pub watcher: Option<&'a Watcher>,
    pub changes: Changes,
    pub leaves: Option<Leaves<'a>>,
}

impl<'a> Search<'a> {
    /// One that remembers nothing.
    pub fn new(globs: &'a DenyGlobs) -> Self {
        Self { globs, remembers_from: None, watcher: None, changes: Changes::new(), leaves: Leaves::new(globs) }
    }
}

/// A watch is on a folder, not on a path. So it counts only while the watches above show that nothing has moved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    None,
    Wanted,
    On(i32),
}

pub(super) struct Folder {
    path: AbsPath,
    /// While the folder has this stamp, its entries are those that were listed.
    stamp: Option<Stamp>,
    watch: Watch,
    matches: Vec<GlobMatch>,
    /// Those that may hold a match, in order.
    subfolders: Vec<Folder>,
}

impl Folder {
    pub fn new(path: AbsPath) -> Self {
        Self { path, stamp: None, watch: Watch::None, matches: Vec::new(), subfolders: Vec::new() }
    }

    /// How many folders here could do with a watch.
    pub fn count_watchable(&self) -> usize {
        let below: usize = self.subfolders.iter().map(Self::count_watchable).sum();
        below + usize::from(self.stamp.as_ref().is_some_and(Stamp::is_watchable))
    }

    /// Starts anew if the path now leads to another folder, or if events may have been lost.
    pub fn renew_watch(&mut self, watcher: Option<&Watcher>, are_changes_known: bool) {
        let present = watcher.and_then(|watcher| watcher.watch(&self.path));
        if !are_changes_known || present.map(Watch::On) != Some(self.watch) {
            self.watch = Watch::Wanted;
        }
    }

    /// Adds the matches among its entries to `found`, and returns the folders to visit next.
    pub fn visit(&mut self, search: &Search<'_>, found: &mut Vec<GlobMatch>) -> &mut [Self] {
        let is_quiet = self.keep_watch(search);
        let holds = |stamp: &Stamp| (is_quiet && stamp.is_watchable()) || stamp.is_still_on(&self.path);
        if !self.stamp.as_ref().is_some_and(holds)
            && let Err(error) = self.list(search)
        {
            *self = Self { watch: self.fresh_watch(), ..Self::new(self.path.clone()) };
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                found.push(GlobMatch { path: self.path.clone(), by_name_alone: false });
            }
        }
        found.extend_from_slice(&self.matches);
        &mut self.subfolders
    }

    /// Returns whether the folder has been watched since the last visit, and nothing has happened in it.
    fn keep_watch(&mut self, search: &Search<'_>) -> bool {
        if let Watch::On(number) = self.watch {
            let Some(replaced) = search.changes.get(&number) else { return true };
            let is_replaced = |folder: &&mut Self| folder.path.file_name().is_some_and(|name| replaced.contains(name));
            self.subfolders.iter_mut().filter(is_replaced).for_each(|folder| folder.watch = Watch::Wanted);
            self.renew_watch(search.watcher, true);
            if self.watch != Watch::Wanted {
                return false;
            }
        }
        let watcher = search.watcher.filter(|watcher| self.watch == Watch::Wanted && watcher.has_room());
        self.watch = watcher.and_then(|watcher| watcher.watch(&self.path)).map_or(Watch::None, Watch::On);
        let watch = self.fresh_watch();
        self.subfolders.iter_mut().for_each(|folder| folder.watch = watch);
        false
    }

    /// What a folder here or just below starts with.
    fn fresh_watch(&self) -> Watch {
        if self.watch == Watch::None { Watch::None } else { Watch::Wanted }
    }

    fn list(&mut self, search: &Search<'_>) -> io::Result<()> {
        if self.path.as_bytes().len() > LONGEST_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        self.matches.clear();
        let (mut globs, mut subfolders) = (search.globs.in_folder(&self.path), Vec::new());
        let mut note = |name: &[u8], is_folder: bool| {
            if let Some(glob) = globs.matching(name) {
                let by_name_alone = glob.matches_by_name_alone();
                self.matches.push(GlobMatch { path: self.path.join(name), by_name_alone });
            } else if is_folder {
                subfolders.extend(Some(self.path.join(name)).filter(|path| may_hold_match(search.globs, path)));
            }
        };
        // Either way the stamp is taken first, so that a change during the search shows next time.
        let now = search.remembers_from;
        if let Some((stamp, names)) = search.leaves.as_ref().and_then(|leaves| leaves.look_in(&self.path, now)) {
            self.stamp = stamp;
            names.iter().for_each(|name| note(name.as_bytes(), false));
        } else {
            let listing = Listing::open(&self.path)?;
            self.stamp = now.and_then(|now| listing.stamp(now));
            listing.for_each(note)?;
        }
        subfolders.sort_unstable();
        let mut known = std::mem::take(&mut self.subfolders).into_iter().peekable();
        let watch = self.fresh_watch();
        let recall = |path: AbsPath| {
            while known.next_if(|gone| gone.path < path).is_some() {}
            known.next_if(|folder| folder.path == path).unwrap_or_else(|| Self { watch, ..Self::new(path) })
        };
        self.subfolders = subfolders.into_iter().map(recall).collect();
        Ok(())
    }
}

fn may_hold_match(globs: &DenyGlobs, folder: &AbsPath) -> bool {
    let reaches = |glob: &DenyGlob| match folder.strip_prefix(&glob.base) {
        Some(_) => glob.max_depth().is_none_or(|depth| folder.names().count() < glob.base.names().count() + depth),
        None => glob.base.starts_with(folder),
    };
    // The command gets its own /proc, and /sys holds no files of the user's.
    !matches!(folder.as_bytes(), b"/proc" | b"/sys") && globs.iter().any(reaches)
}
