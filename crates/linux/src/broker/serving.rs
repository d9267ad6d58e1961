//! The broker's thread, as init holds it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use hedgerow_policy::Attempts;

use super::sys::notify::Listener;
use super::{Layer, Prepared, Run, grants, lock, nesting};
use crate::launch::error::{Result, Step};
use crate::launch::namespaces;

#[derive(Debug)]
pub(crate) struct Serving<'a>(pub(super) Server<'a>);

#[derive(Debug)]
pub(super) enum Server<'a> {
    /// It guards only sockets, which most short commands never use, so its thread waits for the first call.
    Asleep(Box<Sleeper<'a>>),
    Own(Arc<Run>),
    /// An outer run's broker, which knows this one by a mark.
    Outer(u64),
    Gone,
}

#[derive(Debug)]
pub(super) struct Sleeper<'a> {
    pub prepared: Prepared<'a>,
    pub listener: Listener,
    /// The command's network namespace, where that is not init's.
    pub network: Option<OwnedFd>,
}

impl Serving<'_> {
    /// While the thread has not started: call [`Serving::wake`] when this has an event.
    pub fn first_call(&self) -> Option<BorrowedFd<'_>> {
        if let Server::Asleep(sleeper) = &self.0 { Some(sleeper.listener.as_fd()) } else { None }
    }

    /// If this fails, so does every trapped call.
    pub fn wake(&mut self) -> Result<()> {
        self.0 = match std::mem::replace(&mut self.0, Server::Gone) {
            Server::Asleep(sleeper) if sleeper.listener.is_finished() => Server::Gone,
            Server::Asleep(sleeper) => Server::Own(sleeper.start()?),
            awake => awake,
        };
        Ok(())
    }

    /// For a sandbox that stood by, once init has the command's streams. A sleeping broker has no use for them.
    pub fn note_streams(&self) {
        if let Server::Own(run) = &self.0 {
            *lock(&run.streams) = grants::stream_identities();
        }
    }

    /// For a command that has ended and left processes behind.
    pub fn denied_so_far(&self) -> Option<Attempts> {
        let Server::Own(run) = &self.0 else { return None };
        run.duties.watches.then(|| lock(&run.attempts).clone())
    }

    /// Call it once the command's last process has ended. Returns what was denied, if the broker watched.
    pub fn finish(self) -> Option<Attempts> {
        match self.0 {
            Server::Own(run) => run.finish(),
            Server::Outer(mark) => nesting::finish(mark),
            Server::Asleep(_) | Server::Gone => None,
        }
    }
}

impl Sleeper<'_> {
    fn start(self) -> Result<Arc<Run>> {
        let Self { prepared, listener, network } = self;
        let (run, granted) = prepared.into_parts()?;
        let (served, (report, ready)) = (run.clone(), mpsc::channel());
        let serve = move || {
            let joined = if served.duties.enforces { Ok(()) } else { become_like_command(network) };
            let is_ready = joined.is_ok();
            if report.send(joined).is_ok() && is_ready {
                Layer::new(served, granted).serve(&Arc::new(listener));
            }
        };
        std::thread::Builder::new().spawn(serve).step("start the broker")?;
        ready.recv().map_err(io::Error::other).step("start the broker")?.map(|()| run)
    }
}

/// In the namespace tier, init has capabilities and the host's network. The broker's thread must have neither.
fn become_like_command(network: Option<OwnedFd>) -> Result<()> {
    network.map_or(Ok(()), |network| namespaces::join_network(&network))?;
    rustix::thread::set_no_new_privs(true).step("forbid new privileges")?;
    namespaces::drop_capabilities()
}
