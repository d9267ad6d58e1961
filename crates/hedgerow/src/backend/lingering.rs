//! A session's command whose process group stays after it, until that is stopped or the session ends.

use std::io::{PipeReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group};

use super::{Ending, Running};
use crate::Result;
use crate::error::{FREE_RESOURCES, Step};
use crate::mutex::lock;

/// An empty group's number can be used again, so we must notice the end long before the numbers have gone round.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A killed process counts until it is reaped, which is not up to us.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Lingering {
    leader: Arc<dyn Running>,
    /// `None` once the group has been seen empty, or has been killed.
    group: Mutex<Option<Pid>>,
    was_killed: AtomicBool,
    end_notice: PipeReader,
}

impl Lingering {
    /// `leader` must lead a process group.
    pub fn start(leader: Arc<dyn Running>) -> Result<Arc<Self>> {
        let started = std::io::pipe().and_then(|(end_notice, mut notifier)| {
            let group = Mutex::new(Pid::from_raw(leader.id().cast_signed()));
            let lingering = Arc::new(Self { leader: leader.clone(), group, was_killed: false.into(), end_notice });
            let watched = lingering.clone();
            std::thread::Builder::new().spawn(move || {
                let _ = watched.wait();
                // Closing it would not do, since a process that another thread is starting may hold it too.
                let _ = notifier.write_all(b".");
                while watched.has_processes() {
                    std::thread::sleep(LOOK_EVERY);
                }
            })?;
            Ok(lingering)
        });
        started.inspect_err(|_| leader.end_all()).step("watch the command", FREE_RESOURCES)
    }

    /// Only for when the leader has been reaped.
    fn end_group(&self) {
        let (mut group, start) = (lock(&self.group), Instant::now());
        while let Some(id) = group.filter(|id| is_in_use(*id) && start.elapsed() < PATIENCE) {
            let _ = kill_process_group(id, Signal::KILL);
            std::thread::sleep(Duration::from_millis(1));
        }
        *group = None;
    }
}

/// Whether the reaped leader's group has members. A process with its number would show that the group is someone else's.
fn is_in_use(group: Pid) -> bool {
    test_kill_process_group(group).is_ok() && test_kill_process(group) == Err(Errno::SRCH)
}

impl Running for Lingering {
    fn id(&self) -> u32 {
        self.leader.id()
    }

    fn kill(&self) {
        self.was_killed.fetch_or(!self.has_ended(), Ordering::Relaxed);
        self.leader.kill();
    }

    fn signal(&self, signal: i32) {
        self.leader.signal(signal);
    }

    fn wait(&self) -> Result<Ending> {
        let ending = self.leader.wait();
        if self.was_killed.load(Ordering::Relaxed) || !ending.as_ref().is_ok_and(|ending| !ending.timed_out) {
            self.end_group();
        }
        ending
    }

    fn has_ended(&self) -> bool {
        self.leader.has_ended()
    }

    fn has_processes(&self) -> bool {
        !self.has_ended() || {
            let mut group = lock(&self.group);
            group.take_if(|id| !is_in_use(*id));
            group.is_some()
        }
    }

    fn end_all(&self) {
        self.leader.end_all();
        self.end_group();
    }

    fn end_notice(&self) -> Option<BorrowedFd<'_>> {
        Some(self.end_notice.as_fd())
    }
}
