//! The two CUDA schedulers, and admitting CUDA tasks to them.
#![forbid(unsafe_code)]

use crate::placement::Fleet;
use crate::{CudaBuffers, CudaBuilder, CudaTask, CudaView, DeviceStatus, Stream};
use epochal::backend::Link;
use epochal::{BoxError, DebugBuilder, DebugScheduler, Error, JoinHandle, Order};
use epochal::{PoolBuilder, PoolScheduler, Route, Scheduler};
use std::ops::Deref;
use std::sync::Arc;

/// The methods that admit CUDA tasks. A host-only scheduler does not have them.
///
/// They panic if the scheduler lacks the task's device, as a [`Route`] to a host-only one does. The
/// [current scheduler](epochal::current_scheduler) is a route.
pub trait SubmitCuda: Scheduler {
    /// Admits a declared task for the default device. Once its buffers are ready and its arrays are
    /// on their way there, `body` gets a stream and their [views](CudaView). It enqueues its work
    /// on that stream, and returns without waiting.
    ///
    /// The buffers are released, and the handle is ready, when `body` returns. Whatever uses the
    /// arrays next is ordered after the work. An error or a panic fails what the task writes.
    ///
    /// # Panics
    /// Also if `buffers` names one array or value twice, other than as reads of the same epoch.
    #[track_caller]
    fn submit_cuda<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: CudaBuffers,
        F: for<'a> FnOnce(&'a Stream, CudaView<'a, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        self.schedule_cuda(CudaTask::declared(buffers, body))
    }

    /// Like [`submit_cuda`](Self::submit_cuda), on `device`.
    #[track_caller]
    fn submit_cuda_on<B, F, R>(&self, device: usize, buffers: B, body: F) -> JoinHandle<R>
    where
        B: CudaBuffers,
        F: for<'a> FnOnce(&'a Stream, CudaView<'a, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        self.schedule_cuda(CudaTask::declared(buffers, body).on_device(device))
    }

    /// Admits a free-form task that starts on the default device. It can await a
    /// [`stream`](crate::stream), [`set_device`](crate::set_device) and nested [`CudaTask`]s.
    #[track_caller]
    fn spawn_cuda<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.schedule_cuda(CudaTask::new(future))
    }

    /// Admits a task that has not started: here, or on the route that it is bound to.
    #[track_caller]
    fn schedule_cuda<T>(&self, task: CudaTask<T>) -> JoinHandle<T> {
        self.schedule(task.0)
    }
}

impl SubmitCuda for Route {}
impl SubmitCuda for Link<'_> {}
impl<S: SubmitCuda + ?Sized> SubmitCuda for &S {}
impl<S: SubmitCuda + ?Sized> SubmitCuda for Box<S> {}
impl<S: SubmitCuda + ?Sized> SubmitCuda for Arc<S> {}

macro_rules! scheduler {
    ($(#[$doc:meta])* $name:ident($host:ident, $builder:ident)) => {
        $(#[$doc])*
        pub struct $name {
            pub(crate) host: $host,
            pub(crate) fleet: Arc<Fleet>,
        }

        impl $name {
            /// A scheduler for every device, with the default options.
            ///
            /// # Errors
            /// [`Setup`](epochal::ErrorKind::Setup) if there is no driver or no device.
            #[track_caller]
            pub fn new() -> Result<Self, Error> {
                Self::builder().build()
            }

            /// Starts from the default options.
            pub fn builder() -> CudaBuilder<$builder> {
                CudaBuilder::new($host::builder())
            }

            /// The numbers of its devices, in order.
            pub fn devices(&self) -> Vec<usize> {
                self.fleet.devices.iter().map(|device| device.context.ordinal()).collect()
            }

            /// Memory, transfers and any fault, for each of its devices.
            pub fn status(&self) -> Vec<DeviceStatus> {
                self.fleet.devices.iter().map(|device| device.memory.status()).collect()
            }
        }

        impl Deref for $name {
            type Target = $host;

            fn deref(&self) -> &$host {
                &self.host
            }
        }

        impl Scheduler for $name {
            #[inline]
            fn link(&self) -> Link<'_> {
                self.host.link()
            }
        }

        impl SubmitCuda for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                self.fleet.devices.iter().for_each(|device| device.memory.orphan());
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut fields = f.debug_struct(stringify!($name));
                fields.field("host", &self.host).field("devices", &self.devices()).finish()
            }
        }
    };
}

scheduler! {
    /// A pool for host tasks, with an arena for each device that only its own workers enter.
    ///
    /// It dereferences to the pool, whose pause, shutdown, counters and participants span all arenas.
    /// Neither `run_all` nor a shutdown waits for work that is on a device, or for tasks that are
    /// waiting for it to copy or free their arrays. Wait for the results before you drop it.
    CudaScheduler(PoolScheduler, PoolBuilder)
}

scheduler! {
    /// Runs host and CUDA tasks one at a time, in one repeatable order, on the thread that waits.
    ///
    /// It selects a task's device around each activation. A declared task that needs data or memory
    /// from a device waits for it in place, so that the order does not depend on the device's speed.
    /// It dereferences to a [`DebugScheduler`].
    DebugCudaScheduler(DebugScheduler, DebugBuilder)
}

impl DebugCudaScheduler {
    /// A scheduler for every device, with this order.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[track_caller]
    pub fn with_order(order: Order) -> Result<Self, Error> {
        Self::builder().host(DebugScheduler::builder().order(order)).build()
    }
}
