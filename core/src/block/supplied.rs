//! The way for a backend to say where its threads' tasks are stored.
#![forbid(unsafe_code)]

use core::fmt;
use core::mem::MaybeUninit;

/// Memory for the tasks, epochs and small values that some threads make, such as the workers of one
/// NUMA node. It serves blocks of up to 1 KiB; once it is used up, they come from the allocator.
#[derive(Clone, Copy)]
pub struct TaskMemory(#[cfg(not(any(loom, epochal_sanitizer)))] &'static super::region::Region);

impl TaskMemory {
    /// Takes up to 1 GiB of `memory` for good, since a task can outlive any thread or scheduler.
    /// It also allocates a sixteenth of that size, so make one for each node and keep it.
    pub fn new(memory: &'static mut [MaybeUninit<u8>]) -> Self {
        #[cfg(any(loom, epochal_sanitizer))]
        return (memory, Self()).1;
        #[cfg(not(any(loom, epochal_sanitizer)))]
        Self(super::region::Region::new(memory))
    }

    /// Makes the calling thread use this memory from now on.
    pub fn attach_this_thread(self) {
        #[cfg(not(any(loom, epochal_sanitizer)))]
        super::cache::attach(self.0);
    }
}

impl fmt::Debug for TaskMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskMemory").finish_non_exhaustive()
    }
}
