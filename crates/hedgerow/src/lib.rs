//! Runs a command in a real checkout, inside a boundary that the OS enforces.
//!
//! ```no_run
//! use hedgerow::{Manager, Permissions};
//!
//! // First thing in `main`: it lets this executable serve as the sandbox's helper.
//! hedgerow::init();
//!
//! let sandbox = Manager::new("/path/to/checkout", Permissions::default())?;
//! let output = sandbox.command("cargo").args(["test", "--offline"]).output()?;
//! assert!(output.outcome.success());
//! # Ok::<(), hedgerow::Error>(())
//! ```
//!
//! Every type can be used from any thread. The calling program is never forked.

mod allowance;
mod backend;
mod child;
mod child_output;
mod command;
mod config;
pub mod doctor;
mod error;
pub mod explain;
mod git;
mod helper;
mod last_policy;
mod lock_in;
mod manager;
mod mutex;
mod outcome;
mod private_folders;
mod questions;
mod seeds;
mod session;
mod session_hosts;
mod session_runs;
#[cfg(windows)]
pub mod setup;
mod site;
mod stdio;
mod storage;
mod terminal;
mod wrap;
mod wrap_windows;

pub use backend::Backend;
pub use child::Child;
pub use child_output::ChildOutput;
pub use command::Command;
pub use error::{Error, Result};
pub use hedgerow_policy::{Grant, Guarantee, Permissions, Policy, Profile};
#[doc(hidden)]
pub use hedgerow_proxy::tunnel;
pub use helper::init;
pub use lock_in::apply_to_current_process;
pub use manager::Manager;
pub use outcome::{Outcome, Output};
pub use questions::{Answer, Question};
pub use session::{Scope, Session};
pub use session_runs::LiveCommand;
pub use stdio::Stdio;
pub use storage::Storage;
pub use terminal::{Terminal, TerminalSize};
pub use wrap::Wrapped;

/// What [`Permissions`] are made of, and what a [`Policy`] and an [`Outcome`] say.
pub mod policy {
    pub use hedgerow_policy::network::{Host, HostPattern, PublishedPort, Target};
    pub use hedgerow_policy::{
        AbsPath, Access, Choice, ConfigError, Decision, Denial, Entry, EntryPath, EnvironmentRules, FileSystem,
        Guarantees, Inherit, Limit, Limits, NetworkAccess, NetworkRules, Operation, Origin, Os, PolicyError,
        Preference, Reason, Rule, Size, Special, WindowsLevel, printable,
    };
}
