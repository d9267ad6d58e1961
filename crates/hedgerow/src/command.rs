use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hedgerow_policy::Variables;
use hedgerow_policy::network::Target;

use crate::allowance::Allowance;
use crate::backend::{HostAsker, Job};
use crate::error::{FREE_RESOURCES, Step};
use crate::session_runs::Membership;
use crate::stdio::Stream;
use crate::{Child, ChildOutput, Manager, Outcome, Output, Result, Stdio};

/// A command to run under a [`Manager`]'s permissions, built like [`std::process::Command`].
///
/// Each start gets a policy that fits the files as they are then.
#[derive(Debug)]
pub struct Command {
    pub(crate) manager: Manager,
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: Variables,
    pub(crate) removed_variables: Vec<OsString>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) host_asker: Option<HostAsker>,
    pub(crate) watches: bool,
    #[cfg(windows)]
    pub(crate) terminal: Option<crate::TerminalSize>,
    pub(crate) session: Option<Membership>,
    merges_stderr: bool,
    streams: [Option<Stdio>; 3],
}

impl Command {
    pub(crate) fn new(manager: Manager, program: &OsStr) -> Self {
        Self {
            manager,
            program: program.to_owned(),
            arguments: Vec::new(),
            variables: Variables::new(),
            removed_variables: Vec::new(),
            cwd: None,
            timeout: None,
            host_asker: None,
            watches: false,
            #[cfg(windows)]
            terminal: None,
            session: None,
            merges_stderr: false,
            streams: [None, None, None],
        }
    }

    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets a variable for the command alone, even one that looks like a secret. It never affects the launcher.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(crate::site::variable_name(name.as_ref()), value.as_ref().to_owned());
        self
    }

    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        let name = crate::site::variable_name(name.as_ref());
        self.variables.remove(&name);
        self.removed_variables.push(name);
        self
    }

    /// Where the command starts, relative to the workspace. It never changes what is granted.
    ///
    /// The default is this process's working folder if that is in the workspace, and otherwise the workspace.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.cwd = Some(folder.as_ref().to_owned());
        self
    }

    /// After this long the command is asked to end, and two seconds later it is killed.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Under an allow-list, calls `ask` about each unlisted host while the command's connection waits.
    ///
    /// It is called once for each host and port, on a thread of its own, and never for a denied host.
    pub fn ask_about_hosts(&mut self, ask: impl Fn(&Target) -> bool + Send + Sync + 'static) -> &mut Self {
        self.host_asker = Some(HostAsker(Arc::new(ask)));
        self
    }

    /// Watches for what the command is denied, and lists it in [`Outcome::denials`]. This slows file-heavy work.
    pub fn watch_denials(&mut self, watches: bool) -> &mut Self {
        self.watches = watches;
        self
    }

    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.set(Stream::Input, stream.into())
    }

    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.set(Stream::Output, stream.into())
    }

    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.set(Stream::Error, stream.into())
    }

    /// Sends standard error wherever standard output goes, which keeps their order.
    pub fn merge_stderr(&mut self, merges: bool) -> &mut Self {
        self.merges_stderr = merges;
        self
    }

    fn set(&mut self, which: Stream, stream: Stdio) -> &mut Self {
        self.streams[which as usize] = Some(stream);
        self
    }

    /// Starts the command. Streams that were not set are inherited.
    pub fn spawn(&self) -> Result<Child> {
        self.start(Stdio::inherit, Stdio::inherit)
    }

    /// Runs the command to its end. Streams that were not set are inherited.
    pub fn status(&self) -> Result<Outcome> {
        let mut child = self.spawn()?;
        drop(child.stdin.take());
        child.wait()
    }

    /// Runs the command to its end and collects its output. Its input, if not set, is empty.
    pub fn output(&self) -> Result<Output> {
        self.start(Stdio::null, Stdio::piped)?.wait_with_output()
    }

    /// For a program that only wraps the command, as `hedgerow run` does: it runs the command on this process's own
    /// streams, terminal and signals, without starting a helper. Streams that were set are ignored.
    ///
    /// The process must have one thread, and should end afterwards with [`Outcome::exit`].
    pub fn run_in_place(&self) -> Result<Outcome> {
        let job = Job::prepare_but_for_git(self, None)?;
        // The process is about to end, and after a fork each page that is freed would be copied first.
        job.run_in_place().inspect(|_| std::mem::forget(job))
    }

    fn start(&self, input: fn() -> Stdio, output: fn() -> Stdio) -> Result<Child> {
        let job = Job::prepare(self, self.manager.find_helper())?;
        let open = |which: Stream, default: fn() -> Stdio| {
            self.streams[which as usize]
                .as_ref()
                .unwrap_or(&default())
                .open(which)
                .step("open a standard stream", FREE_RESOURCES)
        };
        let ((their_in, stdin), (their_out, stdout)) = (open(Stream::Input, input)?, open(Stream::Output, output)?);
        let (their_err, stderr) = match self.merges_stderr {
            true => (their_out.try_clone().step("open a standard stream", FREE_RESOURCES)?, None),
            false => open(Stream::Error, output)?,
        };
        let (running, guarantees) = job.spawn([their_in, their_out, their_err])?;
        job.git.iter().for_each(|git| git.attend());
        if let Some(Membership { runs, .. }) = job.session {
            runs.add([job.program].into_iter().chain(job.arguments).collect(), running.clone(), job.git.clone());
        }
        let allowance = Allowance::new(job.policy.limits.output, running.clone());
        let output = |pipe| ChildOutput::new(pipe, running.clone(), allowance.clone());
        Ok(Child {
            stdin,
            stdout: stdout.map(output),
            stderr: stderr.map(output),
            running,
            relay: job.relay,
            git: job.git,
            allowance,
            backend: job.backend,
            guarantees,
        })
    }
}
