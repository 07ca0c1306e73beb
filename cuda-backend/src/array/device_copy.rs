//! An array's memory on one device, and the fences behind what uses it.

use super::Memory;
use crate::driver::{Fence, Fences, Trouble, Way};
use cudarc::driver::{result, sys};
use std::sync::Arc;

pub(super) struct DeviceCopy {
    pub(super) memory: Arc<Memory>,
    pub(super) start: sys::CUdeviceptr,
    pub(super) bytes: usize,
    /// How many bytes of content have been sent. Until all have, it has no readers.
    pub(super) filled: usize,
    /// Behind its allocation, its latest write, and all that came before those.
    pub(super) written: Fence,
    /// Behind the reads since.
    pub(super) reads: Fences,
    /// Tasks that have yet to enqueue their work on it.
    pub(super) users: usize,
    /// Times on the memory's clock. It is listed anew only when eviction comes across it.
    pub(super) last_use: u64,
    pub(super) listed_at: u64,
}

impl DeviceCopy {
    /// Returns `None` if the driver has no memory left.
    pub(super) fn allocate(memory: &Arc<Memory>, bytes: usize) -> Result<Option<Self>, Trouble> {
        let timeline = memory.context.upload_timeline();
        let start = memory.pool.allocate(bytes)?;
        let now = memory.tick();
        Ok(start.map(|start| Self {
            memory: memory.clone(),
            start,
            bytes,
            filled: 0,
            written: timeline.fence(),
            reads: Fences::default(),
            users: 1,
            last_use: now,
            listed_at: now,
        }))
    }

    pub(super) fn is_in(&self, memory: &Memory) -> bool {
        std::ptr::eq(&*self.memory, memory)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.filled == self.bytes
    }

    /// `source` is a whole copy of the same array, whose write has passed.
    pub(super) fn fill_from(&mut self, source: &mut Self) -> Result<(), Trouble> {
        let (context, timeline) = (self.memory.context, self.memory.context.upload_timeline());
        let (to, from) = (context.raw.cu_ctx(), source.memory.context.raw.cu_ctx());
        let stream = timeline.stream.cu_stream();
        // SAFETY: only this timeline has used the copy, and what comes later waits for `written`.
        // Whatever next writes or frees the source waits for its `reads`.
        let copy = || unsafe {
            sys::cuMemcpyPeerAsync(self.start, to, source.start, from, self.bytes, stream).result()
        };
        self.memory.meter.copy(Way::FromPeer, timeline, self.bytes, || {
            context.call("copy from another device", copy)
        })?;
        (self.written, self.filled) = (timeline.fence(), self.bytes);
        source.reads.add(self.written.clone());
        Ok(())
    }

    pub(super) fn fill_with_zeros(&mut self) -> Result<(), Trouble> {
        let timeline = self.memory.context.upload_timeline();
        // SAFETY: only this timeline has used the copy, and what comes later waits for `written`.
        let fill = || unsafe {
            result::memset_d8_async(self.start, 0, self.bytes, timeline.stream.cu_stream())
        };
        self.memory.context.call("clear memory", fill)?;
        (self.written, self.filled) = (timeline.fence(), self.bytes);
        Ok(())
    }
}

impl Drop for DeviceCopy {
    fn drop(&mut self) {
        let (memory, start, bytes) = (self.memory.clone(), self.start, self.bytes);
        let mut uses = std::mem::take(&mut self.reads);
        uses.add(self.written.clone());
        memory.begin_retiring(self.listed_at, bytes);
        uses.afterwards(move || {
            // SAFETY: every use has ended, or else its device has faulted.
            unsafe { memory.pool.free(start) };
            memory.end_retiring(bytes);
        });
    }
}
