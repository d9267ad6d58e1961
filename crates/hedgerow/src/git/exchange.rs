//! Decides, for each ref and each piece of work tree state, which side's change goes to the other.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cap_std::fs::OpenOptions;
use hedgerow_policy::{Os, printable};

use super::data::{self, STASH, STATE_FOLDERS};
use super::folder::Folder;
use super::items::{Items, Snapshot, Value};
use super::names::{HOST, are_alike};
use super::reflog;
use super::sync::Sync;

/// Git forgets a deleted ref's history, so its last commit is noted here, in the real folder.
const DELETED: &str = "hedgerow-deleted-refs";

/// A change that goes to the real folder.
pub(super) struct Export<'a> {
    pub name: &'a str,
    /// `name`, unless the real ref has moved too.
    target: String,
    value: Option<&'a Value>,
    /// Reflog lines to add, and whether they replace those that are there.
    pub log: (Vec<u8>, bool),
    pub needs: Vec<String>,
}

impl Sync<'_> {
    pub(super) fn items(&mut self) -> io::Result<()> {
        let (mut real_items, mut private_items) =
            (Items::without(self.real, self.skipped), Items::without(self.private, self.skipped));
        real_items.recall(&self.record.real.packed);
        private_items.recall(&self.record.private.packed);
        let (private, mut real) = (private_items.snapshot(self.folder)?, real_items.snapshot(self.folder)?);
        let recorded =
            self.record.real.names().chain(self.record.private.names()).filter(|it| !it.starts_with("config"));
        let mut names: Vec<_> =
            private.keys().chain(real.keys()).chain(recorded).cloned().collect::<BTreeSet<_>>().into_iter().collect();

        // Deletions come first, to free their names, and `HEAD` last, so that it never names a ref that is not there.
        names.sort_by_key(|name| (private.contains_key(name), name != "shallow", name == "HEAD"));
        // Every object that the refs above lead to was there before they were read.
        if !self.is_untouched {
            self.import_objects()?;
        }
        let mut exports = Vec::new();
        for name in &names {
            exports.extend(self.plan_export(name, &real, &private)?);
        }
        // Reflogs were read just now, and can name newer ones.
        if exports.iter().any(|export| !export.log.0.is_empty()) {
            self.import_objects()?;
        }
        let mut waiting = BTreeSet::new();
        let complete = self.check(&mut exports, &real, &private)?;
        for (export, is_complete) in exports.iter().zip(complete) {
            if !is_complete {
                self.warn(format!("{} was left in the sandbox: objects that it needs are missing", export.name));
                self.is_incomplete = true;
            }
            if !is_complete || !self.export(export, &mut real_items, &mut real, &private)? {
                waiting.insert(export.name);
            }
        }
        let mut inward: Vec<_> = names.iter().chain(exports.iter().map(|export| &export.target)).collect();
        inward.sort_by_key(|name| (real.contains_key(*name), *name));
        inward.dedup();
        for name in inward.into_iter().filter(|name| !waiting.contains(name.as_str())) {
            self.copy_inward(name, [real.get(name), private.get(name)], &mut private_items)?;
        }
        [self.record.real.packed, self.record.private.packed] = [real_items, private_items].map(Items::worth_keeping);
        Ok(())
    }

    fn has_log_changed(&self, folder: &Folder, name: &str) -> bool {
        reflog::tracked_len(folder, name)
            .is_some_and(|len| len != self.record.log_lengths.get(name).copied().unwrap_or(0))
    }

    fn plan_export<'a>(
        &mut self,
        name: &'a str,
        real: &Snapshot,
        private: &'a Snapshot,
    ) -> io::Result<Option<Export<'a>>> {
        let (theirs, mut value, is_ref) = (real.get(name), private.get(name), name.starts_with("refs/"));
        let has_changed = self.record.private.has_changed(name, value) && value != theirs;
        if !(has_changed || self.has_log_changed(self.private, name))
            || !(is_ref || name == "shallow" || self.folder.is_checked_out)
        {
            return Ok(None);
        }
        let needs = match value {
            // Going on with these checks out commits that are not looked into.
            Some(_) if !self.obeyed.is_empty() && (STATE_FOLDERS.contains(&name) || name == "MERGE_AUTOSTASH") => None,
            Some(value) => data::needs(name, value),
            None => (name != "HEAD" && (!is_ref || data::is_ref(name))).then(Vec::new),
        };
        if needs.is_none() {
            if name == "HEAD" {
                // Without a valid `HEAD`, git would look for a repository in the work tree. The real one comes back.
                self.record.real.outdate(name);
            } else if !name.starts_with("refs/bisect/") && !name.starts_with("refs/rewritten/") {
                self.warn(format!("{} stays in the sandbox: it is not known to be only data", printable(name)));
            }
            if !STATE_FOLDERS.contains(&name) {
                self.record.private.note(name, value);
                return Ok(None);
            }
            value = None;
        }
        let has_real_changed =
            self.record.real.has_changed(name, theirs) || (name == STASH && self.has_log_changed(self.real, name));
        let mut target = name.to_owned();
        let is_planted = has_changed && value.map_or(Ok(false), |value| self.would_bring_plant(name, value))?;
        let is_taken = || theirs.is_none() && is_ref && self.is_name_taken(name, real, private);
        if is_planted || (has_changed && (has_real_changed || is_taken())) {
            let why = match is_planted {
                true => {
                    format!("would change files that your git runs or obeys ({})", printable(self.obeyed.join(", ")))
                }
                false => "was changed outside the sandbox too".into(),
            };
            let commit = value.map(Value::line).filter(|line| data::is_object_id(line));
            match commit {
                _ if name == STASH && value.is_some() => {}
                Some(id) if name == "HEAD" || (is_ref && !name.starts_with("refs/remotes/")) => {
                    let kind = if name.starts_with("refs/tags/") { "tags" } else { "heads" };
                    target = format!("refs/{kind}/hedgerow-{}", &id[..12]);
                    self.warn(format!("{name} {why}; the sandbox's is kept as {target}"));
                }
                _ => {
                    if is_planted {
                        self.warn(format!("{name} stays where it was: the sandbox's {why}"));
                    }
                    self.record.real.outdate(name);
                    return Ok(None);
                }
            }
        }
        let mut log = (Vec::new(), name == STASH && !has_real_changed);
        let needs = needs.unwrap_or_default();
        if value.is_some() && (is_ref || name == "HEAD") {
            let (real_log, private_log) = (reflog::read(self.real, &target)?, reflog::read(self.private, name)?);
            let known_len = self.record.log_lengths.get(name).copied().filter(|_| !log.1).unwrap_or(0);
            let news = reflog::news(&real_log, &private_log, known_len);
            log.0 = if log.1 { reflog::well_formed(&private_log) } else { news };
        }
        let is_log_only = !has_changed && has_real_changed;
        Ok(Some(Export { name, target, value, log, needs }).filter(|it| !is_log_only || !it.log.0.is_empty()))
    }

    /// Returns whether it was made.
    fn export(
        &mut self,
        export: &Export<'_>,
        items: &mut Items<'_>,
        real: &mut Snapshot,
        private: &Snapshot,
    ) -> io::Result<bool> {
        let Export { name, target, value, log: (log, replaces_log), .. } = export;
        let old = real.get(target).cloned();
        let only_log = *name != STASH && target == name && !self.record.private.has_changed(name, *value);
        let new = if only_log { old.as_ref() } else { *value };
        let with_lock = || match (&old, new) {
            (Some(old), None) if name.starts_with("refs/") => {
                let mut list = self.real.dir.open_with(DELETED, OpenOptions::new().append(true).create(true))?;
                writeln!(list, "{} {name}", old.line())
            }
            _ if *replaces_log => reflog::replace(self.real, target, log),
            _ => reflog::append(self.real, target, log),
        };
        if !items.swap(target, [old.as_ref(), new], with_lock)? {
            self.is_behind = true;
            return Ok(false);
        }
        match new.cloned() {
            Some(value) => real.insert(target.clone(), value),
            None => real.remove(target),
        };
        if target != name {
            self.record.real.outdate(name);
        } else if !only_log {
            self.record.note(name, *value, private.get(*name));
        }
        Ok(true)
    }

    fn copy_inward(
        &mut self,
        name: &str,
        [theirs, ours]: [Option<&Value>; 2],
        items: &mut Items<'_>,
    ) -> io::Result<()> {
        let has_changed = self.record.real.has_changed(name, theirs);
        let lengths = [self.real, self.private].map(|folder| reflog::tracked_len(folder, name));
        let new = if has_changed { theirs } else { ours };
        let mut log_len = lengths[0];
        if new != ours || lengths[0] != lengths[1] {
            let copy_log = || reflog::copy([self.real, self.private], name).map(|len| log_len = log_len.and(Some(len)));
            if !items.swap(name, [ours, new], copy_log)? {
                self.is_behind = true;
                return Ok(());
            }
        }
        if has_changed {
            self.record.note(name, theirs, theirs);
        }
        self.record.note_log(name, log_len.unwrap_or(0));
        Ok(())
    }

    /// A ref cannot have the name of a folder of refs, or one that the file system takes for another ref's. One that
    /// the sandbox has deleted is no obstacle.
    fn is_name_taken(&self, name: &str, real: &Snapshot, private: &Snapshot) -> bool {
        let folder = format!("{name}/");
        let above = name.match_indices('/').filter_map(|(end, _)| real.get_key_value(&name[..end]));
        let below = real.range(folder.clone()..).take_while(|(other, _)| other.starts_with(&folder));
        let alike = real.iter().take_while(|_| HOST != Os::Linux).filter(|(other, _)| are_alike(other, name));
        above
            .chain(below)
            .chain(alike)
            .any(|(other, value)| private.contains_key(other) || self.record.real.has_changed(other, Some(value)))
    }
}
