//! The broker: a thread of init that the kernel asks about some of the command's system calls.
//!
//! Where a host allows no namespaces, it makes a second tier together with Landlock. In the namespace tier it keeps
//! the host's Unix sockets out of reach on older kernels. In both, it sees what is denied.
//!
//! The invariant: what the kernel grants is a subset of the policy, and the broker only adds to that, by doing an
//! allowed operation itself on a handle that it has judged. A call continues only where a kernel rule then decides,
//! or where the command cannot change what was judged. If the broker dies, every trapped call fails.

mod blocking;
mod caller;
mod calls;
mod files;
mod filter;
mod forwarder;
mod grants;
mod ipc;
mod layout;
mod links;
mod nesting;
mod processes;
mod report;
mod resolve;
mod serving;
mod sockets;
mod spares;
mod start;
mod sys;
pub(crate) mod tree;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use caller::{Answer, Caller, Reply};
use calls::{Duty, Trap};
use files::{Files, SharedMemory};
use grants::Granted;
use hedgerow_policy::{AbsPath, Access, Attempt, Attempts, Policy};
use layout::Layout;
use nesting::Layers;
pub use report::denials;
use serde::{Deserialize, Serialize};
pub(crate) use serving::Serving;
use sockets::{Ledger, Sockets};
pub(crate) use start::Prepared;
use sys::notify::Listener;

use crate::mutex::lock;
use crate::{GlobMatch, Host};

/// What the broker needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    pub policy: Arc<Policy>,
    /// What the policy's globs match now.
    pub matches: Vec<GlobMatch>,
    /// Whether to record what is denied.
    pub watches: bool,
    /// The allow-list's proxy, where it listens on the host's loopback.
    pub proxy: Option<SocketAddr>,
}

/// What the broker does in one run. It always guards the sockets.
#[derive(Clone, Copy, Debug)]
struct Duties {
    /// There are no namespaces, so files, the network and processes are its to guard too.
    enforces: bool,
    watches: bool,
    /// Landlock keeps signals inside.
    has_signal_scope: bool,
    /// The host allows `pidfd_getfd`.
    takes_descriptors: bool,
}

impl Duties {
    fn has(self, duty: Duty) -> bool {
        match duty {
            Duty::Files => self.enforces || self.watches,
            Duty::Sockets => true,
            Duty::NewSockets => self.enforces || !self.takes_descriptors,
            Duty::Datagrams => self.takes_descriptors,
            Duty::Processes => self.enforces,
            Duty::Signals => self.enforces && !self.has_signal_scope,
        }
    }

    /// Whether an inner run needs this duty, and a broker in the namespace tier may lack it.
    fn can_be_forwarded(self, duty: Duty) -> bool {
        Self { enforces: true, ..self }.has(duty) && !Self { enforces: false, watches: false, ..self }.has(duty)
    }
}

/// What the broker's thread shares with init's first one.
#[derive(Debug)]
struct Run {
    host: Host,
    duties: Duties,
    layout: Arc<Layout>,
    init: i32,
    /// The run that this one lies in, if the same broker serves both.
    outer: Option<Arc<Self>>,
    /// Where the files that the globs matched at launch are now.
    hidden: Mutex<BTreeSet<AbsPath>>,
    proxy: Option<SocketAddr>,
    streams: Vec<((u64, u64), Access)>,
    attempts: Mutex<Attempts>,
    shared_memory: Mutex<SharedMemory>,
    ipc: Mutex<ipc::Objects>,
    ledger: Ledger,
}

impl Run {
    fn new(host: Host, duties: Duties, layout: Layout, proxy: Option<SocketAddr>, init: i32) -> Self {
        let (outer, streams, attempts, shared_memory, ipc, ledger) = Default::default();
        let (hidden, layout) = (Mutex::new(layout.matches.clone()), Arc::new(layout));
        Self { host, duties, layout, init, outer, hidden, proxy, streams, attempts, shared_memory, ipc, ledger }
    }

    fn record(&self, attempt: Attempt) {
        self.outer.iter().for_each(|outer| outer.record(attempt.clone()));
        if self.duties.watches {
            lock(&self.attempts).record(attempt);
        }
    }

    fn withdraw(&self, attempt: &Attempt) {
        lock(&self.attempts).withdraw(attempt);
    }

    fn is_stream(&self, status: &rustix::fs::Stat, wanted: Access) -> bool {
        self.streams.iter().any(|&(inode, access)| inode == resolve::identity(status) && access >= wanted)
    }

    /// Call it once the command's last process has ended. Returns what was denied, if the broker watched.
    fn finish(&self) -> Option<Attempts> {
        lock(&self.shared_memory).remove_all();
        lock(&self.ipc).remove_all();
        self.duties.watches.then(|| std::mem::take(&mut *lock(&self.attempts)))
    }
}

/// The state of the broker's thread for one run.
struct Layer {
    run: Arc<Run>,
    files: Files,
    sockets: Sockets,
}

impl Layer {
    fn new(run: Arc<Run>, granted: Option<Granted>) -> Self {
        Self { files: Files::new(run.clone(), granted), sockets: Sockets::new(run.clone()), run }
    }

    fn ipc(&self) -> MutexGuard<'_, ipc::Objects> {
        lock(&self.run.ipc)
    }

    fn handle(&mut self, trap: &Trap, caller: &mut Caller) -> Answer {
        if !self.run.duties.has(trap.duty) {
            // It only looks forwarded.
            return Ok(Reply::Continue);
        }
        caller.init = self.run.init;
        let answer = (trap.handle)(self, caller, caller.arguments);
        let mounts_decide = trap.duty == Duty::Files && !self.run.duties.enforces;
        if mounts_decide { Ok(Reply::Continue) } else { answer }
    }

    /// One call at a time, so that no rename by the command comes between a judgement and the act.
    fn serve(self, listener: &Arc<Listener>) {
        let (init, mut layers) = (self.run.init, Layers::new(self));
        let mut traps: Vec<&Trap> = calls::all().collect();
        traps.sort_by_key(|trap| trap.number);
        let mut may_share_descriptors = false;
        loop {
            let call = match listener.receive() {
                Ok(call) => call,
                Err(_) if listener.is_finished() => return,
                // The caller was interrupted or killed first.
                Err(_) => continue,
            };
            let (thread, arguments) = (call.pid.cast_signed(), call.data.args);
            let (listener, number) = (listener.clone(), i64::from(call.data.nr));
            let mut caller = Caller { listener, id: call.id, thread, init, arguments, may_share_descriptors };
            let answer = match (traps.binary_search_by_key(&number, |trap| trap.number), number) {
                (Ok(index), _) => layers.of(thread).and_then(|layer| layer.handle(traps[index], &mut caller)),
                // The filter traps three more, which concern every layer.
                (_, libc::SYS_clone) => {
                    may_share_descriptors = true;
                    Ok(Reply::Continue)
                }
                (_, libc::SYS_landlock_create_ruleset) => layers.note_other_sandbox(),
                _ => layers.serve(&caller),
            };
            caller.reply(answer);
        }
    }
}
