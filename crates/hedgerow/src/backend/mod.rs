//! Chooses the back end, and hands it a job.

mod job;
#[cfg(unix)]
mod lingering;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(unix)]
pub(crate) mod macos;
mod plain;
mod relay;
#[cfg(windows)]
mod windows;

use std::fmt;
use std::fs::File;
use std::process::ExitStatus;
use std::sync::Arc;

use hedgerow_policy::{Guarantee, Guarantees, Os, Permissions, Policy, WindowsLevel};
pub(crate) use job::Job;
pub(crate) use relay::{HostAsker, Relay};
use serde::Serialize;

use crate::{Error, Outcome, Result};

/// What confines a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// Nothing does: the permissions call for no sandbox.
    None,
    Linux,
    Seatbelt,
    Windows,
}

impl Backend {
    /// The back end that `os` has.
    pub fn of(os: Os, windows_level: WindowsLevel) -> Option<Self> {
        match os {
            Os::Linux => Some(Self::Linux),
            Os::Macos => Some(Self::Seatbelt),
            Os::Windows => (windows_level != WindowsLevel::Off).then_some(Self::Windows),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A started command, as a back end holds it.
pub(crate) trait Running: fmt::Debug + Send + Sync {
    fn id(&self) -> u32;
    fn kill(&self);
    #[cfg(unix)]
    fn signal(&self, signal: i32);
    /// Only a command that was started in a terminal has a size.
    #[cfg(windows)]
    fn resize(&self, _size: crate::TerminalSize) {}
    /// May be called again, and from several threads.
    fn wait(&self) -> Result<Ending>;
    fn has_ended(&self) -> bool;

    /// Whether the command, or a process that it left in its session, still runs.
    fn has_processes(&self) -> bool {
        !self.has_ended()
    }

    /// Ends those too, and waits.
    fn end_all(&self) {
        self.kill();
        let _ = self.wait();
    }

    /// Waits until `output` can be read. Once the command has ended, where that can stay open, returns how much it holds.
    #[cfg(windows)]
    fn await_output(&self, _output: &File) -> std::io::Result<Option<u64>> {
        Ok(None)
    }

    /// Readable once the command has ended, where its output can stay open longer.
    #[cfg(unix)]
    fn end_notice(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub status: ExitStatus,
    pub timed_out: bool,
    pub limit_hit: Option<hedgerow_policy::Limit>,
}

impl Ending {
    pub fn outcome(self, backend: Backend, guarantees: Guarantees) -> Outcome {
        Outcome {
            status: self.status,
            timed_out: self.timed_out,
            limit_hit: self.limit_hit,
            left_running: false,
            warnings: Vec::new(),
            backend,
            guarantees,
            denials: Vec::new(),
            denials_complete: backend == Backend::None,
        }
    }
}

/// Of what a back end `gives`, what means something under `policy`.
pub(crate) fn enforced(policy: &Policy, gives: &Guarantees) -> Guarantees {
    let needs = policy.needs();
    let applies = |guarantee: &Guarantee| match guarantee {
        Guarantee::ProcessesEnded => true,
        Guarantee::DnsBlocked => needs.contains(&Guarantee::NetworkBlocked),
        other => needs.contains(other),
    };
    gives.iter().copied().filter(applies).collect()
}

/// The facts for a macOS run that has no proxy and does not watch.
pub(crate) fn seatbelt_facts(policy: &Policy) -> hedgerow_macos::Facts {
    let glob_matches = hedgerow_linux::scan(policy).into_iter().map(|found| found.path).collect();
    hedgerow_macos::Facts { glob_matches, ..Default::default() }
}

pub(crate) fn windows_level(permissions: &Permissions) -> hedgerow_windows::Level {
    match permissions.windows_level {
        WindowsLevel::Unelevated => hedgerow_windows::Level::Unelevated,
        WindowsLevel::Elevated | WindowsLevel::Off => hedgerow_windows::Level::Elevated,
    }
}

pub(crate) const WINDOWS_IS_OFF: Error =
    Error::NoBackend("the Windows level is `off`; choose another with --windows-level");
const OTHER_OS: Error = Error::NoBackend("this build has no back end for this OS");

impl Job {
    /// Starts the command on `streams`: input, output and error. Also returns what is enforced.
    pub fn spawn(&self, streams: [File; 3]) -> Result<(Arc<dyn Running>, Guarantees)> {
        match self.backend {
            Backend::None => Ok((plain::spawn(self.unconfined(), streams, self.timeout)?, Guarantees::new())),
            #[cfg(target_os = "linux")]
            Backend::Linux => linux::spawn(self, &streams),
            #[cfg(unix)]
            Backend::Seatbelt => macos::spawn(self, streams),
            #[cfg(windows)]
            Backend::Windows => windows::spawn(self, streams),
            _ => Err(OTHER_OS),
        }
    }

    pub fn confine_current_process(&self) -> Result<Guarantees> {
        match self.backend {
            Backend::None => Ok(Guarantees::new()),
            #[cfg(target_os = "linux")]
            Backend::Linux => linux::confine_current_process(self),
            _ => Err(Error::NoBackend("a running program can confine itself only on Linux")),
        }
    }

    /// Finds the reasons not to start that the back end knows of in advance. It changes no permissions.
    pub fn validate(&self) -> Result<()> {
        #[cfg(unix)]
        if self.backend == Backend::Seatbelt {
            macos::wrapper(self)?;
        }
        #[cfg(windows)]
        if self.backend == Backend::Windows {
            windows::plan(self, self.variables.clone(), &hedgerow_windows::Host::current()?)?;
        }
        Ok(())
    }

    pub fn run_in_place(&self) -> Result<Outcome> {
        // Linux does it while the sandbox is set up.
        if self.backend != Backend::Linux {
            self.ready_git()?;
        }
        let (ending, guarantees) = match self.backend {
            Backend::None => (plain::run_in_place(self)?, Guarantees::new()),
            #[cfg(target_os = "linux")]
            Backend::Linux => linux::run_in_place(self)?,
            #[cfg(unix)]
            Backend::Seatbelt => macos::run_in_place(self)?,
            #[cfg(windows)]
            Backend::Windows => windows::run_in_place(self)?,
            _ => return Err(OTHER_OS),
        };
        let warnings = self.git.as_ref().map(|git| git.finish(false)).unwrap_or_default();
        self.relay.finish(Outcome { warnings, ..ending.outcome(self.backend, guarantees) })
    }
}
