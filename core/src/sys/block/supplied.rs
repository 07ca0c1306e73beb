//! The way for a backend to say where its threads' tasks are stored.
#![forbid(unsafe_code)]

use super::{cache, region::Region};
use core::mem::MaybeUninit;

/// Memory for the tasks, epochs and small values that some threads make, such as the workers of one
/// NUMA node. It serves blocks of up to 1 KiB; once it is used up, they come from the allocator.
#[derive(Clone, Copy)]
pub struct TaskMemory(Option<&'static Region>);

impl TaskMemory {
    /// Takes up to 1 GiB of `memory` for good, since a task can outlive any thread or scheduler.
    /// It also allocates a sixteenth of that size, so make one for each node and keep it.
    pub fn new(memory: &'static mut [MaybeUninit<u8>]) -> Self {
        Self(cache::IS_POOLED.then(|| Region::new(memory)))
    }

    /// Makes the calling thread use this memory from now on.
    pub fn attach_this_thread(self) {
        self.0.into_iter().for_each(cache::attach);
    }
}

impl_debug!([] TaskMemory, |_| { .. });
