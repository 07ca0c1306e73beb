//! The owner of a backend, and the supply of targets for routes.

use super::route::{CLOSED, GENERATION, Target, Use, VACANT};
use super::{Backend, Link, Route, Scheduler};
use crate::sync::{AcqRel, Relaxed, Release};
use alloc::{boxed::Box, sync::Arc};
use core::ptr::{self};
use core::sync::atomic::{AtomicPtr, Ordering::Acquire};
use core::{fmt, iter, ops::Deref};

/// Makes a [`Backend`] a [`Scheduler`], and gives it a route.
///
/// The backend is dropped once the port is, and no thread is using it or is in
/// [`Route::keep_during`]. From then on, tasks sent along the route are cancelled. So a backend
/// with threads of its own must be told to stop by the port's owner, and not by its own `Drop`.
pub struct Port<B: Backend> {
    owner: Use,
    backend: Arc<B>,
}

impl<B: Backend> Port<B> {
    /// Makes the backend. The route that `make` gets leads to it once `make` has returned.
    pub fn new(make: impl FnOnce(Route) -> B) -> Self {
        let route = reserve_target();
        #[cfg(feature = "std")]
        route.target().audience.reset();
        let backend = Arc::new(make(route));
        let counts_flights = !backend.keeps_own_count();
        // SAFETY: a reserved target has no users, and `vacate` gives up this reference.
        unsafe {
            route.target().open(route.generation(), Arc::into_raw(backend.clone()), counts_flights)
        };
        Self { owner: Use(route), backend }
    }

    /// Makes its route lead nowhere, as dropping it would. Until it is dropped, the backend still gives
    /// its [failure hook](Backend::failure_hook) to the tasks that are left, and hears when one is
    /// [cancelled](Backend::cancelled) or [departs](Backend::departed). Tasks that are admitted through
    /// the port itself still reach the backend.
    ///
    /// It is no method, so that it does not hide a `close` of the backend's.
    pub fn close(this: &Self) {
        this.owner.0.target().word.fetch_or(CLOSED, AcqRel);
    }

    /// Makes this one more way into the scheduler that `whole` leads to, such as into one of its
    /// slots. Reports and traces of that scheduler then cover this port's tasks too.
    #[cfg(feature = "std")]
    pub fn part_of(self, whole: Route) -> Self {
        self.owner.0.target().audience.set_whole(whole.whole());
        self
    }
}

impl<B: Backend> Scheduler for Port<B> {
    #[inline]
    fn link(&self) -> Link<'_> {
        Link::direct(self.owner.0, &*self.backend)
    }
}

impl<B: Backend> Deref for Port<B> {
    type Target = Arc<B>;

    fn deref(&self) -> &Arc<B> {
        &self.backend
    }
}

impl<B: Backend> fmt::Debug for Port<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Port").field(&self.owner.0).finish()
    }
}

/// The newest of all targets. The list only grows; adding to it pairs with reading it.
static NEWEST: AtomicPtr<Target> = AtomicPtr::new(ptr::null_mut());

fn targets() -> impl Iterator<Item = &'static Target> {
    // SAFETY: targets are never freed, and `older` does not change once one is in the list.
    unsafe { iter::successors(NEWEST.load(Acquire).as_ref(), |target| target.older.get()) }
}

/// A route to every backend that exists, and to some that do not.
#[cfg(feature = "std")]
pub(super) fn routes() -> impl Iterator<Item = Route> {
    targets().map(|target| Route::new(target, target.word.load(Relaxed) & GENERATION))
}

/// # Safety
/// It is called once for each target.
pub(super) unsafe fn list(target: &'static Target) {
    // loom's atomics do not outlive one run of a model, so its targets are not reused.
    if !cfg!(loom) {
        let _ = NEWEST.fetch_update(AcqRel, Acquire, |newest| {
            // SAFETY: the target is ours until the update succeeds; others are never freed.
            unsafe { target.older.replace(newest.as_ref()) };
            Some(ptr::from_ref(target).cast_mut())
        });
    }
}

fn reserve_target() -> Route {
    let reserve = |target: &'static Target| {
        // An activation can outlast its backend, and the next one must not wait for it.
        let take =
            |word| (word & VACANT != 0 && target.flights.none()).then_some(word & GENERATION);
        let word = target.word.fetch_update(AcqRel, Relaxed, take).ok()?;
        Some(Route::new(target, word & GENERATION))
    };
    targets().find_map(reserve).unwrap_or_else(|| {
        let target: &'static Target = Box::leak(Box::new(Target::new()));
        // SAFETY: it is new.
        unsafe { list(target) };
        Route::new(target, 0)
    })
}

/// Drops the backend, and frees its target for the next generation if there is one.
///
/// # Safety
/// The caller has just given up the target's last count.
#[cold]
pub(super) unsafe fn vacate(route: Route) {
    // SAFETY: with no count left nobody reads it, and `Port::new` made it from an `Arc`.
    let backend = unsafe {
        route.target().backend.replace(None).map(|backend| Arc::from_raw(backend.as_ptr()))
    };
    if route.generation() < GENERATION {
        route.target().word.store((route.generation() + 1) | VACANT, Release);
    }
    crate::unwind::contain(|| drop(backend));
}
