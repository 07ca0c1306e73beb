//! Arrays that are on the host, on devices, or on both.
//!
//! An array's epochs order its tasks, as for any value. `copies` knows where its content is and
//! moves it, `memory` keeps a device within its budget, and `host` and `residence` are the
//! access from host tasks and CUDA tasks.

mod copies;
mod device_copy;
mod download;
mod host;
mod memory;
mod residence;
mod transfer;

pub use host::{ArrayRead, ArrayWrite};

pub(crate) use copies::Storage;
pub(crate) use host::WriteMode;
pub(crate) use memory::Memory;
pub(crate) use residence::Residence;

use bytemuck::Pod;
use epochal::backend::AccessKind;
use epochal::mode::Overwrite;
use epochal::{Async, Error};
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll};

/// An array that a task has declared.
pub(crate) type Claim = (Arc<Storage>, AccessKind);

/// An array of fixed length that moves to wherever a task needs it.
///
/// Like an [`Async`], it hands out buffers whose order is the order of access. A host task, on any
/// scheduler, sees `&[T]` or `&mut [T]` once the device has finished. A
/// [CUDA task](crate::SubmitCuda::submit_cuda) sees a [`DeviceView`](crate::DeviceView) or a
/// [`DeviceViewMut`](crate::DeviceViewMut). Reads leave a copy in each place, and a write discards
/// all but its own.
///
/// It can be dropped at any time, on any thread: its memory is freed once no stream uses it.
pub struct CudaArray<T> {
    order: Async<()>,
    storage: Arc<Storage>,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod + Send + Sync> From<Vec<T>> for CudaArray<T> {
    /// The vector becomes the host's copy.
    fn from(items: Vec<T>) -> Self {
        Self::new(items, false)
    }
}

impl<T: Pod + Send + Sync> CudaArray<T> {
    /// An array of zeros, which reaches a device without being copied.
    pub fn zeros(len: usize) -> Self {
        Self::new(bytemuck::zeroed_vec(len), true)
    }

    fn new(items: Vec<T>, is_zero: bool) -> Self {
        const { assert!(size_of::<T>() > 0, "a CudaArray's items cannot be of size zero") };
        let len = items.len();
        Self {
            order: Async::new(()),
            storage: Storage::new(items, is_zero),
            len,
            item: PhantomData,
        }
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A place to read the array, after every write taken so far.
    pub fn read(&self) -> ArrayRead<T> {
        ArrayRead::new(self.order.read(), self.storage.clone())
    }

    /// A place to change the array, after every access taken so far.
    #[track_caller]
    pub fn write(&mut self) -> ArrayWrite<T> {
        ArrayWrite::new(self.order.write(), self.storage.clone())
    }

    /// A place to set every item, after every access taken so far. Nothing is copied in, so the
    /// task finds arbitrary items. It heals an array that has failed, or was lost in a fault.
    #[track_caller]
    pub fn overwrite(&mut self) -> ArrayWrite<T, Overwrite> {
        ArrayWrite::new(self.order.overwrite(), self.storage.clone())
    }

    /// Blocks until every write taken so far has ended, on its device too, and reads the array.
    ///
    /// # Errors
    /// As for [`Async::get_wait`], or [`Device`](epochal::ErrorKind::Device) if the only copy is on a
    /// device that has faulted.
    #[track_caller]
    pub fn get_wait(&self) -> Result<&[T], Error> {
        self.order.get_wait()?;
        let mut fetch = std::pin::pin!(self.storage.fetch_in_turn(false));
        let mut outcome = Ok(());
        epochal::backend::wait_until(None, |waker| {
            let Poll::Ready(fetched) = fetch.as_mut().poll(&mut Context::from_waker(waker)) else {
                return false;
            };
            outcome = fetched;
            true
        })?;
        let location = Location::caller();
        outcome.map_err(|trouble| trouble.at(location))?;
        // SAFETY: the host's copy is valid, no write is under way, and `&self` keeps out the next.
        Ok(unsafe { self.storage.host_items() })
    }
}

impl<T> fmt::Debug for CudaArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CudaArray").field("len", &self.len).finish_non_exhaustive()
    }
}
