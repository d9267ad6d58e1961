//! What the processes of a run tell each other.

use hedgerow_policy::Attempts;
use serde::{Deserialize, Serialize};

use super::{Failure, Start};

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// As `waitpid` gives it.
    pub wait_status: i32,
    pub timed_out: bool,
    pub limit_hit: Option<hedgerow_policy::Limit>,
    /// What was denied, if the broker watched.
    pub attempts: Option<Attempts>,
    /// Only if it may linger. Otherwise, every process that it started has ended too.
    pub left_processes: bool,
}

impl Exit {
    pub(super) const KILLED: Self =
        Self { wait_status: libc::SIGKILL, timed_out: false, limit_hit: None, attempts: None, left_processes: false };
}

/// What a helper is for.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Supervise a run. The command's streams are attached, and the sandbox follows. With no command, it stands by.
    Run(Option<Start>),
    KeepLoopback,
}

/// Travels inward, toward the command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// The sender's share of the set-up is done.
    Go,
    /// To a sandbox that stands by: a command is coming, so make what could not be made ahead.
    Complete,
    /// Follows `Complete`. The command's streams are attached.
    Start(Start),
    Signal(i32),
    /// Make the command the terminal's foreground job.
    TakeTerminal,
}

/// Travels outward. `from_keyboard` says that the terminal sent the signal, so the caller's job should have it too.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// From the command's process to init: an outer run's broker serves it.
    Narrowed {
        mark: u64,
        /// If not, the calls must be forwarded.
        sees_all: bool,
    },
    /// From the command's process to init: its part of the broker's set-up is done.
    Ready,
    Started,
    Failed(Failure),
    Stopped {
        signal: i32,
        from_keyboard: bool,
    },
    Ended {
        exit: Exit,
        from_keyboard: bool,
    },
}

impl Event {
    pub fn ended(exit: Exit) -> Self {
        Self::Ended { exit, from_keyboard: false }
    }
}
