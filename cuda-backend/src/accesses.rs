//! What a CUDA task can declare, and how an array's buffer becomes a view on the device.

use crate::array::WriteMode;
use crate::launch::{Launch, Placement};
use crate::{ArrayRead, ArrayWrite, DeviceView, DeviceViewMut, Site};
use bytemuck::Pod;
use epochal::backend::{AccessKind, Accesses, Destination, Prepare};
use epochal::{Error, ReadBuffer, View, WriteBuffer};
use std::task::{Context, Poll};

type Value = <Launch as Destination>::Value;

/// What a CUDA task can declare: the buffers of [`CudaArray`](crate::CudaArray)s and of ordinary
/// values, or a tuple (of up to 12), array, `Option` or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a CUDA task",
    note = "declare `array.read()` or `array.write()`, or a tuple, array or `Vec` of those"
)]
pub trait CudaBuffers: Accesses<Launch, Buffers: 'static> + Send + 'static {}

impl<B: Accesses<Launch, Buffers: 'static> + Send + 'static> CudaBuffers for B {}

/// What a declared CUDA task's closure gets, in the shape of `B`: a [`DeviceView`] or a
/// [`DeviceViewMut`] for each array, and its usual view on the host for each ordinary value.
pub type CudaView<'a, B> = View<'a, <B as Accesses<Launch>>::Buffers>;

/// An array's buffer in a CUDA task, whose `Launch` readies the copy. Users cannot name this type.
pub struct OnDevice<A>(A, Placement);

macro_rules! on_device {
    ([$($mode:tt)*] $buffer:ty, $kind:expr, $order:ty, $view:ident, $refill:expr) => {
        // SAFETY: it describes its one array, and takes one placement.
        unsafe impl<T: Pod + Send + Sync, $($mode)*> Accesses<Launch> for $buffer {
            type Buffers = OnDevice<Self>;

            fn describe<'a>(&'a self, f: &mut impl FnMut(&'a Value, AccessKind)) {
                f(&self.storage, $kind);
            }

            fn into_buffers(self, launch: &mut Launch) -> OnDevice<Self> {
                OnDevice(self, launch.next_placement())
            }
        }

        impl<T: Pod + Send + Sync, $($mode)*> Prepare for OnDevice<$buffer> {
            type Buffers = $order;
            type State = Placement;
            type View<'a> = $view<'a, T>;

            fn split(self) -> ($order, Placement) {
                (self.0.order, self.1)
            }

            unsafe fn poll_ready(_: &mut Placement, _: Site, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
                Poll::Ready(Ok(()))
            }

            unsafe fn view<'a>(placement: &'a mut Placement, order: View<'a, $order>) -> Self::View<'a> {
                $refill(order);
                let (copy, stream) = placement.get();
                $view::new(copy, stream)
            }
        }
    };
}
on_device!([] ArrayRead<T>, AccessKind::Read, ReadBuffer<()>, DeviceView, |_| ());
on_device!([M: WriteMode] ArrayWrite<T, M>, M::ACCESS, WriteBuffer<(), M>, DeviceViewMut, M::refill);
