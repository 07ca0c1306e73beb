//! The queue entry, one activation, and lists of entries, which are linked through their tasks so that they
//! never allocate.

use super::state::{Reason, Suspended};
use super::{Backend, Flight, Header, RawTask, ReadyTasks, contain, context, reaper};
use crate::sys::list::{List, Stack};
use crate::sys::sync::const_fn;
use crate::sys::{HAS_ALLOC, Route, Site};
use core::mem::{self, ManuallyDrop};
use core::ptr::NonNull;

/// The right to run a task once: what a backend queues. Dropping it cancels the task.
#[must_use = "dropping a Runnable cancels its task"]
pub struct Runnable(RawTask);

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
    pub(crate) unsafe fn new(task: RawTask) -> Self {
        Self(task)
    }

    /// Runs the task up to its next suspension or its end, and queues whatever that made ready.
    /// A panic in the task fails the task and does not unwind from here.
    pub fn run(mut self) {
        if !HAS_ALLOC {
            return self.run_static();
        }
        let _flight = self.take_flight();
        if let Activation::Finished(Some(next)) | Activation::Yielded(next) =
            self.activate_uncounted()
        {
            next.dispatch();
        }
    }

    /// Without `alloc` no task is counted, rerouted or cancelled while it runs.
    #[inline(always)]
    fn run_static(self) {
        let (task, mut ready) = (self.into_task(), ReadyTasks::new());
        // SAFETY: `start_static` makes the body ours, and our reference is given up once.
        unsafe {
            task.header().state.start_static();
            if (task.header().vtable().poll)(task, &mut ready).is_pending()
                && task.header().state.suspend_static()
            {
                return Self(task).dispatch_inline();
            }
            task.release();
        }
        ready.dispatch();
    }

    /// Like [`run`](Self::run), but hands one ready task back instead of queueing it.
    // Left to itself, the compiler makes this a call once a backend has two uses of it.
    #[inline(always)]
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
        let here = self.route();
        let task = self.into_task();
        // SAFETY: we hold the `Runnable`'s reference until an arm below gives it up, and `start`
        // makes the body ours.
        unsafe {
            let header = task.header();
            if header.state.start() || !header.extension.resume(header) {
                return end_cancelled(task, here);
            }
            let mut ready = ReadyTasks::new();
            let poll = || (header.vtable().poll)(task, &mut ready);
            if context::in_task(task, here, poll).is_ready() {
                header.state.settle_route();
                if cfg!(feature = "alloc") && header.route.load() != here {
                    // It was rerouted meanwhile, so its end counts there and not here.
                    header.route.load().into_iter().for_each(Route::tell_cancelled);
                    task.release();
                    ready.dispatch();
                    return Activation::Suspended;
                }
                task.release();
                return Activation::Finished(ready.dispatch_all_but_one_for(here));
            }
            header.extension.suspend();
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

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: we hold a reference.
        unsafe { self.0.header() }
    }

    /// Where the task was submitted.
    pub fn location(&self) -> Site {
        self.header().location
    }

    /// The address of the scope that it belongs to.
    #[cfg(feature = "std")]
    pub(super) fn scope(&self) -> Option<usize> {
        // SAFETY: we are its `Runnable`.
        unsafe { self.header().extension.scope() }.map(super::ScopeState::address)
    }

    /// Where the task can run.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn domain(&self) -> crate::sys::Domain {
        self.header().attributes.domain()
    }

    /// Where it should stand among the ready tasks.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn priority(&self) -> super::Priority {
        self.header().attributes.priority()
    }

    /// Whether it is the runtime's own, and only lends a worker to a join or a repeated graph.
    #[cfg(feature = "std")]
    pub fn is_helper(&self) -> bool {
        self.header().attributes.is_hidden()
    }

    /// The route along which it was queued.
    #[inline]
    pub fn route(&self) -> Option<Route> {
        let header = self.header();
        // SAFETY: the field is the `Runnable`'s. Without it, no task is ever rerouted.
        header.queued_on.get().map_or_else(|| header.route.load(), |it| unsafe { it.get() })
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
    fn into_task(self) -> RawTask {
        ManuallyDrop::new(self).0
    }

    /// Returns the task, to be run without being queued, if its route leads `here`. Otherwise queues it. A bound task is always
    /// queued, since the caller may be on any thread.
    #[inline(always)]
    pub(super) fn unless_bound_elsewhere(mut self, here: Option<Route>) -> Option<Self> {
        if self.destination() == here && !self.header().attributes.is_bound() {
            self.set_route(here);
            return Some(self);
        }
        self.dispatch();
        None
    }

    /// Where the task's next wake would send it.
    #[inline]
    fn destination(&self) -> Option<Route> {
        self.header().route.load()
    }

    /// Notes the place of the coming activation.
    #[inline]
    fn set_route(&mut self, route: Option<Route>) {
        // SAFETY: the field is the `Runnable`'s.
        self.header().queued_on.get().map(|queued_on| unsafe { queued_on.replace(route) });
    }

    /// Queues the task on its route, or cancels it if that scheduler is gone.
    #[inline]
    pub(crate) fn dispatch(self) {
        self.dispatch_inline();
    }

    #[inline(always)]
    pub(super) fn dispatch_inline(self) {
        if let Some(route) = self.destination() {
            route.with_backend(|backend| self.queue_on(route, backend));
        } else if !HAS_ALLOC {
            // A static task always has a route. This keeps the code that cancels one out of the program.
            mem::forget(self);
        }
    }

    /// `backend` is that of `route`.
    #[inline]
    pub(crate) fn queue_on(mut self, route: Route, backend: Option<&dyn Backend>) {
        if let Some(backend) = backend {
            self.set_route(Some(route));
            if let Some(flight) = Flight::begin(route) {
                self.put_flight(flight);
            }
            contain(|| context::without_token(|| backend.queue(self)));
        }
    }

    #[inline]
    fn put_flight(&mut self, flight: Flight) {
        let _ = ManuallyDrop::new(flight);
        // SAFETY: the field is the `Runnable`'s.
        self.header().counted.get().map(|counted| unsafe { counted.replace(true) });
    }

    #[inline]
    fn take_flight(&mut self) -> Option<Flight> {
        let counted = self.header().counted.get()?;
        // SAFETY: the field is the `Runnable`'s.
        unsafe { counted.get() && counted.replace(false) }.then(|| self.route().map(Flight))?
    }
}

/// # Safety
/// The caller holds `task` `RUNNING` and cancelled, and gives up a reference to it.
#[cold]
unsafe fn end_cancelled(task: RawTask, here: Option<Route>) -> Activation {
    // SAFETY: passed on from the caller.
    unsafe {
        // Its token may have been stopped without marking it yet, and only a mark keeps a reroute out.
        task.header().state.cancel_later(Reason::Requested);
        task.header().state.settle_route();
        let ends_here = task.header().route.load() == here;
        if ends_here {
            task.header().state.end_in_activation();
        }
        reaper::destroy(task);
        if ends_here { Activation::Finished(None) } else { Activation::Suspended }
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

impl_debug!([] Runnable, |it| (format_args!("{}", it.location())));

/// A last-in, first-out list of tasks. Iterating pops them; dropping it cancels the rest.
#[derive(Default)]
pub struct TaskList(List<Header>);

// SAFETY: it owns `Runnable`s, which are `Send`.
unsafe impl Send for TaskList {}

impl TaskList {
    /// Whether it holds no task.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.head().is_none()
    }

    /// Adds a task at the front.
    #[inline]
    pub fn push(&mut self, task: Runnable) {
        // SAFETY: a `Runnable` keeps its task alive and owns the link.
        unsafe { self.0.push(task.into_task().0) }
    }

    /// The same tasks in the opposite order.
    #[inline]
    pub fn reversed(self) -> Self {
        Self(self.into_list().reversed())
    }

    #[inline(always)]
    fn into_list(self) -> List<Header> {
        mem::take(&mut ManuallyDrop::new(self).0)
    }
}

impl Iterator for TaskList {
    type Item = Runnable;

    #[inline]
    fn next(&mut self) -> Option<Runnable> {
        // SAFETY: each node went in as a `Runnable`.
        self.0.pop().map(|header| unsafe { Runnable::new(RawTask(header)) })
    }
}

impl Drop for TaskList {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

/// A lock-free list of tasks that any thread can add to or empty. Dropping it cancels them.
pub struct TaskStack(Stack<Header>);

impl TaskStack {
    const_fn! {
        /// An empty stack.
        pub fn new() -> Self {
            Self(Stack::new())
        }
    }

    /// Whether it held no task a moment ago. This orders no other memory.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a task at the front.
    #[inline(always)]
    pub fn push(&self, task: Runnable) {
        // SAFETY: a `Runnable` keeps its task alive and owns the link.
        unsafe { self.0.push(task.into_task().0) }
    }

    /// Adds the tasks at the front, in their order. It takes constant time on an empty stack.
    #[inline]
    pub fn push_all(&self, tasks: TaskList) {
        self.0.push_all(tasks.into_list());
    }

    /// Takes every task, the last one pushed first.
    #[inline(always)]
    pub fn take_all(&self) -> TaskList {
        TaskList(self.0.take_all())
    }
}

impl Default for TaskStack {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TaskStack {
    fn drop(&mut self) {
        drop(self.take_all());
    }
}

impl_debug!([] TaskList, |_| { .. });
impl_debug!([] TaskStack, |_| { .. });
