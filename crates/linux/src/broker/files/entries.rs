//! Making and removing names. None of these calls follows a link in its last name.

use hedgerow_policy::Attempt;
use rustix::fs::{AtFlags, FileType, mkdirat, mknodat, symlinkat, unlinkat};
use rustix::io::{Errno, Result};

use super::shortcut::{self, Shortcut, Use};
use super::{Files, Name, mode};
use crate::broker::caller::{Answer, Caller, Reply};
use crate::broker::resolve::{Entry, kind_of};

impl Files {
    fn make(&self, caller: &Caller, name: Name, make: impl FnOnce(&Entry) -> Result<()>) -> Answer {
        let text = name.read(caller)?;
        let given = name.given(caller, &text);
        self.note_fallback(given);
        let entry = match self.shortcut(given, Use::ENTRY) {
            Some(Shortcut::Kernel) => return Ok(Reply::Continue),
            Some(Shortcut::Broker(place)) if let Ok(entry) = place.entry() => entry,
            _ => {
                let entry = self.find_new(given)?;
                self.check_new(&entry)?;
                if self.kernel_allows(&entry) {
                    return Ok(Reply::Continue);
                }
                entry
            }
        };
        self.adopt_umask(caller)?;
        make(&entry)?;
        self.note_made(&entry);
        Ok(Reply::Value(0))
    }

    pub fn make_folder(&self, caller: &Caller, name: Name, bits: i32) -> Answer {
        self.make(caller, name, |entry| mkdirat(&entry.folder, &entry.name, mode(bits)))
    }

    pub fn make_node(&self, caller: &Caller, name: Name, bits: i32) -> Answer {
        let kind = match FileType::from_raw_mode(bits.cast_unsigned()) {
            _ if bits.cast_unsigned() & libc::S_IFMT == 0 => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return Err(Errno::PERM),
        };
        self.make(caller, name, |entry| mknodat(&entry.folder, &entry.name, kind, mode(bits), 0))
    }

    pub fn make_symlink(&self, caller: &Caller, target: u64, name: Name) -> Answer {
        let answer = self.make(caller, name, |entry| {
            self.check_unpinned_new(entry)?;
            symlinkat(caller.string(target)?, &entry.folder, &entry.name)
        });
        shortcut::forget_folders();
        answer
    }

    pub fn remove(&self, caller: &Caller, name: Name, flags: i32) -> Answer {
        let (text, is_folder) = (name.read(caller)?, flags & libc::AT_REMOVEDIR != 0);
        let given = name.given(caller, &text);
        let entry = match self.shortcut(given, Use::ENTRY) {
            Some(Shortcut::Kernel) => return Ok(Reply::Continue),
            Some(Shortcut::Broker(place)) if let Ok(entry) = place.entry() => entry,
            _ => {
                // What is not there is no denial.
                let found = given.entry().and_then(|entry| Ok((entry.status()?, entry)));
                let (status, entry) = found.inspect_err(|_| self.note_unseen(given, false, Attempt::Replace))?;
                if !self.may_replace(&entry) {
                    if let Err(errno) = self.check_removable(&entry, kind_of(&status).is_dir(), is_folder) {
                        if errno == Errno::NOTEMPTY {
                            self.run.record(Attempt::Emptying(entry.path));
                        }
                        // A mount would say `EROFS`, on which a tool gives up before it is denied anything.
                        return Ok(Reply::Error(errno));
                    }
                    self.note_tree_around(given, &entry);
                }
                self.check_entry(&entry)?;
                self.check_unpinned(&entry, || is_folder && entry.holds_nothing())?;
                if self.kernel_allows(&entry) {
                    return Ok(Reply::Continue);
                }
                entry
            }
        };
        if is_folder {
            // It may have a Landlock rule.
            shortcut::forget_folders();
        }
        unlinkat(&entry.folder, &entry.name, AtFlags::from_bits_retain(flags.cast_unsigned())).map(Reply::done)
    }

    /// Fails as removing or replacing `entry` would anywhere. That is how tools learn that a folder is still in use.
    pub(super) fn check_removable(&self, entry: &Entry, is_folder: bool, as_folder: bool) -> Result<()> {
        match (is_folder, as_folder) {
            (true, false) => Err(Errno::ISDIR),
            (false, true) => Err(Errno::NOTDIR),
            // It may be full only because emptying it was denied.
            (true, true) if !entry.holds_nothing() && !self.run.has_kept_entry_of(&entry.path) => Err(Errno::NOTEMPTY),
            _ => Ok(()),
        }
    }
}
