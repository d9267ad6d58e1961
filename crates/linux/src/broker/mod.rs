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
mod duties;
mod files;
mod filter;
mod forwarder;
mod grants;
mod ipc;
mod layer;
mod layout;
mod links;
mod nesting;
mod processes;
mod report;
mod resolve;
mod run;
mod serving;
mod shells;
mod sockets;
mod spares;
mod start;
mod sys;
pub(crate) mod tree;

use std::net::SocketAddr;
use std::sync::Arc;

use duties::Duties;
use hedgerow_policy::Policy;
use layer::Layer;
pub use report::denials;
use run::Run;
use serde::{Deserialize, Serialize};
pub(crate) use serving::Serving;
pub(crate) use start::Prepared;

use crate::GlobMatch;
use crate::mutex::lock;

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
