//! Brings one private git folder and its real one in step.

use std::io::{self, Write};

use hedgerow_policy::git::{GitFolder, settings};

use super::folder::Folder;
use super::items::{Items, Value};
use super::loose::Loose;
use super::mirror::{self, Mirror};
use super::names::{HOST, is_literal};
use super::objects::{self, Format};
use super::packed::PACKED;
use super::plumbing::{Plumbing, Store};
use super::record::{self, Record};
use super::stamps::{SHELVES, Stamp, Stamps};
use super::{layout, ledger};

/// Marks a folder as the one that we made. Without it, the command has removed the repository or made a new one.
const MARK: &str = "hedgerow-private";
const STAMPS: &str = "stamps";
/// How often to start again because a git changed something in the meantime.
const TRIES: usize = 8;

pub(super) struct Sync<'a> {
    pub folder: &'a GitFolder,
    pub real: &'a Folder,
    pub private: &'a Folder,
    /// Ours alone.
    pub state: &'a Folder,
    pub record: Record,
    /// The shelves that have changed on neither side.
    pub skipped: &'a [&'a str],
    pub store: Store<'a>,
    pub plumbing: &'a Plumbing,
    /// The paths in the work tree that the user's git runs or obeys.
    pub obeyed: &'a [String],
    pub warnings: &'a mut Vec<String>,
    /// No command has changed the private folder, or can.
    pub is_untouched: bool,
    /// Something changed between being read and being written, so another pass is due.
    pub is_behind: bool,
    /// Something could not be carried over this time.
    pub is_incomplete: bool,
}

/// `is_idle` says that no command is using the private folder.
pub(super) fn bring_in_step(
    folder: &GitFolder,
    plumbing: &Plumbing,
    is_idle: bool,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let private = Folder::open(&folder.private()).or_else(|_| make_usable(folder))?;
    let (real, private) = (Folder::open(&folder.path)?, Folder { breaks_locks: is_idle, ..private });
    let state = Folder { breaks_locks: true, ..Folder::open(&folder.state)? };
    let [mut real_stamps, mut private_stamps]: [Stamps; 2] = ledger::read(&state, STAMPS)?.unwrap_or_default();
    let (of_real, of_private) = (real_stamps.unchanged(&real), private_stamps.unchanged(&private));
    if of_real.is_all && of_private.is_all {
        return Ok(());
    }
    let (real, private, state, store) = (&real, &private, &state, describe_store(folder)?);
    let is_locked = !of_private.is_all && !remove_stale_locks(private, &of_private.shelves);
    let known = Record::load(state)?.filter(|_| private.dir.exists(MARK));
    let mut unchanged =
        Vec::from_iter(of_real.shelves.into_iter().filter(|it| known.is_some() && of_private.shelves.contains(it)));
    let can_mirror = known.is_none() || (is_idle && of_private.shelves == SHELVES && unchanged != SHELVES);
    if can_mirror {
        unchanged.clear();
    }
    let mut saved = known.clone();
    let before = (unchanged != SHELVES).then(|| Loose::take(state)).transpose()?.flatten();
    let loose = can_mirror.then(|| Loose::read(real, before.as_ref())).transpose()?;
    loose.iter().for_each(|loose| real_stamps.renew_shelves(loose));
    let skipped = if can_mirror { &SHELVES } else { &unchanged[..] };
    real_stamps.renew(real, skipped)?;
    let (sides, text) = ([real, private, state], &mut String::new());
    let mut record = match (known, loose.as_ref().filter(|_| folder.is_common())) {
        (None, loose) => {
            layout::clear(folder, private, &plumbing.policy)?;
            start_afresh(folder, sides, loose.map(|loose| Mirror::read(real, loose, text)).transpose()?)?
        }
        (Some(record), Some(loose)) => {
            let is_packed_same = of_real.is_packed && record.real.packed.0 == Stamp::of(real, PACKED);
            match before.filter(|_| is_packed_same).and_then(|before| loose.news_since(&before)) {
                Some(news) if mirror::add_few(sides, &news)? => record,
                _ => Mirror::read(real, loose, text)?.update(sides, record)?,
            }
        }
        (Some(record), None) => record,
    };
    loose.iter().filter(|_| folder.is_common()).try_for_each(|loose| loose.save(state))?;
    record.load_shelves(state, skipped)?;
    // A running command may change its folder once that has been read.
    if !is_idle {
        private_stamps.renew(private, &unchanged)?;
    }
    let (is_behind, is_incomplete) = (false, is_locked);
    let obeyed = &plumbing.guarded_in(&folder.work_tree);
    let mut sync = Sync {
        folder,
        real,
        private,
        state,
        record,
        skipped,
        store,
        plumbing,
        obeyed,
        warnings,
        is_untouched: is_idle && of_private.is_all,
        is_behind,
        is_incomplete,
    };
    for _ in 0..TRIES {
        sync.is_behind = false;
        let passed = sync.items().and_then(|()| sync.index()).and_then(|()| sync.config());
        if saved.as_ref() != Some(&sync.record) {
            sync.record.clone().save(state, skipped)?;
            saved = Some(sync.record.clone());
        }
        passed?;
        match (sync.is_behind, sync.is_incomplete) {
            (true, _) => continue,
            // The old stamps stay, and show the same changes next time.
            (false, true) => return Ok(()),
            (false, false) if is_idle && !private_stamps.unchanged(private).is_all => {
                private_stamps.renew(private, &unchanged)?
            }
            (false, false) => {}
        }
        return ledger::write(state, STAMPS, &[real_stamps, private_stamps]);
    }
    Err(io::Error::other("another git keeps changing it"))
}

/// Whether the private folder is known to be as it was when the two were last in step.
pub(super) fn is_untouched(folder: &GitFolder) -> bool {
    let stamps = Folder::open(&folder.state).and_then(|state| ledger::read::<[Stamps; 2]>(&state, STAMPS));
    let (Ok(Some([_, stamps])), Ok(private)) = (stamps, Folder::open(&folder.private())) else { return false };
    stamps.unchanged(&private).is_all
}

impl Sync<'_> {
    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub fn import_objects(&mut self) -> io::Result<()> {
        let common = self.folder.common_folder();
        let private = Folder { breaks_locks: self.private.breaks_locks, ..Folder::open(&common.private())? };
        let sides = [&Folder::open(&common.path)?, &private];
        objects::import(sides, self.store, self.plumbing, self.warnings)
    }
}

/// Makes the private folder, or undoes a command's change to its mode or, on Windows, to a junction.
fn make_usable(folder: &GitFolder) -> io::Result<Folder> {
    let path = folder.private();
    if cfg!(windows) && path.to_host().is_symlink() {
        std::fs::remove_dir(path.to_host())?;
    }
    crate::private_folders::make_private(&path)?;
    Folder::open(&path)
}

fn describe_store(folder: &GitFolder) -> io::Result<Store<'_>> {
    let common = Folder::open(&folder.common)?;
    let config = settings(&common.read("config")?.unwrap_or_default());
    let has = |name: &str, value: &str| config.iter().any(|it| it.is("extensions", name) && it.value == value);
    if has("refstorage", "reftable") {
        return Err(io::Error::other("its refs are in the reftable format, which --git does not read"));
    }
    if common.dir.exists("lfs/objects") {
        return Err(io::Error::other("it uses Git LFS, whose files --git does not carry over"));
    }
    if ["objects", "refs"].iter().any(|name| common.dir.open_dir(name).is_err()) {
        return Err(io::Error::other("its objects or refs are missing, or are a link to somewhere else"));
    }
    Ok(Store {
        common: &folder.common,
        format: if has("objectformat", "sha256") { Format::Sha256 } else { Format::Sha1 },
        is_partial: config.iter().any(|it| it.is("remote", "promisor") || it.is("extensions", "partialclone")),
    })
}

/// Returns whether none is left. While a command runs, any may be in use.
fn remove_stale_locks(private: &Folder, skipped: &[&str]) -> bool {
    let top =
        private.dir.entries().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let files = top.chain(private.list_except("refs", skipped).unwrap_or_default().files);
    let mut locks = files.filter(|name| name.ends_with(".lock"));
    if !private.breaks_locks {
        return locks.next().is_none();
    }
    locks.filter(|name| is_literal(HOST, name)).for_each(|name| _ = private.dir.remove_file(name));
    true
}

/// Fills the cleared private folder with what is not an item, and with all plain refs at once. The first pass adds the rest.
fn start_afresh(
    folder: &GitFolder,
    [real, private, state]: [&Folder; 3],
    mirror: Option<Mirror<'_>>,
) -> io::Result<Record> {
    [record::FILE, STAMPS, "index"]
        .into_iter()
        .chain(SHELVES.map(record::shelf_file))
        .try_for_each(|name| state.remove(name))?;
    let mut record = Record::default();
    // Nothing here counts until there is a record, so it needs no locks.
    let create = |name: &str, content: &[u8]| private.create(name)?.write_all(content);
    if let Some(mirror) = mirror {
        let folders = ["objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags"];
        folders.iter().try_for_each(|name| private.dir.create_dir_all(name))?;
        create("objects/info/alternates", format!("../{}\n", GitFolder::REAL_OBJECTS).as_bytes())?;
        let mut items = Items::without(real, &SHELVES);
        items.recall(&mirror.others);
        for (name, value) in items.snapshot(folder)? {
            if name.starts_with("refs/") && super::data::is_object_id(value.line()) {
                record.note(&name, Some(&value), Some(&Value::naming(value.line())));
                record.private.packed.1.insert(name, value.line().into());
            }
        }
        mirror.write([real, private, state], &mut record)?;
    }
    let logs = real.list_except("logs/refs", &["logs/refs/remotes", "logs/refs/tags"])?.files;
    for name in logs.iter().map(String::as_str).chain(["gitdir"]) {
        let Some(content) = real.read(name)? else { continue };
        create(name, &content)?;
        if let Some(name) = name.strip_prefix("logs/") {
            record.note_log(name, super::reflog::tracked_len(private, name).unwrap_or(0));
        }
    }
    create(MARK, b"")?;
    record.clone().save(state, &SHELVES).map(|()| record)
}
