//! Shares a batch, which lives on its caller's stack, with helpers on other threads.

use crate::backend::Batch;
use crate::pool::{sleep::Spin, watchers::Watchers};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, fatal, fence_after_update};
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

/// No more helpers may join.
const SEALED: usize = 1;
const HELPER: usize = 2;

const PIECES_PER_SLOT: usize = 2048;

pub(super) struct Job {
    batch: NonNull<Batch<'static>>,
    /// Each helper starts in the next one, so that they meet only near the end.
    stripes: Box<[Stripe]>,
    /// How many indices are claimed at a time. Slow items that are neighbours can spread no further.
    piece: usize,
    /// Whether a helper must look up after each piece.
    is_capped: bool,
    /// Leaving pairs with the caller's load, so it sees what the items wrote.
    helpers: AtomicUsize,
    caller: Watchers,
}

struct Stripe {
    /// Only hands out indices, so Relaxed.
    next: AtomicUsize,
    end: usize,
    /// Keeps the next one off its cache lines. An aligned allocation would cost more than a small batch.
    _gap: [usize; 14],
}

impl Stripe {
    fn left(&self) -> usize {
        self.end - self.next.load(Relaxed)
    }

    #[inline]
    fn claim(&self, most: usize) -> Option<Range<usize>> {
        let end = |start: usize| start + most.min(self.end - start);
        let take = |start| (start < self.end).then(|| end(start));
        self.next.fetch_update(Relaxed, Relaxed, take).ok().map(|start| start..end(start))
    }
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
        (slots, is_capped): (usize, bool),
        start: impl FnOnce(Leader),
    ) {
        struct AbortOnUnwind;
        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                fatal(format_args!("a scheduler panicked while others ran its batch"));
            }
        }
        let (length, stripes) =
            (indices.len(), if is_capped { 1 } else { slots.min(indices.len()) });
        let bound = |stripe: usize| {
            indices.start + stripe * (length / stripes) + stripe.min(length % stripes)
        };
        let stripe =
            |it| Stripe { next: AtomicUsize::new(bound(it)), end: bound(it + 1), _gap: [0; 14] };
        let piece = match slots {
            _ if is_capped => 1,
            1 => length.div_ceil(4),
            _ => {
                length.div_ceil(PIECES_PER_SLOT * slots).max(1 + usize::from(length >= 16 * slots))
            }
        };
        let job = Arc::new(Self {
            batch: NonNull::from(batch).cast(),
            stripes: (0..stripes).map(stripe).collect(),
            piece,
            is_capped,
            helpers: AtomicUsize::new(HELPER),
            caller: Watchers::default(),
        });
        let guard = AbortOnUnwind;
        start(Leader(Helper(job.clone(), Cell::new(0))));
        let all_left = || job.helpers.load(Acquire) == SEALED;
        if Spin::new().until(|| all_left().then_some(())).is_none() {
            job.caller.wait(None, all_left);
        }
        std::mem::forget(guard);
    }

    pub(super) fn indices_left(&self) -> usize {
        self.stripes.iter().map(|stripe| stripe.left()).sum()
    }

    /// Returns `None` once the leader has left.
    pub(super) fn join(self: &Arc<Self>) -> Option<Helper> {
        let join = |helpers| (helpers & SEALED == 0).then_some(helpers + HELPER);
        let others = self.helpers.fetch_update(AcqRel, Relaxed, join).ok()? / HELPER;
        Some(Helper(self.clone(), Cell::new(others)))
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

/// A thread's part in a batch, and the stripe that it is in. The batch's caller waits until it is dropped.
pub(in crate::pool) struct Helper(Arc<Job>, Cell<usize>);

impl Helper {
    /// Runs up to half of a stripe. Returns false if no index is left.
    pub(super) fn run_chunk(&self) -> bool {
        let (job, count) = (&*self.0, self.0.stripes.len());
        let mut numbers = (self.1.get()..).take(count).map(|it| it % count);
        let first = numbers.find_map(|it| Some((it, job.stripes[it].claim(job.piece)?)));
        let Some((number, first)) = first else { return false };
        let stripe = &job.stripes[number];
        self.1.set(number);
        let more = if job.is_capped { 0 } else { stripe.left() / job.piece / 2 };
        let rest = std::iter::from_fn(|| stripe.claim(job.piece)).take(more);
        // SAFETY: `share` borrows the batch until every helper has been dropped.
        unsafe { job.batch.as_ref() }.run_each(std::iter::once(first).chain(rest));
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
