//! Arrays that are on the host, on devices, or on both.
//!
//! | File | Holds |
//! |---|---|
//! | `order` | the ordinary value whose epochs order an array's tasks |
//! | `buffers`, `partition`, `delegate` | the ways to declare one |
//! | `extent`, `terms` | what an access must do once its turn has come: splitting, joining and merging |
//! | `copies`, `download`, `transfer` | where the content is, and moving it |
//! | `host_memory`, `device_copy`, `residence` | its room in each place, and a task's hold on that |
//! | `memory` | a device's budget |

mod buffers;
mod copies;
mod delegate;
mod device_copy;
mod download;
mod extent;
mod host_memory;
mod memory;
mod order;
mod partition;
mod residence;
mod terms;
mod transfer;

pub use buffers::{ArrayRead, ArrayUpdate, ArrayWrite, PartRead};
pub use partition::ArrayParts;

pub(crate) use copies::{Journey, Storage};
pub(crate) use extent::{Access, Target};
pub(crate) use memory::{Memory, distinct_bytes};
pub(crate) use residence::Residence;

use bytemuck::Pod;
use delegate::Held;
use epochal::backend::AccessKind;
use epochal::mode::Overwrite;
use epochal::partition::Select;
use epochal::{Async, CommuteBuffer, Error, ReduceBuffer, Reduction};
use extent::Extent;
use order::Order;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll};
use terms::Operation;

/// What a task needs on its device, and whether it reads, writes or overwrites that.
pub(crate) type Claim = (Arc<Storage>, AccessKind);

/// An array of fixed length that moves to wherever a task needs it.
///
/// Like an [`Async`], it hands out buffers whose order is the order of access. A host task, on any
/// scheduler, sees `&[T]` or `&mut [T]` once the device has finished. A
/// [CUDA task](crate::SubmitCuda::submit_cuda) sees a [`DeviceView`](crate::DeviceView) or a
/// [`DeviceViewMut`](crate::DeviceViewMut). Reads leave a copy in each place, and a write discards
/// all but its own.
///
/// It can be [delegated](epochal::delegate), and declared in a [repeated](epochal::Scheduler::repeat) graph.
///
/// It can be dropped at any time, on any thread: its memory is freed once no stream uses it.
pub struct CudaArray<T> {
    order: Held<Async<Order>>,
    extent: Extent,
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
        let order = Held::Own(Async::new(Order::new(items.len())));
        Self { order, extent: Extent::of_whole(Storage::new(items, is_zero)), item: PhantomData }
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.extent.bytes() / size_of::<T>()
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A place to read the array, after every write taken so far.
    pub fn read(&self) -> ArrayRead<T> {
        ArrayRead::new(self.order.read(), self.access(AccessKind::Read))
    }

    /// A place to change the array, after every access taken so far.
    #[track_caller]
    pub fn write(&mut self) -> ArrayWrite<T> {
        ArrayWrite::new(self.order.write(), self.access(AccessKind::Write))
    }

    /// A place to set every item, after every access taken so far. Nothing is copied in, so the
    /// task finds arbitrary items. It heals an array that has failed, or was lost in a fault.
    #[track_caller]
    pub fn overwrite(&mut self) -> ArrayWrite<T, Overwrite> {
        ArrayWrite::new(self.order.overwrite(), self.access(AccessKind::Overwrite))
    }

    /// A place to change the array, in any order with the commutative writes next to it, as [`Async::commute`] gives.
    #[track_caller]
    pub fn commute(&mut self) -> ArrayUpdate<T, CommuteBuffer<Order>> {
        ArrayUpdate::new(self.order.commute(), self.access(AccessKind::Commute))
    }

    /// A place to add to the array, at once with the reductions next to it, as [`Async::reduce`] gives.
    ///
    /// `operation` works on the items. The task sees an accumulator of the same length, wherever it runs. The array's next
    /// other access brings those to the host, and merges them there.
    #[track_caller]
    pub fn reduce(
        &mut self,
        operation: impl Reduction<T>,
    ) -> ArrayUpdate<T, ReduceBuffer<Order, Operation>> {
        let operation = Operation::new(operation);
        ArrayUpdate::new(
            self.order.reduce(operation.clone()),
            Access::of_term(self.extent.clone(), operation, false),
        )
    }

    /// Like [`reduce`](Self::reduce), but each task has a new accumulator, and they are merged in the order of these calls.
    #[track_caller]
    pub fn reduce_in_order(
        &mut self,
        operation: impl Reduction<T>,
    ) -> ArrayUpdate<T, ReduceBuffer<Order, Operation>> {
        let operation = Operation::new(operation);
        ArrayUpdate::new(
            self.order.reduce_in_order(operation.clone()),
            Access::of_term(self.extent.clone(), operation, true),
        )
    }

    /// Blocks until every write taken so far has ended, on its device too, and reads the array.
    ///
    /// # Errors
    /// As for [`Async::get_wait`], or [`Device`](epochal::ErrorKind::Device) if the only copy is on a
    /// device that has faulted.
    #[track_caller]
    pub fn get_wait(&self) -> Result<&[T], Error> {
        self.order.get_wait()?;
        // SAFETY: no write is under way, and `&self` keeps out the next.
        unsafe { fetch_now(self.extent.clone()) }
    }

    fn access(&self, kind: AccessKind) -> Access {
        Access::new(self.extent.clone(), kind)
    }
}

impl<T: Pod + Send + Sync> ArrayParts<T> {
    /// Like [`CudaArray::get_wait`], for those parts.
    ///
    /// # Errors
    /// As for that.
    #[track_caller]
    pub fn get_wait(&self, parts: impl Select<usize>) -> Result<&[T], Error> {
        let parts = self.order.positions(parts);
        self.order.get_wait(parts.clone())?;
        // SAFETY: no write of them is under way, and `&self` keeps out the next.
        unsafe { fetch_now(self.extent.select(parts)) }
    }
}

/// Blocks until the content is on the host.
///
/// # Safety
/// Its items are `T`s. It has the turn of a read, and is kept, throughout `'a`.
#[track_caller]
unsafe fn fetch_now<'a, T>(extent: Extent) -> Result<&'a [T], Error> {
    let (access, location) = (Access::new(extent, AccessKind::Read), Location::caller());
    let (mut fetch, mut outcome) = (std::pin::pin!(access.ready_on_host(false)), Poll::Pending);
    epochal::backend::wait_until(None, |waker| {
        outcome = fetch.as_mut().poll(&mut Context::from_waker(waker));
        outcome.is_ready()
    })?;
    let Poll::Ready(target) = outcome else { unreachable!("the wait ended with it") };
    // SAFETY: the host's copy is valid, and the rest is passed on from the caller.
    Ok(unsafe { &*buffers::items(target.map_err(|setback| setback.at(location))?.on_host()) })
}

impl<T> fmt::Debug for CudaArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CudaArray")
            .field("len", &(self.extent.bytes() / size_of::<T>()))
            .finish_non_exhaustive()
    }
}
