//! The lock of the task tools and of shared writes.
//!
//! Waking a task or dropping its waker can run its destructors, which may come back to the same
//! lock. So both are left until after `with` has returned.
#![forbid(unsafe_code)]

#[cfg(loom)]
use loom::sync::{Mutex, MutexGuard};
#[cfg(not(any(loom, epochal_counts)))]
use std::sync::{Mutex, MutexGuard};
#[cfg(epochal_counts)]
use {super::counted::Mutex, std::sync::MutexGuard};

pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    super::sync::const_fn! {
        pub(crate) fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }
    }

    #[inline]
    #[cfg_attr(epochal_counts, track_caller)]
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        f(&mut self.try_lock().unwrap_or_else(|| self.lock_contended()))
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    #[inline]
    #[cfg_attr(epochal_counts, track_caller)]
    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // Each try would only add states to a model.
        if cfg!(loom) { None } else { self.0.try_lock().ok() }
    }

    /// Backing off lets the holder take the lock many more times while its cache has the lines.
    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        const PAUSES: u32 = 64;
        const TRIES: u32 = 8;
        let try_again = |_| {
            (0..PAUSES).for_each(|_| core::hint::spin_loop());
            self.try_lock()
        };
        // Only a waker's `clone` can panic under it, and that comes before any change.
        let wait = || self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        (0..TRIES).find_map(try_again).unwrap_or_else(wait)
    }
}
