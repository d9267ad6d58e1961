use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use hedgerow_policy::{Guarantees, Limit, Size};

use crate::allowance::Allowance;
use crate::backend::{Relay, Running};
use crate::error::{FREE_RESOURCES, Step};
use crate::git::PrivateGit;
use crate::{Backend, ChildOutput, Outcome, Output, Result};

/// A running command. Unlike [`std::process::Child`], dropping it ends the command and all that it started.
///
/// In a [`crate::Session`], what a command leaves running when it exits by itself belongs to the session.
#[derive(Debug)]
pub struct Child {
    pub stdin: Option<File>,
    pub stdout: Option<ChildOutput>,
    pub stderr: Option<ChildOutput>,
    pub(crate) running: Arc<dyn Running>,
    pub(crate) relay: Arc<Relay>,
    pub(crate) git: Option<Arc<PrivateGit>>,
    pub(crate) allowance: Allowance,
    pub(crate) backend: Backend,
    pub(crate) guarantees: Guarantees,
}

impl Child {
    /// The ID of the process that stands for the command outside the sandbox. Signals sent to it reach the command.
    pub fn id(&self) -> u32 {
        self.running.id()
    }

    /// Ends the command at once. It does nothing if the command has ended.
    pub fn kill(&self) {
        self.running.kill();
    }

    /// Ends the command, or what it has left in its session, and waits until all of it is gone.
    pub fn stop(&self) {
        self.running.end_all();
    }

    /// Sends a signal, which the command may handle. It does nothing if the command has ended.
    #[cfg(unix)]
    pub fn signal(&self, signal: i32) {
        self.running.signal(signal);
    }

    /// Waits for the command to end. It leaves `stdin` open, so that another thread can go on using it.
    pub fn wait(&self) -> Result<Outcome> {
        let outcome = self.running.wait()?.outcome(self.backend, self.guarantees.clone());
        let left_running = self.running.has_processes();
        let warnings = self.git.as_ref().map(|git| git.finish(left_running)).unwrap_or_default();
        let limit_hit = outcome.limit_hit.or(self.allowance.is_exceeded().then_some(Limit::Output));
        self.relay.finish(Outcome { warnings, left_running, limit_hit, ..outcome })
    }

    /// Whether the command, or something that it left in its session, still runs.
    pub fn has_processes(&self) -> bool {
        self.running.has_processes()
    }

    /// Waits that long at most for the command to end, after which reading its output never waits.
    /// Where that is not so, it returns false at once.
    #[doc(hidden)]
    #[cfg_attr(not(unix), allow(unused_variables, reason = "only Unix has such an end"))]
    pub fn output_ends_within(&self, patience: std::time::Duration) -> bool {
        #[cfg(unix)]
        if let (Some(notice), Ok(patience)) = (self.running.end_notice(), patience.try_into()) {
            use rustix::event::{PollFd, PollFlags, poll};
            return poll(&mut [PollFd::new(&notice, PollFlags::IN)], Some(&patience)) == Ok(1);
        }
        false
    }

    /// The policy's limit on output, which counts what is read. Read all of it before [`Child::wait`], to learn of a hit.
    pub fn output_limit(&self) -> Option<Size> {
        self.allowance.most
    }

    pub fn try_wait(&self) -> Result<Option<Outcome>> {
        self.running.has_ended().then(|| self.wait()).transpose()
    }

    /// Closes `stdin`, collects both outputs and waits. Past the output limit, it ends the command.
    pub fn wait_with_output(mut self) -> Result<Output> {
        drop(self.stdin.take());
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        // Both at once, or the command could block on the one that we are not reading.
        let collected = std::thread::scope(|scope| {
            let stderr = std::thread::Builder::new().spawn_scoped(scope, move || read_all(stderr))?;
            Ok((read_all(stdout)?, stderr.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        });
        let (stdout, stderr) = collected.step("read the command's output", FREE_RESOURCES)?;
        Ok(Output { outcome: self.wait()?, stdout, stderr })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.running.kill();
        let _ = self.running.wait();
        self.git.as_ref().map(|git| git.finish(self.running.has_processes()));
    }
}

fn read_all(pipe: Option<ChildOutput>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
    Ok(bytes)
}
