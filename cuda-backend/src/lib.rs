//! Epochal on CUDA devices. Tasks declare which [`CudaArray`]s they read and write, and the runtime
//! does every copy and every synchronisation.
//!
//! ```
//! use epochal_cuda::prelude::*;
//!
//! static SCALE: Kernel = Kernel::new("scale", r#"
//!     extern "C" __global__ void scale(float *x, float a, unsigned n) {
//!         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
//!         if (i < n) x[i] *= a;
//!     }"#);
//!
//! let cuda = CudaScheduler::new()?;
//! let mut x = CudaArray::from(vec![1f32; 1000]);
//! cuda.submit_cuda(x.write(), |stream, x| {
//!     let n = x.len() as u32;
//!     let threads = LaunchConfig::for_num_elems(n);
//!     // SAFETY: the arguments are the kernel's, and it stays below `n`.
//!     unsafe { stream.kernel(&SCALE)?.arg(&x).arg(&2f32).arg(&n).launch(threads) }?;
//!     Ok(())
//! });
//! let sum = cuda.submit(x.read(), |x| x.iter().sum::<f32>()); // On the host.
//! assert_eq!(cuda.block_on(sum)?, 2000.0);
//! # Ok::<(), epochal::Error>(())
//! ```
//!
//! A task with a body for the host too goes where it is expected to end first: see [`SubmitHybrid`].
//!
//! The driver, NVRTC, cuBLAS and cuSOLVER are each loaded when they are first needed, so building
//! needs no toolkit.

mod accesses;
mod array;
mod builder;
mod device;
mod driver;
mod hybrid;
mod kernel;
mod launch;
mod placement;
mod scheduler;
mod stream;
mod task;
mod view;

pub use accesses::{CudaBuffers, CudaView};
pub use array::{ArrayParts, ArrayRead, ArrayUpdate, ArrayWrite, CudaArray, PartRead};
pub use builder::CudaBuilder;
pub use bytemuck::Pod;
pub use cudarc;
pub use device::{DeviceStatus, current_device, set_device};
pub use driver::device_count;
pub use hybrid::{DeviceArray, HybridBuffers, SubmitHybrid};
pub use kernel::Kernel;
pub use placement::Place;
pub use scheduler::{CudaScheduler, DebugCudaScheduler, SubmitCuda};
pub use stream::{Stream, stream};
pub use task::CudaTask;
pub use view::{DeviceView, DeviceViewMut};

/// What most programs need, with Epochal's own prelude.
pub mod prelude {
    pub use crate::{CudaArray, CudaScheduler, DebugCudaScheduler, Kernel, SubmitCuda};
    pub use cudarc::driver::{LaunchConfig, PushKernelArg};
    pub use epochal::prelude::*;
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cuda.md")]
struct Manual;

type Site = &'static std::panic::Location<'static>;

/// Of the user's code only a merge runs under a lock here, and its panic is caught. So none is poisoned halfway through a change.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

static_assertions::assert_impl_all!(CudaScheduler: Send, Sync);
static_assertions::assert_impl_all!(DebugCudaScheduler: Send, Sync);
static_assertions::assert_impl_all!(CudaArray<f64>: Send, Sync);
