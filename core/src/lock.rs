//! The lock of the task tools and of shared writes: a mutex, or without `std` a critical section.
//!
//! Waking a task or dropping its waker can run its destructors, which may come back to the same
//! lock. So both are left until after `with` has returned.
#![forbid(unsafe_code)]

#[cfg(all(feature = "std", not(loom)))]
pub(crate) struct Lock<T>(std::sync::Mutex<T>);

#[cfg(all(feature = "std", not(loom)))]
impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        f(&mut self.0.try_lock().unwrap_or_else(|_| self.lock_later()))
    }

    /// Staying away lets the holder take it many more times while its cache has the lines.
    #[cold]
    fn lock_later(&self) -> std::sync::MutexGuard<'_, T> {
        const PAUSES: u32 = 64;
        const TRIES: u32 = 8;
        let try_again = |_| {
            (0..PAUSES).for_each(|_| core::hint::spin_loop());
            self.0.try_lock().ok()
        };
        // Only a waker's `clone` can panic under it, and that comes before any change.
        let wait = || self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        (0..TRIES).find_map(try_again).unwrap_or_else(wait)
    }
}

#[cfg(loom)]
pub(crate) struct Lock<T>(loom::sync::Mutex<T>);

#[cfg(loom)]
impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        f(&mut self.0.lock().expect("the model has failed"))
    }
}

#[cfg(not(feature = "std"))]
pub(crate) struct Lock<T>(critical_section::Mutex<core::cell::RefCell<T>>);

#[cfg(not(feature = "std"))]
impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(critical_section::Mutex::new(value.into()))
    }

    #[inline]
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|section| f(&mut self.0.borrow_ref_mut(section)))
    }
}
