//! Copies the shelves inward as a whole. Where no command has changed them, nothing has to be decided ref by ref.

use std::fmt::Write;
use std::io;

use hedgerow_policy::git::settings;

use super::data::{is_object_id, is_ref};
use super::folder::Folder;
use super::items::{Items, PACKED, Packed, Value, packed_refs, read_packed};
use super::record::{self, Record};
use super::reflog;
use super::stamps::{SHELVES, Stamp, a_while_ago, is_on};

/// The real folder's refs.
pub(super) struct Mirror {
    shelves: [Shelf; SHELVES.len()],
    /// The packed refs that are on no shelf.
    pub others: Packed,
}

#[derive(Default)]
struct Shelf {
    /// The refs that name an object, as lines of `packed-refs`.
    lines: String,
    /// The rest, such as `refs/remotes/origin/HEAD`.
    loose: Vec<(String, Value)>,
}

impl Mirror {
    /// `files` are the loose refs on the shelves.
    pub fn read(real: &Folder, files: &[String]) -> io::Result<Self> {
        let mut loose = Vec::new();
        for name in files.iter().filter(|name| is_ref(name)) {
            loose.extend(real.read(name)?.map(|content| (name.as_str(), Value::File(content))));
        }
        loose.sort_unstable_by_key(|(name, _)| *name);
        // Git packs a ref before it removes the file, so in this order none is missed.
        let (stamp, text) = (Stamp::of(real, PACKED), read_packed(real)?);
        let mut refs: Vec<_> = loose.iter().map(|(name, value)| (*name, value.line(), Some(value))).collect();
        refs.extend(packed_refs(&text).map(|(name, id)| (name, id, None)));
        refs.sort_by_key(|(name, ..)| *name);
        refs.dedup_by_key(|(name, ..)| *name);

        let mut mirror = Self { shelves: Default::default(), others: (stamp, <_>::default()) };
        for (name, id, file) in refs {
            match (SHELVES.iter().zip(&mut mirror.shelves).find(|(shelf, _)| is_on(shelf, name)), file) {
                (None, _) => _ = mirror.others.1.insert(name.into(), id.into()),
                (Some((_, shelf)), Some(file)) if !is_object_id(id) => shelf.loose.push((name.into(), file.clone())),
                (Some((_, shelf)), _) => shelf.lines.extend([id, " ", name, "\n"]),
            }
        }
        Ok(mirror)
    }

    /// As [`Self::write`], for a private folder that has packed refs to keep.
    pub fn update(self, [real, private, state]: [&Folder; 3], mut record: Record) -> io::Result<Record> {
        let mut items = Items::without(private, &SHELVES);
        items.recall(&record.private.packed);
        items.packed()?;
        record.private.packed = items.worth_keeping();
        self.write([real, private, state], &mut record).map(|()| record)
    }

    /// Gives the private folder these shelves, and the other packed refs that `record` has for it.
    ///
    /// After each step, every ref has its recorded value or its real one. So a run that is killed here leaves nothing
    /// that looks like a command's change.
    pub fn write(self, [real, private, state]: [&Folder; 3], record: &mut Record) -> io::Result<()> {
        record.real.packed = self.others;
        let mut changed = Vec::new();
        for (name, shelf) in SHELVES.into_iter().zip(&self.shelves) {
            let noted = record::shelf_in_step(&shelf.lines, &shelf.loose);
            if state.read(record::shelf_file(name))?.unwrap_or_default() != noted.as_bytes() {
                changed.push((name, shelf, noted));
            }
        }
        if changed.is_empty() && record.private.packed.0 == Stamp::of(private, PACKED) && private.dir.exists(PACKED) {
            return Ok(());
        }
        let mut others = String::new();
        record.private.packed.1.iter().for_each(|(name, id)| _ = writeln!(others, "{id} {name}"));
        let [remotes, tags] = self.shelves.each_ref().map(|shelf| shelf.lines.as_bytes());
        private.lock(PACKED)?.replace_with(&[others.as_bytes(), remotes, tags], Some(a_while_ago()))?;
        record.private.packed.0 = Stamp::of(private, PACKED);
        for (name, shelf, noted) in changed {
            let listing = private.list(name)?;
            let mut replaced = listing.files.iter().filter(|file| shelf.loose.iter().all(|(kept, _)| kept != *file));
            replaced.try_for_each(|file| private.remove(file))?;
            listing.folders.iter().skip(1).rev().for_each(|folder| _ = private.dir.remove_dir(folder));
            for (name, value) in &shelf.loose {
                let Value::File(content) = value else { continue };
                private.write(name, content)?;
            }
            private.remove(&format!("logs/{name}"))?;
            for upstream in upstreams(real)?.iter().filter(|upstream| is_on(name, upstream)) {
                reflog::replace(private, upstream, &reflog::read(real, upstream)?)?;
            }
            state.write(record::shelf_file(name), noted.as_bytes())?;
        }
        Ok(())
    }
}

/// The remote branches that a branch tracks. `git pull --rebase` reads their reflogs.
fn upstreams(real: &Folder) -> io::Result<Vec<String>> {
    let config = settings(&real.read("config")?.unwrap_or_default());
    let upstreams = config.iter().filter(|it| it.is("branch", "merge")).filter_map(|merge| {
        let remote = config.iter().rfind(|it| it.is("branch", "remote") && it.subsection == merge.subsection)?;
        let branch = str::from_utf8(&merge.value).ok()?.strip_prefix("refs/heads/")?;
        Some(format!("refs/remotes/{}/{branch}", str::from_utf8(&remote.value).ok()?))
    });
    Ok(upstreams.filter(|name| is_ref(name)).collect())
}
