//! Where a wait goes that has no node of its own: for room in a static, or for a turn beyond a static value's `WAITS`.
//!
//! Whatever frees such room wakes all who are parked, and each looks again. No lock is taken for a static task, and nothing
//! spins, so an interrupt can come anywhere. A fence follows both the parking and the change that it waits for, so either
//! the waiter's second look sees the change, or the changer sees the waiter.

use super::{RawTask, Runnable};
use crate::sys::list::{Linked, Next, Stack};
use crate::sys::sync::{AcqRel, AtomicU32, Guarded, const_fn, full_fence};
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::task::{Poll, RawWaker, RawWakerVTable, Waker};

/// It lies just before a static task's header, and outlasts the task.
#[repr(C, align(8))]
pub(crate) struct Berth {
    next: Next<Berth>,
    /// Whoever sets it has the link. Its updates pair with each other.
    is_parked: AtomicU32,
}

impl Berth {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { next: Guarded::new(None), is_parked: AtomicU32::new(0) }
        }
    }
}

impl Linked for Berth {
    fn next(&self) -> &Next<Self> {
        &self.next
    }
}

#[cfg(not(loom))]
static PARKED: Stack<Berth> = Stack::new();
#[cfg(loom)]
loom::lazy_static!(static ref PARKED: Stack<Berth> = Stack::new(););

/// Ready once `look` finds what it wants. Until then `waker` is woken by each `unpark_all`.
pub(crate) fn poll<T>(waker: &Waker, mut look: impl FnMut() -> Option<T>) -> Poll<T> {
    let found = look().or_else(|| {
        park(waker);
        look()
    });
    found.map_or(Poll::Pending, Poll::Ready)
}

/// The caller looks again afterwards.
pub(crate) fn park(waker: &Waker) {
    if ptr::eq(waker.vtable(), &VTABLE) {
        // SAFETY: such a waker's task follows its berth, which lasts for ever. Setting the flag makes the link ours.
        unsafe {
            let berth = NonNull::new_unchecked(waker.data().cast::<Berth>().cast_mut()).sub(1);
            if berth.as_ref().is_parked.swap(1, AcqRel) == 0 {
                PARKED.push(berth);
            }
        }
    } else {
        others::add(waker);
    }
    full_fence();
}

/// Follows a change that a parked wait may be waiting for.
pub(crate) fn unpark_all() {
    full_fence();
    let mut berths = PARKED.take_all().reversed();
    while let Some(berth) = berths.pop() {
        // SAFETY: as in `park`.
        unsafe {
            berth.as_ref().is_parked.swap(0, AcqRel);
            wake(berth.add(1).as_ptr().cast());
        }
    }
    others::wake_all();
}

/// The wakers that are not a static task's.
#[cfg(feature = "alloc")]
mod others {
    use crate::sys::lock::Lock;
    use crate::sys::sync::{AtomicU32, Relaxed};
    use alloc::vec::Vec;
    use core::task::Waker;

    /// The flag spares the lock, and the fences order it.
    type Wakers = (AtomicU32, Lock<Vec<Waker>>);

    #[cfg(not(loom))]
    static WAKERS: Wakers = (AtomicU32::new(0), Lock::new(Vec::new()));
    #[cfg(loom)]
    loom::lazy_static!(static ref WAKERS: Wakers = (AtomicU32::new(0), Lock::new(Vec::new())););

    pub(super) fn add(waker: &Waker) {
        let waker = waker.clone();
        let _spare = WAKERS.1.with(|all| {
            WAKERS.0.store(1, Relaxed);
            match all.iter().any(|other| other.will_wake(&waker)) {
                true => Some(waker),
                false => (all.push(waker), None).1,
            }
        });
    }

    pub(super) fn wake_all() {
        if WAKERS.0.load(Relaxed) != 0 {
            let all = WAKERS.1.with(|all| (WAKERS.0.store(0, Relaxed), core::mem::take(all)).1);
            all.into_iter().for_each(|waker| crate::raw::contain(|| waker.wake()));
        }
    }
}

/// There is nowhere to keep another executor's waker, so its wait is polled.
#[cfg(not(feature = "alloc"))]
mod others {
    pub(super) fn add(waker: &core::task::Waker) {
        waker.wake_by_ref();
    }

    pub(super) fn wake_all() {}
}

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|task| RawWaker::new(task, &VTABLE), wake, wake, |_| ());

/// A static task's waker, which holds no reference.
///
/// # Safety
/// `task` is in a place, and can reach the berth before it.
#[inline(always)]
pub(crate) unsafe fn waker(task: RawTask) -> ManuallyDrop<Waker> {
    // SAFETY: that is what its functions expect.
    ManuallyDrop::new(unsafe { Waker::new(task.0.as_ptr().cast(), &VTABLE) })
}

unsafe fn wake(task: *const ()) {
    // SAFETY: a place's state is always valid, and the transition adds the `Runnable`'s reference.
    unsafe {
        let task = RawTask(NonNull::new_unchecked(task.cast_mut().cast()));
        if (*task.0.as_ptr()).state.wake_uncounted() {
            Runnable::new(task).dispatch();
        }
    }
}
