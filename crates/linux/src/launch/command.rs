//! The command's process, from its fork to its `exec`.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use hedgerow_policy::Access;
use rustix::process::{chdir, ioctl_tiocsctty, setpgid, setsid};

use super::channel::Channel;
use super::error::{Failure, Result, Step};
use super::messages::{Event, Order};
use super::processors::Processors;
use super::supervisor::Shared;
use super::{Start, files, filter, gateway, missing, namespaces, stdio, sys};
use crate::broker::Prepared;

/// A successful `exec` closes `init`, which is how init learns of it.
pub(super) fn main(shared: &Shared<'_>, init: &Channel, broker: Option<&Prepared<'_>>) -> ! {
    let Err(failure) = confine_and_execute(shared, init, broker);
    let _ = init.send(&Event::Failed(failure));
    sys::process::exit_now(125)
}

fn confine_and_execute(shared: &Shared<'_>, init: &Channel, broker: Option<&Prepared<'_>>) -> Result<Infallible> {
    let plan = &shared.task.sandbox.plan;
    // The slowest steps come first: they need no mounts, and run while init makes those.
    match &shared.task.network {
        Some(network) => namespaces::join_network(network)?,
        None if plan.private_network && !plan.publishes() => namespaces::enter_private_network()?,
        None => {}
    }
    if let (Some(plan), Some(outside)) = (&plan.gateway, &shared.gateway) {
        gateway::open_doors(plan, outside)?;
    }
    // In the broker tier, init has done this for both.
    if plan.host.has_namespaces {
        namespaces::forbid_new_privileges()?;
    }
    filter::install()?;
    broker.map_or(Ok(()), |broker| broker.connect(init))?;
    let prepared = shared.task.start.map(command_for);

    let (_, streams) = init.expect::<Order>().step("wait for the mounts")?;
    shared.processors.iter().try_for_each(Processors::restore)?;
    if plan.host.has_namespaces && plan.root != Access::Read {
        files::enter_new_root().step("enter the new root folder")?;
    }
    if shared.shares_session {
        setpgid(None, None).step("start a process group")?;
    } else if shared.terminal.is_none() {
        // Without a session of its own, it could open the caller's terminal as /dev/tty.
        setsid().step("start a new session")?;
    }
    namespaces::drop_capabilities()?;
    shared.ruleset.enforce()?;

    if let Some((start, command)) = shared.task.start.zip(prepared) {
        return execute(shared, start, command, streams);
    }
    let (Order::Start(start), streams) = init.expect().step("wait for a command")? else { return Err(Failure::Stale) };
    execute(shared, &start, command_for(&start), streams)
}

fn execute(shared: &Shared<'_>, start: &Start, mut command: Command, streams: Vec<OwnedFd>) -> Result<Infallible> {
    stdio::install_received(streams)?;
    if shared.terminal.is_none() {
        // A terminal that no session has, such as a pty that the caller made for it, becomes the command's.
        let _ = ioctl_tiocsctty(rustix::stdio::stdin());
    }
    // The inherited working folder is on the host's mount, so this must go by path.
    chdir(start.cwd.as_bytes()).step(format_args!("enter {}", start.cwd))?;
    stdio::close_others(start).step("close inherited descriptors")?;
    shared.signals.original_mask.restore().step("restore the signal mask")?;
    let errno = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
    Err(Failure::Exec { errno, lacks: (errno == libc::ENOENT).then(|| missing::needed_by(start)).flatten() })
}

fn command_for(start: &Start) -> Command {
    let mut command = Command::new(&start.program);
    command.args(&start.arguments).env_clear().envs(start.variables.iter().map(|(name, value)| (name, value)));
    command
}
