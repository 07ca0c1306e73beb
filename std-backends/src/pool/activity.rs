//! What `run_all` waits for: no task in a queue, and none in a thread's hands.
#![forbid(unsafe_code)]

use super::watchers::Watchers;
use crate::sync::{AcqRel, Acquire, AtomicU64, SeqCst, fence, fence_after_update};
use std::time::Instant;

const ACTIVE: u64 = 1;
/// In the top bits, so that it wraps around by itself.
const ENTRY: u64 = 1 << 32;

/// A thread enters before it takes a task from a queue, and leaves when it runs out of them, so
/// this is not written for each task. One that blocks inside a task stays in.
#[derive(Default)]
pub(super) struct Activity {
    /// Leaving pairs with the loads, so whoever finds it quiet sees what the tasks wrote.
    word: AtomicU64,
    watchers: Watchers,
}

impl Activity {
    pub(super) fn enter(&self) {
        self.word.fetch_add(ENTRY + ACTIVE, AcqRel);
        fence_after_update();
    }

    pub(super) fn leave(&self) {
        if self.word.fetch_sub(ACTIVE, AcqRel) % ENTRY == ACTIVE {
            fence_after_update();
            self.watchers.wake();
        }
    }

    pub(super) fn count(&self) -> usize {
        (self.word.load(Acquire) % ENTRY) as usize
    }

    /// Returns false at the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>, any_queued: impl Fn() -> bool) -> bool {
        self.watchers.wait(deadline, || {
            loop {
                let before = self.word.load(Acquire);
                if !before.is_multiple_of(ENTRY) || any_queued() {
                    return false;
                }
                // A thread enters before it takes a task, so a queue that was just emptied shows as a changed word.
                fence(SeqCst);
                if self.word.load(Acquire) == before {
                    return true;
                }
            }
        })
    }
}
