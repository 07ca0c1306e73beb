//! The owner of a backend that lives in a static.

use super::route::Target;
use super::{Backend, Route};
use crate::sync::Acquire;
use core::{fmt, ops::Deref};

/// Gives a route to a [`Backend`] in a static, with no allocator. The backend never goes away.
///
/// It needs an implementation of the `critical-section` crate.
pub struct StaticPort<B> {
    target: Target,
    backend: B,
}

impl<B: Backend> StaticPort<B> {
    crate::sync::const_fn! {
        /// Wraps the backend.
        pub fn new(backend: B) -> Self {
            Self { target: Target::new(), backend }
        }
    }

    /// The route that leads to the backend. With `alloc`, it is a `Scheduler`.
    pub fn route(&'static self) -> Route {
        // Acquire pairs with the store that opens the target.
        let is_open = || self.target.word.load(Acquire) != 0;
        if !is_open() {
            #[cfg(feature = "alloc")]
            let counts_flights = !self.backend.keeps_own_count();
            #[cfg(not(feature = "alloc"))]
            let counts_flights = false;
            // A constant cannot point into itself, so the first call does it.
            critical_section::with(|_| {
                if !is_open() {
                    // SAFETY: no route exists yet, and the critical section keeps other callers
                    // out. The first count is never given up.
                    unsafe { self.target.open(0, &raw const self.backend, counts_flights) };
                    #[cfg(feature = "std")]
                    // SAFETY: it is opened once. It is listed so that a deadlock check asks it.
                    unsafe {
                        super::port::list(&self.target)
                    };
                }
            });
        }
        Route::new(&self.target, 0)
    }
}

impl<B> Deref for StaticPort<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.backend
    }
}

impl<B> fmt::Debug for StaticPort<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticPort").finish_non_exhaustive()
    }
}
