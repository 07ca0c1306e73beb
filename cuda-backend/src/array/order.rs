//! The ordinary value whose epochs order an array's accesses. It has the array's length, and none of its items.

use super::extent::Target;
use super::terms::{Due, Loan, Operation};
use epochal::mode::{Mode, Overwrite, Required};
use epochal::partition::{PartCommuteBuffer, PartReadBuffer, PartReduceBuffer, PartWriteBuffer};
use epochal::partition::{ReduceParts, Split, Views};
use epochal::{
    BoxError, CommuteBuffer, ReadBuffer, ReduceBuffer, Reduction, Repeatable, View, WriteBuffer,
};
use std::ops::Range;

/// Users cannot name this type.
#[derive(Default)]
pub struct Order {
    len: usize,
    /// As an accumulator, what its task has added to. The core merges those in their order.
    term: Option<Due>,
}

impl Order {
    pub(super) fn new(len: usize) -> Self {
        Self { len, term: None }
    }
}

impl<'a> Views<'a> for Order {
    type Shared = ();
    /// Only an accumulator has one.
    type Exclusive = Option<&'a mut Order>;
}

// SAFETY: its views give access to nothing.
unsafe impl Split for Order {
    type Shape = usize;
    type Raw = ();

    fn raw(&mut self) -> Result<((), usize), BoxError> {
        Ok(((), self.len))
    }

    unsafe fn view((): &(), _: Range<usize>) {}

    unsafe fn view_mut((): &(), _: Range<usize>) -> Option<&mut Order> {
        None
    }
}

impl Reduction<Order> for Operation {
    fn identity(&self) -> Order {
        Order::default()
    }

    fn merge(&self, _: &mut Order, from: Order) {
        from.term.into_iter().for_each(Due::list);
    }
}

impl ReduceParts<Operation> for Order {
    type Accumulator = Self;

    fn identity(_: &Operation, _: usize) -> Self {
        Self::default()
    }

    fn lend(accumulator: &mut Self) -> Option<&mut Self> {
        Some(accumulator)
    }

    fn merge(_: &Operation, _: Option<&mut Self>, from: Self) {
        from.term.into_iter().for_each(Due::list);
    }
}

/// A buffer of an array's order. Users cannot name this trait.
pub trait OrderBuffer: Repeatable + 'static {
    /// Comes before the body of a task that works on `target`, which has that many items.
    fn begin(_: View<'_, Self>, _target: &Target, _len: usize) {}
}

impl OrderBuffer for ReadBuffer<Order> {}
impl OrderBuffer for CommuteBuffer<Order> {}
impl OrderBuffer for PartReadBuffer<Order> {}
impl OrderBuffer for PartWriteBuffer<Order> {}
impl OrderBuffer for PartCommuteBuffer<Order> {}

impl<M: WriteMode> OrderBuffer for WriteBuffer<Order, M> {
    fn begin(order: View<'_, Self>, _: &Target, len: usize) {
        M::refill(order, len);
    }
}

impl OrderBuffer for ReduceBuffer<Order, Operation> {
    fn begin(accumulator: View<'_, Self>, target: &Target, _: usize) {
        accumulator.term = target.loan.as_ref().and_then(Loan::in_order);
    }
}

impl OrderBuffer for PartReduceBuffer<Order, Operation> {
    fn begin(accumulator: View<'_, Self>, target: &Target, len: usize) {
        ReduceBuffer::<Order, Operation>::begin(
            accumulator.expect("it is an accumulator"),
            target,
            len,
        );
    }
}

/// The modes of an `ArrayWrite`. Users cannot name this trait.
pub trait WriteMode: Mode {
    /// An overwrite has emptied the value.
    fn refill(_: &mut Self::Content<Order>, _len: usize) {}
}

impl WriteMode for Required {}

impl WriteMode for Overwrite {
    fn refill(order: &mut Option<Order>, len: usize) {
        *order = Some(Order::new(len));
    }
}
