//! Tasks with a body for the host and a body for a device.

use crate::launch::{Launch, Launching};
use crate::placement::{Place, Request};
use crate::{ArrayRead, ArrayWrite, CudaArray, CudaBuffers, CudaView, Pod, Stream};
use epochal::anywhere::Submit;
use epochal::backend::{AccessKind, Accesses, Destination, Host, OnHost};
use epochal::mode::Overwrite;
use epochal::{BoxError, Repeatable, View};

/// What a hybrid task can declare: the buffers of arrays, of their parts and of ordinary values, or a tuple (of up to 12),
/// array, `Option` or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a hybrid task",
    note = "declare `array.read()` or `array.write()`, or a tuple, array or `Vec` of those"
)]
pub trait HybridBuffers:
    OnHost<Launch> + CudaBuffers + Accesses<Launch, Buffers: Repeatable>
{
}

#[diagnostic::do_not_recommend]
impl<B: OnHost<Launch> + CudaBuffers + Accesses<Launch, Buffers: Repeatable>> HybridBuffers for B {}

/// Submits tasks that can run on a device, to any scheduler, scope, recording or cluster.
///
/// ```
/// use epochal::anywhere::*;
/// use epochal_cuda::prelude::*;
/// use epochal_cuda::{Place, SubmitHybrid};
///
/// fn copy<'scope>(to: &impl Submit<'scope>, from: &CudaArray<f32>, into: &mut CudaArray<f32>) {
///     to.hybrid_task(
///         Place::Anywhere,
///         "copy",
///         (from.read(), into.overwrite()),
///         |(from, into)| Ok(into.copy_from_slice(from)),
///         |stream, (from, mut into)| Ok(stream.memcpy_dtod(&from, &mut into)?),
///     );
/// }
///
/// let (pool, from, mut into) = (PoolScheduler::new(2)?, CudaArray::from(vec![1.0; 8]), CudaArray::zeros(8));
/// copy(&pool, &from, &mut into); // It has no device, so this is on the host.
/// assert_eq!(into.get_wait()?, [1.0; 8]);
/// # Ok::<(), epochal::Error>(())
/// ```
pub trait SubmitHybrid<'scope, D: Destination = Host>: Submit<'scope, D> {
    /// Submits a task that runs one of two bodies: `host` as [`Submit::try_task`] would, or `cuda` as
    /// [`submit_cuda`](crate::SubmitCuda::submit_cuda) would. On a scheduler with no device that is `host`, whatever `place` says.
    ///
    /// Otherwise, once its inputs are ready, it goes where within `place` it is expected to end first. Times are learned for
    /// each `name` and size of the arrays, so give different work different names. Traces show the name too.
    #[track_caller]
    fn hybrid_task<B, H, C>(
        &self,
        place: Place,
        name: &'static str,
        buffers: B,
        mut host: H,
        mut cuda: C,
    ) where
        B: Accesses<D, Buffers: HybridBuffers> + 'scope,
        H: FnMut(View<'_, B::Buffers>) -> Result<(), BoxError> + Send + 'scope,
        C: for<'a> FnMut(&'a Stream, CudaView<'a, B::Buffers>) -> Result<(), BoxError>
            + Send
            + 'scope,
    {
        let placed = Placed(Request { place, name, has_host_body: true }, buffers);
        self.labelled(name).try_task(placed, move |(ready, views)| {
            if ready.is_on_host() {
                // SAFETY: the launch has readied them there.
                ready.run_on_host(|| host(unsafe { <B::Buffers>::host_view(views) }))
            } else {
                ready.run_on_device(|stream| cuda(stream, views))
            }
        });
    }

    /// Like [`hybrid_task`](Self::hybrid_task), with no body for the host. It fails with
    /// [`Refused`](epochal::ErrorKind::Refused) if `place` has none of the scheduler's devices.
    #[track_caller]
    fn cuda_task<B, C>(&self, place: Place, name: &'static str, buffers: B, mut cuda: C)
    where
        B: Accesses<D, Buffers: HybridBuffers> + 'scope,
        C: for<'a> FnMut(&'a Stream, CudaView<'a, B::Buffers>) -> Result<(), BoxError>
            + Send
            + 'scope,
    {
        let placed = Placed(Request { place, name, has_host_body: false }, buffers);
        self.labelled(name).try_task(placed, move |(ready, views)| {
            ready.run_on_device(|stream| cuda(stream, views))
        });
    }
}

impl<'scope, D: Destination, S: Submit<'scope, D>> SubmitHybrid<'scope, D> for S {}

struct Placed<B>(Request, B);

// SAFETY: it has the accesses that `B` has.
unsafe impl<D: Destination, B: Accesses<D, Buffers: CudaBuffers>> Accesses<D> for Placed<B> {
    type Buffers = Launching<<B::Buffers as Accesses<Launch>>::Buffers>;

    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a D::Value, AccessKind)) {
        self.1.describe(f);
    }

    fn into_buffers(self, destination: &mut D) -> Self::Buffers {
        Launch::with(Some(self.0), self.1.into_buffers(destination))
    }

    fn duplicate(&self) -> Option<Self> {
        Some(Self(self.0, self.1.duplicate()?))
    }
}

/// An array of `T`s for hybrid tasks that go to `D`: a [`CudaArray`], or a cluster's. It is to those what
/// [`Value`](epochal::anywhere::Value) is to ordinary values.
pub trait DeviceArray<T: Pod + Send + Sync, D: Destination = Host> {
    /// As [`CudaArray::read`].
    #[track_caller]
    fn read(&self) -> impl Accesses<D, Buffers = ArrayRead<T>> + use<Self, T, D> + 'static;

    /// As [`CudaArray::write`].
    #[track_caller]
    fn write(&mut self) -> impl Accesses<D, Buffers = ArrayWrite<T>> + use<Self, T, D> + 'static;

    /// As [`CudaArray::overwrite`].
    #[track_caller]
    fn overwrite(
        &mut self,
    ) -> impl Accesses<D, Buffers = ArrayWrite<T, Overwrite>> + use<Self, T, D> + 'static;
}

impl<T: Pod + Send + Sync> DeviceArray<T> for CudaArray<T> {
    fn read(&self) -> impl Accesses<Host, Buffers = ArrayRead<T>> + use<T> + 'static {
        self.read()
    }

    fn write(&mut self) -> impl Accesses<Host, Buffers = ArrayWrite<T>> + use<T> + 'static {
        self.write()
    }

    fn overwrite(
        &mut self,
    ) -> impl Accesses<Host, Buffers = ArrayWrite<T, Overwrite>> + use<T> + 'static {
        self.overwrite()
    }
}
