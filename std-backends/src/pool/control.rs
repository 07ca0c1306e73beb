//! One word that tells participants to stop taking tasks. It is read for each task, and rarely
//! written.
#![forbid(unsafe_code)]

use crate::sync::{AcqRel, Acquire, AtomicUsize, fence_after_update};

const PAUSED: usize = 1;
const CLOSED: usize = 1 << 1;
/// Some thread is waiting for a slot.
const CLAIMED: usize = 1 << 2;
/// Tasks may be in any lane. It is set before the first such task is queued, and stays.
const SORTED: usize = 1 << 3;

/// Each change is followed by a fence, as in `idle`, and pairs with the loads.
pub(super) struct Control(AtomicUsize);

#[derive(Clone, Copy)]
pub(super) struct Flags(usize);

impl Control {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline]
    pub(super) fn get(&self) -> Flags {
        Flags(self.0.load(Acquire))
    }

    pub(super) fn set_paused(&self, paused: bool) {
        self.set(PAUSED, paused);
    }

    pub(super) fn set_claimed(&self, claimed: bool) {
        self.set(CLAIMED, claimed);
    }

    pub(super) fn close(&self) {
        self.set(CLOSED, true);
    }

    pub(super) fn sort(&self) {
        self.set(SORTED, true);
    }

    fn set(&self, flag: usize, on: bool) {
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
    pub(super) fn any(self) -> bool {
        self.0 != 0
    }

    #[inline]
    pub(super) fn stops_work(self) -> bool {
        self.0 & !SORTED != 0
    }

    #[inline]
    pub(super) fn is_sorted(self) -> bool {
        self.0 & SORTED != 0
    }

    #[inline]
    pub(super) fn is_paused(self) -> bool {
        self.0 & PAUSED != 0
    }

    #[inline]
    pub(super) fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }

    #[inline]
    pub(super) fn is_claimed(self) -> bool {
        self.0 & CLAIMED != 0
    }
}
