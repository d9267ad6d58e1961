//! Tells when a denied removal is part of removing a whole tree, which takes a wider grant.
//!
//! `rm -r` and its kin never get as far as the tree's top. They open it by name, and go on through descriptors.

use std::collections::HashMap;

use hedgerow_policy::{AbsPath, Attempt};

use super::Files;
use crate::broker::resolve::{Entry, Given};
use crate::broker::tree::read_text;

const MOST_THREADS: usize = 256;

/// What each thread last opened by name, as written.
pub type LastOpened = HashMap<i32, Vec<u8>>;

impl Files {
    pub(super) fn note_opened(&mut self, given: Given<'_>) {
        if self.run.is_watched() && given.folder == libc::AT_FDCWD {
            if self.last_opened.len() == MOST_THREADS {
                self.last_opened.clear();
            }
            given.text.clone_into(self.last_opened.entry(given.caller.thread).or_default());
        }
    }

    /// Call it before the removal of `entry` is refused.
    pub(super) fn note_tree_around(&self, given: Given<'_>, entry: &Entry) {
        let was_tried = |path: AbsPath| {
            self.run.has_recorded(&Attempt::Emptying(path.clone())) || self.run.has_recorded(&Attempt::Replace(path))
        };
        // Some tools try the top first, and `find` goes on to try all that it means to remove.
        if let Some(text) = self.last_opened.get(&given.caller.thread)
            && !entry.path.ancestors().chain([entry.path.clone()]).any(was_tried)
            && is_in_listed_folder(given)
            && given.caller.program() != "find"
            && let Ok(Some(top)) =
                (Given { folder: libc::AT_FDCWD, text, ..given }).object(true).and_then(|it| it.path())
            && entry.path.ancestors().any(|folder| folder == top)
        {
            self.run.record(Attempt::Emptying(top));
        }
    }
}

/// `tar -C` also goes through a descriptor, but has not read it. Python rewinds its own, and omits `O_DIRECTORY`.
fn is_in_listed_folder(given: Given<'_>) -> bool {
    let facts = read_text(&format!("/proc/{}/fdinfo/{}", given.caller.thread, given.folder)).unwrap_or_default();
    let field = |name| facts.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let flags = field("flags:").and_then(|text| i32::from_str_radix(text, 8).ok());
    flags.is_some_and(|flags| field("pos:") != Some("0") || flags & (libc::O_DIRECTORY | libc::O_PATH) == 0)
}
