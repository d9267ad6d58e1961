//! The helper process, which does for a program with threads what would otherwise take a fork.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{WaitOptions, wait};
use serde::de::DeserializeOwned;

use super::channel::Channel;
use super::error::{Result, Step};
use super::messages::{Event, Exit, Request};
use super::supervisor::{self, Assignment};
use super::{Sandbox, Start, loopback, stdio, sys};

/// The first argument of a process that is to call [`main`]. Both ends must be of one version.
pub const ARGUMENT: &str = concat!("--hedgerow-supervisor=", env!("CARGO_PKG_VERSION"));
/// Follows it if the command may get descriptors that the helper inherits.
const PASS_PIPES: &str = "--pass-pipes";

/// Starts a helper, which waits for its [`Request`]. `executable` must call [`main`] when given [`ARGUMENT`].
pub(super) fn start(executable: &Path, passes_pipes: bool) -> Result<(Channel, Child)> {
    let (channel, far_end) = Channel::pair().step("open a channel to the helper")?;
    // The helper is unconfined, so nothing meant for the command, such as LD_PRELOAD, may reach it.
    let helper = Command::new(executable)
        .arg0("hedgerow-linux-sandbox")
        .arg(ARGUMENT)
        .args(passes_pipes.then_some(PASS_PIPES))
        .env_clear()
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::null())
        .spawn()
        .step(format_args!("start {}", executable.display()))?;
    Ok((channel, helper))
}

/// Waits for a helper to say that its request has been carried out, and returns the descriptors that come with that.
pub(super) fn await_start(helper: &Channel) -> Result<Vec<OwnedFd>> {
    match helper.receive_with().step("hear from the helper")? {
        Some((Event::Started, descriptors)) => Ok(descriptors),
        Some((Event::Failed(failure), _)) => Err(failure),
        _ => Err(io::Error::other("it ended without an answer, and may be of another version")).step("use the helper"),
    }
}

/// Serves one request, which arrives on standard input, a socket.
pub fn main() -> ! {
    // A helper may last as long as its session, and would keep the owner's pipes from ending.
    if std::env::args_os().nth(2).is_none_or(|argument| argument != PASS_PIPES) {
        sys::process::close_inherited();
    }
    let Ok(owner) = rustix::stdio::stdin().try_clone_to_owned().map(Channel::from) else { std::process::exit(125) };
    let served = next(&owner).and_then(|(request, descriptors)| match request {
        Request::Run(start) => run(&owner, start.as_ref(), descriptors).map(Some),
        Request::KeepLoopback => loopback::keep(&owner, descriptors).map(|()| None),
    });
    let event = served.transpose().map(|exit| exit.map_or_else(Event::Failed, Event::ended));
    let _owner_gone = event.map(|event| owner.send(&event));
    owner.hang_up();
    while wait(WaitOptions::empty()).is_ok() {}
    std::process::exit(0)
}

fn next<T: DeserializeOwned>(owner: &Channel) -> Result<(T, Vec<OwnedFd>)> {
    owner.expect().step("read the request")
}

fn run(owner: &Channel, start: Option<&Start>, streams: Vec<OwnedFd>) -> Result<Exit> {
    match start {
        Some(_) => stdio::install_received(streams)?,
        None => stdio::release(3),
    }
    let (sandbox, mut shared): (Sandbox, _) = next(owner)?;
    let network = if sandbox.shares_loopback { Some(loopback::join_users(&mut shared)?) } else { None };
    let assignment = Assignment { sandbox: &sandbox, start, network, ledger: shared.pop(), meanwhile: &|| true };
    supervisor::supervise(assignment, Some(owner), Box::new(drop))
}
