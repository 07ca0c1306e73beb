//! What a scope knows of its tasks: which are alive, how they failed, and which results it may have to destroy.
//!
//! None of it depends on a handle or buffer being dropped, so leaking those is safe.
#![forbid(unsafe_code)]

use super::TaskRef;
use super::{cohort, roster::Roster};
use crate::sys::sync::{AtomicUsize, Relaxed};
use crate::sys::{Error, list::Bag, lock::Lock};
use alloc::{collections::BTreeMap, vec::Vec};

/// The results are swept of spent tasks once this many have come or gone, and half as many as survived the last sweep.
const SWEEP_AFTER: usize = if cfg!(loom) { 2 } else { 64 };

pub(crate) struct ScopeState {
    pub(crate) roster: Roster,
    #[cfg(feature = "std")]
    owner: crate::sys::thread_id::ThreadId,
    /// Not zero while its closure runs. Only the owner uses it, so Relaxed.
    is_open: AtomicUsize,
    /// Tasks that ended while they had a handle, and whose results have destructors.
    pub(crate) results: Bag<TaskRef>,
    /// By their identity, with their place in the order.
    failures: Lock<BTreeMap<usize, (usize, Error)>>,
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
            failures: Lock::new(BTreeMap::new()),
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
        // One failure often passes through many tasks. The map keeps its identity from reuse.
        if self.last_failure.swap(error.identity(), Relaxed) != error.identity() {
            self.failures.with(|failures| {
                let place = failures.len();
                failures.entry(error.identity()).or_insert_with(|| (place, error.clone()));
            });
        }
    }

    /// Oldest first. Its tasks have ended.
    pub(crate) fn take_failures(&self) -> Vec<Error> {
        if self.last_failure.load(Relaxed) == 0 {
            return Vec::new();
        }
        let by_place = BTreeMap::from_iter(self.failures.with(core::mem::take).into_values());
        by_place.into_values().collect()
    }

    pub(crate) fn keep_result(&self, task: TaskRef) {
        self.results.add(task);
        self.count_towards_sweep();
    }

    /// For each result that comes or goes. Only the scope's closure, its tasks and its end may call this.
    pub(crate) fn count_towards_sweep(&self) {
        if self.until_sweep.fetch_sub(1, Relaxed) == 1 {
            let is_spent = |task: &TaskRef| {
                let state = task.header().state.load();
                state.is_done() && !state.has_result()
            };
            let kept = self.results.retain(|task| !is_spent(task));
            self.until_sweep.store(kept / 2 + SWEEP_AFTER, Relaxed);
        }
    }
}
