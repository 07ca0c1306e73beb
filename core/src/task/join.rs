//! The handle to a task's result.

use crate::raw::{Checkpoint, RawTask, Reason, TaskRef, contain, context, observe};
use crate::sys::{Error, Route, Site, TaskState, nesting};
use crate::trace::{Awaited, Event};
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::panic::Location;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

/// Awaits a task's result, or the panic, error or cancellation that ended it.
///
/// Dropping the handle detaches the task, which still runs.
pub struct JoinHandle<T> {
    pub(super) task: ManuallyDrop<TaskRef>,
    result: PhantomData<T>,
}

// SAFETY: a shared handle gives no access to the result.
unsafe impl<T: Send> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// # Safety
    /// `task` is a heap task whose output is `T`, and the caller gives up its handle's reference.
    #[inline]
    pub(super) unsafe fn new(task: RawTask) -> Self {
        // SAFETY: passed on from the caller.
        Self { task: ManuallyDrop::new(unsafe { TaskRef::new(task) }), result: PhantomData }
    }

    /// Cancels the task: at once if it is waiting, before it starts if it is queued, and at its
    /// next suspension if it is running. The values that it was to write fail.
    pub fn cancel(&self) {
        self.task.cancel(Reason::Requested);
    }

    pub(crate) fn cancel_as_loser(&self) {
        self.task.cancel(Reason::Lost);
    }

    /// Whether the task has ended, so that awaiting the handle would not wait.
    pub fn is_finished(&self) -> bool {
        self.task.state() == TaskState::Finished
    }

    /// Makes the task resume on `route`, from its next wake on.
    ///
    /// # Errors
    /// [`Refused`](crate::ErrorKind::Refused) if that scheduler is gone or cannot run this task.
    /// The task keeps its route.
    pub fn reroute(&self, route: Route) -> Result<(), Error> {
        self.task.reroute(route)
    }

    #[inline]
    pub(crate) fn poll_end(&mut self, cx: &Context<'_>, at: Option<Site>) -> Poll<()> {
        let (task, word) = (self.task.raw(), self.task.header().state.word());
        // SAFETY: the handle holds a reference, and is the slot's only waiter.
        if unsafe { task.heap_header().joiner.arm(word, cx.waker()) } {
            observe::note(|| {
                Event::Awaits(Awaited::Task(task.address(), self.task.location()), at)
            });
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// The result of a task that has ended. A failure does not yet count as received.
    #[inline]
    pub(crate) fn take_result(&mut self) -> Result<T, Error> {
        let task = self.task.raw();
        let is_ours = self.task.header().state.claim_result();
        assert!(is_ours, "a join handle was polled after it gave its result");
        observe::note(|| Event::Joined(task.address()));
        // SAFETY: the claim makes the result ours, and `new` vouches for its type.
        unsafe { task.0.byte_add(task.heap_vtable().result_offset).cast().read() }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Error>;

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.poll_end(cx, Some(Location::caller())));
        // The checkpoint's one bit is in the task, to keep the handle a single word.
        if Checkpoint::default().is_due(cx) && self.task.header().state.note_handle_yielded() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let result = self.take_result();
        if let Err(error) = &result {
            context::deliver(error.clone());
        }
        Poll::Ready(result)
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.task.header().state.try_detach() {
            // SAFETY: the handle is not used again.
            detach(unsafe { ManuallyDrop::take(&mut self.task) });
        }
    }
}

fn detach(handle: TaskRef) {
    let state = &handle.header().state;
    if !state.load().is_done() {
        observe::note(|| Event::Abandons(Awaited::Task(handle.raw().address(), handle.location())));
    }
    // SAFETY: this was the handle of a heap task, and so the slot's only waiter.
    // A result that borrows is dropped at once, or else left to its scope.
    unsafe {
        contain(|| _ = handle.raw().heap_header().joiner.disarm(state.word()));
        if state.detach().has_result()
            && (!handle.header().attributes.is_scoped() || !nesting::is_too_deep())
        {
            nesting::run(move || handle.discard_result());
        }
    }
}

impl TaskRef {
    /// # Safety
    /// This is a heap task, what its result borrows is still alive, and no other thread borrows
    /// this reference.
    pub(crate) unsafe fn discard_result(&self) {
        // SAFETY: passed on from the caller.
        unsafe { (self.raw().heap_vtable().discard_result)(self.raw()) }
    }
}

impl_debug!([T] JoinHandle<T>, |it| (format_args!("{}", it.task.location()), it.task.state()));
