//! The tasks that a release has made ready.
#![forbid(unsafe_code)]

use super::{Runnable, TaskList, waker};
use crate::sys::Route;
use core::{mem::ManuallyDrop, task::Waker};

/// Tasks that a release made ready. Collecting them first lets one be handed straight over.
pub struct ReadyTasks(ManuallyDrop<TaskList>);

/// Some are left only after a panic. Where none can unwind, the program needs no code to cancel them.
#[cfg(feature = "alloc")]
impl Drop for ReadyTasks {
    #[inline]
    fn drop(&mut self) {
        self.0.by_ref().for_each(drop);
    }
}

impl ReadyTasks {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(ManuallyDrop::default())
    }

    /// Runs `release`, then queues what it made ready.
    #[inline]
    pub(crate) fn dispatch_after(release: impl FnOnce(&mut Self)) {
        let mut ready = Self::new();
        release(&mut ready);
        ready.dispatch();
    }

    #[inline]
    pub(crate) fn add(&mut self, task: Option<Runnable>) {
        if let Some(task) = task {
            self.0.push(task);
        }
    }

    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        self.add(waker.and_then(waker::wake_to_runnable));
    }

    /// Queues them all. Call it before a destructor of the user's, which may be slow or wait.
    #[inline]
    pub(crate) fn dispatch(&mut self) {
        if !self.0.is_empty() {
            self.dispatch_each();
        }
    }

    /// One call for them all is cheaper than one for each.
    #[inline(never)]
    fn dispatch_each(&mut self) {
        self.0.by_ref().for_each(Runnable::dispatch_inline);
    }

    // Every task ends here. A call would cost 20 instructions.
    #[inline(always)]
    pub(super) fn dispatch_all_but_one_for(mut self, here: Option<Route>) -> Option<Runnable> {
        while let Some(task) = self.0.next() {
            if let kept @ Some(_) = task.unless_bound_elsewhere(here) {
                self.dispatch();
                return kept;
            }
        }
        None
    }
}
