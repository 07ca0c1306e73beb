//! A number for each thread, which is cheaper to get than `std`'s.
#![forbid(unsafe_code)]

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// They count up from 1, and are never reused.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ThreadId(u64);

super::sync::local! {
    /// Zero until it is first asked for.
    static OWN: Cell<u64> = Cell::new(0);
}

impl ThreadId {
    #[inline(always)]
    pub(crate) fn current() -> Self {
        #[cold]
        fn assign() -> u64 {
            // It guards nothing, so Relaxed.
            static LAST: AtomicU64 = AtomicU64::new(0);
            let id = LAST.fetch_add(1, Relaxed) + 1;
            OWN.with(|own| own.set(id));
            id
        }
        Self(Some(OWN.with(Cell::get)).filter(|&id| id != 0).unwrap_or_else(assign))
    }

    #[inline(always)]
    pub(crate) fn number(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) fn is_current(self) -> bool {
        OWN.with(Cell::get) == self.0
    }
}
