//! Routes: one word that leads to a scheduler, owns nothing, and can never dangle.
//!
//! A route points at a `Target`, which is never freed, and carries the target's generation in its
//! low bits. A target is reused with the next generation after its scheduler has gone, and retired
//! when the generations run out, so an old route never reaches a new scheduler.

use super::Backend;
#[cfg(feature = "alloc")]
use crate::sync::{AcqRel, Relaxed};
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Guarded, Release};
use core::fmt;
use core::ptr::{self, NonNull};

pub(super) const GENERATION: usize = if cfg!(feature = "alloc") { 63 } else { 0 };
/// The target is free for a new scheduler.
pub(super) const VACANT: usize = GENERATION + 1;
/// The backend is still there, but only for its failure hook and to count its tasks out.
#[cfg(feature = "alloc")]
pub(super) const CLOSED: usize = VACANT << 1;
pub(super) const USER: usize = VACANT << 2;

#[cfg_attr(feature = "alloc", repr(align(64)))]
pub(super) struct Target {
    /// The generation, two flags, and a count: the port, and each thread that is using the backend.
    /// Its updates pair with each other, and order the accesses to `backend`.
    pub(super) word: AtomicUsize,
    pub(super) backend: Guarded<Option<NonNull<dyn Backend>>>,
    #[cfg(feature = "alloc")]
    pub(super) older: Guarded<Option<&'static Target>>,
    #[cfg(feature = "alloc")]
    pub(super) flights: super::in_flight::Flights,
    #[cfg(feature = "std")]
    pub(super) audience: super::audience::Audience,
}

impl Target {
    crate::sync::const_fn! {
        pub(super) fn new() -> Self {
            Self {
                word: AtomicUsize::new(0),
                backend: Guarded::new(None),
                #[cfg(feature = "alloc")]
                older: Guarded::new(None),
                #[cfg(feature = "alloc")]
                flights: super::in_flight::Flights::new(),
                #[cfg(feature = "std")]
                audience: super::audience::Audience::new(),
            }
        }
    }

    /// Gives the target a backend, and its first count.
    ///
    /// # Safety
    /// It has no users, nobody else opens it, and `backend` stays valid for as long as it has some.
    pub(super) unsafe fn open(
        &self,
        generation: usize,
        backend: *const dyn Backend,
        counts_flights: bool,
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            #[cfg(feature = "alloc")]
            self.flights.are_counted.replace(counts_flights);
            self.backend.replace(NonNull::new(backend.cast_mut()));
        }
        let _ = counts_flights;
        self.word.store(generation + USER, Release);
    }
}

// SAFETY: `word` guards `backend`, which is `Send + Sync`; `older` is set before it is shared.
unsafe impl Sync for Target {}

/// Where a task resumes. A route does not keep its scheduler running: once that is gone, tasks
/// sent along the route are cancelled.
///
/// A route is itself a scheduler, so it also serves where the scheduler's type must be erased.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route(pub(super) NonNull<Target>);

// SAFETY: it is a `&'static Target` with a tag.
unsafe impl Send for Route {}
// SAFETY: as above.
unsafe impl Sync for Route {}

/// A backend that this thread is counted as using, so that its wakes need not count again.
#[cfg(feature = "std")]
#[derive(Clone, Copy)]
struct Kept {
    route: Route,
    backend: NonNull<dyn Backend>,
    /// On the stack of the `keep_during` that made this.
    outer: *const Option<Kept>,
}

#[cfg(feature = "std")]
crate::sync::local! {
    static KEPT: core::cell::Cell<Option<Kept>> = core::cell::Cell::new(None);
}

impl Route {
    pub(super) fn new(target: &'static Target, generation: usize) -> Self {
        Self(NonNull::from(target).map_addr(|addr| addr | generation))
    }

    #[cfg(feature = "alloc")]
    pub(super) fn generation(self) -> usize {
        self.0.addr().get() & GENERATION
    }

    pub(super) fn target(self) -> &'static Target {
        // SAFETY: without its tag it is the address of a target, and those are never freed.
        unsafe { &*self.0.as_ptr().map_addr(|addr| addr & !GENERATION) }
    }

    #[cfg(feature = "alloc")]
    fn leads_somewhere(self, word: usize) -> bool {
        word & (GENERATION | CLOSED) == self.generation() && word >= USER
    }

    #[cfg(all(feature = "alloc", not(feature = "std")))]
    pub(crate) fn is_observed(self) -> bool {
        false
    }

    /// Whether its backend existed a moment ago.
    #[cfg(feature = "std")]
    pub(super) fn is_alive(self) -> bool {
        self.leads_somewhere(self.target().word.load(Relaxed))
    }

    /// Calls `f` with the backend. Without `alloc` it is in a static, and its uses need no count.
    #[cfg(not(feature = "alloc"))]
    #[inline]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        // SAFETY: it was set before any route to it existed, and stays for good.
        f(unsafe { self.target().backend.get().map(|backend| backend.as_ref()) })
    }

    /// Calls `f` with the backend, or with `None` if that is gone.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        #[cfg(feature = "std")]
        let kept = self.kept();
        #[cfg(not(feature = "std"))]
        let kept = None;
        let counted = if kept.is_none() { Use::begin(self) } else { None };
        let backend = kept.or(counted.as_ref().map(Use::backend));
        // SAFETY: a count that outlasts this call keeps the backend alive.
        f(backend.map(|backend| unsafe { backend.as_ref() }))
    }

    /// Like `with_backend`, but it also reaches one whose port is closed.
    #[cfg(feature = "alloc")]
    pub(crate) fn with_backend_even_if_closed<R>(
        self,
        f: impl FnOnce(&dyn Backend) -> R,
    ) -> Option<R> {
        #[cfg(feature = "std")]
        if self.kept().is_some() {
            return self.with_backend(|backend| backend.map(f));
        }
        // SAFETY: the count keeps the backend alive.
        Use::begin_ignoring(CLOSED, self).map(|counted| f(unsafe { counted.backend().as_ref() }))
    }

    #[cfg(feature = "std")]
    #[inline]
    fn kept(self) -> Option<NonNull<dyn Backend>> {
        let mut kept = KEPT.with(core::cell::Cell::get)?;
        while kept.route != self {
            // SAFETY: an entry is reachable only until its `keep_during` returns.
            kept = unsafe { *kept.outer }?;
        }
        Some(kept.backend)
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Its scheduler's hook, for a backend that runs tasks on that one's behalf.
    #[cfg(feature = "alloc")]
    pub fn failure_hook(self) -> Option<crate::FailureHook> {
        self.with_backend_even_if_closed(Backend::failure_hook)?
    }

    /// Keeps the backend's memory while `f` runs, which makes this thread's wakes along the route
    /// cheaper. A backend wraps each worker's loop in it, once for each of its routes.
    #[cfg(feature = "std")]
    pub fn keep_during<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Option<Kept>);
        impl Drop for Restore {
            fn drop(&mut self) {
                KEPT.with(|kept| kept.set(self.0));
            }
        }
        let Some(counted) = Use::begin(self) else { return f() };
        let restore = Restore(KEPT.with(core::cell::Cell::get));
        let entry = Kept { route: self, backend: counted.backend(), outer: &restore.0 };
        KEPT.with(|kept| kept.set(Some(entry)));
        f()
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Route({:p})", self.0)
    }
}

/// One count on a target. The last one drops the backend.
#[cfg(feature = "alloc")]
pub(super) struct Use(pub(super) Route);

#[cfg(feature = "alloc")]
impl Use {
    fn begin(route: Route) -> Option<Self> {
        Self::begin_ignoring(0, route)
    }

    fn begin_ignoring(flags: usize, route: Route) -> Option<Self> {
        let count = |word: usize| route.leads_somewhere(word & !flags).then(|| word + USER);
        route.target().word.fetch_update(Acquire, Relaxed, count).ok().map(|_| Self(route))
    }

    fn backend(&self) -> NonNull<dyn Backend> {
        // SAFETY: nobody writes it while it is counted.
        unsafe { self.0.target().backend.get() }.expect("a counted target has a backend")
    }
}

#[cfg(feature = "alloc")]
impl Drop for Use {
    fn drop(&mut self) {
        if self.0.target().word.fetch_sub(USER, AcqRel) < 2 * USER {
            // SAFETY: that was the last count.
            unsafe { super::port::vacate(self.0) };
        }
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
