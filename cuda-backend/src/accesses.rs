//! What a CUDA task can declare.
#![forbid(unsafe_code)]

use crate::launch::Launch;
use epochal::View;
use epochal::backend::Accesses;

/// What a CUDA task can declare: the buffers of [`CudaArray`](crate::CudaArray)s and of ordinary
/// values, or a tuple (of up to 12), array, `Option` or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a CUDA task",
    note = "declare `array.read()` or `array.write()`, or a tuple, array or `Vec` of those"
)]
pub trait CudaBuffers: Accesses<Launch, Buffers: 'static> + Send + 'static {}

impl<B: Accesses<Launch, Buffers: 'static> + Send + 'static> CudaBuffers for B {}

/// What a declared CUDA task's closure gets, in the shape of `B`: a [`DeviceView`](crate::DeviceView) or a
/// [`DeviceViewMut`](crate::DeviceViewMut) for each array, and its usual view on the host for each ordinary value.
pub type CudaView<'a, B> = View<'a, <B as Accesses<Launch>>::Buffers>;
