//! The pinned memory that every copy goes through.
//!
//! An array's own host memory is never pinned. The driver would then copy it asynchronously, and
//! safe code could hand it to cudarc's `memcpy_dtoh`, which assumes that it does not.

use super::{Context, Fence, Meter, Trouble, Way, memcpy};
use crate::lock;
use cudarc::driver::{result, sys};
use std::slice;
use std::sync::Arc;

pub(crate) const CHUNK_BYTES: usize = 4 << 20;
/// With this many chunks under way, a copy waits for the oldest.
const MOST_UNDER_WAY: usize = 8;

/// `CHUNK_BYTES` that are never freed, and the fence behind the last copy to or from them.
pub(super) struct Pinned {
    start: *mut u8,
    busy_until: Option<Fence>,
}

// SAFETY: it is the only pointer to its memory on the host.
unsafe impl Send for Pinned {}

/// Pinned memory on loan, for one copy.
pub(crate) struct Chunk {
    context: &'static Context,
    pinned: Pinned,
    /// How many bytes were downloaded into it.
    len: usize,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let Pinned { start, busy_until } = &mut self.pinned;
        let pinned = Pinned { start: *start, busy_until: busy_until.take() };
        lock(&self.context.spare_chunks).push_back(pinned);
    }
}

impl Chunk {
    /// An idle chunk, or else a fence after which there may be one.
    pub(crate) fn take(context: &'static Context) -> Result<Result<Self, Fence>, Trouble> {
        let mut spare = lock(&context.spare_chunks);
        if let Some(oldest) = spare.front() {
            match &oldest.busy_until {
                Some(fence) if !fence.has_passed()? => {
                    if spare.len() >= MOST_UNDER_WAY {
                        return Ok(Err(fence.clone()));
                    }
                }
                _ => {
                    let pinned = spare.pop_front().expect("it has a front");
                    return Ok(Ok(Self { context, pinned, len: 0 }));
                }
            }
        }
        drop(spare);
        // SAFETY: the memory is cleared before it is borrowed.
        let start = context.call("allocate pinned memory", || unsafe {
            let start = result::malloc_host(CHUNK_BYTES, 0)?.cast::<u8>();
            start.write_bytes(0, CHUNK_BYTES);
            Ok(start)
        })?;
        Ok(Ok(Self { context, pinned: Pinned { start, busy_until: None }, len: 0 }))
    }

    /// Starts to copy `bytes` to the device, and returns the fence behind that.
    ///
    /// # Safety
    /// `target` has room, and nothing else uses or frees it from the upload timeline's present end until
    /// the fence has passed.
    pub(crate) unsafe fn upload(
        mut self,
        bytes: &[u8],
        target: sys::CUdeviceptr,
        meter: &Arc<Meter>,
    ) -> Result<Fence, Trouble> {
        assert!(bytes.len() <= CHUNK_BYTES);
        let (timeline, start) = (self.context.upload_timeline(), self.pinned.start);
        // SAFETY: the chunk is idle and ours.
        memcpy(unsafe { slice::from_raw_parts_mut(start, bytes.len()) }, bytes);
        // SAFETY: the chunk is not reused before the fence has passed.
        let copy = || unsafe {
            sys::cuMemcpyHtoDAsync_v2(
                target,
                start.cast(),
                bytes.len(),
                timeline.stream.cu_stream(),
            )
            .result()
        };
        meter.copy(Way::Up, timeline, bytes.len(), || self.context.call("upload", copy))?;
        Ok(self.pinned.busy_until.insert(timeline.fence()).clone())
    }

    /// Starts to copy `len` bytes from the device.
    ///
    /// # Safety
    /// `source` is that long, its writes have ended, and nothing writes or frees it until
    /// [`fence`](Self::fence) has passed.
    pub(crate) unsafe fn download(
        mut self,
        source: sys::CUdeviceptr,
        len: usize,
        meter: &Arc<Meter>,
    ) -> Result<Self, Trouble> {
        assert!(len <= CHUNK_BYTES);
        let (timeline, start) = (self.context.download_timeline(), self.pinned.start);
        // SAFETY: the chunk is idle and ours, and is not read or reused before the fence has passed.
        let copy = || unsafe {
            sys::cuMemcpyDtoHAsync_v2(start.cast(), source, len, timeline.stream.cu_stream())
                .result()
        };
        meter.copy(Way::Down, timeline, len, || self.context.call("download", copy))?;
        (self.pinned.busy_until, self.len) = (Some(timeline.fence()), len);
        Ok(self)
    }

    /// The fence behind its download.
    pub(crate) fn fence(&self) -> Fence {
        self.pinned.busy_until.clone().expect("a download was started")
    }

    /// What was downloaded, once it is all there.
    pub(crate) fn arrived(&self) -> Result<Option<&[u8]>, Trouble> {
        // SAFETY: the download has written that many bytes, and has ended.
        let bytes = || unsafe { slice::from_raw_parts(self.pinned.start, self.len) };
        Ok(self.fence().has_passed()?.then(bytes))
    }
}
