//! The owner of a backend on the heap, the count of its users, and the supply of targets for routes.

use super::in_flight::Flights;
use super::route::{CLOSED, GENERATION, Target, USER, VACANT};
use super::{Backend, Link, contain};
use crate::sys::sync::{AcqRel, Acquire, Guarded, Relaxed, Release, const_fn};
use crate::sys::{Route, error::FailureHook};
use alloc::{boxed::Box, sync::Arc};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::{iter, ops::Deref};

/// Makes a [`Backend`] a [`Scheduler`](crate::Scheduler), and gives it a route.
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
        let backend = Arc::new(make(route));
        route.target().extras.prepare(&*backend);
        // SAFETY: a reserved target has no users, and `vacate` gives up this reference.
        unsafe { route.target().open(route.generation(), Arc::into_raw(backend.clone())) };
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
        self.owner.0.target().extras.interest.whole.store(whole.whole());
        self
    }

    #[inline]
    pub(crate) fn direct_link(&self) -> Link<'_> {
        Link::direct(self.owner.0, &*self.backend)
    }
}

impl<B: Backend> Deref for Port<B> {
    type Target = Arc<B>;

    fn deref(&self) -> &Arc<B> {
        &self.backend
    }
}

impl_debug!([B: Backend] Port<B>, |it| (it.owner.0));

/// What a target has only with `alloc`.
pub(super) struct TargetExtras {
    older: Guarded<Option<&'static Target>>,
    pub(super) flights: Flights,
    #[cfg(feature = "std")]
    pub(super) interest: super::interest::TraceFlags,
    #[cfg(feature = "std")]
    pub(super) pending: super::pending::PendingCounts,
}

impl TargetExtras {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                older: Guarded::new(None),
                flights: Flights::new(),
                #[cfg(feature = "std")]
                interest: super::interest::TraceFlags::new(),
                #[cfg(feature = "std")]
                pending: super::pending::PendingCounts::new(),
            }
        }
    }

    /// It comes before `Target::open`, which publishes it.
    pub(super) fn prepare(&self, backend: &impl Backend) {
        self.flights.are_counted.store(!backend.keeps_own_count(), Relaxed);
    }
}

impl Route {
    fn leads_somewhere(self, word: usize) -> bool {
        word & (GENERATION | CLOSED) == self.generation() && word >= USER
    }

    /// Whether its backend existed a moment ago.
    pub(super) fn is_alive(self) -> bool {
        self.leads_somewhere(self.target().word.load(Relaxed))
    }

    /// Calls `f` with the backend, or with `None` if that is gone.
    #[inline(always)]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        self.with_backend_ignoring(0, f)
    }

    /// Like `with_backend`, but it also reaches one whose port is closed.
    pub(crate) fn with_backend_even_if_closed<R>(
        self,
        f: impl FnOnce(&dyn Backend) -> R,
    ) -> Option<R> {
        self.with_backend_ignoring(CLOSED, |backend| backend.map(f))
    }

    #[inline(always)]
    fn with_backend_ignoring<R>(
        self,
        flags: usize,
        f: impl FnOnce(Option<&dyn Backend>) -> R,
    ) -> R {
        let kept = kept::find(self);
        let counted = if kept.is_none() { Use::begin(self, flags) } else { None };
        let backend = kept.or(counted.as_ref().map(Use::backend));
        // SAFETY: a count that outlasts this call keeps the backend alive.
        f(backend.map(|backend| unsafe { backend.as_ref() }))
    }

    /// For a task that has ended with no activation on this route.
    #[cold]
    pub(super) fn tell_cancelled(self) {
        contain(|| _ = self.with_backend_even_if_closed(Backend::cancelled));
    }

    /// Its scheduler's hook, for a backend that runs tasks on that one's behalf.
    pub fn failure_hook(self) -> Option<FailureHook> {
        self.with_backend_even_if_closed(Backend::failure_hook)?
    }
}

/// The backends that this thread is counted as using, so that its wakes need not count again.
#[cfg(feature = "std")]
mod kept {
    use super::{Backend, NonNull, Route, Use};
    use core::cell::Cell;

    #[derive(Clone, Copy)]
    struct Kept {
        route: Route,
        backend: NonNull<dyn Backend>,
        /// On the stack of the `keep_during` that made this.
        outer: *const Option<Kept>,
    }

    crate::sys::sync::local! {
        static KEPT: Cell<Option<Kept>> = Cell::new(None);
    }

    #[inline]
    pub(super) fn find(route: Route) -> Option<NonNull<dyn Backend>> {
        let mut kept = KEPT.with(Cell::get)?;
        while kept.route != route {
            // SAFETY: an entry is reachable only until its `keep_during` returns.
            kept = unsafe { *kept.outer }?;
        }
        Some(kept.backend)
    }

    impl Route {
        /// Keeps the backend's memory while `f` runs, which makes this thread's wakes along the route
        /// cheaper. A backend wraps each worker's loop in it, once for each of its routes.
        pub fn keep_during<R>(self, f: impl FnOnce() -> R) -> R {
            struct Restore(Option<Kept>);
            impl Drop for Restore {
                fn drop(&mut self) {
                    KEPT.with(|kept| kept.set(self.0));
                }
            }
            let Some(counted) = Use::begin(self, 0) else { return f() };
            let restore = Restore(KEPT.with(Cell::get));
            let entry = Kept { route: self, backend: counted.backend(), outer: &restore.0 };
            KEPT.with(|kept| kept.set(Some(entry)));
            f()
        }
    }
}

#[cfg(not(feature = "std"))]
mod kept {
    pub(super) fn find<T>(_: super::Route) -> Option<T> {
        None
    }
}

/// One count on a target. The last one drops the backend.
struct Use(Route);

impl Use {
    fn begin(route: Route, ignored_flags: usize) -> Option<Self> {
        let count = |word: usize| route.leads_somewhere(word & !ignored_flags).then(|| word + USER);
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
            // SAFETY: that was the last count.
            unsafe { vacate(self.0) };
        }
    }
}

/// The newest of all targets. The list only grows; adding to it pairs with reading it.
static NEWEST: AtomicPtr<Target> = AtomicPtr::new(ptr::null_mut());

fn targets() -> impl Iterator<Item = &'static Target> {
    // SAFETY: targets are never freed, and `older` does not change once one is in the list.
    unsafe { iter::successors(NEWEST.load(Acquire).as_ref(), |target| target.extras.older.get()) }
}

/// A route to every backend that exists, and to some that do not.
pub(super) fn routes() -> impl Iterator<Item = Route> {
    targets().map(|target| target.route(target.word.load(Relaxed) & GENERATION))
}

/// # Safety
/// It is called once for each target.
pub(super) unsafe fn list(target: &'static Target) {
    // loom's atomics do not outlive one run of a model, so its targets are not reused.
    if !cfg!(loom) {
        let _ = NEWEST.fetch_update(AcqRel, Acquire, |newest| {
            // SAFETY: the target is ours until the update succeeds; others are never freed.
            unsafe { target.extras.older.replace(newest.as_ref()) };
            Some(ptr::from_ref(target).cast_mut())
        });
    }
}

fn reserve_target() -> Route {
    let reserve = |target: &'static Target| {
        // An activation can outlast its backend, and the next one must not wait for it.
        let take = |word| {
            (word & VACANT != 0 && target.extras.flights.none()).then_some(word & GENERATION)
        };
        let word = target.word.fetch_update(AcqRel, Relaxed, take).ok()?;
        Some(target.route(word & GENERATION))
    };
    targets().find_map(reserve).unwrap_or_else(|| {
        let target: &'static Target = Box::leak(Box::new(Target::new()));
        // SAFETY: it is new.
        unsafe { list(target) };
        target.route(0)
    })
}

/// Drops the backend, and frees its target for the next generation if there is one.
///
/// # Safety
/// The caller has just given up the target's last count.
#[cold]
unsafe fn vacate(route: Route) {
    // SAFETY: with no count left nobody reads it, and `Port::new` made it from an `Arc`.
    let backend = unsafe {
        route.target().backend.replace(None).map(|backend| Arc::from_raw(backend.as_ptr()))
    };
    #[cfg(feature = "std")]
    route.target().extras.interest.reset();
    if route.generation() < GENERATION {
        route.target().word.store((route.generation() + 1) | VACANT, Release);
    }
    contain(|| drop(backend));
}
