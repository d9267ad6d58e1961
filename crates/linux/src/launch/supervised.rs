//! A run, as the program that asked a helper for it holds it.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rustix::event::PollFlags;

use super::channel::{Channel, wait_for_any};
use super::error::{Failure, Result, Step};
use super::messages::{Event, Exit, Order, Request};
use super::{Gateway, Launch, Start, helper, stdio};
use crate::mutex::lock;

/// Dropping it, or the death of this program, ends the command and all that it started.
#[derive(Debug)]
pub struct Supervised {
    channel: Channel,
    id: u32,
    helper: Mutex<Child>,
    exit: OnceLock<Result<Exit>>,
    /// Set before the report is taken off the channel, which then no longer shows it.
    has_ended: AtomicBool,
}

impl Supervised {
    /// Returns once the command has started, with the gateway if the plan has one.
    pub fn launch(executable: &Path, launch: &Launch, streams: [BorrowedFd<'_>; 3]) -> Result<(Self, Option<Gateway>)> {
        let run = Self::idle(executable, stdio::names_descriptors(&launch.start))?;
        let sandbox = Channel::frame(&launch.sandbox).step("describe the sandbox")?;
        run.request(&sandbox, &[], Some((&launch.start, streams)))?;
        let gateway = run.await_start()?;
        Ok((run, gateway))
    }

    /// A helper that has been told nothing.
    pub(super) fn idle(executable: &Path, passes_pipes: bool) -> Result<Self> {
        let (channel, helper) = helper::start(executable, passes_pipes)?;
        Ok(Self {
            channel,
            id: helper.id(),
            helper: Mutex::new(helper),
            exit: OnceLock::new(),
            has_ended: false.into(),
        })
    }

    /// Asks for the framed `sandbox`, with the descriptors that its session has `shared`. With no command, it stands by.
    pub(super) fn request(
        &self,
        sandbox: &[u8],
        shared: &[BorrowedFd<'_>],
        command: Option<(&Start, [BorrowedFd<'_>; 3])>,
    ) -> Result<()> {
        let (start, streams) = command.unzip();
        self.channel
            .send_with(&Request::Run(start.cloned()), streams.as_slice().as_flattened())
            .and_then(|()| self.channel.send_frame(sandbox, shared))
            .step("send the request to the helper")
    }

    /// Whether it can still be given a command. A killed helper's sandbox keeps the channel open for a moment.
    pub(super) fn is_waiting(&self) -> bool {
        let ending = lock(&self.helper).try_wait();
        matches!(ending, Ok(None)) && !self.has_ended()
    }

    /// Has a sandbox that stands by make its last guards. It then holds placeholders, so use or drop it at once.
    pub(super) fn complete(&self) {
        let _ = self.channel.send(&Order::Complete);
    }

    /// Gives a sandbox that has been told to complete its command.
    pub(super) fn assign(&self, start: &Start, streams: [BorrowedFd<'_>; 3]) -> Result<()> {
        self.channel.send_with(&Order::Start(start.clone()), &streams).map_err(|_| Failure::Stale)
    }

    pub(super) fn await_start(&self) -> Result<Option<Gateway>> {
        Ok(helper::await_start(&self.channel)?.pop().map(|end| Gateway::new(end.into())))
    }

    /// The helper's process ID. Signals sent to it reach the command.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Does nothing once the command has ended.
    pub fn signal(&self, signal: i32) {
        let _ = self.channel.send(&Order::Signal(signal));
    }

    pub fn wait(&self) -> Result<Exit> {
        let hear = || {
            wait_for_any([Some((self.channel.as_fd(), PollFlags::IN))], None).step("wait for the helper")?;
            self.has_ended.store(true, Ordering::SeqCst);
            match self.channel.receive().step("hear from the helper")? {
                Some(Event::Ended { exit, .. }) => Ok(exit),
                Some(Event::Failed(failure)) => Err(failure),
                _ => Ok(Exit::KILLED),
            }
        };
        self.exit.get_or_init(hear).clone()
    }

    /// Becomes readable, for good, when the command ends.
    pub fn end_notice(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }

    pub fn has_ended(&self) -> bool {
        !self.channel.events().is_empty() || self.has_ended.load(Ordering::SeqCst)
    }

    /// Whether the command, or a process that it left behind, still runs.
    pub fn has_processes(&self) -> bool {
        !self.has_ended()
            || (self.wait().is_ok_and(|exit| exit.left_processes) && !self.channel.events().contains(PollFlags::HUP))
    }

    /// Returns once every process of the run is gone, and its clean-up is done.
    pub fn end_all(&self) {
        self.channel.hang_up();
        let _ = self.wait();
        // The embedding program may have reaped it already.
        let _ = lock(&self.helper).wait();
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.end_all();
    }
}
