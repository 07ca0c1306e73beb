//! Shares a batch, which lives on its caller's stack, with helpers on other threads.

use super::super::watchers::Watchers;
use crate::backend::Batch;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, fatal, fence_after_update};
use std::ptr::NonNull;
use std::sync::Arc;

/// No more helpers may join.
const SEALED: usize = 1;
const HELPER: usize = 2;

pub(super) struct Job {
    batch: NonNull<Batch<'static>>,
    count: usize,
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
    /// Calls `lead`, in which helpers can join, and then blocks until they have left.
    pub(super) fn share(batch: &Batch<'_>, parts: usize, lead: impl FnOnce(&Arc<Self>)) {
        struct AbortOnUnwind;
        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                fatal(format_args!("a PoolScheduler panicked while others ran its batch"));
            }
        }
        let job = Arc::new(Self {
            batch: NonNull::from(batch).cast(),
            count: batch.count(),
            parts,
            next: AtomicUsize::new(0),
            helpers: AtomicUsize::new(0),
            caller: Watchers::new(),
        });
        let guard = AbortOnUnwind;
        lead(&job);
        if job.helpers.fetch_or(SEALED, AcqRel) != 0 {
            let all_left = || job.helpers.load(Acquire) == SEALED;
            if super::super::spin::Spin::new().until(|| all_left().then_some(())).is_none() {
                job.caller.wait(None, all_left);
            }
        }
        std::mem::forget(guard);
    }

    pub(super) fn has_indices(&self) -> bool {
        self.next.load(Relaxed) < self.count
    }

    /// Returns `None` once `lead` has returned.
    pub(super) fn join(self: &Arc<Self>) -> Option<Helper> {
        let join = |helpers| (helpers & SEALED == 0).then_some(helpers + HELPER);
        self.helpers.fetch_update(AcqRel, Relaxed, join).ok().map(|_| Helper(self.clone()))
    }
}

/// A thread's part in a batch. The batch's caller waits until it is dropped.
pub(in super::super) struct Helper(Arc<Job>);

impl Helper {
    /// Returns false if no index is left.
    pub(super) fn run_chunk(&self) -> bool {
        let job = &*self.0;
        let end = |start: usize| start + ((job.count - start) / job.parts).max(1);
        let take = |start| (start < job.count).then(|| end(start));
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
