//! What a CUDA task sees of an array.

use crate::Stream;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, LaunchArgs, PushKernelArg, SyncOnDrop,
};
use std::marker::PhantomData;
use std::sync::Arc;

macro_rules! view {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Only the task's own [`Stream`] is ordered against the array's other uses. cudarc's copies
        /// and cuBLAS panic if they are given the view on another, and a launch there is undefined
        /// behaviour.
        #[derive(Debug)]
        pub struct $name<'a, T> {
            start: CUdeviceptr,
            len: usize,
            /// `None` only for a task that runs on the host after all, which never sees this.
            stream: Option<&'a Stream>,
            item: PhantomData<T>,
        }

        impl<'a, T> $name<'a, T> {
            /// The memory is ordered on `stream`, and stays until that has been fenced after `'a`.
            pub(crate) fn new((start, bytes): (CUdeviceptr, usize), stream: Option<&'a Stream>) -> Self {
                Self { start, len: bytes / size_of::<T>(), stream, item: PhantomData }
            }

            fn own_stream(&self) -> &'a Stream {
                self.stream.expect("its task is on a device")
            }

            /// How many items it has.
            pub fn len(&self) -> usize {
                self.len
            }

            /// Whether it has no items.
            pub fn is_empty(&self) -> bool {
                self.len == 0
            }

            /// Its address on the device, for the libraries' raw functions.
            pub fn as_ptr(&self) -> *const T {
                self.start as *const T
            }
        }

        impl<T> DeviceSlice<T> for $name<'_, T> {
            fn len(&self) -> usize {
                self.len
            }

            fn stream(&self) -> &Arc<CudaStream> {
                self.own_stream()
            }
        }

        impl<T> DevicePtr<T> for $name<'_, T> {
            fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
                check_stream(self.own_stream(), stream);
                (self.start, SyncOnDrop::Sync(None))
            }
        }

        // SAFETY: a kernel takes the address, which outlives the launch.
        unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b $name<'_, T>> for LaunchArgs<'a> {
            fn arg(&mut self, view: &'b $name<'_, T>) -> &mut Self {
                self.arg(&view.start)
            }
        }
    };
}

view! {
    /// An array that a CUDA task reads, as an argument for kernels, cuBLAS and cudarc's copies. A
    /// kernel must not write it.
    DeviceView
}

view! {
    /// An array that a CUDA task writes, as an argument for kernels, cuBLAS and cudarc's copies.
    DeviceViewMut
}

impl<T> DeviceViewMut<'_, T> {
    /// Its address on the device, for the libraries' raw functions.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start as *mut T
    }
}

impl<T> DevicePtrMut<T> for DeviceViewMut<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.device_ptr(stream)
    }
}

// SAFETY: as for a shared view.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b mut DeviceViewMut<'_, T>> for LaunchArgs<'a> {
    fn arg(&mut self, view: &'b mut DeviceViewMut<'_, T>) -> &mut Self {
        self.arg(&view.start)
    }
}

fn check_stream(own: &Stream, given: &CudaStream) {
    assert!(
        ***own == *given,
        "a view on CUDA device {} was given to a stream of device {} that is not its task's own",
        own.device(),
        given.context().ordinal()
    );
    // cudarc's copy between devices names the source's stream, and then enqueues on the target's.
    assert!(
        own.timeline.context.is_current(),
        "a view on CUDA device {} was used while that device was not current",
        own.device()
    );
}
