//! Shares a batch, which lives on its caller's stack, with helpers on other threads.

use crate::backend::Batch;
use crate::pool::{sleep::Spin, watchers::Watchers};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, fatal, fence_after_update};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

/// No more helpers may join.
const SEALED: usize = 1;
const HELPER: usize = 2;

pub(super) struct Job {
    batch: NonNull<Batch<'static>>,
    end: usize,
    /// Each chunk is this fraction of what is left, so the last ones are small enough to even out.
    parts: usize,
    /// Only hands out indices, so Relaxed.
    next: AtomicUsize,
    /// Leaving pairs with the caller's load, so it sees what the items wrote.
    helpers: AtomicUsize,
    caller: Watchers,
}

// SAFETY: a `Batch` is `Sync`, and `helpers` guards the pointer to it.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}
static_assertions::assert_impl_all!(Batch<'static>: Sync);

impl Job {
    /// Gives `start` the lead over these indices, and then blocks until the leader and every helper
    /// have left.
    pub(super) fn share(
        batch: &Batch<'_>,
        indices: Range<usize>,
        parts: usize,
        start: impl FnOnce(Leader),
    ) {
        struct AbortOnUnwind;
        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                fatal(format_args!("a scheduler panicked while others ran its batch"));
            }
        }
        let job = Arc::new(Self {
            batch: NonNull::from(batch).cast(),
            end: indices.end,
            parts,
            next: AtomicUsize::new(indices.start),
            helpers: AtomicUsize::new(HELPER),
            caller: Watchers::default(),
        });
        let guard = AbortOnUnwind;
        start(Leader(Helper(job.clone())));
        let all_left = || job.helpers.load(Acquire) == SEALED;
        if Spin::new().until(|| all_left().then_some(())).is_none() {
            job.caller.wait(None, all_left);
        }
        std::mem::forget(guard);
    }

    pub(super) fn indices_left(&self) -> usize {
        self.end - self.next.load(Relaxed)
    }

    /// Returns `None` once the leader has left.
    pub(super) fn join(self: &Arc<Self>) -> Option<Helper> {
        let join = |helpers| (helpers & SEALED == 0).then_some(helpers + HELPER);
        self.helpers.fetch_update(AcqRel, Relaxed, join).ok().map(|_| Helper(self.clone()))
    }
}

/// The part of the thread that stays until no index is left. Helpers can join until it is dropped.
pub(in crate::pool) struct Leader(pub(super) Helper);

impl Leader {
    pub(super) fn job(&self) -> &Arc<Job> {
        &self.0.0
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.job().helpers.fetch_or(SEALED, AcqRel);
    }
}

/// A thread's part in a batch. The batch's caller waits until it is dropped.
pub(in crate::pool) struct Helper(Arc<Job>);

impl Helper {
    /// Returns false if no index is left.
    pub(super) fn run_chunk(&self) -> bool {
        let job = &*self.0;
        let end = |start: usize| start + ((job.end - start) / job.parts).max(1);
        let take = |start| (start < job.end).then(|| end(start));
        let Ok(start) = job.next.fetch_update(Relaxed, Relaxed, take) else { return false };
        // SAFETY: `share` borrows the batch until every helper has been dropped.
        unsafe { job.batch.as_ref() }.run(start..end(start));
        true
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if self.0.helpers.fetch_sub(HELPER, AcqRel) == HELPER | SEALED {
            fence_after_update();
            self.0.caller.wake();
        }
    }
}
