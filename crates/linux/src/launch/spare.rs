//! The helper that a session starts ahead for its next command, as the session holds it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hedgerow_policy::Policy;

use super::error::Result;
use super::heritage::Heritage;
use super::loopback::Loopback;
use super::{Blueprint, Sandbox, Start, Supervised};

/// Building a spare would slow a short command, so it waits this long, unless commands come one right after another.
pub(super) const DELAY: Duration = Duration::from_millis(10);

/// A sandbox, as it is sent.
#[derive(Debug)]
pub(super) struct Wanted {
    pub blueprint: Blueprint,
    pub sandbox: Sandbox,
    pub frame: Vec<u8>,
    pub ledger: Arc<OwnedFd>,
    pub loopback: Option<Arc<Loopback>>,
}

impl Wanted {
    /// Builds it in a helper that has been told nothing, and waits until the command has started.
    pub fn start_in(&self, helper: Supervised, start: &Start, streams: [BorrowedFd<'_>; 3]) -> Result<Supervised> {
        helper.request(&self.frame, &self.descriptors(), Some((start, streams)))?;
        helper.await_start().map(|_| helper)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        [self.ledger.as_fd()].into_iter().chain(self.loopback.iter().flat_map(|shared| shared.namespaces())).collect()
    }
}

#[derive(Debug)]
pub(super) struct Spare {
    helper: Supervised,
    started_as: Heritage,
    /// The sandbox that it has built. With none, it has been told nothing.
    built: Option<Arc<Wanted>>,
    is_complete: bool,
}

impl Spare {
    /// A sandbox for the very same policy is all but sure to fit, so it need not wait until that has been checked.
    pub fn complete_if_for(&mut self, policy: &Arc<Policy>) {
        if self.built.as_ref().is_some_and(|built| Arc::ptr_eq(&built.blueprint.policy, policy)) {
            self.complete();
        }
    }

    fn complete(&mut self) {
        if !std::mem::replace(&mut self.is_complete, true) {
            self.helper.complete();
        }
    }

    pub fn holds_placeholders(&self) -> bool {
        self.is_complete
    }

    /// Whether it is as good as a helper that is started now.
    pub fn can_be(&self, started_as: &Heritage, wanted: &Arc<Wanted>, fits_streams: bool) -> bool {
        let is_alike = |built: &Arc<Wanted>| Arc::ptr_eq(built, wanted) || built.frame == wanted.frame;
        let fits = self.built.as_ref().is_none_or(|built| is_alike(built) && fits_streams);
        fits && self.started_as == *started_as && self.helper.is_waiting()
    }

    pub fn start(mut self, wanted: &Wanted, start: &Start, streams: [BorrowedFd<'_>; 3]) -> Result<Supervised> {
        if self.built.is_none() {
            return wanted.start_in(self.helper, start, streams);
        }
        self.complete();
        self.helper.assign(start, streams)?;
        self.helper.await_start().map(|_| self.helper)
    }
}

/// A spare that a thread is making, so that the caller does not wait.
#[derive(Debug)]
pub(super) struct Preparing {
    /// Joining the thread would take longer.
    made: mpsc::Receiver<Spare>,
    since: Instant,
    /// Dropping it ends the delay.
    hurry: mpsc::Sender<()>,
}

impl Preparing {
    /// The thread also ends the `unused` spare. If it fails, the next launch starts a helper and reports why.
    pub fn begin(
        started_as: Heritage,
        built: Option<Arc<Wanted>>,
        unused: Option<Spare>,
        delay: Duration,
    ) -> Option<Self> {
        let ((hurry, hurried), (deliver, made)) = (mpsc::channel(), mpsc::sync_channel(1));
        let prepare = move || {
            let _ = hurried.recv_timeout(delay);
            let helper = Supervised::idle(&started_as.executable, false).ok()?;
            if let Some(wanted) = &built {
                helper.request(&wanted.frame, &wanted.descriptors(), None).ok()?;
            }
            drop(unused);
            deliver.send(Spare { helper, started_as, built, is_complete: false }).ok()
        };
        std::thread::Builder::new().spawn(prepare).ok()?;
        Some(Self { made, since: Instant::now(), hurry })
    }

    /// The delay for the spare after this one, which is being asked for now.
    pub fn next_delay(&self) -> Duration {
        if self.since.elapsed() < 2 * DELAY { Duration::ZERO } else { DELAY }
    }

    pub fn finish(self) -> Option<Spare> {
        drop(self.hurry);
        self.made.recv().ok()
    }
}
