//! Tells from a few `stat` calls that neither folder has changed, which is what keeps a launch cheap.

use std::io;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::data::{STATE_FILES, STATE_FOLDERS};
use super::folder::Folder;
use super::loose::Loose;
use super::packed::PACKED;

/// The folders of refs that grow with the history, and that a commit leaves alone. Each is read only if it has changed.
pub(super) const SHELVES: [&str; 2] = ["refs/remotes", "refs/tags"];

pub(super) fn is_on(shelf: &str, name: &str) -> bool {
    name.strip_prefix(shelf).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// More than a step of the clock that dates files.
const TICK: Duration = Duration::from_millis(if cfg!(windows) { 40 } else { 15 });

/// A file's time of change and size, or zeros if it is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(Duration, u64);

impl Stamp {
    pub fn of(folder: &Folder, name: &str) -> Self {
        #[cfg(unix)]
        let found = folder.path.join(name).symlink_metadata().and_then(|it| Ok((it.modified()?, it.len())));
        // A link on the way could name a server, which Windows would log on to.
        #[cfg(windows)]
        let found = folder.dir.symlink_metadata(name).and_then(|it| Ok((it.modified()?.into_std(), it.len())));
        let (time, len) = found.unwrap_or((SystemTime::UNIX_EPOCH, 0));
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(), len)
    }

    /// Whether a later change would be sure to give another stamp. File times move in ticks, of up to two seconds.
    pub fn was_settled_at(self, moment: SystemTime) -> bool {
        let now = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.0 + if self.0.subsec_nanos() == 0 { Duration::from_secs(2) } else { TICK } < now
    }
}

/// A time that [`Stamp::was_settled_at`] accepts now.
pub(super) fn a_while_ago() -> SystemTime {
    SystemTime::now() - Duration::from_secs(3)
}

/// Git changes a ref by renaming a file, so the folders' stamps stand for the refs in them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Stamps {
    packed: Group,
    shelves: [Group; SHELVES.len()],
    rest: Group,
    /// Shows an index that was damaged in place. Its time cannot be set back, since git gives that a meaning.
    index_len: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    names: Vec<String>,
    /// Of all their stamps. Missing if one was too fresh to rely on.
    digest: Option<[u8; 20]>,
}

/// The parts of a folder whose stamps still hold.
#[derive(Debug, Default)]
pub(super) struct Unchanged {
    pub is_packed: bool,
    pub shelves: Vec<&'static str>,
    pub is_all: bool,
}

impl Stamps {
    /// Those of the `skipped` shelves stay as they are.
    ///
    /// Where no git can be running, fresh times are set back, so that the next look need not read what we have written.
    pub fn renew(&mut self, folder: &Folder, skipped: &[&str]) -> io::Result<()> {
        // A name that appears after it was looked for changes its parent later than this.
        let start = SystemTime::now();
        for (shelf, group) in SHELVES.iter().zip(&mut self.shelves).filter(|(shelf, _)| !skipped.contains(shelf)) {
            let folders = folder.list(shelf)?.folders;
            *group = Group::of(folder, if folders.is_empty() { vec![(*shelf).into()] } else { folders }, start);
        }
        self.index_len = Stamp::of(folder, "index").1;
        let files = STATE_FILES.into_iter().chain(["config", "config.worktree", "logs/HEAD", "logs/refs/stash"]);
        let always = [".", "objects", "objects/pack"].into_iter();
        let mut names: Vec<_> = always.chain(files.filter(|name| folder.dir.exists(name))).map(String::from).collect();
        names.extend(folder.list_except("refs", &SHELVES)?.folders);
        for name in STATE_FOLDERS {
            let listing = folder.list(name)?;
            names.extend(listing.folders.into_iter().chain(listing.files));
        }
        [self.packed, self.rest] = [vec![PACKED.into()], names].map(|names| Group::of(folder, names, start));
        Ok(())
    }

    /// Takes the shelves' from when these refs were read.
    pub fn renew_shelves(&mut self, loose: &Loose) {
        self.shelves = SHELVES.map(|shelf| {
            let (names, stamps): (_, Vec<_>) = loose.stamps().filter(|(name, _)| is_on(shelf, name)).unzip();
            Group { names, digest: Option::<Vec<_>>::from_iter(stamps).map(digest) }
        });
    }

    pub fn unchanged(&self, folder: &Folder) -> Unchanged {
        if !self.packed.holds(folder) {
            return Unchanged::default();
        }
        let shelves = SHELVES.into_iter().zip(&self.shelves).filter(|(_, group)| group.holds(folder));
        let shelves: Vec<_> = shelves.map(|(shelf, _)| shelf).collect();
        let is_all =
            shelves.len() == SHELVES.len() && self.rest.holds(folder) && self.index_len == Stamp::of(folder, "index").1;
        Unchanged { is_packed: true, shelves, is_all }
    }
}

impl Group {
    fn of(folder: &Folder, names: Vec<String>, start: SystemTime) -> Self {
        let settled = |name: &String| {
            let look = || Some(Stamp::of(folder, name)).filter(|stamp| stamp.was_settled_at(start));
            look().or_else(|| (folder.breaks_locks && folder.set_modified(name, a_while_ago()).is_ok()).then(look)?)
        };
        let stamps: Option<Vec<_>> = names.iter().map(settled).collect();
        Self { digest: stamps.map(digest), names }
    }

    fn holds(&self, folder: &Folder) -> bool {
        self.digest.is_some_and(|known| known == digest(self.names.iter().map(|name| Stamp::of(folder, name))))
    }
}

fn digest(stamps: impl IntoIterator<Item = Stamp>) -> [u8; 20] {
    let mut hasher = Sha1::new();
    for Stamp(time, len) in stamps {
        hasher.update(time.as_nanos().to_le_bytes());
        hasher.update(len.to_le_bytes());
    }
    hasher.finalize().into()
}
