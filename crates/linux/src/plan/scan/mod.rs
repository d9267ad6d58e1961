//! Finds what a policy's globs match now, in one walk for all of them. A mount needs a path, not a pattern.

mod folder;
#[cfg(target_os = "linux")]
mod leaves;
#[cfg(target_os = "linux")]
mod listing;
#[cfg(not(target_os = "linux"))]
mod portable;
mod shared_walk;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
#[cfg(target_os = "linux")]
mod watcher;

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use folder::{Folder, Search};
use hedgerow_policy::{AbsPath, Access, DenyGlob, Origin, Policy, Reason};
#[cfg(target_os = "linux")]
use leaves::Leaves;
#[cfg(target_os = "linux")]
use listing::{Listing, Stamp};
#[cfg(not(target_os = "linux"))]
use portable::{Leaves, Listing, Stamp, Watcher};
#[cfg(target_os = "linux")]
use watcher::Watcher;

/// Asking fewer folders for their change time takes less than a millisecond.
const WORTH_WATCHING: usize = 1_000;

/// A path to hide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct GlobMatch {
    pub path: AbsPath,
    /// It would still match if the folders above it were renamed, so they need no pin.
    pub by_name_alone: bool,
}

/// The matches in order, none below another. A folder that cannot be searched counts as a match.
pub fn scan(policy: &Policy) -> Vec<GlobMatch> {
    find(policy, &mut starts(policy), &Search::new(&policy.globs))
}

/// For scanning again and again: it lists only the folders that may have changed since the last time.
#[derive(Default)]
pub struct Scanner {
    last: Mutex<Option<Memory>>,
}

struct Memory {
    globs: Vec<DenyGlob>,
    starts: Vec<Folder>,
    watcher: Option<Watcher>,
}

impl Scanner {
    /// Gives what [`scan`] would.
    pub fn scan(&self, policy: &Policy) -> Vec<GlobMatch> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = || Memory { globs: policy.globs.iter().cloned().collect(), starts: starts(policy), watcher: None };
        let mut memory = last.take().filter(|memory| policy.globs.iter().eq(&memory.globs)).unwrap_or_else(fresh);
        let matches = memory.scan(policy);
        *last = Some(memory);
        matches
    }
}

impl Memory {
    fn scan(&mut self, policy: &Policy) -> Vec<GlobMatch> {
        if self.watcher.is_none() && self.starts.iter().map(Folder::count_watchable).sum::<usize>() >= WORTH_WATCHING {
            self.watcher = Watcher::new();
        }
        let watcher = self.watcher.as_ref();
        let changes = watcher.and_then(Watcher::changes);
        // Nothing above these says when they are replaced.
        self.starts.iter_mut().for_each(|start| start.renew_watch(watcher, changes.is_some()));
        let remembers_from = Some(SystemTime::now());
        let search =
            Search { remembers_from, watcher, changes: changes.unwrap_or_default(), ..Search::new(&policy.globs) };
        find(policy, &mut self.starts, &search)
    }
}

impl fmt::Debug for Scanner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scanner").finish_non_exhaustive()
    }
}

fn find(policy: &Policy, starts: &mut [Folder], search: &Search<'_>) -> Vec<GlobMatch> {
    let mut matches = shared_walk::walk(starts, |folder, matches| folder.visit(search, matches));
    matches.retain(|found| shows_host(policy, &found.path));
    matches.sort_unstable();
    matches.dedup_by(|later, earlier| later.path.starts_with(&earlier.path));
    matches
}

/// The outermost bases. The walk from one passes through the bases below it.
fn starts(policy: &Policy) -> Vec<Folder> {
    let mut bases: Vec<_> = policy.globs.iter().map(|glob| glob.base.clone()).collect();
    bases.sort();
    bases.dedup_by(|later, earlier| later.starts_with(earlier));
    bases.into_iter().map(Folder::new).collect()
}

/// Whether the command would see the host's file at `path`, were it not for the globs.
fn shows_host(policy: &Policy, path: &AbsPath) -> bool {
    let is_replaced = |folder: AbsPath| {
        let decision = policy.decide(&folder);
        matches!(decision.reason, Reason::Rule(rule) if rule.origin == Origin::PrivateTemp && rule.access == Access::Write)
    };
    !path.parent().is_some_and(is_replaced)
}
