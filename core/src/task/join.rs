//! The handle to a task's result.

use super::body::Site;
use super::state::Reason;
use super::{RawTask, TaskRef, TaskState};
use crate::scheduler::{Checkpoint, Route, context};
use crate::{Error, nesting, observe};
use core::fmt;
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
        Self { task: ManuallyDrop::new(TaskRef(task)), result: PhantomData }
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

    /// Panics with `refusal` after cancelling the task, which was never admitted.
    #[cold]
    #[track_caller]
    pub(crate) fn refuse(self, refusal: Error) -> ! {
        self.cancel();
        panic!("{refusal}")
    }

    #[inline]
    pub(crate) fn poll_end(&mut self, cx: &Context<'_>, at: Option<Site>) -> Poll<()> {
        let (task, word) = (self.task.0, self.task.header().state.word());
        // SAFETY: the handle holds a reference, and is the slot's only waiter.
        if unsafe { task.joinable().joiner.arm(word, cx.waker()) } {
            observe::pending::task(task.address(), self.task.location(), at);
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// The result of a task that has ended. A failure does not yet count as received.
    #[inline]
    pub(crate) fn take_result(&mut self) -> Result<T, Error> {
        let task = self.task.0;
        let is_ours = self.task.header().state.claim_result();
        assert!(is_ours, "a join handle was polled after it gave its result");
        observe::joined(task.address());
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
        observe::abandoned::task(handle.0.address(), handle.location());
    }
    // SAFETY: this was the handle of a heap task, and so the slot's only waiter.
    // A result that borrows is dropped at once, or else left to its scope.
    unsafe {
        crate::unwind::contain(|| _ = handle.0.joinable().joiner.disarm(state.word()));
        if state.detach().has_result()
            && (handle.0.joinable().scope.is_none() || !nesting::is_too_deep())
        {
            nesting::run(move || handle.discard_result());
        }
    }
}

impl TaskRef {
    /// Whether the task has ended, and its result has been taken or dropped.
    pub(crate) fn is_spent(&self) -> bool {
        let state = self.header().state.load();
        state.is_done() && !state.has_result()
    }

    /// # Safety
    /// This is a heap task, what its result borrows is still alive, and no other thread borrows
    /// this reference.
    pub(crate) unsafe fn discard_result(&self) {
        // SAFETY: passed on from the caller.
        unsafe { (self.0.heap_vtable().discard_result)(self.0) }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinHandle({}, {:?})", self.task.location(), self.task.state())
    }
}
