//! A task's hold on an array's copy on a device, and ordering its stream against the copy's other uses.
#![forbid(unsafe_code)]

use super::copies::Copies;
use super::device_copy::DeviceCopy;
use super::transfer::take_steps;
use super::{Memory, Storage};
use crate::driver::{Fence, Timeline, Trouble};
use cudarc::driver::sys::CUdeviceptr;
use epochal::backend::AccessKind;
use std::sync::Arc;

/// Keeps the copy from being evicted. Its owner's turn on the array has come.
pub(crate) struct Residence {
    memory: Arc<Memory>,
    array: Arc<Storage>,
}

impl Residence {
    pub(super) fn existing(memory: &Arc<Memory>, array: &Arc<Storage>) -> Option<Self> {
        let mut copies = array.lock();
        let copy = copies.in_memory(memory)?;
        (copy.users, copy.last_use) = (copy.users + 1, memory.tick());
        Some(Self::counted(memory, array))
    }

    /// The copy counts it among its users already.
    pub(super) fn counted(memory: &Arc<Memory>, array: &Arc<Storage>) -> Self {
        Self { memory: memory.clone(), array: array.clone() }
    }

    fn copy<'a>(&self, copies: &'a mut Copies) -> &'a mut DeviceCopy {
        copies.in_memory(&self.memory).expect("a copy stays while it has a user")
    }

    /// Enqueues whatever the copy lacks.
    pub(crate) async fn fill(&self) -> Result<(), Trouble> {
        take_steps(|| self.array.lock().step_to_device(&self.array, &self.memory)).await
    }

    pub(crate) fn written(&self) -> Fence {
        self.copy(&mut self.array.lock()).written.clone()
    }

    /// Makes `timeline` wait for the uses that this access conflicts with.
    pub(crate) fn order(
        &self,
        timeline: &Timeline,
        access: AccessKind,
    ) -> Result<CUdeviceptr, Trouble> {
        let mut copies = self.array.lock();
        let copy = self.copy(&mut copies);
        timeline.wait_for(&copy.written)?;
        if access != AccessKind::Read {
            copy.reads.0.iter().try_for_each(|read| timeline.wait_for(read))?;
        }
        Ok(copy.start)
    }

    /// Notes that the access has been enqueued before `fence`.
    pub(crate) fn record(&self, fence: &Fence, access: AccessKind) {
        let mut copies = self.array.lock();
        let copy = self.copy(&mut copies);
        if access == AccessKind::Read {
            return copy.reads.add(fence.clone());
        }
        copy.reads.0.clear();
        (copy.written, copy.filled) = (fence.clone(), copy.bytes);
        let stale = copies.keep_only(&self.memory);
        drop(copies);
        drop(stale);
    }
}

impl Drop for Residence {
    fn drop(&mut self) {
        let mut copies = self.array.lock();
        let copy = self.copy(&mut copies);
        copy.users -= 1;
        let is_idle = copy.users == 0;
        drop(copies);
        if is_idle {
            self.memory.ease();
        }
    }
}
