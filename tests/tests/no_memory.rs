//! Running out of memory, with an allocator that refuses on demand.
#![cfg(not(loom))]

use epochal::prelude::*;
use epochal_contract::child::in_child;
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Refuses the first block that is larger than its number. Reporting that may need another.
struct Stingy(AtomicUsize);

// SAFETY: it passes every call on to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Stingy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > self.0.load(SeqCst) {
            self.0.store(usize::MAX, SeqCst);
            return std::ptr::null_mut();
        }
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Stingy = Stingy(AtomicUsize::new(usize::MAX));

#[test]
fn no_memory_for_a_task_is_fatal_and_says_so() {
    const BYTES: usize = 1 << 13;
    let (passed, printed) = in_child(&[], || {
        let (pool, capture) = (PoolScheduler::new(1).unwrap(), [0u8; BYTES]);
        pool.block_on(pool.spawn(async {})).unwrap();
        HEAP.0.store(BYTES, SeqCst);
        let submit = || pool.submit((), move |()| black_box(capture).len());
        // If it only panicked, the child would go on and pass.
        drop(panic::catch_unwind(AssertUnwindSafe(submit)));
    });
    assert!(!passed && printed.contains("aborting") && printed.contains("no memory"), "{printed}");
}
