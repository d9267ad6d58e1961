//! What the broker's thread shares with init's first one.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use hedgerow_policy::{AbsPath, Access, Attempt, Attempts, RealDisk};

use super::duties::Duties;
use super::files::SharedMemory;
use super::layout::Layout;
use super::sockets::Ledger;
use super::{ipc, resolve};
use crate::Host;
use crate::mutex::lock;

#[derive(Debug)]
pub struct Run {
    pub host: Host,
    pub duties: Duties,
    pub layout: Arc<Layout>,
    pub init: i32,
    /// The run that this one lies in, if the same broker serves both.
    pub outer: Option<Arc<Self>>,
    /// Where the files that the globs matched at launch are now.
    pub hidden: Mutex<BTreeSet<AbsPath>>,
    pub proxy: Option<SocketAddr>,
    pub streams: Mutex<Vec<((u64, u64), Access)>>,
    pub attempts: Mutex<Attempts>,
    pub shared_memory: Mutex<SharedMemory>,
    pub ipc: Mutex<ipc::Objects>,
    pub ledger: Ledger,
}

impl Run {
    pub fn new(host: Host, duties: Duties, layout: Layout, proxy: Option<SocketAddr>, init: i32) -> Self {
        let (outer, streams, attempts, shared_memory, ipc, ledger) = Default::default();
        let (hidden, layout) = (Mutex::new(layout.matches.clone()), Arc::new(layout));
        Self { host, duties, layout, init, outer, hidden, proxy, streams, attempts, shared_memory, ipc, ledger }
    }

    pub fn record(&self, attempt: Attempt) {
        self.outer.iter().for_each(|outer| outer.record(attempt.clone()));
        if self.duties.watches {
            // No grant to this run would lift what an outer one denies.
            let mut outer = std::iter::successors(self.outer.as_ref(), |run| run.outer.as_ref());
            let denial = outer.find_map(|run| run.layout.policy.denial(&attempt, &RealDisk));
            lock(&self.attempts).record(denial.map_or(attempt, Attempt::Outer));
        }
    }

    pub fn is_watched(&self) -> bool {
        self.duties.watches || self.outer.as_ref().is_some_and(|outer| outer.is_watched())
    }

    pub fn has_recorded(&self, attempt: &Attempt) -> bool {
        lock(&self.attempts).contains(attempt) || self.outer.as_ref().is_some_and(|outer| outer.has_recorded(attempt))
    }

    pub fn withdraw(&self, attempt: &Attempt) {
        lock(&self.attempts).withdraw(attempt);
    }

    /// Whether making or removing a name in `folder` has been denied.
    pub fn has_kept_entry_of(&self, folder: &AbsPath) -> bool {
        let is_entry = |path: &AbsPath| path.parent().as_ref() == Some(folder);
        lock(&self.attempts).iter().any(|attempt| matches!(attempt, Attempt::Replace(path) if is_entry(path)))
    }

    pub fn is_stream(&self, status: &rustix::fs::Stat, wanted: Access) -> bool {
        lock(&self.streams).iter().any(|&(inode, access)| inode == resolve::identity(status) && access >= wanted)
    }

    /// Call it once the command's last process has ended. Returns what was denied, if the broker watched.
    pub fn finish(&self) -> Option<Attempts> {
        lock(&self.shared_memory).remove_all();
        lock(&self.ipc).remove_all();
        self.duties.watches.then(|| std::mem::take(&mut *lock(&self.attempts)))
    }
}
