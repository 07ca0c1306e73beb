//! Routes: one word that leads to a scheduler, owns nothing, and can never dangle.
//!
//! A route points at a `Target`, which is never freed, and carries the target's generation in its
//! low bits. A target is reused with the next generation after its scheduler has gone, and retired
//! when the generations run out, so an old route never reaches a new scheduler.

use super::Backend;
use crate::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Guarded, Relaxed, Release};
use core::fmt;
use core::ptr::{self, NonNull};

pub(super) const GENERATION: usize = if cfg!(feature = "alloc") { 63 } else { 0 };
/// The target is free for a new scheduler.
pub(super) const VACANT: usize = GENERATION + 1;
pub(super) const USER: usize = VACANT << 1;

#[cfg_attr(feature = "alloc", repr(align(64)))]
pub(super) struct Target {
    /// The generation, `VACANT`, and a count: the port, and each thread that is using the backend.
    /// Its updates pair with each other, and order the accesses to `backend`.
    pub(super) word: AtomicUsize,
    pub(super) backend: Guarded<Option<NonNull<dyn Backend>>>,
    #[cfg(feature = "alloc")]
    pub(super) older: Guarded<Option<&'static Target>>,
}

// SAFETY: `word` guards `backend`, which is `Send + Sync`; `older` is set before it is shared.
unsafe impl Sync for Target {}

/// Where a task resumes. A route does not keep its scheduler running: once that is gone, tasks
/// sent along the route are cancelled.
///
/// A route is itself a scheduler, so it also serves where the scheduler's type must be erased.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route(NonNull<Target>);

// SAFETY: it is a `&'static Target` with a tag.
unsafe impl Send for Route {}
// SAFETY: as above.
unsafe impl Sync for Route {}

#[cfg(feature = "std")]
crate::sync::local! {
    /// A backend that this thread is counted as using, so that its wakes need not count again.
    static KEPT: core::cell::Cell<Option<(Route, NonNull<dyn Backend>)>> =
        core::cell::Cell::new(None);
}

impl Route {
    #[cfg(feature = "alloc")]
    pub(super) fn new(target: &'static Target, generation: usize) -> Self {
        Self(NonNull::from(target).map_addr(|addr| addr | generation))
    }

    pub(super) fn generation(self) -> usize {
        self.0.addr().get() & GENERATION
    }

    pub(super) fn target(self) -> &'static Target {
        // SAFETY: without its tag it is the address of a target, and those are never freed.
        unsafe { &*self.0.as_ptr().map_addr(|addr| addr & !GENERATION) }
    }

    fn leads_somewhere(self, word: usize) -> bool {
        word & GENERATION == self.generation() && word >= USER
    }

    /// Whether its backend existed a moment ago.
    #[cfg(feature = "std")]
    pub(super) fn is_alive(self) -> bool {
        self.leads_somewhere(self.target().word.load(Relaxed))
    }

    /// Calls `f` with the backend, or with `None` if that is gone.
    #[inline]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        #[cfg(feature = "std")]
        let kept = KEPT.with(core::cell::Cell::get).filter(|(route, _)| *route == self);
        #[cfg(not(feature = "std"))]
        let kept: Option<(Route, _)> = None;
        let counted = if kept.is_none() { Use::begin(self) } else { None };
        let backend = kept.map(|(_, backend)| backend).or(counted.as_ref().map(Use::backend));
        // SAFETY: a count that outlasts this call keeps the backend alive.
        f(backend.map(|backend| unsafe { backend.as_ref() }))
    }

    /// Keeps the backend's memory while `f` runs, which makes this thread's wakes along the route
    /// cheaper. A backend wraps each worker's loop in it.
    #[cfg(feature = "std")]
    pub fn keep_during<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Option<(Route, NonNull<dyn Backend>)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                KEPT.with(|kept| kept.set(self.0));
            }
        }
        let counted = Use::begin(self);
        let entry = counted.as_ref().map(|counted| (self, counted.backend()));
        let _restore = Restore(KEPT.with(|kept| kept.replace(entry)));
        f()
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Route({:p})", self.0)
    }
}

/// One count on a target. The last one drops the backend.
pub(super) struct Use(pub(super) Route);

impl Use {
    fn begin(route: Route) -> Option<Self> {
        let count = |word| route.leads_somewhere(word).then(|| word + USER);
        route.target().word.fetch_update(Acquire, Relaxed, count).ok().map(|_| Self(route))
    }

    fn backend(&self) -> NonNull<dyn Backend> {
        // SAFETY: nobody writes it while it is counted.
        unsafe { self.0.target().backend.get() }.expect("a counted target has a backend")
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        if self.0.target().word.fetch_sub(USER, AcqRel) < 2 * USER {
            #[cfg(feature = "alloc")]
            // SAFETY: that was the last count.
            unsafe {
                super::port::vacate(self.0)
            };
        }
    }
}

/// A route, and its backend too if the scheduler is at hand, which saves counting a use.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    route: Route,
    backend: Option<&'a dyn Backend>,
}

impl<'a> Link<'a> {
    #[cfg(feature = "alloc")]
    #[inline]
    pub(super) fn direct(route: Route, backend: &'a dyn Backend) -> Self {
        Self { route, backend: Some(backend) }
    }

    #[inline]
    pub(crate) fn route(self) -> Route {
        self.route
    }

    #[inline(always)]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        match self.backend {
            Some(backend) => f(Some(backend)),
            None => self.route.with_backend(f),
        }
    }
}

impl From<Route> for Link<'_> {
    #[inline]
    fn from(route: Route) -> Self {
        Self { route, backend: None }
    }
}

impl fmt::Debug for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.route).finish()
    }
}

/// The store pairs with the load, so that whoever gets a route sees its target initialised.
pub(crate) struct AtomicRoute(AtomicPtr<Target>);

impl AtomicRoute {
    #[inline]
    pub(crate) fn unset() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[cfg(all(feature = "std", not(loom)))]
    pub(super) const fn unset_static() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub(crate) fn load(&self) -> Option<Route> {
        NonNull::new(self.0.load(Acquire)).map(Route)
    }

    #[inline]
    pub(crate) fn store(&self, route: impl Into<Option<Route>>) {
        self.0.store(route.into().map_or(ptr::null_mut(), |route| route.0.as_ptr()), Release);
    }
}
