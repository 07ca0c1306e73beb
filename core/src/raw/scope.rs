//! What a scope knows of its tasks: which are alive, how they failed, and which results it may have to destroy.
//!
//! None of it depends on a handle or buffer being dropped, so leaking those is safe.
#![forbid(unsafe_code)]

use super::TaskRef;
use super::{cohort, roster::Roster};
use crate::sys::sync::{AtomicUsize, Relaxed};
use crate::sys::{Error, list::Bag};

/// The results are swept of spent tasks after this many more than survived the last sweep.
const SWEEP_AFTER: usize = if cfg!(loom) { 2 } else { 64 };

pub(crate) struct ScopeState {
    pub(crate) roster: Roster,
    #[cfg(feature = "std")]
    owner: crate::sys::thread_id::ThreadId,
    /// Not zero while its closure runs. Only the owner uses it, so Relaxed.
    is_open: AtomicUsize,
    /// Tasks that ended while they had a handle, and whose results have destructors.
    pub(crate) results: Bag<TaskRef>,
    pub(crate) failures: Bag<Error>,
    /// These two only save work, so they are Relaxed.
    until_sweep: AtomicUsize,
    last_failure: AtomicUsize,
}

impl ScopeState {
    pub(crate) fn new() -> Self {
        Self {
            roster: Roster::new(false),
            #[cfg(feature = "std")]
            owner: crate::sys::thread_id::ThreadId::current(),
            is_open: AtomicUsize::new(1),
            results: Bag::new(),
            failures: Bag::new(),
            until_sweep: AtomicUsize::new(SWEEP_AFTER),
            last_failure: AtomicUsize::new(0),
        }
    }

    pub(crate) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    pub(super) fn is_open_on_this_thread(&self) -> bool {
        #[cfg(feature = "std")]
        if !self.owner.is_current() {
            return false;
        }
        self.is_open.load(Relaxed) != 0
    }

    /// For its owner, once the closure has returned.
    pub(crate) fn close(&self) {
        self.is_open.store(0, Relaxed);
        cohort::release_reserve(self);
    }

    #[cold]
    pub(crate) fn record(&self, error: &Error) {
        // One failure often passes through many tasks. The bag keeps its identity from reuse.
        if self.last_failure.swap(error.identity(), Relaxed) != error.identity() {
            self.failures.add(error.clone());
        }
    }

    pub(crate) fn keep_result(&self, task: TaskRef) {
        self.results.add(task);
        if self.until_sweep.fetch_sub(1, Relaxed) == 1 {
            let is_spent = |task: &TaskRef| {
                let state = task.header().state.load();
                state.is_done() && !state.has_result()
            };
            let kept = self.results.retain(|task| !is_spent(task));
            self.until_sweep.store(kept + SWEEP_AFTER, Relaxed);
        }
    }
}
