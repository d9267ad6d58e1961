//! Process 1 of the sandbox. When it ends, the kernel ends every other process in it.
//!
//! In the broker tier it is an ordinary process that adopts the orphans, and ends them itself.

mod setup;

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, WaitOptions, getpgid, getpid, wait};

use super::channel::{Channel, wait_for_any};
use super::error::{Result, Step};
use super::files::View;
use super::messages::{Event, Exit, Order};
use super::stdio::Streams;
use super::supervisor::Shared;
use super::sys::signals::kill;
use super::usage::Meter;
use super::{gateway, sys};
use crate::broker::{Serving, tree};

/// How long a command has to end by itself after its timeout.
const GRACE: Duration = Duration::from_secs(2);
/// A guard that is removed wakes init at once. One that is renamed away, or a secret that appears, is found by looking.
const PATROL: Duration = Duration::from_millis(200);
/// The first one notes which files there are. The shortest commands are over before it.
const FIRST_PATROL: Duration = Duration::from_millis(5);
const EVERY_PROCESS: i32 = -1;

pub(super) fn main(shared: &Shared<'_>, supervisor: &Channel) -> ! {
    let mut init = setup::start(shared, supervisor);
    let event = init.as_mut().map_err(|failure| failure.clone()).and_then(Init::serve).unwrap_or_else(Event::Failed);
    if supervisor.send(&event).is_ok() {
        // The supervisor removes the placeholders now, which is quick as long as they are still open here.
        while let Ok(Some(_)) = supervisor.receive::<Order>() {}
    }
    sys::process::exit_now(0)
}

struct Init<'a> {
    shared: &'a Shared<'a>,
    supervisor: &'a Channel,
    /// `None` once it has ended.
    command: Option<Pid>,
    /// The mounts, and what tells of changes to them. The broker tier has none.
    view: Option<(View<'a>, OwnedFd)>,
    broker: Option<Serving<'a>>,
    may_linger: bool,
    streams: Streams,
    deadline: Option<Instant>,
    timed_out: bool,
    meter: Option<Meter>,
    limit_hit: Option<hedgerow_policy::Limit>,
    /// The last signal that the terminal sent to the command's group, of which init is a member.
    last_key: Option<i32>,
    /// A stop for using the terminal has been reported, and not yet answered.
    awaits_terminal: bool,
}

impl Init<'_> {
    fn restore_guards(&mut self, is_patrol: bool) -> Result<()> {
        self.view.as_mut().map_or(Ok(()), |(view, _)| view.restore_guards(is_patrol))
    }

    /// Outside a PID namespace, `kill(-1)` would reach all of the user's processes.
    fn signal_all(&self, signal: i32) {
        if self.view.is_some() { _ = kill(EVERY_PROCESS, signal) } else { tree::signal_all(signal) }
    }

    fn serve(&mut self) -> Result<Event> {
        let status = self.watch();
        if let Some(&status) = status.as_ref().ok().filter(|status| self.should_linger(**status)) {
            let attempts = self.broker.as_ref().and_then(Serving::denied_so_far);
            self.streams.hand_back();
            let exit = Exit { wait_status: status, attempts, left_processes: true, ..Exit::KILLED };
            (self.deadline, self.streams) = Default::default();
            if self.supervisor.send(&Event::ended(exit)).is_ok() {
                // Nobody is left to tell of a failure. It ends the processes, as it would have before.
                let _ = self.watch();
            }
        }
        // The placeholders are held until nothing is left that could use their absence.
        if self.view.is_some() {
            self.signal_all(libc::SIGKILL);
            while wait(WaitOptions::empty()).is_ok() {}
        } else {
            tree::end();
        }
        let attempts = self.broker.take().and_then(Serving::finish);
        self.view.iter().for_each(|(view, _)| view.let_go());
        self.streams.hand_back();
        let (timed_out, limit_hit) = (self.timed_out, self.limit_hit);
        let exit = Exit { wait_status: status?, timed_out, limit_hit, attempts, left_processes: false };
        Ok(Event::Ended {
            from_keyboard: libc::WIFSIGNALED(exit.wait_status)
                && self.last_key == Some(libc::WTERMSIG(exit.wait_status)),
            exit,
        })
    }

    fn should_linger(&self, status: i32) -> bool {
        let has_children =
            || std::iter::repeat_with(|| wait(WaitOptions::NOHANG)).find(|end| !matches!(end, Ok(Some(_))));
        self.may_linger && !self.timed_out && libc::WIFEXITED(status) && has_children().is_some_and(|end| end.is_ok())
    }

    /// Keeps the sandbox in order until the command ends or, if it has, until the last process does.
    fn watch(&mut self) -> Result<i32> {
        let mut next_patrol = Instant::now() + FIRST_PATROL;
        loop {
            let wake_at = self.deadline.map_or(next_patrol, |deadline| deadline.min(next_patrol));
            let wake_at = self.meter.as_ref().map_or(wake_at, |meter| meter.next_look.min(wake_at));
            let patience = wake_at.saturating_duration_since(Instant::now()).try_into().ok();
            let sources = [
                Some((self.shared.signals.as_fd(), PollFlags::IN)),
                Some((self.supervisor.as_fd(), PollFlags::IN)),
                self.shared.gateway.as_ref().map(|outside| (outside.as_fd(), PollFlags::IN)),
                self.view.as_ref().map(|(_, changes)| (changes.as_fd(), PollFlags::PRI)),
                self.broker.as_ref().and_then(Serving::first_call).map(|listener| (listener, PollFlags::IN)),
            ];
            let [signalled, ordered, socket_wanted, mounts_changed, broker_called] =
                wait_for_any(sources, patience.as_ref()).step("wait for the command")?;
            if let Some(outside) = self.shared.gateway.as_ref().filter(|_| socket_wanted) {
                gateway::serve(outside);
            }
            if let Some(status) = signalled.then(|| self.take_signals()).flatten() {
                return Ok(status);
            }
            if let Some(broker) = self.broker.as_mut().filter(|_| broker_called) {
                broker.wake()?;
            }
            if ordered {
                match self.supervisor.receive() {
                    Ok(Some(order)) => self.obey(&order),
                    _ => return Ok(Exit::KILLED.wait_status),
                }
            }
            self.limit_hit = self.meter.as_mut().and_then(Meter::exceeded);
            if self.limit_hit.is_some() {
                return Ok(Exit::KILLED.wait_status);
            }
            if Instant::now() >= next_patrol {
                let start = Instant::now();
                self.restore_guards(true)?;
                // However many guards there are, looking takes at most a hundredth of a core.
                next_patrol = Instant::now() + PATROL.max(100 * start.elapsed());
            } else if mounts_changed {
                self.restore_guards(false)?;
            }
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.end_for_timeout();
            }
        }
    }

    /// Reaps children. Returns the command's status when it ends, and any status when no process is left.
    fn take_signals(&mut self) -> Option<i32> {
        while let Some(received) = self.shared.signals.next() {
            match received.signal {
                _ if !received.from_kernel => {}
                signal @ (libc::SIGTTIN | libc::SIGTTOU) => self.report_stop(signal),
                signal @ (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP) => self.last_key = Some(signal),
                _ => {}
            }
        }
        loop {
            let (child, status) = match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some(changed)) => changed,
                Ok(None) => return None,
                Err(_) => return Some(Exit::KILLED.wait_status),
            };
            match status.stopping_signal() {
                _ if Some(child) != self.command => {}
                Some(signal) => self.report_stop(signal),
                None => return self.command.take().map(|_| status.as_raw()),
            }
        }
    }

    fn report_stop(&mut self, signal: i32) {
        // Init hears of this one twice. A second answer would be a second SIGCONT, which could cancel a Ctrl-Z.
        if matches!(signal, libc::SIGTTIN | libc::SIGTTOU) && std::mem::replace(&mut self.awaits_terminal, true) {
            return;
        }
        let _ = self.supervisor.send(&Event::Stopped { signal, from_keyboard: self.last_key.take() == Some(signal) });
    }

    fn obey(&mut self, order: &Order) {
        let Some(command) = self.command else { return };
        let Ok(group) = getpgid(Some(command)) else { return };
        match (order, &self.shared.terminal) {
            (Order::TakeTerminal, Some(terminal)) => terminal.give_to(group),
            (&Order::Signal(signal), _) => {
                // What a terminal sends to a whole job goes to the command's whole group. Init's own group is 0 to `kill`.
                let is_for_job =
                    [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTSTP, libc::SIGCONT, libc::SIGWINCH]
                        .contains(&signal);
                let job = if group == getpid() { 0 } else { -group.as_raw_pid() };
                self.awaits_terminal &= signal != libc::SIGCONT;
                let _ = kill(if is_for_job { job } else { command.as_raw_pid() }, signal);
            }
            _ => {}
        }
    }

    /// Asks first, then insists.
    fn end_for_timeout(&mut self) {
        self.signal_all(if self.timed_out { libc::SIGKILL } else { libc::SIGTERM });
        self.signal_all(libc::SIGCONT);
        self.timed_out = true;
        self.deadline = Some(Instant::now() + GRACE);
    }
}
