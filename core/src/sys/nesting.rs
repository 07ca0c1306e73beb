//! Bounds the stack when a value or a result owns another, a million times over.
//!
//! Past a certain depth, a destructor waits in a list until the one that reached it has returned.
#![forbid(unsafe_code)]

use alloc::{boxed::Box, collections::VecDeque};
use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;

const DEEPEST: u32 = 32;

type Deferred = VecDeque<Box<dyn FnOnce()>>;

super::sync::local! {
    static DEPTH: Cell<u32> = Cell::new(0);
    /// It has no destructor, so that it still works in those of other thread-locals.
    static DEFERRED: ManuallyDrop<RefCell<Deferred>> = ManuallyDrop::new(RefCell::new(VecDeque::new()));
}

/// Whether `run` would put its work off.
#[inline]
pub(crate) fn is_too_deep() -> bool {
    DEPTH.with(Cell::get) >= DEEPEST
}

/// `destroy` does not unwind.
#[inline]
pub(crate) fn run(destroy: impl FnOnce() + 'static) {
    if is_too_deep() {
        return DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Box::new(destroy)));
    }
    let outer = DEPTH.with(|depth| depth.replace(depth.get() + 1));
    destroy();
    if is_too_deep() {
        work_off();
    }
    DEPTH.with(|depth| depth.set(outer));
}

#[cold]
fn work_off() {
    while let Some(destroy) = DEFERRED.with(|deferred| deferred.borrow_mut().pop_front()) {
        destroy();
    }
    DEFERRED.with(|deferred| deferred.take());
}

/// Runs `wait` as if nothing were being destroyed. A destructor that waits may be waiting for one
/// in the list.
pub(crate) fn suspended<R>(wait: impl FnOnce() -> R) -> R {
    struct Resume(u32);
    impl Drop for Resume {
        fn drop(&mut self) {
            DEPTH.with(|depth| depth.set(self.0));
        }
    }
    if is_too_deep() {
        work_off();
    }
    let _resume = Resume(DEPTH.with(Cell::take));
    wait()
}
