//! A device's pool of streams, and one on loan.

use crate::device::Device;
use crate::driver::{Context, Timeline, Trouble};
use crate::{Kernel, lock};
use cudarc::cublas::CudaBlas;
use cudarc::cusolver::DnHandle;
use cudarc::driver::{CudaStream, DevicePtr, DeviceRepr, DriverError, HostSlice, LaunchArgs};
use epochal::backend::checkpoint;
use epochal::{Error, Permit, Semaphore};
use std::collections::VecDeque;
use std::ops::Deref;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::{fmt, ptr};

pub(crate) struct Streams {
    /// One for each free timeline.
    permits: Semaphore,
    /// The one that has been free for longest comes first.
    free: Mutex<VecDeque<&'static Timeline>>,
}

impl Streams {
    pub(crate) fn new(context: &'static Context, count: usize) -> Result<Arc<Self>, Trouble> {
        let streams = Self { permits: Semaphore::new(count), free: Mutex::default() };
        for _ in 0..count {
            let timeline = Timeline::take(context)?;
            lock(&streams.free).push_back(timeline);
        }
        Ok(Arc::new(streams))
    }

    /// Takes `preferred` if that is free.
    pub(crate) async fn acquire(self: &Arc<Self>, preferred: Option<&'static Timeline>) -> Stream {
        let _permit = self.permits.acquire().await;
        let mut free = lock(&self.free);
        let index =
            free.iter().position(|free| preferred.is_some_and(|timeline| ptr::eq(*free, timeline)));
        let timeline =
            free.remove(index.unwrap_or(0)).expect("there is a timeline for each permit");
        Stream { timeline, pool: self.clone(), _permit }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        lock(&self.free).drain(..).for_each(Timeline::give_back);
    }
}

/// Waits for a free stream of the calling CUDA task's device. A declared task is given one instead.
///
/// # Errors
/// [`Refused`](epochal::ErrorKind::Refused) if the caller is not a CUDA task.
#[track_caller]
pub fn stream() -> impl Future<Output = Result<Stream, Error>> {
    let location = Location::caller();
    async move {
        checkpoint().await;
        Ok(Device::current(location)?.streams.acquire(None).await)
    }
}

/// A stream on loan from its device's pool, with a cuBLAS and a cuSOLVER handle that enqueue on it.
///
/// It dereferences to cudarc's stream. Dropping it gives it back without waiting for its work.
pub struct Stream {
    pub(crate) timeline: &'static Timeline,
    pool: Arc<Streams>,
    /// Dropped after the timeline has gone back.
    _permit: Permit,
}

impl Stream {
    /// The number of its device.
    pub fn device(&self) -> usize {
        self.timeline.context.ordinal()
    }

    /// Starts a launch of `kernel` on this stream.
    ///
    /// # Errors
    /// [`Device`](epochal::ErrorKind::Device) if it cannot be compiled or loaded.
    #[track_caller]
    pub fn kernel(&self, kernel: &'static Kernel) -> Result<LaunchArgs<'_>, Error> {
        Ok(self.launch_builder(here(kernel.function(self.timeline.context))?))
    }

    /// Its cuBLAS handle. Later tasks get the same one, so restore any setting that you change.
    ///
    /// # Errors
    /// [`Device`](epochal::ErrorKind::Device) if cuBLAS cannot be loaded or started.
    #[track_caller]
    pub fn blas(&self) -> Result<&CudaBlas, Error> {
        here(self.timeline.blas())
    }

    /// Its cuSOLVER handle. Later tasks get the same one, so restore any setting that you change.
    ///
    /// # Errors
    /// [`Device`](epochal::ErrorKind::Device) if cuSOLVER cannot be loaded or started.
    #[track_caller]
    pub fn solver(&self) -> Result<&DnHandle, Error> {
        here(self.timeline.solver())
    }

    /// Copies all of `source` to the start of `target`.
    ///
    /// It hides cudarc's method of this name, which copies as many items as `target` has, and so reads
    /// past the end of a shorter `source`. Do not call that one on the stream behind this.
    ///
    /// # Errors
    /// The driver's.
    ///
    /// # Panics
    /// If `target` is shorter.
    pub fn memcpy_dtoh<T: DeviceRepr, Source: DevicePtr<T>, Target: HostSlice<T> + ?Sized>(
        &self,
        source: &Source,
        target: &mut Target,
    ) -> Result<(), DriverError> {
        // SAFETY: the slice is used only on this stream, and while the guard lasts.
        let (target, _in_use) = unsafe { target.stream_synced_mut_slice(self) };
        self.timeline.stream.memcpy_dtoh(source, &mut target[..source.len()])
    }

    /// Suspends the task until the work enqueued so far has ended. The future does not need the
    /// stream, which can be given back first. `run_all` does not wait for it.
    ///
    /// # Errors
    /// [`Device`](epochal::ErrorKind::Device) if the device has faulted.
    #[track_caller]
    pub fn finished(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (fence, location) = (self.timeline.fence(), Location::caller());
        async move {
            checkpoint().await;
            fence.passed().await.map_err(|trouble| trouble.at(location))
        }
    }
}

#[track_caller]
fn here<T>(outcome: Result<T, Trouble>) -> Result<T, Error> {
    let location = Location::caller();
    outcome.map_err(|trouble| trouble.at(location))
}

impl Deref for Stream {
    type Target = Arc<CudaStream>;

    fn deref(&self) -> &Arc<CudaStream> {
        &self.timeline.stream
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&self.pool.free).push_back(self.timeline);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device()).finish_non_exhaustive()
    }
}
