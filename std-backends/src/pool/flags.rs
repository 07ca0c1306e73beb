//! One word that tells an arena's workers to leave their fastest path. It is read for each task, and rarely
//! written.
#![forbid(unsafe_code)]

use crate::sync::{AcqRel, Acquire, AtomicUsize, fence_after_update};

pub(super) const PAUSED: usize = 1;
pub(super) const CLOSED: usize = 1 << 1;
/// Some thread is waiting for any slot.
pub(super) const ANY_SLOT_WANTED: usize = 1 << 2;
/// Some thread is waiting for one slot in particular.
pub(super) const ONE_SLOT_WANTED: usize = 1 << 3;
/// Tasks may be at any level. It is set before the first such task is queued, and stays.
pub(super) const MULTI_QUEUE: usize = 1 << 4;
/// The same, for tasks that are pinned to a slot.
pub(super) const PINNING: usize = 1 << 5;

/// Each change is followed by a fence, as in `sleep`, and pairs with the loads.
#[derive(Default)]
pub(super) struct AtomicFlags(AtomicUsize);

#[derive(Clone, Copy)]
pub(super) struct Flags(usize);

impl AtomicFlags {
    #[inline]
    pub(super) fn get(&self) -> Flags {
        Flags(self.0.load(Acquire))
    }

    #[inline]
    pub(super) fn has(&self, any_of: usize) -> bool {
        self.get().has(any_of)
    }

    pub(super) fn set(&self, flag: usize, on: bool) {
        if on {
            self.0.fetch_or(flag, AcqRel);
        } else {
            self.0.fetch_and(!flag, AcqRel);
        }
        fence_after_update();
    }
}

impl Flags {
    #[inline]
    pub(super) fn has(self, any_of: usize) -> bool {
        self.0 & any_of != 0
    }
}
