//! Carries one of a command's streams to the client, no faster than the client takes it.

use std::io::{ErrorKind, Read};
use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

/// Most commands print little, and never pay for the larger buffer.
const FIRST_CHUNK: usize = 4 << 10;
const LARGEST_CHUNK: usize = 256 << 10;

/// How many more bytes may be sent, or `None` once the client has closed the stream.
pub(crate) struct Window {
    credit: Mutex<Option<usize>>,
    changed: Condvar,
}

impl Window {
    pub fn new(size: Option<NonZeroUsize>) -> Self {
        Self { credit: Mutex::new(Some(size.map_or(usize::MAX, NonZeroUsize::get))), changed: Condvar::new() }
    }

    pub fn acknowledge(&self, bytes: usize) {
        self.change(|credit| Some(credit.saturating_add(bytes)));
    }

    /// The command's next writes fail, as on any pipe whose reader has gone.
    pub fn close(&self) {
        self.change(|_| None);
    }

    fn change(&self, change: impl FnOnce(usize) -> Option<usize>) {
        let mut credit = lock(&self.credit);
        *credit = credit.and_then(change);
        self.changed.notify_one();
    }

    /// Waits for credit, and takes up to `wanted` bytes of it.
    fn take(&self, wanted: usize) -> Option<usize> {
        let credit = self.changed.wait_while(lock(&self.credit), |credit| *credit == Some(0));
        let mut credit = credit.unwrap_or_else(PoisonError::into_inner);
        let taken = wanted.min((*credit)?);
        *credit = credit.map(|credit| credit - taken);
        Some(taken)
    }

    /// Reads as much of an ended command's `source` as can be sent at once. Also returns whether that is all of it.
    pub fn gather(&self, source: impl Read) -> (Vec<u8>, bool) {
        let (mut bytes, most) = (Vec::new(), lock(&self.credit).unwrap_or(0).min(LARGEST_CHUNK));
        let _ = source.take(most as u64).read_to_end(&mut bytes);
        let count = bytes.len();
        self.change(|credit| Some(credit - count));
        (bytes, count < most)
    }

    /// Returns at the end of `source`, or when the window is closed.
    pub fn pump(&self, mut source: impl Read, send: impl Fn(&[u8])) -> Option<()> {
        let mut buffer = vec![0; FIRST_CHUNK];
        loop {
            let count = match source.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result.ok().filter(|count| *count > 0)?,
            };
            let mut rest = &buffer[..count];
            while !rest.is_empty() {
                send(rest.split_off(..self.take(rest.len())?)?);
            }
            if count == FIRST_CHUNK {
                buffer.resize(LARGEST_CHUNK, 0);
            }
        }
    }
}
