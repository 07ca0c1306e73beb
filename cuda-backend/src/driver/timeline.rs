//! A stream, with the numbers of its fences and its library handles.
#![forbid(unsafe_code)]

use super::{Context, Fence, Library, Trouble};
use crate::lock;
use cudarc::cublas::CudaBlas;
use cudarc::cusolver::DnHandle;
use cudarc::driver::CudaStream;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) struct Timeline {
    pub(crate) context: &'static Context,
    /// Among its context's, whose first two are for copies.
    number: usize,
    pub(crate) stream: Arc<CudaStream>,
    /// Takes the callbacks, which would hold up later kernels if they were in `stream`.
    pub(super) shadow: Arc<CudaStream>,
    /// The number of its latest fence. The lock keeps numbers in the stream's order.
    pub(super) latest: Mutex<u64>,
    /// Fences up to this number have been seen to pass.
    pub(super) passed: AtomicU64,
    blas: OnceLock<CudaBlas>,
    solver: OnceLock<DnHandle>,
}

impl Timeline {
    pub(crate) fn take(context: &'static Context) -> Result<&'static Self, Trouble> {
        if let Some(spare) = lock(&context.spare_timelines).pop() {
            return Ok(spare);
        }
        let new_stream = || context.raw.new_stream();
        let (stream, shadow) =
            context.call("create a stream", || Ok((new_stream()?, new_stream()?)))?;
        Ok(Box::leak(Box::new(Self {
            context,
            number: context.timelines.fetch_add(1, Relaxed),
            stream,
            shadow,
            latest: Mutex::new(0),
            passed: AtomicU64::new(0),
            blas: OnceLock::new(),
            solver: OnceLock::new(),
        })))
    }

    /// What a trace calls it.
    pub(super) fn name(&self) -> String {
        match (self.context.ordinal(), self.number) {
            (device, 0) => format!("device {device}, copies in"),
            (device, 1) => format!("device {device}, copies out"),
            (device, number) => format!("device {device}, stream {}", number - 2),
        }
    }

    pub(crate) fn give_back(&'static self) {
        lock(&self.context.spare_timelines).push(self);
    }

    /// Makes this timeline's later work wait for `fence`, on the device.
    pub(crate) fn wait_for(&self, fence: &Fence) -> Result<(), Trouble> {
        if std::ptr::eq(fence.timeline(), self) {
            Ok(())
        } else {
            fence.hold_up(self.context, &self.stream)
        }
    }

    pub(crate) fn blas(&self) -> Result<&CudaBlas, Trouble> {
        self.handle(&self.blas, Library::Blas, CudaBlas::new)
    }

    pub(crate) fn solver(&self) -> Result<&DnHandle, Trouble> {
        self.handle(&self.solver, Library::Solver, DnHandle::new)
    }

    fn handle<'a, H, E: Debug>(
        &self,
        place: &'a OnceLock<H>,
        library: Library,
        create: fn(Arc<CudaStream>) -> Result<H, E>,
    ) -> Result<&'a H, Trouble> {
        if let Some(handle) = place.get() {
            return Ok(handle);
        }
        library.load()?;
        let (_entered, library) = (self.context.enter(), library.name());
        let handle = create(self.stream.clone()).map_err(|error| {
            self.context.refusal(format_args!("cannot create a {library} handle: {error:?}"))
        })?;
        Ok(place.get_or_init(|| handle))
    }
}
