//! Copies the shelves inward as a whole. Where no command has changed them, nothing has to be decided ref by ref.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;

use hedgerow_policy::git::settings;

use super::data::{is_object_id, is_ref};
use super::folder::Folder;
use super::items::{Items, Packed};
use super::loose::Loose;
use super::packed::{self, PACKED, packed_refs, read_packed};
use super::record::{self, Record};
use super::reflog;
use super::stamps::{SHELVES, Stamp, a_while_ago, is_on};

/// For more changed refs than this, one new `packed-refs` is quicker than a file each.
const FEW: usize = 16;

/// The real folder's refs.
pub(super) struct Mirror<'a> {
    shelves: [Shelf<'a>; SHELVES.len()],
    /// The packed refs that are on no shelf.
    pub others: Packed,
}

struct Shelf<'a> {
    /// The refs that name an object, as lines of `packed-refs`.
    lines: Cow<'a, str>,
    /// The rest, such as `refs/remotes/origin/HEAD`.
    loose: Vec<(&'a str, &'a str)>,
}

/// Gives the private folder the `news`, if they are few. Returns whether it did.
pub(super) fn add_few([real, private, state]: [&Folder; 3], news: &[(&str, &str)]) -> io::Result<bool> {
    if news.len() > FEW {
        return Ok(false);
    }
    let upstreams = upstreams(real)?;
    for new @ (name, line) in news {
        private.write(name, format!("{line}\n").as_bytes())?;
        let log = if upstreams.iter().any(|it| it == name) { reflog::read(real, name)? } else { Vec::new() };
        reflog::replace(private, name, &log)?;
        for shelf in SHELVES.into_iter().filter(|shelf| is_on(shelf, name)) {
            state.append(record::shelf_file(shelf), record::shelf_in_step("", &[*new]).as_bytes())?;
        }
    }
    Ok(true)
}

impl<'a> Shelf<'a> {
    fn new(mut packed: &'a str, mut loose: Vec<(&'a str, &'a str)>) -> Self {
        if loose.is_empty() {
            return Self { lines: packed.into(), loose };
        }
        loose.sort_unstable();
        let mut lines = String::new();
        loose.retain(|&(name, line)| {
            let (before, rest) = packed::split(packed, |other| other >= name);
            packed = packed::split(rest, |other| other > name).1;
            lines.push_str(before);
            let is_plain = is_object_id(line);
            lines.extend([line, " ", name, "\n"].into_iter().filter(|_| is_plain));
            !is_plain
        });
        Self { lines: (lines + packed).into(), loose }
    }
}

impl<'a> Mirror<'a> {
    /// Git packs a ref before it removes the file, so none is missed if the `loose` ones were read first.
    pub fn read(real: &Folder, loose: &'a Loose, text: &'a mut String) -> io::Result<Self> {
        let stamp = Stamp::of(real, PACKED);
        *text = read_packed(real)?;
        let (mut rest, mut others) = (packed::sorted(text), Vec::new());
        let shelves = SHELVES.map(|shelf| {
            let start = format!("{shelf}/");
            let (before, from_here) = packed::split(rest, |name| name >= start.as_str());
            let (lines, after) = packed::split(from_here, |name| !name.starts_with(&start));
            rest = after;
            others.push(before);
            Shelf::new(lines, loose.refs().filter(|(name, _)| is_on(shelf, name)).collect())
        });
        let others = others.into_iter().chain([rest]).flat_map(packed_refs).map(|(name, id)| (name.into(), id.into()));
        Ok(Self { shelves, others: (stamp, others.collect()) })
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
            if !state.holds(record::shelf_file(name), noted.as_bytes())? {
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
            let mut replaced = listing.files.iter().filter(|file| shelf.loose.iter().all(|(kept, _)| kept != file));
            replaced.try_for_each(|file| private.remove(file))?;
            listing.folders.iter().skip(1).rev().for_each(|folder| _ = private.dir.remove_dir(folder));
            shelf.loose.iter().try_for_each(|(name, line)| private.write(name, format!("{line}\n").as_bytes()))?;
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
