//! What the runs of one session have in common: a loopback, a ledger of their sockets, and the next run's helper.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hedgerow_policy::Policy;
use rustix::fs::{MemfdFlags, memfd_create};

use super::channel::Channel;
use super::error::{Failure, Result, Step};
use super::files::View;
use super::heritage::Heritage;
use super::loopback::Loopback;
use super::spare::{DELAY, Preparing, Spare, Wanted};
use super::{Blueprint, Gateway, Start, Supervised, standby, stdio};
use crate::mutex::lock;

/// Dropping it ends the helpers that wait.
#[derive(Debug, Default)]
pub struct Commons {
    ledger: Mutex<Option<Arc<OwnedFd>>>,
    /// A host's refusal is remembered, so that it is asked once.
    loopback: Mutex<Option<Result<Arc<Loopback>>>>,
    spare: Mutex<Option<Preparing>>,
    last_wanted: Mutex<Option<Arc<Wanted>>>,
}

/// The spare may already hold placeholders, and its checks grow old, so launch or drop this at once.
#[derive(Debug)]
pub struct Claim {
    spare: Option<Spare>,
    /// How long to wait before building the next.
    delay: Duration,
}

impl Commons {
    /// The way into the shared loopback, for a proxy.
    pub fn gateway(&self, executable: &Path) -> Result<Arc<Gateway>> {
        Ok(self.loopback(executable)?.gateway.clone())
    }

    /// Takes the spare for a command that is about to start, most likely under `policy`.
    pub fn claim(&self, policy: &Arc<Policy>) -> Claim {
        let preparing = lock(&self.spare).take();
        let delay = preparing.as_ref().map_or(DELAY, Preparing::next_delay);
        let mut spare = preparing.and_then(Preparing::finish);
        spare.iter_mut().for_each(|spare| spare.complete_if_for(policy));
        Claim { spare, delay }
    }

    /// As [`Supervised::launch`], but in the shared loopback, with no gateway of its own.
    pub fn launch(
        &self,
        executable: &Path,
        Claim { mut spare, delay }: Claim,
        blueprint: Blueprint,
        start: &Start,
        streams: [BorrowedFd<'_>; 3],
    ) -> Result<Supervised> {
        let fits_streams = streams.iter().all(standby::can_take);
        let wanted = self.wanted(executable, blueprint)?;
        let (started_as, passes_pipes) = (Heritage::now(executable), stdio::names_descriptors(start));
        let is_usable = |spare: &mut Spare| !passes_pipes && spare.can_be(&started_as, &wanted, fits_streams);
        let run = match spare.take_if(is_usable).map(|spare| spare.start(&wanted, start, streams)) {
            None | Some(Err(Failure::Stale)) => {
                drop(spare.take_if(|spare| spare.holds_placeholders()));
                wanted.start_in(Supervised::idle(executable, passes_pipes)?, start, streams)?
            }
            Some(run) => run?,
        };
        let can_be_built = !View::would_hold_placeholders(&wanted.sandbox.plan);
        // Another launch may have got there first.
        if let slot @ None = &mut *lock(&self.spare) {
            *slot = Preparing::begin(started_as, can_be_built.then_some(wanted), spare, delay);
        }
        Ok(run)
    }

    /// Mostly it is the last command's, and need not be worked out again.
    fn wanted(&self, executable: &Path, blueprint: Blueprint) -> Result<Arc<Wanted>> {
        let last = lock(&self.last_wanted).clone();
        if let Some(last) = last.filter(|last| last.blueprint.is_same_as(&blueprint)) {
            return last.loopback.iter().try_for_each(|loopback| loopback.revive(executable)).map(|()| last);
        }
        let mut sandbox = blueprint.sandbox();
        (sandbox.plan.gateway, sandbox.shares_loopback) = (None, sandbox.plan.private_network);
        let wanted = Wanted {
            frame: Channel::frame(&sandbox).step("describe the sandbox")?,
            ledger: self.ledger()?,
            loopback: sandbox.shares_loopback.then(|| self.loopback(executable)).transpose()?,
            blueprint,
            sandbox,
        };
        Ok(lock(&self.last_wanted).insert(Arc::new(wanted)).clone())
    }

    fn ledger(&self) -> Result<Arc<OwnedFd>> {
        match &mut *lock(&self.ledger) {
            Some(ledger) => Ok(ledger.clone()),
            empty => {
                let made = memfd_create("sockets", MemfdFlags::CLOEXEC).step("make the session's ledger of sockets")?;
                Ok(empty.insert(Arc::new(made)).clone())
            }
        }
    }

    fn loopback(&self, executable: &Path) -> Result<Arc<Loopback>> {
        let mut slot = lock(&self.loopback);
        slot.take_if(|known| !matches!(known, Ok(_) | Err(Failure::NamespacesRefused { .. })));
        let loopback = slot.get_or_insert_with(|| Loopback::start(executable).map(Arc::new)).clone()?;
        loopback.revive(executable).map(|()| loopback)
    }
}

impl Drop for Commons {
    fn drop(&mut self) {
        drop(lock(&self.spare).take().map(Preparing::finish));
    }
}
