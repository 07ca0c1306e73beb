//! A CUDA task that has not started.
#![forbid(unsafe_code)]

use crate::device::{domain_of, on_own_device};
use crate::launch::Launch;
use crate::{CudaBuffers, CudaView, Stream};
use epochal::backend::Domain;
use epochal::{BoxError, Error, Nested, Route, Task};
use std::future::poll_fn;

/// A task for a CUDA device that has not started.
///
/// Admit it with [`schedule_cuda`](crate::SubmitCuda::schedule_cuda), or await it from another
/// task. A host task must [`bind`](Self::bind) it first. Dropped, it is freed unrun, and what it was
/// to write fails.
#[derive(Debug)]
#[must_use = "a task does nothing until it is scheduled or awaited"]
pub struct CudaTask<T>(pub(crate) Task<T>);

impl<T: Send + 'static> CudaTask<T> {
    /// A free-form task, as [`spawn_cuda`](crate::SubmitCuda::spawn_cuda) would make.
    #[track_caller]
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        let task = Task::new(async move {
            let mut future = std::pin::pin!(future);
            poll_fn(|cx| on_own_device(|| future.as_mut().poll(cx))).await
        });
        Self(task.in_domain(Domain::Cuda(None)))
    }

    /// A declared task, as [`submit_cuda`](crate::SubmitCuda::submit_cuda) would make.
    ///
    /// # Panics
    /// If `buffers` names one array or value twice, other than as reads of the same epoch.
    #[track_caller]
    pub fn declared<B, F>(buffers: B, body: F) -> Self
    where
        B: CudaBuffers,
        F: for<'a> FnOnce(&'a Stream, CudaView<'a, B>) -> Result<T, BoxError> + Send + 'static,
    {
        let task = Task::try_declared(Launch::with(None, buffers), move |(ready, views)| {
            ready.run_on_device(|stream| body(stream, views))
        });
        Self(task.in_domain(Domain::Cuda(None)))
    }
}

impl<T> CudaTask<T> {
    /// Makes the task run on `device`, and not on its scheduler's default one.
    pub fn on_device(self, device: usize) -> Self {
        Self(self.0.in_domain(domain_of(device)))
    }

    /// Makes the task run on `route`, whichever scheduler admits it or task awaits it.
    pub fn bind(self, route: Route) -> Self {
        Self(self.0.bind(route))
    }
}

impl<T> IntoFuture for CudaTask<T> {
    type Output = Result<T, Error>;
    type IntoFuture = Nested<T>;

    fn into_future(self) -> Nested<T> {
        self.0.into_future()
    }
}
