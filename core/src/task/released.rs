//! The tasks that a release has made ready.
#![forbid(unsafe_code)]

use super::{Runnable, TaskList};
use crate::scheduler::Route;
use core::task::Waker;

/// Tasks that a release made ready. Collecting them first lets one be handed straight over.
pub struct Released(TaskList);

impl Released {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(TaskList::default())
    }

    /// Runs `release`, then queues what it made ready.
    #[inline]
    pub(crate) fn dispatch_after(release: impl FnOnce(&mut Self)) {
        let mut released = Self::new();
        release(&mut released);
        released.dispatch();
    }

    #[inline]
    pub(crate) fn add(&mut self, task: Option<Runnable>) {
        if let Some(task) = task {
            self.0.push(task);
        }
    }

    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        #[cfg(feature = "alloc")]
        self.add(waker.and_then(super::waker::wake_to_runnable));
        #[cfg(not(feature = "alloc"))]
        waker.into_iter().for_each(Waker::wake);
    }

    /// Queues them all. Call it before a destructor of the user's, which may be slow or wait.
    #[inline]
    pub(crate) fn dispatch(&mut self) {
        self.0.by_ref().for_each(Runnable::dispatch);
    }

    #[inline]
    pub(super) fn dispatch_all_but_one_for(mut self, here: Option<Route>) -> Option<Runnable> {
        while let Some(mut task) = self.0.next() {
            if task.address() == here {
                self.dispatch();
                return Some(task);
            }
            task.dispatch();
        }
        None
    }
}
