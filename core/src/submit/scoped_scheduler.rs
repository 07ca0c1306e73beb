//! Choosing the current scheduler for a stretch of one thread.

use super::Scheduler;
use crate::raw::overrides;
use core::marker::PhantomData;

/// Makes a scheduler the current one on this thread, until this is dropped.
///
/// Other threads are not affected, and a task or batch item that runs meanwhile still has its own
/// scheduler. It does not keep the scheduler running. Overrides may be dropped in any order, and
/// one made in a task ends with that activation at the latest.
#[derive(Debug)]
#[must_use = "the override ends when this is dropped"]
pub struct ScopedScheduler {
    id: u64,
    this_thread: PhantomData<*const ()>,
}

impl ScopedScheduler {
    /// Starts the override.
    pub fn new(scheduler: &impl Scheduler) -> Self {
        Self { id: overrides::add(scheduler.route()), this_thread: PhantomData }
    }
}

impl Drop for ScopedScheduler {
    fn drop(&mut self) {
        overrides::remove(self.id);
    }
}
