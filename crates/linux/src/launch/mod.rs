//! Carries out a [`Plan`]. Three processes take part:
//!
//! - the *supervisor* stays outside, relays signals and cleans up;
//! - *init* is process 1 of the new namespaces: it makes the mounts, keeps them in place and ends the tree;
//! - the *command's* process makes the network namespace meanwhile, gives up its privileges and executes.
//!
//! In the broker tier there are no namespaces, and init is a subreaper with the broker as a second thread.

mod blueprint;
pub(crate) mod channel;
mod command;
mod commons;
pub(crate) mod error;
mod files;
pub(crate) mod filter;
mod gateway;
pub mod helper;
mod heritage;
mod init;
mod lock_in;
mod loopback;
pub(crate) mod messages;
mod missing;
pub(crate) mod namespaces;
mod processors;
mod routes;
pub(crate) mod ruleset;
mod spare;
pub(crate) mod stamps;
mod standby;
mod stdio;
mod supervised;
mod supervisor;
pub(crate) mod sys;
pub(crate) mod terminal;
mod usage;

use std::ffi::OsString;
use std::time::Duration;

pub use blueprint::Blueprint;
pub use commons::{Claim, Commons};
pub use error::Failure;
pub use gateway::Gateway;
use hedgerow_policy::AbsPath;
pub use lock_in::confine_current_process;
pub use messages::Exit;
pub use namespaces::foreseen_refusal;
use serde::{Deserialize, Serialize};
pub use supervised::Supervised;
pub use supervisor::run_here;
pub(crate) use sys::landlock::abi as landlock_abi;
pub use sys::signals::die_by;

use crate::Plan;
pub use crate::broker::Brief;

/// One command and how to confine it.
#[derive(Clone, Debug)]
pub struct Launch {
    pub sandbox: Sandbox,
    pub start: Start,
}

/// What can be built before the command is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    pub plan: Plan,
    /// `None` where the kernel needs no help and nobody watches for denials.
    pub broker: Option<Brief>,
    pub limits: hedgerow_policy::Limits,
    /// A folder outside the command's reach, where runs in this workspace note what they must clean up.
    pub journal: AbsPath,
    /// Whether its private network is that of its session's [`Commons`].
    pub shares_loopback: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub cwd: AbsPath,
    pub timeout: Option<Duration>,
    /// Whether what the command leaves running when it exits stays until the run's owner ends it.
    pub may_linger: bool,
}
