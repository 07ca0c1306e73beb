//! Routes: one word that leads to a scheduler, owns nothing, and can never dangle.
//!
//! A route is the address of a `Target`, which is never freed, with the target's generation in its
//! low bits. A target is reused with the next generation after its scheduler has gone, and retired
//! when the generations run out, so an old route never reaches a new scheduler.

use super::{Backend, TargetExtras};
use crate::sys::Route;
use crate::sys::sync::{Acquire, AtomicUsize, Guarded, Release, const_fn};
use core::num::NonZeroUsize;
use core::ops::Deref;
use core::ptr::{self, NonNull};

pub(super) const GENERATION: usize = if cfg!(feature = "alloc") { 63 } else { 0 };
/// The target is free for a new scheduler.
pub(super) const VACANT: usize = GENERATION + 1;
/// The backend is still there, but only to give its failure hook and to hear of its tasks' ends.
pub(super) const CLOSED: usize = VACANT << 1;
pub(super) const USER: usize = VACANT << 2;

#[cfg_attr(feature = "alloc", repr(align(64)))]
pub(super) struct Target {
    /// The generation, two flags, and a count: the port, and each thread that is using the backend.
    /// Its updates pair with each other, and order the accesses to `backend`.
    pub(super) word: AtomicUsize,
    pub(super) backend: Guarded<Option<NonNull<dyn Backend>>>,
    pub(super) extras: TargetExtras,
}

// SAFETY: `word` guards `backend`, which is `Send + Sync`. The extras are atomic, or set before it is shared.
unsafe impl Sync for Target {}

impl Target {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { word: AtomicUsize::new(0), backend: Guarded::new(None), extras: TargetExtras::new() }
        }
    }

    /// Gives the target a backend, and its first count.
    ///
    /// # Safety
    /// It has no users, nobody else opens it, and `backend` stays valid for as long as it has some.
    pub(super) unsafe fn open(&self, generation: usize, backend: *const dyn Backend) {
        // SAFETY: passed on from the caller.
        unsafe { self.backend.replace(NonNull::new(backend.cast_mut())) };
        self.word.store(generation + USER, Release);
    }

    pub(super) fn route(&'static self, generation: usize) -> Route {
        Route(NonNull::from(self).expose_provenance() | generation)
    }
}

impl Route {
    pub(super) fn generation(self) -> usize {
        self.0.get() & GENERATION
    }

    #[inline]
    pub(super) fn target(self) -> &'static Target {
        // SAFETY: only `Target::route` makes routes, and targets are never freed.
        unsafe { &*ptr::with_exposed_provenance(self.0.get() & !GENERATION) }
    }

    /// Calls `f` with the backend. Without `alloc` it is in a static, and its uses need no count.
    #[cfg(not(feature = "alloc"))]
    #[inline(always)]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        // SAFETY: it was set before any route to it existed, and stays for good.
        f(Some(unsafe { self.target().backend.get().unwrap_unchecked().as_ref() }))
    }
}

/// The store pairs with the load, so that whoever gets a route sees its target initialised.
pub(crate) struct AtomicRoute(AtomicUsize);

impl AtomicRoute {
    const_fn! {
        #[inline]
        pub(crate) fn unset() -> Self {
            Self(AtomicUsize::new(0))
        }
    }

    #[inline]
    pub(crate) fn load(&self) -> Option<Route> {
        NonZeroUsize::new(self.0.load(Acquire)).map(Route)
    }

    #[inline]
    pub(crate) fn store(&self, route: impl Into<Option<Route>>) {
        self.0.store(route.into().map_or(0, |route| route.0.get()), Release);
    }
}

/// Gives a route to a [`Backend`] in a static, with no allocator. The backend never goes away.
///
/// It needs an implementation of the `critical-section` crate.
pub struct StaticPort<B> {
    target: Target,
    backend: B,
}

impl<B: Backend> StaticPort<B> {
    const_fn! {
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
            self.target.extras.prepare(&self.backend);
            // A constant cannot point into itself, so the first call does it.
            critical_section::with(|_| {
                if !is_open() {
                    // SAFETY: no route exists yet, and the critical section keeps other callers
                    // out. The first count is never given up.
                    unsafe { self.target.open(0, &raw const self.backend) };
                    #[cfg(feature = "std")]
                    // SAFETY: it is opened once. It is listed so that a deadlock check asks it.
                    unsafe {
                        super::port::list(&self.target)
                    };
                }
            });
        }
        self.target.route(0)
    }
}

impl<B> Deref for StaticPort<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.backend
    }
}

impl_debug!([B] StaticPort<B>, |_| { .. });
