//! Init's share of the set-up, up to the command's start.

use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, Signal, getpid, getrlimit, set_dumpable_behavior,
    set_parent_process_death_signal, setpgid, setrlimit, setsid,
};
use rustix::thread::UnshareFlags;

use super::Init;
use crate::broker::{Prepared, Serving};
use crate::launch::channel::Channel;
use crate::launch::error::{Failure, Result, Step};
use crate::launch::files::{View, handles};
use crate::launch::messages::{Event, Order};
use crate::launch::processors::Processors;
use crate::launch::stamps::Stamps;
use crate::launch::stdio::{self, Streams};
use crate::launch::supervisor::Shared;
use crate::launch::usage::Meter;
use crate::launch::{Start, command, namespaces, sys, terminal};

pub(super) fn start<'a>(shared: &'a Shared<'a>, supervisor: &'a Channel) -> Result<Init<'a>> {
    // Init notices the supervisor's death by its channel closing, and must be awake to do so.
    set_parent_process_death_signal(Some(Signal::CONT)).step("watch the supervisor")?;
    let apart = if shared.shares_session { setsid().map(drop) } else { setpgid(None, None) };
    apart.step("start a process group")?;
    let (sandbox, host) = (shared.task.sandbox, shared.task.sandbox.plan.host);
    if sandbox.plan.publishes() {
        namespaces::enter_private_network()?;
    }
    let prepare = |brief| Prepared::new(brief, host, shared.task.ledger.as_ref(), shared.task.start.is_none());
    let mut broker = sandbox.broker.as_ref().map(prepare).transpose()?;
    let (command, to_command) = fork_command(shared, broker.as_ref())?;
    if host.has_namespaces && shared.task.network.is_none() {
        shared.identity.map_to_itself()?;
    }
    // Init's memory holds the launcher's whole environment.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step("hide init's memory")?;
    // Each writable root and each placeholder takes a descriptor.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).step("raise the limit on open files")?;

    let (mut view, mut streams) = match &mut broker {
        Some(broker) if !host.has_namespaces => broker.add_rules(&shared.ruleset).map(|()| Default::default())?,
        _ => mount(shared).map(|(view, streams)| (Some(view), streams))?,
    };
    // If the supervisor is still at work, as on a git folder, the command's process need not queue behind it.
    shared.processors.iter().filter(|_| supervisor.events().is_empty()).for_each(|halves| halves.place_far(command));
    let stamps = broker.as_mut().and_then(Prepared::take_stamps);
    let broker = broker.map(|broker| broker.start(command, &to_command)).transpose()?;

    let (order, _) = supervisor.expect().step("wait for the Landlock rules")?;
    if let (Order::TakeTerminal, Some(terminal)) = (order, &shared.terminal) {
        terminal.give_to(getpid());
    }
    shared.processors.iter().try_for_each(Processors::restore)?;
    // If the command's process has failed, sending fails too, and its own report says why.
    let (sent, timeout, may_linger) = match shared.task.start {
        Some(start) => (to_command.send_with(&Order::Go, &streams.for_command()), start.timeout, start.may_linger),
        None => {
            let confined = to_command.send(&Order::Go);
            let start = stand_by(supervisor, view.as_mut().map(|(view, _)| view), stamps.as_ref(), &mut streams)?;
            broker.iter().for_each(Serving::note_streams);
            let (timeout, may_linger) = (start.timeout, start.may_linger);
            (confined.and(to_command.send_with(&Order::Start(start), &streams.for_command())), timeout, may_linger)
        }
    };
    if sent.is_err() {
        to_command.hang_up();
    }
    // As when a terminal's window closes, nothing that used one stays.
    let may_linger = may_linger && !terminal::standard_streams().iter().any(rustix::termios::isatty);
    stdio::release(3);
    if let Some(Event::Failed(failure)) = to_command.receive().step("wait for the command to start")? {
        return Err(failure);
    }
    sent.step("start the command")?;
    let _ = supervisor.send(&Event::Started);
    Ok(Init {
        shared,
        supervisor,
        command: Some(command),
        view,
        streams,
        broker,
        may_linger,
        deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        timed_out: false,
        meter: Meter::new(sandbox),
        limit_hit: None,
        last_key: None,
        awaits_terminal: false,
    })
}

/// Once a command is coming, checks what was made ahead, and makes the guards that could not be.
fn stand_by(
    supervisor: &Channel,
    mut view: Option<&mut View<'_>>,
    stamps: Option<&Stamps>,
    streams: &mut Streams,
) -> Result<Start> {
    let next = || supervisor.expect().step("wait for a command");
    let (Order::Complete, _) = next()? else { return Err(Failure::Stale) };
    if !(view.iter().all(|view| view.is_in_place()) && stamps.is_none_or(Stamps::are_same)) {
        return Err(Failure::Stale);
    }
    view.iter_mut().try_for_each(|view| view.finish())?;
    let (Order::Start(start), received) = next()? else { return Err(Failure::Stale) };
    stdio::install_received(received)?;
    if view.is_some() {
        streams.reopen_devices().step("confine the standard streams")?;
    }
    Ok(start)
}

fn fork_command(shared: &Shared<'_>, broker: Option<&Prepared<'_>>) -> Result<(Pid, Channel)> {
    let (to_command, to_init) = Channel::pair().step("open a channel to the command")?;
    match sys::process::fork(UnshareFlags::empty()).step("start the command's process")? {
        Some(command) => {
            shared.processors.iter().for_each(|processors| processors.place_near(command));
            Ok((command, to_command))
        }
        None => {
            drop(to_command);
            command::main(shared, &to_init, broker)
        }
    }
}

fn mount<'a>(shared: &'a Shared<'a>) -> Result<((View<'a>, OwnedFd), Streams)> {
    let mount_changes = handles::watch_mounts().step("watch the mounts")?;
    let mut streams = Streams::reopen_files(&shared.ruleset).step("confine the standard streams")?;
    let mut view = View::begin(&shared.task.sandbox.plan, &shared.ruleset, terminal::device_path().as_ref())?;
    match shared.task.start {
        Some(_) => view.finish().and_then(|()| streams.reopen_devices().step("confine the standard streams"))?,
        // Standing by, it must keep nothing in the workspace.
        None if view.holds_placeholders() => return Err(Failure::Stale),
        None => view.prepare_finish().step("prepare the guards on protected names")?,
    }
    Ok(((view, mount_changes), streams))
}
