//! The process that stays outside the sandbox.

mod job_control;

use std::os::fd::{AsFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::channel::{Channel, wait_for_any};
use super::error::{Failure, Result, Step};
use super::files::{HARMLESS, Journal};
use super::messages::{Event, Exit, Order};
use super::namespaces::Identity;
use super::processors::Processors;
use super::ruleset::Ruleset;
use super::standby::Surroundings;
use super::sys::signals::{self, Signals};
use super::terminal::Terminal;
use super::{Gateway, Launch, Sandbox, Start, init, stdio, sys};
use crate::Source;
use crate::broker::tree;

const OWN_GROUP: i32 = 0;

type ServeGateway<'a> = Box<dyn FnOnce(Gateway) + 'a>;

/// What a supervisor is to do.
pub(super) struct Assignment<'a> {
    pub sandbox: &'a Sandbox,
    /// `None` for a sandbox that stands by, and gets its command from the owner.
    pub start: Option<&'a Start>,
    /// The session's network namespace. This process is then in the user namespace that owns it.
    pub network: Option<OwnedFd>,
    /// Where the session's brokers note their sockets.
    pub ledger: Option<OwnedFd>,
    /// See [`run_here`].
    pub meanwhile: &'a dyn Fn() -> bool,
}

/// What all three processes of a run inherit.
pub(super) struct Shared<'a> {
    pub task: Assignment<'a>,
    pub identity: Identity,
    /// Only where someone waits for the set-up, and it has namespaces to make.
    pub processors: Option<Processors>,
    pub ruleset: Ruleset,
    pub signals: Signals,
    pub terminal: Option<Terminal>,
    /// Whether init starts the new session, not the command. Linux can schedule each session as a group, and a call to
    /// a busy broker takes a quarter longer from another group.
    pub shares_session: bool,
    /// The inner end of the [`Gateway`], if the plan has one.
    pub gateway: Option<Channel>,
}

/// Runs a command with this process as its supervisor, which saves starting a helper.
///
/// The process must have one thread and should exit afterwards: once the command has started, its signals stay blocked,
/// and its standard input and output are the command's alone.
///
/// If the plan has a gateway, `serve_gateway` gets it once the command has started, and may then start threads.
/// So may `meanwhile`, which runs during the set-up. The command starts only afterwards, and if that returns true.
pub fn run_here(launch: &Launch, meanwhile: &dyn Fn() -> bool, serve_gateway: impl FnOnce(Gateway)) -> Result<Exit> {
    let (sandbox, start) = (&launch.sandbox, Some(&launch.start));
    let assignment = Assignment { sandbox, start, network: None, ledger: None, meanwhile };
    supervise(assignment, None, Box::new(serve_gateway))
}

/// `owner` is the channel to the program that started this process as its helper.
pub(super) fn supervise(
    assignment: Assignment<'_>,
    owner: Option<&Channel>,
    serve_gateway: ServeGateway<'_>,
) -> Result<Exit> {
    let Assignment { sandbox, start, .. } = assignment;
    refuse_unhideable(sandbox)?;
    let journal = Journal::begin(sandbox.journal.to_host().into_owned(), sandbox.plan.reserved());
    let journal = journal.step(format_args!("note the run in {}", sandbox.journal))?;
    let gateway = sandbox.plan.gateway.as_ref().map(|_| Channel::pair()).transpose();
    let (outer_end, gateway) = gateway.step("open a channel for the proxy")?.unzip();
    let (terminal, host) = (Terminal::find(), sandbox.plan.host);
    let has_busy_broker = sandbox.broker.as_ref().is_some_and(|brief| brief.watches || !host.has_namespaces);
    let shared = Shared {
        shares_session: has_busy_broker && terminal.is_none() && !rustix::termios::isatty(rustix::stdio::stdin()),
        gateway,
        task: assignment,
        identity: Identity::current(),
        processors: (start.is_some() && host.has_namespaces).then(Processors::find).flatten(),
        ruleset: Ruleset::new(host)?,
        terminal,
        signals: Signals::take_over().step("take over signals")?,
    };
    let result = start_init(&shared, owner, outer_end.map(|end| (end, serve_gateway)), journal);
    let (exit, from_keyboard) = result
        .or_else(|failure| shared.signals.original_mask.restore().step("restore the signal mask").and(Err(failure)))?;
    if from_keyboard {
        // The script that called us would have had this Ctrl-C too, had we not lent the terminal.
        let _ = signals::kill(OWN_GROUP, libc::WTERMSIG(exit.wait_status));
    }
    Ok(exit)
}

/// The harmless devices are part of the private `/dev`, and the broker works through the private `/proc`.
fn refuse_unhideable(sandbox: &Sandbox) -> Result<()> {
    let is_needed = |path: &[u8]| match path.strip_prefix(b"/dev/") {
        Some(device) => HARMLESS.iter().any(|name| name.as_bytes() == device),
        None => path == b"/proc" && sandbox.broker.is_some(),
    };
    let mut masks = sandbox.plan.mounts.iter().filter(|mount| matches!(mount.source, Source::Mask { .. }));
    let needed = masks.find(|mask| is_needed(mask.target.as_bytes()));
    needed.map_or(Ok(()), |mask| Err(Failure::Unhideable { path: mask.target.clone() }))
}

fn start_init<'a>(
    shared: &'a Shared<'a>,
    owner: Option<&'a Channel>,
    gateway: Option<(Channel, ServeGateway<'a>)>,
    journal: Journal,
) -> Result<(Exit, bool)> {
    let (init, to_supervisor) = Channel::pair().step("open a channel to the sandbox")?;
    let plan = &shared.task.sandbox.plan;
    let surroundings = shared.task.start.is_none().then(|| Surroundings::note(plan)).transpose()?;
    let has_adopted = !plan.host.has_namespaces && tree::adopt_orphans();
    let mut namespaces = UnshareFlags::empty();
    namespaces.set(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC, plan.host.has_namespaces);
    namespaces.set(UnshareFlags::NEWUSER, plan.host.has_namespaces && shared.task.network.is_none());
    let Some(init_pid) = sys::process::fork(namespaces).step("create the namespaces").map_err(Failure::or_refusal)?
    else {
        drop(init);
        init::main(shared, &to_supervisor)
    };
    shared.processors.iter().for_each(|processors| processors.place_far(init_pid));
    drop(to_supervisor);
    let mut supervisor = Supervisor {
        shared,
        journal: &journal,
        init,
        owner,
        gateway,
        has_started: false,
        has_ended: false,
        is_lent: false,
        should_lend: false,
        passed_on_stop: false,
    };
    let result = supervisor.let_start(surroundings).and_then(|()| supervisor.serve());
    // After an orderly end, init is alone and keeps the placeholders open, so that freeing them and the namespaces is
    // left to its exit. Nobody need wait for that. Without namespaces, only a helper stays to reap it.
    if supervisor.has_ended && shared.terminal.is_none() && (plan.host.has_namespaces || owner.is_some()) {
        journal.clean_up();
        return result;
    }
    let may_have_orphans = has_adopted && !supervisor.has_ended;
    drop(supervisor);
    let _ = rustix::io::retry_on_intr(|| waitpid(Some(init_pid), WaitOptions::empty()));
    if may_have_orphans {
        tree::end();
    }
    if let Some(terminal) = &shared.terminal {
        terminal.reclaim();
    }
    journal.clean_up();
    result
}

struct Supervisor<'a> {
    shared: &'a Shared<'a>,
    journal: &'a Journal,
    init: Channel,
    owner: Option<&'a Channel>,
    gateway: Option<(Channel, ServeGateway<'a>)>,
    has_started: bool,
    /// Init has reported that every other process is gone.
    has_ended: bool,
    /// The command has the terminal's foreground, in our place.
    is_lent: bool,
    /// The command gets the foreground whenever we have it.
    should_lend: bool,
    passed_on_stop: bool,
}

impl Supervisor<'_> {
    /// `surroundings` is for a sandbox that stands by.
    fn let_start(&mut self, surroundings: Option<Surroundings>) -> Result<()> {
        // This runs while init makes the mounts.
        self.shared.ruleset.add_grants(&self.shared.task.sandbox.plan.grants)?;
        (self.shared.task.meanwhile)().then_some(()).ok_or(Failure::Stale)?;
        self.should_lend = self.shared.terminal.as_ref().is_some_and(|terminal| terminal.is_ours_alone);
        // Either order lets the set-up finish.
        if !self.lend_terminal() {
            self.order(&Order::Go);
        }
        surroundings.zip(self.owner).map_or(Ok(()), |(surroundings, owner)| self.stand_by(&surroundings, owner))
    }

    fn stand_by(&self, surroundings: &Surroundings, owner: &Channel) -> Result<()> {
        self.journal.clean_up_after_others();
        let sources = [&self.init, owner].map(|channel| Some((channel.as_fd(), PollFlags::IN)));
        let [init_has_failed, _] = wait_for_any(sources, None).step("wait for a command")?;
        if init_has_failed || !matches!(owner.receive(), Ok(Some(Order::Complete))) || surroundings.has_other_mounts() {
            return Err(Failure::Stale);
        }
        // Init makes the last guards, which takes longest, while first the owner and then this process go on checking.
        self.order(&Order::Complete);
        let Ok((start @ Order::Start(_), streams)) = owner.expect() else { return Err(Failure::Stale) };
        surroundings.stamps.are_same().then_some(()).ok_or(Failure::Stale)?;
        // What the owner's process group was sent meanwhile was not meant for this command.
        while self.shared.signals.next().is_some() {}
        self.init.send_with(&start, &Vec::from_iter(streams.iter().map(AsFd::as_fd))).map_err(|_| Failure::Stale)
    }

    /// Returns how the command ended, and whether that was by a key.
    fn serve(&mut self) -> Result<(Exit, bool)> {
        loop {
            let sources = [Some(self.init.as_fd()), Some(self.shared.signals.as_fd()), self.owner.map(AsFd::as_fd)];
            let ready = wait_for_any(sources.map(|source| Some((source?, PollFlags::IN))), None);
            match ready.step("wait for the sandbox")?.iter().position(|&is_ready| is_ready) {
                Some(0) => match self.init.receive().step("hear from the sandbox")? {
                    Some(Event::Narrowed { .. } | Event::Ready) => {}
                    Some(Event::Started) => self.started(),
                    Some(Event::Stopped { signal, from_keyboard }) => self.stopped(signal, from_keyboard),
                    Some(Event::Ended { exit, .. }) if exit.left_processes => self.report_early(exit),
                    Some(Event::Ended { exit, from_keyboard }) => {
                        self.has_ended = true;
                        return Ok((exit, from_keyboard));
                    }
                    Some(Event::Failed(failure)) => return Err(failure),
                    None if self.has_started => return Ok((Exit::KILLED, false)),
                    None => {
                        return Err(std::io::Error::other("its first process was killed")).step("set up the sandbox");
                    }
                },
                Some(1) => self.pass_on_signals(),
                _ => self.hear_owner(),
            }
        }
    }

    /// If init is gone, its channel says so next.
    fn order(&self, order: &Order) {
        if self.init.send(order).is_err() {
            self.init.hang_up();
        }
    }

    fn started(&mut self) {
        self.has_started = true;
        // Run directly, we keep standard error for our own messages.
        stdio::release(if self.owner.is_some() { 3 } else { 2 });
        match (self.owner, self.gateway.take()) {
            (Some(owner), gateway) => {
                let _ = owner.send_with(&Event::Started, gateway.as_ref().map(|(end, _)| end.as_fd()).as_slice());
            }
            (None, Some((end, serve))) => serve(Gateway::new(end)),
            (None, None) => {}
        }
        // Now nobody waits for it. A sandbox that stood by has done it already.
        self.shared.task.start.inspect(|_| self.journal.clean_up_after_others());
    }

    /// The run goes on until the processes that the command left have ended, or the owner hangs up.
    fn report_early(&self, exit: Exit) {
        if let Some(owner) = self.owner {
            let _ = owner.send(&Event::ended(exit));
            owner.hang_up();
        }
    }

    fn hear_owner(&mut self) {
        match self.owner.map(Channel::receive) {
            Some(Ok(Some(order))) => self.order(&order),
            _ => {
                self.owner = None;
                self.init.hang_up();
            }
        }
    }
}
