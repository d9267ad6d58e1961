//! An ordinary child process, with a timeout.

use std::fs::File;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use shared_child::SharedChild;

use super::{Ending, Job, Running};
use crate::Result;
use crate::error::{FREE_RESOURCES, Step};

/// How long a command has to end by itself after its timeout.
const GRACE: Duration = Duration::from_secs(2);

/// How the command's process group relates to ours. Windows has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Group {
    /// It stays in ours, and so can read our terminal.
    Shared,
    /// It leads its own, as under `timeout(1)`, so that signals reach its children too.
    Own,
    /// As `Own`, and what is left of the group is killed when the command ends.
    #[cfg(unix)]
    Swept,
    /// As `Swept`, and it makes the group itself, by starting a session on a terminal of its own.
    Session,
}

impl Group {
    fn for_timeout(timeout: Option<Duration>) -> Self {
        if timeout.is_some() { Self::Own } else { Self::Shared }
    }

    #[cfg(unix)]
    fn for_tree(input: &impl std::io::IsTerminal) -> Self {
        if input.is_terminal() { Self::Shared } else { Self::Swept }
    }
}

#[derive(Debug)]
struct Plain {
    child: SharedChild,
    group: Group,
    timed_out: AtomicBool,
    /// Dropping the sender calls off the timeout.
    countdown: Mutex<Option<mpsc::Sender<()>>>,
}

pub(super) fn spawn(command: Command, streams: [File; 3], timeout: Option<Duration>) -> Result<Arc<dyn Running>> {
    start_on(command, streams, timeout, Group::for_timeout(timeout))
}

/// As [`spawn`], but the command's children end with it, unless it reads a terminal or they leave its group.
#[cfg(unix)]
pub(super) fn spawn_tree(command: Command, streams: [File; 3], timeout: Option<Duration>) -> Result<Arc<dyn Running>> {
    let group = Group::for_tree(&streams[0]);
    start_on(command, streams, timeout, group)
}

/// As [`spawn_tree`], but what the command leaves in its group when it ends by itself stays until it is stopped.
#[cfg(unix)]
pub(super) fn spawn_lingering(
    command: Command,
    streams: [File; 3],
    timeout: Option<Duration>,
) -> Result<Arc<dyn Running>> {
    match Group::for_tree(&streams[0]) {
        Group::Swept => Ok(super::lingering::Lingering::start(start_on(command, streams, timeout, Group::Own)?)?),
        group => start_on(command, streams, timeout, group),
    }
}

fn start_on(
    mut command: Command,
    [input, output, error]: [File; 3],
    timeout: Option<Duration>,
    group: Group,
) -> Result<Arc<dyn Running>> {
    let group = if crate::terminal::take_if_unowned(&mut command, &input) { Group::Session } else { group };
    command.stdin(input).stdout(output).stderr(error);
    Ok(start(command, timeout, group)?)
}

pub(super) fn run_in_place(job: &Job) -> Result<Ending> {
    let (command, timeout, group) = (job.unconfined(), job.timeout, Group::for_timeout(job.timeout));
    #[cfg(unix)]
    let plain = start_in_place(command, timeout, group, job.watches)?;
    #[cfg(not(unix))]
    let plain = start(command, timeout, group)?;
    plain.wait()
}

/// As [`spawn_tree`], on this process's streams and signals.
#[cfg(unix)]
pub(super) fn run_tree_in_place(command: Command, timeout: Option<Duration>, must_return: bool) -> Result<Ending> {
    start_in_place(command, timeout, Group::for_tree(&std::io::stdin()), must_return)?.wait()
}

#[cfg(unix)]
fn start_in_place(
    mut command: Command,
    timeout: Option<Duration>,
    group: Group,
    must_return: bool,
) -> Result<Arc<Plain>> {
    use std::io::IsTerminal;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    if timeout.is_none() && group == Group::Shared && !must_return {
        let cause = std::os::unix::process::CommandExt::exec(&mut command);
        return Err(Job::exec_error(command.get_program(), cause));
    }
    let signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH]);
    let mut signals = signals.step("take over signals", FREE_RESOURCES)?;
    let plain = start(command, timeout, group)?;
    // A terminal signals the whole group, and many programs take a second Ctrl-C to mean "now".
    let shares_terminal = group == Group::Shared && std::io::stdin().is_terminal();
    let is_news = move |signal: &i32| !(shares_terminal && [SIGINT, SIGQUIT].contains(signal));
    in_background(&plain, move |plain| signals.forever().filter(is_news).for_each(|signal| plain.signal(signal)))?;
    Ok(plain)
}

fn start(mut command: Command, timeout: Option<Duration>, group: Group) -> Result<Arc<Plain>> {
    #[cfg(unix)]
    if !matches!(group, Group::Shared | Group::Session) {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
    }
    let child = SharedChild::spawn(&mut command).map_err(|cause| Job::exec_error(command.get_program(), cause))?;
    let (sender, called_off) = mpsc::channel();
    let plain =
        Arc::new(Plain { child, group, timed_out: AtomicBool::new(false), countdown: Mutex::new(Some(sender)) });
    if let Some(timeout) = timeout {
        in_background(&plain, move |plain| {
            let runs_past = |time| called_off.recv_timeout(time) == Err(mpsc::RecvTimeoutError::Timeout);
            if runs_past(timeout) && !plain.has_ended() {
                plain.timed_out.store(true, Ordering::Relaxed);
                #[cfg(unix)]
                plain.signal(signal_hook::consts::SIGTERM);
                if cfg!(windows) || runs_past(GRACE) {
                    plain.kill();
                }
            }
        })?;
    }
    Ok(plain)
}

fn in_background(plain: &Arc<Plain>, task: impl FnOnce(&Plain) + Send + 'static) -> Result<()> {
    let shared = plain.clone();
    let thread = std::thread::Builder::new().spawn(move || task(&shared));
    thread.map(drop).inspect_err(|_| plain.kill()).step("start a thread", FREE_RESOURCES)
}

#[cfg(unix)]
impl Plain {
    fn signal_group(&self, signal: i32) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let (Some(group), Some(signal)) = (Pid::from_raw(self.id().cast_signed()), Signal::from_named_raw(signal)) {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Running for Plain {
    fn id(&self) -> u32 {
        self.child.id()
    }

    fn kill(&self) {
        #[cfg(unix)]
        self.signal(signal_hook::consts::SIGKILL);
        #[cfg(not(unix))]
        let _ = (self.child.kill(), self.group);
    }

    #[cfg(unix)]
    fn signal(&self, signal: i32) {
        if self.group == Group::Shared {
            let _ = shared_child::unix::SharedChildExt::send_signal(&self.child, signal);
        } else if !self.has_ended() {
            self.signal_group(signal);
        }
    }

    fn wait(&self) -> Result<Ending> {
        let status =
            self.child.wait().step("wait for the command", "do not ignore SIGCHLD, or reap Hedgerow's children")?;
        // Only the first wait sweeps, since the group's number can be reused once it is empty.
        if self.countdown.lock().is_ok_and(|mut countdown| countdown.take().is_some()) {
            #[cfg(unix)]
            if matches!(self.group, Group::Swept | Group::Session) {
                self.signal_group(signal_hook::consts::SIGKILL);
            }
        }
        Ok(Ending { status, timed_out: self.timed_out.load(Ordering::Relaxed), limit_hit: None })
    }

    fn has_ended(&self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}
