//! Links and renames, which bring a file under the rules of another place.

use std::sync::Arc;

use hedgerow_policy::{AbsPath, Access, Attempt};
use rustix::fs::{Access as Permission, AtFlags, CWD, RenameFlags, linkat, renameat_with};
use rustix::io::{Errno, Result};

use super::{Files, Name, shortcut};
use crate::broker::caller::{Answer, Caller, Reply};
use crate::broker::grants::Granted;
use crate::broker::resolve::{Entry, Object, by_handle, kind_of, share_a_mount};
use crate::broker::{Run, lock};

impl Files {
    pub fn link(&self, caller: &Caller, from: Name, to: Name, flags: i32) -> Answer {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        shortcut::forget_folders();
        let (follows, text) = (flags & libc::AT_SYMLINK_FOLLOW != 0, from.read(caller)?);
        let source = from.object(caller, &text, if follows { flags } else { flags | libc::AT_SYMLINK_NOFOLLOW });
        let entry = self.find_new(to.given(caller, &to.read(caller)?))?;
        let crossing = |from| Attempt::Crossing { from, to: entry.path.clone(), is_link: true };
        let source = source.inspect_err(|_| self.note_unseen(from.given(caller, &text), follows, crossing))?;
        if entry.status().is_ok() {
            return self.check_new(&entry).and(Err(Errno::EXIST));
        }
        let (path, is_one_mount) = (source.path()?.ok_or(Errno::XDEV)?, share_a_mount(&source.handle, &entry.folder)?);
        if self.only_watches() {
            let is_stopped = !is_one_mount || self.mounts_keep(&entry);
            self.note_crossing(&entry, (is_stopped && host_would_link(&source)).then(|| crossing(path)));
            return Ok(Reply::Continue);
        }
        if !is_one_mount {
            return Err(Errno::XDEV);
        }
        // The new name would make the file writable. Both ends are judged, so that one report names all that a rerun needs.
        let access = self.access(&path);
        if access < Access::Write && host_would_link(&source) {
            self.record(Attempt::Change(path));
        }
        self.check_entry(&entry)?;
        self.check_unpinned_new(&entry)?;
        match access {
            Access::Write => {}
            // After this error, tools copy the file instead.
            Access::Read => return Err(Errno::XDEV),
            Access::Deny => return Err(Errno::ACCESS),
        }
        linkat(CWD, by_handle(&source.handle), &entry.folder, &entry.name, AtFlags::SYMLINK_FOLLOW)?;
        self.note_made(&entry);
        Ok(Reply::Value(0))
    }

    pub fn rename(&self, caller: &Caller, from: Name, to: Name, flags: i32) -> Answer {
        shortcut::forget_folders();
        let (flags, text) = (RenameFlags::from_bits_retain(flags.cast_unsigned()), from.read(caller)?);
        let (given, to) = (from.given(caller, &text), self.find_new(to.given(caller, &to.read(caller)?))?);
        let crossing = |from| Attempt::Crossing { from, to: to.path.clone(), is_link: false };
        let found = given.entry().and_then(|from| Ok((from.status()?, from)));
        // `mv` copies from one mount to another, so it needs no more than each end's own grant.
        let would_copy = || caller.program() == "mv";
        let (status, from) = found.inspect_err(|_| {
            if would_copy() { self.note_unseen_move(given, &to) } else { self.note_unseen(given, false, crossing) }
        })?;
        let is_one_mount = || share_a_mount(&from.folder, &to.folder);
        let is_allowed = self.may_replace(&from) && self.may_replace(&to);
        if !is_allowed || self.only_watches() {
            if !self.only_watches() && !is_one_mount()? {
                return Err(Errno::XDEV);
            }
            self.check_replaceable(&to, kind_of(&status).is_dir(), flags)?;
        }
        self.check_unpinned(&from, || true)?;
        self.check_unpinned(&to, || flags.contains(RenameFlags::EXCHANGE) || to.holds_nothing())?;
        if self.only_watches() && from.path.parent() != to.path.parent() {
            let is_kept = self.mounts_keep(&from) || self.mounts_keep(&to);
            if !(is_kept && would_copy()) {
                self.note_crossing(&to, (is_kept || !is_one_mount()?).then(|| crossing(from.path.clone())));
                return Ok(Reply::Continue);
            }
        }
        if !is_allowed {
            self.check_entry(&from).and(self.check_entry(&to))?;
        }
        if self.only_watches() {
            self.note_crossing(&to, None);
            return Ok(Reply::Continue);
        }
        self.carry_out_rename(&from, &to, flags).map(Reply::done)
    }

    /// Fails as a rename would anywhere. That is how `mv` learns that its target is a folder to move into.
    fn check_replaceable(&self, to: &Entry, by_folder: bool, flags: RenameFlags) -> Result<()> {
        let there = to.status().ok().filter(|_| !(self.only_watches() && self.is_reserved(to)));
        match there.map(|status| kind_of(&status).is_dir()) {
            None if flags.contains(RenameFlags::EXCHANGE) => Err(Errno::NOENT),
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST),
            Some(is_folder) if !flags.contains(RenameFlags::EXCHANGE) => self.check_removable(to, is_folder, by_folder),
            _ => Ok(()),
        }
    }

    fn carry_out_rename(&self, from: &Entry, to: &Entry, flags: RenameFlags) -> Result<()> {
        let hidden_moves = |from: &Entry, to| {
            self.hidden_moves(from, to).inspect_err(|_| self.record(Attempt::Move(from.path.clone())))
        };
        let mut moves = hidden_moves(from, to)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            moves.extend(hidden_moves(to, from)?);
        }
        renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        moves.iter().for_each(|(old, _)| _ = lock(&self.run.hidden).remove(old));
        lock(&self.run.hidden).extend(moves.into_iter().map(|(_, new)| new));
        self.note_made(to);
        if flags.contains(RenameFlags::EXCHANGE) {
            self.note_made(from);
        }
        Ok(())
    }

    /// The old and new paths of the hidden files that would move along. In a folder that Landlock grants whole they
    /// could be read, so that is refused with the error on which tools copy instead.
    fn hidden_moves(&self, from: &Entry, to: &Entry) -> Result<Vec<(AbsPath, AbsPath)>> {
        // An inner run's broker does not know what Landlock grants.
        let mut runs = std::iter::successors(Some(&self.run), |run| run.outer.as_ref());
        let holds_hidden = |run: &Arc<Run>| {
            lock(&run.hidden).range(&from.path..).next().is_some_and(|path| path.starts_with(&from.path))
        };
        if self.run.outer.is_some() && runs.any(holds_hidden) {
            return Err(Errno::XDEV);
        }
        let hidden = lock(&self.run.hidden);
        let below = hidden.range(&from.path..);
        let moves: Vec<_> =
            below.map_while(|old| Some((old.clone(), to.path.join(old.strip_prefix(&from.path)?)))).collect();
        let is_exposed = |(_, new): &(AbsPath, AbsPath)| {
            let is_granted = |granted: &Granted| to.path.parent().is_some_and(|up| granted.may_have_folder_over(&up));
            self.access(new) > Access::Deny || self.granted.as_ref().is_some_and(is_granted)
        };
        if moves.iter().any(is_exposed) { Err(Errno::XDEV) } else { Ok(moves) }
    }
}

/// No folder can be linked, and under `fs.protected_hardlinks` another user's file must be open to writing.
fn host_would_link(source: &Object) -> bool {
    let is_own = source.status.st_uid == rustix::process::geteuid().as_raw();
    let ask = || rustix::fs::access(by_handle(&source.handle), Permission::READ_OK | Permission::WRITE_OK);
    let is_protected = || std::fs::read("/proc/sys/fs/protected_hardlinks").is_ok_and(|value| value != b"0\n");
    // The kernel looks at the mode before the mount.
    let is_open = || source.kind().is_file() && matches!(ask(), Ok(()) | Err(Errno::ROFS));
    !source.kind().is_dir() && (is_own || is_open() || !is_protected())
}
