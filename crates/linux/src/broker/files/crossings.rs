//! In the namespace tier no link or rename can leave its mount. That is a denial unless the tool goes on to copy.

use hedgerow_policy::{Access, Attempt, Attempts};

use super::Files;
use crate::broker::resolve::{Entry, Given};

impl Files {
    /// Call it for each link or rename to `to`, with the attempt if the mounts will stop it.
    pub(super) fn note_crossing(&self, to: &Entry, stopped: Option<Attempt>) {
        let mut crossings = self.crossings.borrow_mut();
        match stopped {
            None => crossings.remove(&to.path).iter().for_each(|attempt| self.run.withdraw(attempt)),
            Some(attempt) => {
                // A copy needs no right that a link to a read-only file does, so nothing else would report that rule.
                let stays = matches!(&attempt, Attempt::Crossing { from, is_link: true, .. } if self.access(from) < Access::Write);
                if !stays && crossings.len() < Attempts::LIMIT {
                    crossings.insert(to.path.clone(), attempt.clone());
                }
                self.run.record(attempt);
            }
        }
    }

    /// Call it for each call that may make a name. A tool that copies what it could not move has not been hindered.
    pub(super) fn note_fallback(&self, given: Given<'_>) {
        if self.crossings.borrow().is_empty() {
            return;
        }
        let Ok(entry) = given.entry() else { return };
        // The copy may be denied before the tool gets to remove the original.
        if let Some(Attempt::Crossing { from, is_link: false, .. }) = self.crossings.borrow().get(&entry.path)
            && from.parent().is_some_and(|folder| self.access(&folder) < Access::Write)
        {
            self.record(Attempt::Replace(from.clone()));
        }
        self.note_crossing(&entry, None);
    }
}
