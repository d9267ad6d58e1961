//! Brings an inner run's calls to a broker in the namespace tier.
//!
//! That broker's filter lets most calls pass, for speed, and a process tree can have no second listener. But the filter
//! also traps a call whose spare register holds a mark. So the inner run's own filter stops each call for a tracer,
//! which sets the mark and later takes it away. The tracer judges nothing, and without it those calls fail.

use std::collections::HashMap;

use rustix::io::{Errno, Result};
use rustix::process::{PTracer, Pid, WaitOptions, set_ptracer, wait};
use rustix::thread::UnshareFlags;

use super::sys::trace::{self, Resume};
use super::{Duties, filter};
use crate::launch::channel::Channel;
use crate::launch::error::{self, Step};
use crate::launch::messages::Event;
use crate::launch::sys::{process, seccomp};

/// Goes in the sixth argument, which none of the forwarded calls has. Anyone may set it: it only adds a judgement.
pub const FORWARDED: u32 = 0x4864_6677;
/// The signal of a stop at the end of a call.
const CALL_ENDED: i32 = libc::SIGTRAP | 0x80;

/// In the inner command's process, before init is told to [`start`] the tracer.
pub fn stop_calls(duties: Duties) -> error::Result<()> {
    // Yama would allow only an ancestor. This fails where there is no Yama.
    let _ = set_ptracer(PTracer::Any);
    seccomp::install(&filter::forwarding(duties)).step("install the inner run's seccomp filter")
}

/// In the inner command's process: waits until it is traced.
pub fn wait_for_tracer(init: &Channel) -> error::Result<()> {
    init.expect::<error::Result<()>>().step("wait for the inner run's tracer")?.0?;
    init.send(&Event::Ready).step("tell init of the inner run's tracer")
}

/// In the inner init. The tracer is init's sibling: as a child it would be part of the run, and open to it in `/proc`.
pub fn start(command: Pid, to_command: &Channel) -> error::Result<()> {
    let as_sibling = UnshareFlags::from_bits_retain(libc::CLONE_PARENT.cast_unsigned());
    if process::fork(as_sibling).step("start the inner run's tracer")?.is_none() {
        let seized = trace::seize(command).step("trace the inner run, to bring its calls to the outer broker");
        let _ = to_command.send(&seized);
        trace::close_all_and(forward)
    }
    // The tracer's report must reach the command's process before anything more from init.
    match to_command.expect().step("start the inner run's tracer")?.0 {
        Event::Failed(failure) => Err(failure),
        _ => Ok(()),
    }
}

/// Returns when no process is left.
fn forward() {
    let mut replaced = HashMap::new();
    while let Ok(Some((thread, status))) = wait(WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned())) {
        let Some(signal) = status.stopping_signal() else {
            replaced.remove(&thread);
            continue;
        };
        let resume = on_stop(thread, signal, status.as_raw() >> 16, &mut replaced);
        // `ESRCH`: it was killed meanwhile, perhaps by another thread's `execve`.
        if resume.and_then(|how| trace::resume(thread, how)).is_err_and(|errno| errno != Errno::SRCH) {
            // The kernel then kills all that are traced.
            return;
        }
    }
}

fn on_stop(thread: Pid, signal: i32, event: i32, replaced: &mut HashMap<Pid, u64>) -> Result<Resume> {
    let mark = u64::from(FORWARDED);
    Ok(match event {
        libc::PTRACE_EVENT_SECCOMP => {
            replaced.insert(thread, trace::change_sixth_argument(thread, |_| mark)?);
            Resume::UntilCallEnds
        }
        0 if signal == CALL_ENDED => {
            // After `execve` the registers are new.
            let before = replaced.remove(&thread);
            trace::change_sixth_argument(thread, |now| before.filter(|_| now == mark).unwrap_or(now))?;
            Resume::With(0)
        }
        0 => Resume::With(signal),
        libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Resume::WhenContinued,
        _ => Resume::With(0),
    })
}
