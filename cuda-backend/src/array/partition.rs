//! An array that is split into parts, each of which moves on its own.
#![forbid(unsafe_code)]

use super::extent::{Access, Extent};
use super::order::Order;
use super::terms::Operation;
use super::{ArrayUpdate, CudaArray, Held, PartRead};
use bytemuck::Pod;
use epochal::backend::AccessKind;
use epochal::partition::{Cuts, PartCommuteBuffer, PartReduceBuffer, PartWriteBuffer, Select};
use epochal::{Partition, Reduction};
use std::fmt;
use std::marker::PhantomData;

/// A [`CudaArray`] that is split into chunks, which are named as those of a [`Partition`] are.
///
/// Each part has its own order of access, and its own copies on devices. A task that names several sees one view. On a device
/// they are copied together for that, and back if it changes them.
pub struct ArrayParts<T> {
    pub(super) order: Held<Partition<Order>>,
    pub(super) extent: Extent,
    pub(super) item: PhantomData<T>,
}

impl<T: Pod + Send + Sync> CudaArray<T> {
    /// Splits the array into parts of one length, or of the lengths in a list. It does not wait. What is then only on a device
    /// reaches the parts by way of the host.
    ///
    /// # Panics
    /// As [`Async::partition_unevenly`](epochal::Async::partition_unevenly) does.
    #[track_caller]
    pub fn partition(self, cuts: impl Cuts<usize>) -> ArrayParts<T> {
        let len = self.len();
        let order = self.order.into_own().partition_unevenly(len, cuts);
        let bytes = |part| {
            order.start(part) * size_of::<T>()
                ..(order.start(part) + order.size(part)) * size_of::<T>()
        };
        let extent = self.extent.split((0..order.counts()).map(bytes));
        ArrayParts { order: Held::Own(order), extent, item: PhantomData }
    }
}

impl<T: Pod + Send + Sync> ArrayParts<T> {
    /// How many parts there are.
    pub fn counts(&self) -> usize {
        self.order.counts()
    }

    /// Where those parts start in the array.
    ///
    /// # Panics
    /// Like every method that is given parts, if they are none or out of range.
    #[track_caller]
    pub fn start(&self, parts: impl Select<usize>) -> usize {
        self.order.start(parts)
    }

    /// How many items those parts have.
    #[track_caller]
    pub fn size(&self, parts: impl Select<usize>) -> usize {
        self.order.size(parts)
    }

    /// A place to read those parts, after every write taken of them so far.
    #[track_caller]
    pub fn read(&self, parts: impl Select<usize>) -> PartRead<T> {
        let parts = self.order.positions(parts);
        PartRead::new(
            self.order.read(parts.clone()),
            Access::new(self.extent.select(parts), AccessKind::Read),
        )
    }

    /// A place to change those parts, after every access taken of them so far.
    #[track_caller]
    pub fn write(&mut self, parts: impl Select<usize>) -> ArrayUpdate<T, PartWriteBuffer<Order>> {
        self.take_write(parts, AccessKind::Write)
    }

    /// Like [`write`](Self::write), but nothing is copied in, so the task finds arbitrary items. It heals no failure.
    #[track_caller]
    pub fn overwrite(
        &mut self,
        parts: impl Select<usize>,
    ) -> ArrayUpdate<T, PartWriteBuffer<Order>> {
        self.take_write(parts, AccessKind::Overwrite)
    }

    /// A place to change those parts, as [`CudaArray::commute`] does an array.
    #[track_caller]
    pub fn commute(
        &mut self,
        parts: impl Select<usize>,
    ) -> ArrayUpdate<T, PartCommuteBuffer<Order>> {
        let parts = self.order.positions(parts);
        ArrayUpdate::new(
            self.order.commute(parts.clone()),
            Access::new(self.extent.select(parts), AccessKind::Commute),
        )
    }

    /// A place to add to one part, as [`CudaArray::reduce`] does to an array.
    #[track_caller]
    pub fn reduce(
        &mut self,
        part: usize,
        operation: impl Reduction<T>,
    ) -> ArrayUpdate<T, PartReduceBuffer<Order, Operation>> {
        let operation = Operation::new(operation);
        let order = self.order.reduce(part, operation.clone());
        ArrayUpdate::new(
            order,
            Access::of_term(self.extent.select(part..part + 1), operation, false),
        )
    }

    /// The same, as [`CudaArray::reduce_in_order`] does.
    #[track_caller]
    pub fn reduce_in_order(
        &mut self,
        part: usize,
        operation: impl Reduction<T>,
    ) -> ArrayUpdate<T, PartReduceBuffer<Order, Operation>> {
        let operation = Operation::new(operation);
        let order = self.order.reduce_in_order(part, operation.clone());
        ArrayUpdate::new(
            order,
            Access::of_term(self.extent.select(part..part + 1), operation, true),
        )
    }

    /// Gives the array back at once. Its next access waits for those of its parts, and joins them on the host.
    ///
    /// # Panics
    /// If these parts are delegated to the caller.
    #[track_caller]
    pub fn into_whole(self) -> CudaArray<T> {
        CudaArray {
            order: Held::Own(self.order.into_own().into_whole()),
            extent: self.extent.joined(),
            item: PhantomData,
        }
    }

    #[track_caller]
    fn take_write(
        &mut self,
        parts: impl Select<usize>,
        kind: AccessKind,
    ) -> ArrayUpdate<T, PartWriteBuffer<Order>> {
        let parts = self.order.positions(parts);
        ArrayUpdate::new(
            self.order.write(parts.clone()),
            Access::new(self.extent.select(parts), kind),
        )
    }
}

impl<T> fmt::Debug for ArrayParts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ArrayParts").field(&*self.order).finish()
    }
}
