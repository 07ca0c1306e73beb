//! What every task starts with, wherever it is stored, and the two pointers to it: one that owns nothing,
//! and one that is counted.

use super::attributes::Stored;
use super::route::AtomicRoute;
use super::state::{Cancellation, Dropped, Reason, State};
use super::{Extension, ReadyTasks, Runnable, reaper, waker};
use crate::sys::list::{Linked, Next};
use crate::sys::sync::{AcqRel, Acquire, AtomicU32, Guarded};
use crate::sys::{Domain, Error, HAS_ALLOC, IfAlloc, Route, Site};
use core::ptr::NonNull;
use core::task::Poll;

#[repr(C)]
pub(crate) struct Header {
    pub(crate) state: State,
    /// Declared inputs whose turn has not come, or `WATCHING`.
    pub(crate) unready: AtomicU32,
    pub(crate) attributes: Stored,
    /// Whether its `Runnable` counts among the tasks in flight on `queued_on`.
    pub(super) counted: IfAlloc<Guarded<bool>>,
    next: Next<Header>,
    /// A pointer, since a heap task's table goes on past this part.
    pub(crate) vtable: NonNull<TaskVTable>,
    /// Where the next wake sends the task.
    pub(crate) route: AtomicRoute,
    /// Where the latest wake sent it, which differs if it has been rerouted since.
    pub(super) queued_on: IfAlloc<Guarded<Option<Route>>>,
    pub(crate) extension: Extension,
    pub(crate) location: Site,
}

#[cfg(all(not(loom), target_pointer_width = "64"))]
static_assertions::assert_eq_size!(Header, [usize; if cfg!(feature = "alloc") { 8 } else { 6 }]);
#[cfg(all(not(feature = "alloc"), target_pointer_width = "32"))]
static_assertions::assert_eq_size!(Header, [usize; 6]);

/// The task is in a backlog, or waits in one gate at a time. A new task is so.
#[cfg(feature = "std")]
const WATCHING: u32 = 0;

/// What the task protocol needs of a task's storage.
pub(crate) struct TaskVTable {
    /// Runs the body. If it ends, releases its buffers and sets `DONE`.
    /// The caller holds `RUNNING`.
    pub(crate) poll: unsafe fn(RawTask, &mut ReadyTasks) -> Poll<()>,
    /// Ends the task in the same way without running it.
    pub(crate) cancel: unsafe fn(RawTask, Reason, &mut ReadyTasks),
    /// Gives up the storage of a task that has ended.
    pub(crate) free: unsafe fn(RawTask),
    /// For a task that is `WATCHING`, when that gate has opened. The caller gives up the inputs' reference.
    #[cfg(feature = "std")]
    pub(crate) watch_next: unsafe fn(RawTask) -> Option<Runnable>,
    /// For a task in a backlog, whose inputs no other thread is using: whether the turn of one has not come.
    #[cfg(feature = "std")]
    pub(crate) is_waiting: unsafe fn(RawTask) -> bool,
    #[cfg(feature = "std")]
    pub(crate) declares_buffers: bool,
}

impl Header {
    #[inline]
    pub(crate) fn new(vtable: NonNull<TaskVTable>, location: Site) -> Self {
        Self {
            state: State::with_handle(),
            unready: AtomicU32::new(0),
            attributes: Stored::new(),
            counted: IfAlloc::new(|| Guarded::new(false)),
            next: Guarded::new(None),
            vtable,
            route: AtomicRoute::unset(),
            queued_on: IfAlloc::new(|| Guarded::new(None)),
            extension: Extension::none(),
            location,
        }
    }

    /// # Safety
    /// Nothing uses the header at `target` meanwhile, except for its state.
    #[inline]
    pub(crate) unsafe fn write_all_but_state(self, target: NonNull<Self>) {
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

    /// Marks a failure of this task as one that the program has yet to receive.
    pub(crate) fn unseen(&self, error: Error) -> Error {
        error.unseen(self.route.load())
    }

    #[cold]
    pub(super) fn tell_withdrawn(&self, _change: isize) {
        #[cfg(feature = "std")]
        if let Some(route) = self.route.load() {
            super::contain(|| _ = route.with_backend(|it| it.map(|it| it.withdrawn(_change))));
        }
    }

    #[inline]
    pub(super) fn vtable(&self) -> &TaskVTable {
        // SAFETY: vtables are constants.
        unsafe { self.vtable.as_ref() }
    }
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
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RawTask(pub(crate) NonNull<Header>);

// SAFETY: a task's body and result are `Send`, and its header is shared by its own protocol.
unsafe impl Send for RawTask {}
// SAFETY: as above.
unsafe impl Sync for RawTask {}

impl RawTask {
    #[inline]
    pub(crate) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller's reference keeps the task alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Gives up the caller's reference.
    #[inline]
    pub(crate) unsafe fn release(self) {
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
    pub(crate) unsafe fn wake(self) -> Option<Runnable> {
        // SAFETY: the reference becomes the `Runnable`'s or is released.
        unsafe {
            if self.header().state.wake() {
                return Some(Runnable::new(self));
            }
            self.release();
        }
        None
    }

    /// For a gate that the task waited in, and that has opened.
    #[inline]
    pub(crate) unsafe fn input_ready(self) -> Option<Runnable> {
        // SAFETY: the inputs' reference lasts at least until now, and so a count is not zero.
        unsafe {
            #[cfg(feature = "std")]
            if self.header().unready.load(Acquire) == WATCHING {
                return (self.header().vtable().watch_next)(self);
            }
            self.count_inputs_ready(1)
        }
    }

    /// Counts `count` inputs as ready. The last ones give up the inputs' reference.
    #[inline]
    pub(crate) unsafe fn count_inputs_ready(self, count: u32) -> Option<Runnable> {
        // SAFETY: the inputs' reference lasts until the last of them is counted.
        unsafe {
            let unready = &self.header().unready;
            // These pair with each other, so the body sees what came before each of its inputs.
            let last = (HAS_ALLOC && unready.load(Acquire) == count)
                || unready.fetch_sub(count, AcqRel) == count;
            if last { self.wake() } else { None }
        }
    }
}

/// A reference to an admitted task. It keeps the task's memory, but not its body or result.
///
/// References are equal if they are to the same task.
#[derive(PartialEq, Eq, Hash)]
pub struct TaskRef(RawTask);

impl TaskRef {
    /// # Safety
    /// The caller gives up a reference to `task`, or never drops the result and keeps its own meanwhile.
    #[inline]
    pub(crate) unsafe fn new(task: RawTask) -> Self {
        Self(task)
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawTask {
        self.0
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: we hold a reference.
        unsafe { self.0.header() }
    }

    pub(crate) fn cancel(&self, reason: Reason) {
        let header = self.header();
        if header.attributes.domain() == Domain::Local {
            // Its destructors must run on its own thread too.
            header.state.cancel_later(reason);
            // SAFETY: we hold a reference.
            unsafe { waker::borrowed(self.0) }.wake_by_ref();
            return;
        }
        self.carry_out(header.state.cancel(reason));
    }

    fn carry_out(&self, cancellation: Cancellation) {
        let header = self.header();
        match cancellation {
            #[cfg(feature = "std")]
            Cancellation::Unchecked => {
                // SAFETY: the task is in a backlog, whose taker waits for `cancel_checked`.
                let is_waiting = unsafe { (header.vtable().is_waiting)(self.0) };
                self.carry_out(header.state.cancel_checked(is_waiting));
            }
            // SAFETY: a successful claim comes with a reference for the reaper.
            Cancellation::Claimed => unsafe { reaper::destroy(self.0) },
            Cancellation::Withdrawn => {
                header.state.settle_route();
                header.tell_withdrawn(1);
            }
            Cancellation::Noted => {}
        }
    }
}

impl Clone for TaskRef {
    fn clone(&self) -> Self {
        self.header().state.add_reference();
        Self(self.0)
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is our reference.
        unsafe { self.0.release() }
    }
}
