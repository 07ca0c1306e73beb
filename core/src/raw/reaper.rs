//! Destroys cancelled tasks in a loop.
//!
//! Destroying one body can cancel the next task, a million times over. So a task that is cancelled
//! while another is being destroyed joins a list, which the outermost call works off.

use super::{Header, RawTask, ReadyTasks, Reason, context};
use crate::sys::Route;

/// # Safety
/// The caller holds `task` `RUNNING` and cancelled, and gives up a reference to it.
unsafe fn destroy_now(task: RawTask) {
    ReadyTasks::dispatch_after(|ready| {
        // SAFETY: passed on from the caller.
        unsafe {
            let header = task.header();
            header.state.settle_route();
            header.state.end_withdrawal().then(|| header.tell_withdrawn(-1));
            let state = header.state.load();
            let reason = state.cancelled().unwrap_or(Reason::Requested);
            let cancel = || (header.vtable().cancel)(task, reason, ready);
            context::in_task(task, header.route.load(), cancel);
            if !state.ends_in_activation() {
                header.route.load().into_iter().for_each(Route::tell_cancelled);
            }
            task.release();
        }
    });
}

/// A cancellation that waits for other threads to stop using the task's inputs. Dropping it ends the task.
pub(crate) struct Postponed(RawTask);

impl Postponed {
    /// # Safety
    /// The caller is the task's `cancel`, and returns without touching the task again.
    pub(crate) unsafe fn new(task: RawTask) -> Self {
        // SAFETY: the caller holds a reference, and passes `RUNNING` to us.
        let state = &unsafe { task.header() }.state;
        state.add_reference();
        // Its backend hears of its end from the first attempt.
        state.end_in_activation();
        Self(task)
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        // SAFETY: we hold it `RUNNING` and cancelled, and this is our reference.
        unsafe { destroy(self.0) }
    }
}

#[cfg(feature = "std")]
mod list {
    use super::{Header, RawTask, destroy_now};
    use crate::sys::list::List;
    use core::cell::Cell;

    crate::sys::sync::local! {
        /// `Some` while this thread is destroying a task.
        static PENDING: Cell<Option<List<Header>>> = Cell::new(None);
    }

    /// # Safety
    /// As for `destroy_now`.
    #[cold]
    pub(crate) unsafe fn destroy(task: RawTask) {
        let outer = PENDING.with(Cell::take);
        let outermost = outer.is_none();
        let mut pending = outer.unwrap_or_default();
        // SAFETY: `RUNNING` makes the link ours, and the reference keeps the task alive.
        unsafe { pending.push(task.0) };
        if outermost { work_off(pending) } else { PENDING.with(|cell| cell.set(Some(pending))) }
    }

    fn work_off(mut pending: List<Header>) {
        while let Some(header) = pending.pop() {
            PENDING.with(|cell| cell.set(Some(pending)));
            // SAFETY: only `destroy` adds to the list.
            unsafe { destroy_now(RawTask(header)) };
            pending = PENDING.with(Cell::take).unwrap_or_default();
        }
    }

    /// Destroys the tasks that `cancel` cancels only once it has returned, since a destructor of one
    /// may wait for another. It does not unwind.
    pub(crate) fn together(cancel: impl FnOnce()) {
        let outer = PENDING.with(Cell::take);
        let outermost = outer.is_none();
        PENDING.with(|cell| cell.set(Some(outer.unwrap_or_default())));
        crate::raw::contain(cancel);
        if outermost {
            work_off(PENDING.with(Cell::take).unwrap_or_default().reversed());
        }
    }

    /// Runs `wait` as if no task were being destroyed. A destructor that waits may be waiting for
    /// one of the tasks in the list.
    pub(crate) fn suspended<R>(wait: impl FnOnce() -> R) -> R {
        struct Resume;
        impl Drop for Resume {
            fn drop(&mut self) {
                PENDING.with(|cell| cell.set(Some(List::EMPTY)));
            }
        }
        let _resume = PENDING.with(Cell::take).map(|pending| {
            work_off(pending);
            Resume
        });
        crate::sys::nesting::suspended(wait)
    }
}

/// With no thread-locals there is one list, and whoever comes first works it off for all.
#[cfg(not(feature = "std"))]
mod list {
    use super::{Header, RawTask, destroy_now};
    use crate::sys::list::Stack;
    use crate::sys::sync::{AcqRel, AtomicUsize};

    static PENDING: Stack<Header> = Stack::new();
    /// Calls of `destroy` not yet answered. Its updates pair with each other, so the first
    /// caller's next pass sees the tasks of all that it counts.
    static CALLS: AtomicUsize = AtomicUsize::new(0);

    /// # Safety
    /// As for `destroy_now`.
    #[cold]
    pub(crate) unsafe fn destroy(task: RawTask) {
        // SAFETY: `RUNNING` makes the link ours, and the reference keeps the task alive.
        unsafe { PENDING.push(task.0) };
        together(|| ());
    }

    /// Destroys the tasks that `cancel` cancels only once it has returned. It does not unwind.
    pub(crate) fn together(cancel: impl FnOnce()) {
        let mut calls = usize::from(CALLS.fetch_add(1, AcqRel) == 0);
        cancel();
        while calls > 0 {
            work_off();
            calls = CALLS.fetch_sub(calls, AcqRel) - calls;
        }
    }

    /// A wait calls this too, since it may be inside, or have interrupted, the first caller's loop.
    pub(crate) fn work_off() {
        loop {
            let mut pending = PENDING.take_all();
            let Some(header) = pending.pop() else { return };
            PENDING.push_all(pending);
            // SAFETY: only `destroy` adds to the list.
            unsafe { destroy_now(RawTask(header)) };
        }
    }
}

pub(crate) use list::*;
