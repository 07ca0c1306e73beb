//! A pool of device memory. The driver's default one empties whenever anyone synchronises, and
//! until then keeps all that was ever freed.

use super::{Context, Trouble};
use cudarc::driver::result::{self, mem_pool};
use cudarc::driver::sys::{self, CUdeviceptr};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// It allocates and frees in the order of the upload timeline.
pub(crate) struct MemoryPool {
    context: &'static Context,
    raw: sys::CUmemoryPool,
    keeps_freed: AtomicBool,
}

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for MemoryPool {}
// SAFETY: as above.
unsafe impl Sync for MemoryPool {}

impl MemoryPool {
    /// It keeps up to `kept` bytes for reuse.
    pub(crate) fn new(context: &'static Context, kept: usize) -> Result<Self, Trouble> {
        // SAFETY: zero is valid for each field, and is what the driver asks of the reserved ones.
        let mut properties: sys::CUmemPoolProps = unsafe { mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location_of(context);
        // SAFETY: the properties are valid.
        let create = || unsafe { mem_pool::create(&raw const properties) };
        let raw = context.call("create a memory pool", create)?;
        let pool = Self { context, raw, keeps_freed: AtomicBool::new(true) };

        let (threshold, mut kept) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept as u64);
        // SAFETY: the pool is alive, and that attribute is a `u64`.
        let set = || unsafe { mem_pool::set_attribute(raw, threshold, (&raw mut kept).cast()) };
        context.call("set up a memory pool", set).map(|()| pool)
    }

    /// Lets copies to `peer` go directly. Where the hardware cannot, the driver stages them.
    pub(crate) fn open_to(&self, peer: &Context) {
        let (mut can, own, other) = (0, self.context.raw.cu_device(), peer.raw.cu_device());
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: location_of(peer), flags };
        // SAFETY: the pool is alive, and each pointer is to one item.
        let _ = self.context.call("enable peer access", || unsafe {
            sys::cuDeviceCanAccessPeer(&raw mut can, other, own).result()?;
            if can == 0 { Ok(()) } else { sys::cuMemPoolSetAccess(self.raw, &access, 1).result() }
        });
    }

    /// Returns `None` if the device has no memory left.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Option<CUdeviceptr>, Trouble> {
        let stream = self.context.upload_timeline().stream.cu_stream();
        // SAFETY: the pool is alive, and the stream is never destroyed.
        let allocate = || match unsafe { mem_pool::alloc_async(self.raw, bytes.max(1), stream) } {
            Err(error) if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            outcome => outcome.map(Some),
        };
        self.context.call("allocate memory", allocate)
    }

    /// # Safety
    /// It came from `allocate`, and every use of it has ended, unless the device has faulted.
    pub(crate) unsafe fn free(&self, start: CUdeviceptr) {
        let stream = self.context.upload_timeline().stream.cu_stream();
        // SAFETY: the caller's promise. After a fault, the call is not made.
        let _ = self.context.call("free memory", || unsafe { result::free_async(start, stream) });
        if !self.keeps_freed.load(SeqCst) {
            self.release_freed();
        }
    }

    /// Gives what has been freed back to the device, now and from now on.
    pub(crate) fn release_freed(&self) {
        self.keeps_freed.store(false, SeqCst);
        let stream = self.context.upload_timeline().stream.cu_stream();
        // SAFETY: the pool is alive, and the stream is never destroyed.
        let _ = self.context.call("trim a memory pool", || unsafe {
            // The driver releases only what the host has seen to be free. No kernel is in the way.
            result::stream::synchronize(stream)?;
            mem_pool::trim_to(self.raw, 0)
        });
    }
}

impl Drop for MemoryPool {
    fn drop(&mut self) {
        // SAFETY: it is not used again, and the driver keeps whatever is still allocated from it.
        let destroy = || unsafe { mem_pool::destroy(self.raw) };
        let _ = self.context.call("destroy a memory pool", destroy);
    }
}

fn location_of(context: &Context) -> sys::CUmemLocation {
    let kind = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    // SAFETY: it is a kind and a number, though the bindings' versions name the number differently.
    unsafe { mem::transmute([kind as i32, context.raw.cu_device()]) }
}
