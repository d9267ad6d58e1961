//! The command's processes, where no PID namespace holds them. Init is a subreaper, so they are its descendants.

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, getpid, set_child_subreaper, wait, waitid};

use crate::launch::sys::signals::kill;

/// Far deeper than any real tree. It ends a walk that reused IDs have bent into a loop.
const DEEPEST: usize = 4096;

/// What `/proc` says about one thread.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub process: i32,
    pub parent: i32,
    pub group: i32,
    pub umask: u32,
    /// Whether a signal waits for this thread to take it.
    pub has_signal: bool,
}

impl Status {
    pub fn of(thread: i32) -> Result<Self> {
        let text = read_text(&format!("/proc/{thread}/status")).map_err(|_| Errno::SRCH)?;
        // The kernel escapes line breaks in the one field that the process chooses.
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let id = |name| field(name).and_then(|text| text.parse().ok()).ok_or(Errno::SRCH);
        let signals = |name| field(name).and_then(|text| u64::from_str_radix(text, 16).ok()).unwrap_or(0);
        let process = id("Tgid:")?;
        // A signal for the whole process goes to its first thread, unless that blocks it.
        let pending = signals("SigPnd:") | if process == thread { signals("ShdPnd:") } else { 0 };
        Ok(Self {
            process,
            parent: id("PPid:")?,
            group: id("NSpgid:")?,
            umask: field("Umask:").and_then(|text| u32::from_str_radix(text, 8).ok()).unwrap_or(0o077),
            has_signal: pending & !signals("SigBlk:") != 0,
        })
    }
}

pub fn read_text(path: &str) -> Result<String> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
    loop {
        match rustix::io::read(&file, &mut chunk)? {
            0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            count => bytes.extend(&chunk[..count]),
        }
    }
}

/// The entries of a folder in `/proc` that are numbers.
pub fn numbers_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether a thread is a descendant of `init`'s. Init's own are not.
pub fn is_inside(init: i32, thread: i32) -> Result<bool> {
    let mut parent = Status::of(thread)?.parent;
    for _ in 0..DEEPEST {
        if parent == init || parent <= 1 {
            break;
        }
        // If an ancestor has just ended, its children have a new parent.
        parent = Status::of(parent).or_else(|_| Status::of(thread))?.parent;
    }
    Ok(parent == init)
}

pub fn own_init() -> i32 {
    getpid().as_raw_pid()
}

/// For the supervisor, so that it can [`end`] the tree if init is killed. Returns false if it has inherited a child,
/// which it could not tell from the command's.
pub fn adopt_orphans() -> bool {
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::All, look).is_err_and(|errno| errno == Errno::CHILD) && set_child_subreaper(Some(getpid())).is_ok()
}

pub fn members(init: i32) -> impl Iterator<Item = i32> {
    numbers_in("/proc").filter(move |&process| is_inside(init, process) == Ok(true))
}

pub fn signal_all(signal: i32) {
    members(own_init()).for_each(|process| _ = kill(process, signal));
}

/// Kills and reaps every process of the tree. Usually none is left, and `/proc` is not read.
pub fn end() {
    // `__WALL`: also children that do not announce their end with SIGCHLD.
    let any = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
    loop {
        match wait(any | WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                signal_all(libc::SIGKILL);
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            Err(_) => return,
        }
    }
}
