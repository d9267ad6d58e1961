//! Brings the two indexes in step, path by path, so that what was staged on either side stays staged.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use hedgerow_policy::printable;

use super::folder::Folder;
use super::index::{self, Entry, Index};
use super::names::{HOST, is_in_work_tree, may_be_alias};
use super::objects::hex;
use super::stamps::Stamp;
use super::sync::Sync;

const INDEX: &str = "index";
/// That of the shorter hash.
const CHECKSUM_LEN: u8 = 20;
const LARGE: u64 = 1 << 19;

impl Sync<'_> {
    pub(super) fn index(&mut self) -> io::Result<()> {
        let stamps = |sync: &Self| [sync.real, sync.private].map(|folder| Some(Stamp::of(folder, INDEX)));
        let (before, start) = (stamps(self), SystemTime::now());
        if before != [self.record.real.index, self.record.private.index] {
            let checksums = read_checksum(self.real).zip(read_checksum(self.private)).map(Into::into);
            let carried_all = (checksums.is_some() && checksums == self.record.index_checksums)
                || self.replace_untouched_index()?
                || self.merge_indexes()?;
            // If this sync or anything else has changed one, the next sync looks again.
            let is_reliable = carried_all && stamps(self) == before;
            [self.record.real.index, self.record.private.index] =
                before.map(|stamp| stamp.filter(|stamp| is_reliable && stamp.was_settled_at(start)));
        }
        Ok(())
    }

    /// Copies the real index inward, if the private one is missing or as we left it. Returns whether it did.
    fn replace_untouched_index(&mut self) -> io::Result<bool> {
        let (private, known) = (self.private, self.record.index_checksums.as_ref().map(|[_, private]| private));
        let is_untouched =
            || (known.is_some() && read_checksum(private).as_ref() == known) || !private.dir.exists(INDEX);
        if !self.record.held_back.is_empty() || !is_untouched() {
            return Ok(false);
        }
        let Some((mut file, found)) = self.real.open_measured(INDEX)? else { return Ok(false) };
        let Some(sum) = checksum_of(&file).filter(|_| !self.is_real_index_unsound()) else { return Ok(false) };
        let (lock, modified) = (private.lock(INDEX)?, found.modified()?);
        if !is_untouched() {
            return Ok(false);
        }
        let is_large = cfg!(target_os = "linux") && found.len() > LARGE;
        let old = is_large.then(|| [private, self.state].map(|folder| folder.open_file(INDEX)));
        // A rename over the old one would start writing the copy to the disk. A missing or empty one is copied again.
        if private.breaks_locks {
            private.remove(INDEX)?;
        }
        let mut copy = |to: &mut File| file.rewind().and_then(|()| io::copy(&mut file, to)).map(drop);
        lock.replace_by(&mut copy, Some(modified))?;
        if !self.link_base(&sum) {
            self.state.lock(INDEX)?.replace_by(copy, None)?;
        }
        // Closing the old ones frees them, which takes longer than the copy did, and nobody need wait for it.
        old.map(|old| std::thread::Builder::new().spawn(|| drop(old)));
        self.record.index_checksums = Some([sum.clone(), sum]);
        Ok(true)
    }

    /// It is read only where it may be split or sparse.
    fn is_real_index_unsound(&self) -> bool {
        let mut names = self.real.dir.entries().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let is_shared = |name: std::ffi::OsString| name.as_encoded_bytes().starts_with(b"sharedindex.");
        (self.real.dir.exists("info/sparse-checkout") || names.any(is_shared))
            && !self.real.read(INDEX).is_ok_and(|it| index::is_sound(&it.unwrap_or_default(), self.store.format))
    }

    /// Git replaces its index and never writes into it, so a second name keeps this version. No command can reach it.
    fn link_base(&self, sum: &str) -> bool {
        let (state, arriving) = (self.state, "index.new");
        // Elsewhere a file with two names may be judged by either.
        let is_linked = cfg!(target_os = "linux")
            && state.remove(arriving).and_then(|()| self.real.dir.hard_link(INDEX, &state.dir, arriving)).is_ok()
            && state.open_file(arriving).is_ok_and(|file| file.and_then(|it| checksum_of(&it)).as_deref() == Some(sum));
        is_linked && state.rename(arriving, INDEX).is_ok()
    }

    /// The state folder keeps the private index as it was after the last sync. Returns whether the two are in step.
    fn merge_indexes(&mut self) -> io::Result<bool> {
        let recorded = self.record.index_checksums.take();
        let (ours, theirs) = (self.private.read_dated(INDEX)?, self.real.read_dated(INDEX)?);
        // A power cut can leave a new file empty.
        let ours = ours.filter(|(bytes, _)| !bytes.is_empty());
        let base = self.state.read(INDEX)?.unwrap_or_default();
        let [our_bytes, their_bytes] = [&ours, &theirs].map(|file| file.as_ref().map_or(&[][..], |file| &file.0));
        if our_bytes == their_bytes {
            return self.note_in_step([their_bytes, our_bytes], &base);
        }
        let format = self.store.format;
        let mut merged = index::parse(their_bytes, format).ok_or_else(|| {
            io::Error::other("its index is damaged, split or sparse; turn core.splitIndex and index.sparse off")
        })?;
        let is_touched = our_bytes != base || !self.record.held_back.is_empty();
        // It may be a second name of the real one, which a tool other than git has written into.
        let is_base_lost =
            ours.is_some() && our_bytes != base && recorded.is_some_and(|[_, it]| checksum(&base) != Some(it));
        let private = (is_touched && !is_base_lost).then(|| index::parse(our_bytes, format)).flatten();
        if is_base_lost {
            self.warn("the index made in the sandbox was dropped: yours was overwritten meanwhile".into());
        } else if is_touched && private.is_none() {
            self.warn("the index made in the sandbox was dropped: it is damaged, split or sparse".into());
        }
        let mut has_changed = false;
        if let (Some(private), true) = (&private, self.folder.is_checked_out && ours.is_some() && our_bytes != base) {
            has_changed = self.apply(&index::parse(&base, format).unwrap_or_default(), private, &mut merged);
        }
        // Git trusts an entry's times only if they are older than the index, so the index must not seem newer.
        let modified = ours.iter().filter(|_| has_changed).chain(&theirs).map(|file| file.1).min();
        let written = has_changed.then(|| index::write(&merged, format));
        if let Some(written) = &written {
            // An entry may name an object that was written after the last look.
            self.import_objects()?;
            let lock = self.real.lock(INDEX)?;
            if self.real.read(INDEX)?.unwrap_or_default() != their_bytes {
                self.is_behind = true;
                return Ok(false);
            }
            lock.replace(written, modified)?;
        }
        let real_bytes = written.as_deref().unwrap_or(their_bytes);
        // A nested repository that was staged inside stays staged there.
        let is_held_back = |(path, sides): &(&Vec<u8>, &Vec<Entry<'_>>)| {
            sides.iter().any(Entry::is_submodule)
                && !merged.contains_key(*path)
                && self.record.held_back.contains(*path)
        };
        let held_back: Index<'_> =
            private.iter().flatten().filter(is_held_back).map(|(path, sides)| (path.clone(), sides.clone())).collect();
        let with_held_back = (!held_back.is_empty()).then(|| {
            merged.extend(held_back);
            index::write(&merged, format)
        });
        if private.as_ref() == Some(&merged) {
            return self.note_in_step([real_bytes, our_bytes], &base);
        }
        let result = with_held_back.as_deref().unwrap_or(real_bytes);
        let lock = self.private.lock(INDEX)?;
        if self.private.read(INDEX)?.unwrap_or_default() != our_bytes {
            self.is_behind = true;
            return self.state.write(INDEX, our_bytes).map(|()| false);
        }
        if result.is_empty() {
            self.private.remove(INDEX)?
        } else {
            lock.replace(result, modified)?
        }
        self.note_in_step([real_bytes, result], &base)
    }

    fn note_in_step(&mut self, [real, private]: [&[u8]; 2], base: &[u8]) -> io::Result<bool> {
        if base != private {
            self.state.write(INDEX, private)?;
        }
        self.record.index_checksums = checksum(real).zip(checksum(private)).map(Into::into);
        Ok(true)
    }

    /// Makes in `real` the changes from `base` to `private` that are safe. Returns whether there were any.
    fn apply<'a>(&mut self, base: &Index<'_>, private: &Index<'a>, real: &mut Index<'a>) -> bool {
        let mut has_changed = false;
        for path in base.keys().filter(|path| !private.contains_key(*path)) {
            has_changed |= real.remove(path).is_some();
        }
        for (path, sides) in private.iter().filter(|(path, sides)| base.get(*path) != Some(sides)) {
            // `git status` runs git in each submodule, with that repository's own config.
            let is_known = real.get(path).is_some_and(|sides| sides.iter().any(Entry::is_submodule));
            let is_safe = |entry: &Entry<'_>| entry.is_file_or_link() || (entry.is_submodule() && is_known);
            if real.get(path) == Some(sides) {
                continue;
            }
            if sides.iter().any(|entry| self.would_plant(path, entry.mode(), &hex(entry.id))) {
                self.warn(format!("a change to {} was not staged: your git runs or obeys that file", printable(path)));
            } else if is_in_work_tree(path) && !may_be_alias(HOST, path) && sides.iter().all(is_safe) {
                // `git checkout .` writes whatever path the index has.
                real.insert(path.clone(), sides.clone());
                has_changed = true;
            } else {
                self.record.held_back.insert(path.clone());
                self.warn(format!(
                    "{} is staged only in the sandbox: it is a new nested repository or not in the work tree, and \
                     your git would obey it",
                    printable(path)
                ));
            }
        }
        has_changed
    }
}

/// An index ends with a hash of the rest, or with zeros under `index.skipHash`.
fn checksum(index: &[u8]) -> Option<String> {
    index.last_chunk::<{ CHECKSUM_LEN as usize }>().filter(|end| end.iter().any(|byte| *byte != 0)).map(|end| hex(end))
}

fn read_checksum(folder: &Folder) -> Option<String> {
    checksum_of(&folder.open_file(INDEX).ok()??)
}

fn checksum_of(mut file: &File) -> Option<String> {
    let mut end = [0; CHECKSUM_LEN as usize];
    file.seek(SeekFrom::End(-i64::from(CHECKSUM_LEN))).and_then(|_| file.read_exact(&mut end)).ok()?;
    checksum(&end)
}
