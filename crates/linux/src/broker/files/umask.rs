//! Callers' umasks. Reading one from `/proc` costs more than the rest of a call, so they are remembered.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::io::Result;

use crate::broker::tree::Status;

/// Too short for a thread's ID to come round again.
const LIFETIME: Duration = Duration::from_millis(20);

thread_local!(static ADOPTED: Cell<Option<u32>> = const { Cell::new(None) });

/// Makes it the broker's own. Nothing else in init changes that.
pub fn adopt(umask: u32) {
    if ADOPTED.replace(Some(umask)) != Some(umask) {
        rustix::process::umask(Mode::from_raw_mode(umask));
    }
}

#[derive(Debug)]
pub struct Umasks {
    /// Whether the filter traps `umask`. If not, nothing is remembered.
    sees_changes: bool,
    /// Until the first change, every thread has the umask that the run started with.
    has_changed: bool,
    by_thread: HashMap<i32, u32>,
    since: Instant,
    /// The calls that were let through and may not have taken effect yet, for any thread that shares the umask.
    changing: HashMap<i32, u32>,
}

impl Umasks {
    pub fn new(sees_changes: bool) -> Self {
        Self {
            sees_changes,
            has_changed: false,
            by_thread: HashMap::new(),
            since: Instant::now(),
            changing: HashMap::new(),
        }
    }

    pub fn note_change(&mut self, thread: i32, umask: u32) {
        if self.changing.len() >= 64 {
            self.drop_finished_changes();
        }
        self.has_changed = true;
        self.by_thread.clear();
        self.changing.insert(thread, umask & 0o777);
    }

    pub fn of(&mut self, thread: i32) -> Result<u32> {
        if let Some(&umask) = self.by_thread.values().next().filter(|_| !self.has_changed) {
            return Ok(umask);
        }
        if self.since.elapsed() > LIFETIME {
            self.by_thread.clear();
            self.since = Instant::now();
        }
        if let Some(&umask) = self.by_thread.get(&thread) {
            return Ok(umask);
        }
        self.changing.remove(&thread);
        self.drop_finished_changes();
        let umask = Status::of(thread)?.umask;
        if self.sees_changes && self.changing.is_empty() {
            self.by_thread.insert(thread, umask);
        }
        Ok(umask)
    }

    fn drop_finished_changes(&mut self) {
        self.changing.retain(|&thread, umask| Status::of(thread).is_ok_and(|status| status.umask != *umask));
    }
}
