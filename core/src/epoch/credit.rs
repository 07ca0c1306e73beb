//! Holds that a value's chain has taken in advance, so that a read needs no atomic update.
//!
//! A new epoch counts `CREDIT` holds for its chain. The thread that took the write hands them to readers one by one,
//! and leaves the rest to the next write. Any other thread adds a hold of its own.
#![forbid(unsafe_code)]

#[cfg(feature = "std")]
mod counts {
    use crate::sys::sync::{AtomicUsize, Relaxed};
    use crate::sys::thread_id::ThreadId;

    pub(in crate::epoch) const CREDIT: usize = if cfg!(loom) { 2 } else { 1 << 24 };

    pub(in crate::epoch) struct Credit {
        owner: ThreadId,
        /// Never zero, since one is the chain's own. While it is shared only the owner uses it, so Relaxed.
        holds: AtomicUsize,
    }

    impl Credit {
        #[inline(always)]
        pub(in crate::epoch) fn new() -> Self {
            Self { owner: ThreadId::current(), holds: AtomicUsize::new(CREDIT) }
        }

        pub(in crate::epoch) fn none() -> Self {
            Self { holds: AtomicUsize::new(1), ..Self::new() }
        }

        /// Returns whether the caller now has one of the holds.
        #[inline(always)]
        pub(in crate::epoch) fn spend(&self) -> bool {
            let spare = self.owner.is_current().then(|| self.holds.load(Relaxed) - 1);
            spare.filter(|&left| left > 0).map(|left| self.holds.store(left, Relaxed)).is_some()
        }

        #[inline(always)]
        pub(in crate::epoch) fn holds(&mut self) -> usize {
            self.holds.load(Relaxed)
        }
    }
}

/// Threads cannot be told apart, so a chain has only its own hold.
#[cfg(not(feature = "std"))]
mod counts {
    pub(in crate::epoch) const CREDIT: usize = 1;

    pub(in crate::epoch) struct Credit;

    impl Credit {
        pub(in crate::epoch) fn new() -> Self {
            Self
        }

        pub(in crate::epoch) fn none() -> Self {
            Self
        }

        pub(in crate::epoch) fn spend(&self) -> bool {
            false
        }

        pub(in crate::epoch) fn holds(&mut self) -> usize {
            CREDIT
        }
    }
}

pub(super) use counts::{CREDIT, Credit};
