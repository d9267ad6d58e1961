//! Holds a command's job to its limits, and finds out which one it hit.
//!
//! Windows refuses the allocation or the process that would pass a quota, and lets the others go on. The meter sees
//! that happen, so that the runner can end them all.

use std::io;
use std::time::Duration;

use hedgerow_policy::{Limit, Limits};
use windows_sys::Win32::Foundation::ERROR_NOT_ENOUGH_QUOTA;
use windows_sys::Win32::System::SystemServices::{
    JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT, JOB_OBJECT_MSG_JOB_MEMORY_LIMIT,
};

use super::Exit;
use crate::sys::job::{Job, Messages, Quota, Usage};
use crate::sys::process::Process;

const INTERVAL: Duration = Duration::from_millis(20);

/// Has Windows enforce `limits` on `job`.
pub(super) fn restrict(job: &Job, limits: Limits) -> io::Result<()> {
    let quota = Quota {
        memory: limits.memory.map(|size| size.0),
        // Messages may get lost. With room for one more, the count shows the excess too.
        processes: limits.processes.map(|most| most.get().saturating_add(1)),
        user_seconds: limits.cpu_seconds.map(u64::from),
    };
    if quota == Quota::default() { Ok(()) } else { job.restrict(quota) }
}

pub(super) struct Meter<'a> {
    job: &'a Job,
    limits: Limits,
    /// `None` if there is nothing to measure.
    messages: Option<Messages>,
}

impl<'a> Meter<'a> {
    /// The job must be empty, or messages could be missed.
    pub fn new(job: &'a Job, limits: Limits) -> io::Result<Self> {
        Ok(Self { job, limits, messages: limits.for_back_end().map(|_| job.messages()).transpose()? })
    }

    /// Waits until `command` ends or the job hits a limit.
    pub fn wait(&mut self, command: Process) -> io::Result<Exit> {
        loop {
            let code = command.wait(self.messages.as_ref().map(|_| INTERVAL))?;
            let limit_hit = match &mut self.messages {
                Some(messages) => exceeded(self.limits, messages, self.job.usage()?),
                None => None,
            };
            if code.is_some() || limit_hit.is_some() {
                return Ok(Exit { limit_hit, ..code.unwrap_or(ERROR_NOT_ENOUGH_QUOTA).into() });
            }
        }
    }
}

/// Jobs that the command makes send their messages here too, so one counts only if we have set that limit.
fn exceeded(limits: Limits, mut messages: impl Iterator<Item = u32>, usage: Usage) -> Option<Limit> {
    let reported = messages.find_map(|message| match message {
        JOB_OBJECT_MSG_JOB_MEMORY_LIMIT => limits.memory.map(|_| Limit::Memory),
        JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT => limits.processes.map(|_| Limit::Processes),
        _ => None,
    });
    let processes = limits.processes.filter(|most| u64::from(usage.processes) > most.get());
    let time = limits.cpu_seconds.filter(|most| usage.time.as_secs() >= most.get());
    reported.or(processes.map(|_| Limit::Processes)).or(time.map(|_| Limit::Cpu))
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU64;

    use hedgerow_policy::Size;

    use super::*;

    #[test]
    fn only_a_limit_that_is_set_and_passed_is_named() {
        let (processes, cpu_seconds) = (NonZeroU64::new(3), NonZeroU64::new(2));
        let all = Limits { memory: Some(Size(1 << 20)), processes, cpu_seconds, output: None };
        let judge = |limits, messages: &[u32], processes, millis| {
            exceeded(limits, messages.iter().copied(), Usage { processes, time: Duration::from_millis(millis) })
        };
        let [memory, crowd, new_process] = [JOB_OBJECT_MSG_JOB_MEMORY_LIMIT, JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT, 6];
        assert_eq!(judge(all, &[new_process], 3, 1999), None);
        assert_eq!(judge(all, &[new_process, memory], 1, 0), Some(Limit::Memory));
        assert_eq!([judge(all, &[crowd], 1, 0), judge(all, &[], 4, 0)], [Some(Limit::Processes); 2]);
        assert_eq!(judge(all, &[], 1, 2000), Some(Limit::Cpu));
        assert_eq!(judge(Limits::default(), &[memory, crowd], 99, 99_000), None);
    }
}
