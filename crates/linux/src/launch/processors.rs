//! Keeps init and the command's process on different processors while they set up.
//!
//! Left to itself, the scheduler often queues one behind the other, since the set-up is over before it rebalances.

use rustix::fs::{Mode, OFlags, open};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::error::{Result, Step};

/// The processors that the run may use, in two halves.
#[derive(Debug)]
pub(super) struct Processors {
    all: CpuSet,
    /// The half that the supervisor is on. It mostly finishes first, and leaves that to the command's process.
    near: CpuSet,
    /// Init's half.
    far: CpuSet,
}

impl Processors {
    /// `None` if there is only one, or too many to list, or if they are busy with other work.
    pub fn find() -> Option<Self> {
        let all = sched_getaffinity(None).ok().filter(|all| all.count() > 1)?;
        // The count often still includes the caller, which has only just begun to wait.
        others_running().filter(|others| *others <= all.count() / 2)?;
        let (mut halves, current) = ([CpuSet::new(), CpuSet::new()], sched_getcpu());
        let allowed = (0..CpuSet::MAX_CPU).filter(|&processor| all.is_set(processor)).take(all.count() as usize);
        allowed.enumerate().for_each(|(index, processor)| halves[index % 2].set(processor));
        let [even, odd] = halves;
        let (near, far) = if even.is_set(current) { (even, odd) } else { (odd, even) };
        Some(Self { all, near, far })
    }

    /// A failure costs only time.
    pub fn place_far(&self, process: Pid) {
        let _ = sched_setaffinity(Some(process), &self.far);
    }

    pub fn place_near(&self, process: Pid) {
        let _ = sched_setaffinity(Some(process), &self.near);
    }

    /// Gives this process all of them again. Its parent must have placed it by now.
    pub fn restore(&self) -> Result<()> {
        if sched_getaffinity(None) == Ok(self.all) {
            return Ok(());
        }
        sched_setaffinity(None, &self.all).step("give back the processors")
    }
}

/// How many threads besides this one are ready to run now, on the whole machine.
fn others_running() -> Option<u32> {
    let mut line = [0; 64];
    let length = rustix::io::read(open("/proc/loadavg", OFlags::CLOEXEC, Mode::empty()).ok()?, &mut line).ok()?;
    let (running, _) = str::from_utf8(&line[..length]).ok()?.split(' ').nth(3)?.split_once('/')?;
    running.parse::<u32>().ok()?.checked_sub(1)
}
