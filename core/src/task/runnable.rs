//! The queue entry, and one activation.

use super::state::Suspended;
use super::{RawTask, Released, reaper};
use crate::scheduler::{Backend, Flight, Route, context};
use crate::unwind;
use core::fmt;
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::ptr::NonNull;

/// The right to run a task once: what a backend queues. Dropping it cancels the task.
#[must_use = "dropping a Runnable cancels its task"]
pub struct Runnable(RawTask);

// SAFETY: a task's body and result are `Send`, and its header is shared by its own protocol.
unsafe impl Send for Runnable {}
// SAFETY: a shared `Runnable` only reads the location.
unsafe impl Sync for Runnable {}

/// How an activation ended, for a backend that runs the next task itself.
#[derive(Debug)]
#[must_use = "dropping a Runnable cancels its task"]
pub enum Activation {
    /// The task ended. This is one task on the same route that its end released.
    Finished(Option<Runnable>),
    /// The task waits for a wake, or has been given another route, which hears of its end.
    Suspended,
    /// The task was woken while it ran. It should go behind the others.
    Yielded(Runnable),
}

impl Runnable {
    /// # Safety
    /// The caller made `task` `QUEUED`, and gives up a reference to it.
    #[inline]
    pub(super) unsafe fn new(task: RawTask) -> Self {
        Self(task)
    }

    /// Runs the task up to its next suspension or its end, and queues whatever that made ready.
    /// A panic in the task fails the task and does not unwind from here.
    pub fn run(mut self) {
        let _flight = self.take_flight();
        if let Activation::Finished(Some(next)) | Activation::Yielded(next) =
            self.activate_uncounted()
        {
            next.dispatch();
        }
    }

    /// Like [`run`](Self::run), but hands one ready task back instead of queueing it.
    #[inline]
    pub fn activate(mut self) -> Activation {
        let flight = self.take_flight();
        let mut activation = self.activate_uncounted();
        if let (Some(flight), Activation::Finished(Some(next)) | Activation::Yielded(next)) =
            (flight, &mut activation)
        {
            next.put_flight(flight);
        }
        activation
    }

    #[inline(always)]
    fn activate_uncounted(self) -> Activation {
        let here = self.queued_on();
        let task = self.into_task();
        // SAFETY: we hold the `Runnable`'s reference until an arm below gives it up, and `start`
        // makes the body ours.
        unsafe {
            let header = task.header();
            if header.state.start() || !header.resume() {
                return end_cancelled(task, here);
            }
            let mut released = Released::new();
            let poll = || (header.vtable().poll)(task, &mut released);
            if context::in_task(task, header.location, here, poll).is_ready() {
                #[cfg(feature = "alloc")]
                if header.route.load() != here {
                    // It was rerouted meanwhile, so its end counts there and not here.
                    header.tell_route_of_end();
                    task.release();
                    released.dispatch();
                    return Activation::Suspended;
                }
                task.release();
                return Activation::Finished(released.dispatch_all_but_one_for(here));
            }
            header.suspend();
            match header.state.suspend() {
                Suspended::Idle => Activation::Suspended,
                Suspended::Woken if header.route.load() == here => Activation::Yielded(Self(task)),
                Suspended::Woken => {
                    Self(task).dispatch();
                    Activation::Suspended
                }
                Suspended::Cancelled => end_cancelled(task, here),
            }
        }
    }

    /// Where the task was submitted.
    pub fn location(&self) -> &'static Location<'static> {
        // SAFETY: we hold a reference.
        unsafe { self.0.header().location }
    }

    /// Where the task can run.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn domain(&self) -> crate::scheduler::Domain {
        // SAFETY: we hold a reference.
        unsafe { self.0.header().domain.get() }
    }

    /// Where it should stand among the ready tasks.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn priority(&self) -> crate::Priority {
        // SAFETY: we hold a reference.
        unsafe { self.0.priority() }
    }

    /// The route along which it was queued.
    #[inline]
    pub fn route(&self) -> Option<Route> {
        self.queued_on()
    }

    /// One word, for a lock-free queue. [`from_raw`](Self::from_raw) turns it back.
    #[inline]
    pub fn into_raw(self) -> NonNull<()> {
        self.into_task().0.cast()
    }

    /// # Safety
    /// `raw` came from [`into_raw`](Self::into_raw), and is turned back only once.
    #[inline]
    pub unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(RawTask(raw.cast()))
    }

    #[inline]
    pub(super) fn into_task(self) -> RawTask {
        ManuallyDrop::new(self).0
    }

    /// Reads the task's route, and notes it as the place of the coming activation.
    #[inline]
    pub(super) fn address(&mut self) -> Option<Route> {
        // SAFETY: we hold a reference, and `queued_on` is the `Runnable`'s.
        unsafe {
            let route = self.0.header().route.load();
            #[cfg(feature = "alloc")]
            self.0.header().queued_on.replace(route);
            route
        }
    }

    /// Queues the task on its route, or cancels it if that scheduler is gone.
    #[inline]
    pub(super) fn dispatch(mut self) {
        if let Some(route) = self.address() {
            route.with_backend(|backend| self.queue_on(backend));
        }
    }

    #[inline]
    pub(super) fn queue_on(mut self, backend: Option<&dyn Backend>) {
        if let Some(backend) = backend {
            // SAFETY: the caller is using that route's backend.
            if let Some(flight) = self.queued_on().and_then(|route| unsafe { Flight::begin(route) })
            {
                self.put_flight(flight);
            }
            unwind::contain(|| context::without_token(|| backend.queue(self)));
        }
    }
}

/// # Safety
/// The caller holds `task` `RUNNING` and cancelled, and gives up a reference to it.
#[cold]
unsafe fn end_cancelled(task: RawTask, here: Option<Route>) -> Activation {
    // SAFETY: passed on from the caller.
    unsafe {
        let ends_here = task.header().route.load() == here;
        if ends_here {
            task.header().state.end_in_activation();
        }
        reaper::destroy(task);
        if ends_here { Activation::Finished(None) } else { Activation::Suspended }
    }
}

/// # Safety
/// In each block: we hold a reference, and the fields are the `Runnable`'s.
#[cfg(feature = "alloc")]
impl Runnable {
    #[inline]
    fn queued_on(&self) -> Option<Route> {
        // SAFETY: see above.
        unsafe { self.0.header().queued_on.get() }
    }

    #[inline]
    fn put_flight(&mut self, flight: Flight) {
        core::mem::forget(flight);
        // SAFETY: see above.
        unsafe { self.0.header().counted.replace(true) };
    }

    #[inline]
    fn take_flight(&mut self) -> Option<Flight> {
        // SAFETY: see above.
        let counted =
            unsafe { self.0.header().counted.get() && self.0.header().counted.replace(false) };
        counted.then(|| self.queued_on().map(Flight)).flatten()
    }
}

/// With no heap tasks, nothing is rerouted or waits for a scheduler.
#[cfg(not(feature = "alloc"))]
impl Runnable {
    fn queued_on(&self) -> Option<Route> {
        // SAFETY: we hold a reference.
        unsafe { self.0.header().route.load() }
    }

    fn put_flight(&mut self, flight: Flight) {
        match flight {}
    }

    fn take_flight(&mut self) -> Option<Flight> {
        None
    }
}

impl Drop for Runnable {
    fn drop(&mut self) {
        let _flight = self.take_flight();
        // SAFETY: our reference and the body pass to the reaper.
        unsafe {
            self.0.header().state.start_cancelled();
            reaper::destroy(self.0);
        }
    }
}

impl fmt::Debug for Runnable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Runnable({})", self.location())
    }
}
