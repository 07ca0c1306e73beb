//! A count of what threads without a slot have done.
#![forbid(unsafe_code)]

use crate::sync::{Relaxed, unmodelled::AtomicUsize};
use std::cell::Cell;

/// It orders no other memory, so it is Relaxed.
pub(super) struct OutsideCount {
    /// The thread that made the pool. It usually submits most, and needs no atomic update to count.
    maker: usize,
    by_maker: AtomicUsize,
    by_others: AtomicUsize,
}

/// Threads are numbered as they first ask.
#[inline]
pub(super) fn thread_number() -> usize {
    use std::sync::atomic::AtomicUsize;
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: Cell<Option<usize>> = const { Cell::new(None) });
    let first_time = || (OWN.set(Some(THREADS.fetch_add(1, Relaxed))), OWN.get()).1;
    OWN.get().or_else(first_time).unwrap_or(0)
}

impl OutsideCount {
    pub(super) fn new() -> Self {
        Self {
            maker: thread_number(),
            by_maker: AtomicUsize::new(0),
            by_others: AtomicUsize::new(0),
        }
    }

    /// Returns the maker's count if it is the caller, and otherwise that of all other threads.
    #[inline]
    pub(super) fn bump(&self) -> usize {
        if thread_number() != self.maker {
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
