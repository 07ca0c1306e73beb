//! A count of what threads without a slot have done.
#![forbid(unsafe_code)]

use crate::sync::{Relaxed, unmodelled::AtomicUsize};

/// It orders no other memory, so it is Relaxed.
pub(super) struct OutsideCount {
    /// The thread that made the pool. It usually submits most, and needs no atomic update to count.
    maker: usize,
    by_maker: AtomicUsize,
    by_others: AtomicUsize,
}

/// A number that no other living thread has.
#[inline]
pub(super) fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl OutsideCount {
    pub(super) fn new() -> Self {
        Self { maker: this_thread(), by_maker: AtomicUsize::new(0), by_others: AtomicUsize::new(0) }
    }

    /// Returns the maker's count if it is the caller, and otherwise that of all other threads.
    #[inline]
    pub(super) fn bump(&self) -> usize {
        if this_thread() != self.maker {
            return self.by_others.fetch_add(1, Relaxed).wrapping_add(1);
        }
        let count = self.by_maker.load(Relaxed).wrapping_add(1);
        self.by_maker.store(count, Relaxed);
        count
    }

    pub(super) fn total(&self) -> u64 {
        self.by_maker.load(Relaxed) as u64 + self.by_others.load(Relaxed) as u64
    }
}
