//! Some shells catch `SIGCHLD` without `SA_RESTART`. A job's end would interrupt a trapped call, which they take for a
//! missing file. They wait for jobs in calls that never restart, so the flag changes nothing else.

use super::caller::{Answer, Caller, Reply};

const SHELLS: [&str; 3] = ["sh", "dash", "ash"];
const RESTART: u64 = libc::SA_RESTART as u64;

/// `rt_sigaction` for `SIGCHLD`. It continues whatever happens here.
pub fn catch_children(caller: &Caller, action: u64) -> Answer {
    if action != 0
        && let Ok([handler, flags]) = caller.words(action)
        && handler > libc::SIG_IGN as u64
        && flags & RESTART == 0
        && SHELLS.contains(&caller.program().as_str())
    {
        // This is the C library's copy, made for the one call.
        let _ = caller.write(action + 8, &(flags | RESTART).to_ne_bytes());
    }
    Ok(Reply::Continue)
}
