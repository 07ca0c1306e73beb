//! Atomics, locks and threads, swapped for loom's under `--cfg loom` so that the models check the
//! code that ships. `--cfg epochal_counts` swaps in the core's counting ones.
#![forbid(unsafe_code)]

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(loom)]
use loom as system;
#[cfg(not(loom))]
use std as system;

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
#[cfg(not(epochal_counts))]
pub(crate) use system::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize},
};
pub(crate) use system::sync::{MutexGuard, atomic::fence};
#[cfg(epochal_counts)]
pub(crate) use unmodelled::{
    AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Mutex, in_search, receive_wake, send_wake,
};

#[cfg(epochal_counts)]
pub(crate) use epochal_core::counted as unmodelled;
/// For hints and statistics, which would only add states to a model.
#[cfg(not(epochal_counts))]
pub(crate) use std::sync::atomic as unmodelled;

/// Marks one search for work, for the counts.
#[cfg(not(epochal_counts))]
#[inline(always)]
pub(crate) fn in_search<R>(search: impl FnOnce() -> R) -> R {
    search()
}

pub(crate) use system::thread;

#[cfg(loom)]
pub(crate) use loom::cell::UnsafeCell;

/// `std`'s cell with loom's methods.
#[cfg(not(loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
        f(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
        f(self.0.get())
    }
}

/// A `SeqCst` fence straight after an atomic read-modify-write. On x86 that instruction is a full
/// barrier already, and a second one would cost as much again.
#[inline(always)]
pub(crate) fn fence_after_update() {
    if cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(loom))) {
        std::sync::atomic::compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// No code of the user's runs under these locks, so none is ever poisoned.
#[cfg(not(loom))]
#[cfg_attr(epochal_counts, track_caller)]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under the scheduler's locks")
}

/// loom's own `lock` fails if the thread is unparked while it waits.
#[cfg(loom)]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    loop {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(_) => thread::yield_now(),
        }
    }
}

/// For the locks that loom does not model. Whatever can panic under one comes before any change.
pub(crate) fn lock_std<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(not(loom))]
pub(crate) use std::thread::park_timeout;

/// Under loom no time passes, so a model that needs a timeout to finish fails as a deadlock.
#[cfg(loom)]
pub(crate) fn park_timeout(_: std::time::Duration) {
    thread::park();
}

/// For users' code that has no caller to fail. The panic hook has printed the panic.
pub(crate) fn ignore_panic(f: impl FnOnce()) {
    let outcome = catch_unwind(AssertUnwindSafe(f));
    // A payload's destructor may panic too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(outcome))));
}

/// Ends the process, for a failure of a scheduler itself. It does so even if printing panics.
#[cold]
pub(crate) fn fatal(message: std::fmt::Arguments<'_>) -> ! {
    ignore_panic(|| _ = writeln!(std::io::stderr(), "epochal: aborting: {message}"));
    std::process::abort()
}
