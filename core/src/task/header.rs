//! What every task starts with, wherever it is stored, and the untyped pointer to it.

use super::state::{Dropped, Reason, State};
use super::{Released, Runnable, reaper};
use crate::scheduler::AtomicRoute;
#[cfg(feature = "alloc")]
use crate::scheduler::{AtomicDomain, Backend, Priority, Route};
use crate::stack::{Linked, Next};
use crate::sync::{AcqRel, Acquire, AtomicU32, Guarded};
use core::panic::Location;
use core::ptr::NonNull;
use core::task::Poll;

#[repr(C)]
pub(crate) struct Header {
    pub(super) state: State,
    /// Declared inputs whose turn has not come.
    pub(super) unready: AtomicU32,
    #[cfg(feature = "alloc")]
    pub(super) domain: AtomicDomain,
    /// Whether its `Runnable` counts among the tasks in flight on `queued_on`.
    #[cfg(feature = "alloc")]
    pub(super) counted: Guarded<bool>,
    /// Set at admission.
    #[cfg(feature = "alloc")]
    pub(super) priority: Guarded<Priority>,
    pub(super) next: Next<Header>,
    /// A pointer, since a heap task's table goes on past this part.
    pub(super) vtable: NonNull<TaskVTable>,
    /// Where the next wake sends the task.
    pub(super) route: AtomicRoute,
    /// Where the latest wake sent it, which differs if it has been rerouted since.
    #[cfg(feature = "alloc")]
    pub(super) queued_on: Guarded<Option<Route>>,
    #[cfg(feature = "alloc")]
    pub(super) enrolment: Guarded<Option<NonNull<super::enrolment::Enrolment>>>,
    pub(super) location: &'static Location<'static>,
}

#[cfg(all(not(loom), target_pointer_width = "64"))]
static_assertions::assert_eq_size!(Header, [usize; if cfg!(feature = "alloc") { 8 } else { 6 }]);
#[cfg(all(not(feature = "alloc"), target_pointer_width = "32"))]
static_assertions::assert_eq_size!(Header, [usize; 6]);

/// The seam between the task protocol and a task's storage.
pub(super) struct TaskVTable {
    /// Runs the body. If it ends, releases its buffers and sets `DONE`.
    /// The caller holds `RUNNING`.
    pub(super) poll: unsafe fn(RawTask, &mut Released) -> Poll<()>,
    /// Ends the task in the same way without running it.
    pub(super) cancel: unsafe fn(RawTask, Reason, &mut Released),
    /// Gives up the storage of a task that has ended.
    pub(super) free: unsafe fn(RawTask),
}

impl Header {
    #[inline]
    pub(super) fn new(vtable: NonNull<TaskVTable>, location: &'static Location<'static>) -> Self {
        Self {
            state: State::with_handle(),
            unready: AtomicU32::new(0),
            #[cfg(feature = "alloc")]
            domain: AtomicDomain::host(),
            #[cfg(feature = "alloc")]
            counted: Guarded::new(false),
            #[cfg(feature = "alloc")]
            priority: Guarded::new(Priority::Normal),
            next: Guarded::new(None),
            vtable,
            route: AtomicRoute::unset(),
            #[cfg(feature = "alloc")]
            queued_on: Guarded::new(None),
            #[cfg(feature = "alloc")]
            enrolment: Guarded::new(None),
            location,
        }
    }

    /// # Safety
    /// Nothing uses the header at `target` meanwhile, except for its state.
    #[inline]
    pub(super) unsafe fn write_all_but_state(self, target: NonNull<Self>) {
        const START: usize = core::mem::offset_of!(Header, unready);
        // SAFETY: the state comes first, and no field has a destructor.
        unsafe {
            let source = NonNull::from(&self).cast::<u8>().add(START);
            target
                .cast::<u8>()
                .add(START)
                .copy_from_nonoverlapping(source, size_of::<Self>() - START);
        }
    }

    /// Whether it is under a token that has been stopped, and may not have reached it yet.
    ///
    /// # Safety
    /// The caller holds the task `RUNNING`.
    #[inline]
    pub(super) unsafe fn is_stopped(&self) -> bool {
        #[cfg(feature = "alloc")]
        // SAFETY: passed on from the caller.
        return unsafe { self.token() }.is_some_and(crate::StopToken::is_stopped);
        #[cfg(not(feature = "alloc"))]
        false
    }

    /// For a task that has ended with no activation on its route.
    #[cfg(feature = "alloc")]
    #[cold]
    pub(super) fn tell_route_of_end(&self) {
        if let Some(route) = self.route.load() {
            crate::unwind::contain(|| _ = route.with_backend_even_if_closed(Backend::cancelled));
        }
    }

    #[inline]
    pub(super) fn vtable(&self) -> &TaskVTable {
        // SAFETY: vtables are constants.
        unsafe { self.vtable.as_ref() }
    }
}

/// A static task has no enrolment.
#[cfg(not(feature = "alloc"))]
impl Header {
    pub(super) unsafe fn resume(&self) -> bool {
        true
    }

    pub(super) unsafe fn suspend(&self) {}

    pub(super) unsafe fn leave(&self) {}
}

impl Linked for Header {
    #[inline]
    fn next(&self) -> &Next<Self> {
        &self.next
    }
}

/// A pointer to a task, which owns nothing.
///
/// # Safety
/// The unsafe methods require that the caller holds a reference to the task. Those that give it
/// up take `self` by value and say so; another thread may free the task before they return.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RawTask(pub(super) NonNull<Header>);

impl RawTask {
    #[inline]
    pub(super) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller's reference keeps the task alive.
        unsafe { self.0.as_ref() }
    }

    #[cfg(feature = "std")]
    pub(crate) unsafe fn domain(self) -> crate::scheduler::Domain {
        // SAFETY: passed on from the caller.
        unsafe { self.header().domain.get() }
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) unsafe fn is_cancelled(self) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.header() }.state.load().cancelled().is_some()
    }

    #[cfg(feature = "alloc")]
    pub(crate) unsafe fn priority(self) -> Priority {
        // SAFETY: passed on from the caller, and it does not change after admission.
        unsafe { self.header().priority.get() }
    }

    /// The caller also holds the task `RUNNING`, and does not end it while it uses the token.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) unsafe fn token<'a>(self) -> Option<&'a crate::StopToken> {
        // SAFETY: passed on from the caller.
        unsafe { self.header().token() }
    }

    /// The caller also holds the task `RUNNING`.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) unsafe fn observed(self) -> Option<crate::observe::Observed> {
        // SAFETY: passed on from the caller.
        unsafe { self.header().observed() }
    }

    #[cfg(feature = "alloc")]
    #[inline]
    pub(super) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Gives up the caller's reference.
    #[inline]
    pub(super) unsafe fn release(self) {
        // SAFETY: each arm does what its outcome allows.
        unsafe {
            match self.header().state.drop_reference() {
                Dropped::Shared => {}
                Dropped::Last => (self.header().vtable().free)(self),
                Dropped::Forgotten => reaper::destroy(self),
            }
        }
    }

    /// Wakes the task, and gives up the caller's reference.
    #[inline]
    pub(super) unsafe fn wake(self) -> Option<Runnable> {
        // SAFETY: the reference becomes the `Runnable`'s or is released.
        unsafe {
            if self.header().state.wake() {
                return Some(Runnable::new(self));
            }
            self.release();
        }
        None
    }

    /// Counts `count` inputs as ready. The last ones give up the inputs' reference.
    #[inline]
    pub(crate) unsafe fn inputs_ready(self, count: u32) -> Option<Runnable> {
        // SAFETY: the inputs' reference lasts until the last of them is counted.
        unsafe {
            let unready = &self.header().unready;
            // These pair with each other, so the body sees what came before each of its inputs.
            let last = unready.load(Acquire) == count || unready.fetch_sub(count, AcqRel) == count;
            if last { self.wake() } else { None }
        }
    }

    pub(super) unsafe fn cancel(self, reason: Reason) {
        // SAFETY: a successful claim comes with a reference for the reaper.
        unsafe {
            // Its destructors must run on its own thread too.
            #[cfg(feature = "alloc")]
            if self.header().domain.get() == crate::scheduler::Domain::Local {
                self.header().state.cancel_later(reason);
                return super::waker::borrowed(self).wake_by_ref();
            }
            if self.header().state.cancel(reason) {
                reaper::destroy(self);
            }
        }
    }
}
