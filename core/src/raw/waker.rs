//! A heap task's `Waker`: one reference to it.

use super::{RawTask, Runnable};
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::task::{RawWaker, RawWakerVTable, Waker};

/// A static, so that its address tells our wakers from others.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// # Safety
/// The caller holds a reference to `task` for as long as it uses the waker.
#[inline]
pub(crate) unsafe fn borrowed(task: RawTask) -> ManuallyDrop<Waker> {
    // SAFETY: the vtable's functions expect a task, and this waker is never dropped.
    ManuallyDrop::new(unsafe { Waker::new(task.0.as_ptr().cast(), &VTABLE) })
}

/// Wakes `waker`. If it is a task's and that task must be queued, the caller does so.
#[inline]
pub(super) fn wake_to_runnable(waker: Waker) -> Option<Runnable> {
    if !cfg!(feature = "alloc") || !ptr::eq(waker.vtable(), &VTABLE) {
        super::contain(|| waker.wake());
        return None;
    }
    // SAFETY: the waker is a task's, and we take over its reference.
    unsafe { task(ManuallyDrop::new(waker).data()).wake() }
}

#[inline]
unsafe fn task(data: *const ()) -> RawTask {
    // SAFETY: our wakers hold a task pointer.
    RawTask(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) })
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker holds a reference.
    unsafe { task(data).header().state.add_reference() };
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the waker gives up its reference.
    if let Some(runnable) = unsafe { task(data).wake() } {
        runnable.dispatch();
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the waker holds a reference, and the transition adds the `Runnable`'s.
    unsafe {
        if task(data).header().state.wake_by_ref() {
            Runnable::new(task(data)).dispatch();
        }
    }
}

unsafe fn release(data: *const ()) {
    // SAFETY: the waker gives up its reference.
    unsafe { task(data).release() }
}
