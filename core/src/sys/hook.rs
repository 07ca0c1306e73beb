//! The failure hook that needs no allocator.

use super::Error;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{mem, ptr};

static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Has `hook` told of failures: a write that was dropped or failed, an empty value, or a task that its backend dropped.
///
/// Without `alloc` it is called as each failure arises, which may be in an interrupt handler. With `alloc` it gets those that
/// the program never received, and that no scheduler's own hook takes.
pub fn set_failure_hook(hook: fn(&Error)) {
    HOOK.store(hook as *mut (), Release);
}

#[inline]
pub(super) fn get() -> Option<fn(&Error)> {
    // SAFETY: it is null or such a function.
    unsafe { mem::transmute::<*mut (), Option<fn(&Error)>>(HOOK.load(Acquire)) }
}
