//! An allocator that counts, for tests of memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct CountingHeap {
    live: AtomicUsize,
    peak: AtomicUsize,
    calls: AtomicUsize,
}

/// What happened to the heap during a call. Bytes are counted from where they stood before it.
#[derive(Debug)]
pub struct Usage {
    pub peak: usize,
    pub kept: usize,
    pub calls: usize,
}

impl CountingHeap {
    pub const fn new() -> Self {
        Self { live: AtomicUsize::new(0), peak: AtomicUsize::new(0), calls: AtomicUsize::new(0) }
    }

    pub fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    pub fn measure(&self, f: impl FnOnce()) -> Usage {
        let (live, calls) = (self.live(), self.calls.load(Relaxed));
        self.peak.store(live, Relaxed);
        f();
        Usage {
            peak: self.peak.load(Relaxed) - live,
            kept: self.live().saturating_sub(live),
            calls: self.calls.load(Relaxed) - calls,
        }
    }
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for CountingHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.calls.fetch_add(1, Relaxed);
        self.peak.fetch_max(self.live.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.live.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(block, layout) }
    }
}
