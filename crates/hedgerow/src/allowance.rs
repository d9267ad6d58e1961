//! The limit on a command's output, for all its streams together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hedgerow_policy::Size;

use crate::backend::Running;

/// Clones share one count.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    pub most: Option<Size>,
    seen: Arc<AtomicU64>,
    running: Arc<dyn Running>,
}

impl Allowance {
    pub fn new(most: Option<Size>, running: Arc<dyn Running>) -> Self {
        Self { most, seen: Arc::default(), running }
    }

    /// How many of the bytes just read are within the limit. Past it, the command is killed and the stream ends.
    pub fn admit(&self, count: usize) -> usize {
        let Some(Size(most)) = self.most else { return count };
        let room = most.saturating_sub(self.seen.fetch_add(count as u64, Ordering::Relaxed));
        if self.is_exceeded() {
            self.running.kill();
        }
        count.min(room.try_into().unwrap_or(usize::MAX))
    }

    pub fn is_exceeded(&self) -> bool {
        self.most.is_some_and(|most| self.seen.load(Ordering::Relaxed) > most.0)
    }
}
