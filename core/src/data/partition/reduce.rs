//! Reductions on a part: an ordinary reduction of the value that stands for it, which merges into the whole's elements.

use super::buffers::{Selection, SelectionInputs};
use super::whole::{PartedWrite, of_whole};
use super::{Partition, ReduceParts, Views, select, shape};
#[cfg(feature = "std")]
use crate::access::recorded::{Pass, Places, Record};
use crate::access::shared::{Fold, TermBuffer};
use crate::access::{Declare, Granted, Lend, View, plain_buffer};
use crate::epoch::ValuePtr;
use crate::raw::Home;
use core::ops::Range;
use core::ptr::NonNull;

/// It does not name the whole's type, which may borrow. Users cannot name this type.
pub struct OnPart<R, S, A> {
    operation: R,
    whole: NonNull<()>,
    region: Range<S>,
    identity: fn(&R, S) -> A,
    merge: unsafe fn(&Self, A),
}

// SAFETY: the pointer leads to a shared write, which is `Send + Sync`.
unsafe impl<R: Send, S: Send, A> Send for OnPart<R, S, A> {}
// SAFETY: as above.
unsafe impl<R: Sync, S: Sync, A> Sync for OnPart<R, S, A> {}

impl<R: PartialEq + Send + Sync, S: shape::Shape, A: Send + Sync> Fold for OnPart<R, S, A> {
    type Accumulator = A;

    fn is_like(&self, other: &Self) -> bool {
        self.operation == other.operation
    }

    fn identity(&self) -> A {
        (self.identity)(&self.operation, shape::size(&self.region))
    }

    unsafe fn merge(&self, _: ValuePtr<()>, accumulator: A) {
        // SAFETY: passed on from the caller.
        unsafe { (self.merge)(self, accumulator) }
    }
}

type FoldOf<T, R> = OnPart<R, <T as super::Split>::Shape, <T as ReduceParts<R>>::Accumulator>;

/// # Safety
/// As for `Fold::merge`. The fold was made for a part of a `T`.
unsafe fn merge<T: ReduceParts<R>, R>(fold: &FoldOf<T, R>, accumulator: T::Accumulator) {
    // SAFETY: the part's write keeps the whole's, which had passed its check when the accumulator was made.
    let part = unsafe {
        T::view_mut(fold.whole.cast::<PartedWrite<T>>().as_ref().raw(), fold.region.clone())
    };
    T::merge(&fold.operation, part, accumulator);
}

/// A place to add to one part of a value. Declare it to a task; it cannot be awaited.
#[must_use = "dropping this buffer fails its part; declare it to a task"]
pub struct PartReduceBuffer<T: ReduceParts<R>, R: PartialEq + Send + Sync>(
    Selection<T, TermBuffer<FoldOf<T, R>>>,
);

impl<T: super::Split> Partition<T> {
    /// A place to add to the part at that position, as [`Async::reduce`](crate::Async::reduce) does to a value.
    ///
    /// The task sees a private accumulator as it would the part. For slices, matrices and arrays, `operation` is a
    /// [`Reduction`](crate::Reduction) of their elements. To add to several parts, declare one buffer for each.
    #[track_caller]
    pub fn reduce<R>(&mut self, part: T::Shape, operation: R) -> PartReduceBuffer<T, R>
    where
        T: ReduceParts<R>,
        R: PartialEq + Send + Sync + 'static,
    {
        self.take_term(part, operation, false)
    }

    /// The same, as [`Async::reduce_in_order`](crate::Async::reduce_in_order) does.
    #[track_caller]
    pub fn reduce_in_order<R>(&mut self, part: T::Shape, operation: R) -> PartReduceBuffer<T, R>
    where
        T: ReduceParts<R>,
        R: PartialEq + Send + Sync + 'static,
    {
        self.take_term(part, operation, true)
    }

    #[track_caller]
    fn take_term<R>(
        &mut self,
        part: T::Shape,
        operation: R,
        in_order: bool,
    ) -> PartReduceBuffer<T, R>
    where
        T: ReduceParts<R>,
        R: PartialEq + Send + Sync + 'static,
    {
        let (region, mut indices) =
            self.locate(self.selected(select::one(part, self.counts()), &part));
        let whole = NonNull::from(&**of_whole(&self.write)).cast();
        let (identity, merge) = (T::identity, merge::<T, R>);
        let fold = OnPart { operation, whole, region: region.clone(), identity, merge };
        let term = self.parts[indices.next().expect("there is one")].term(fold, in_order);
        PartReduceBuffer(Selection::new(&self.write, region, term))
    }
}

impl<T: ReduceParts<R>, R: PartialEq + Send + Sync> Declare for PartReduceBuffer<T, R> {
    type Inputs = SelectionInputs<T, TermBuffer<FoldOf<T, R>>>;

    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        self.0.into_inputs(home)
    }
}

plain_buffer!([T: ReduceParts<R>, R: PartialEq + Send + Sync] PartReduceBuffer<T, R>);

impl<'a, T: ReduceParts<R>, R: PartialEq + Send + Sync> Lend<'a> for PartReduceBuffer<T, R> {
    type View = <T as Views<'a>>::Exclusive;

    fn lend((.., term): &Self::Inputs, granted: Granted) -> Self::View {
        T::lend(TermBuffer::lend(term, granted))
    }
}

#[cfg(feature = "std")]
impl<T: ReduceParts<R>, R: PartialEq + Send + Sync> Record for PartReduceBuffer<T, R> {
    type Recorded =
        (super::buffers::RecordedParts<T>, <TermBuffer<FoldOf<T, R>> as Record>::Recorded);

    fn record(self, places: &mut Places) -> Self::Recorded
    where
        Self: 'static,
    {
        self.0.record(places)
    }

    fn lend_again<'a>((_, term): &Self::Recorded, pass: Pass) -> View<'a, Self> {
        T::lend(TermBuffer::lend_again(term, pass))
    }
}

impl_debug!([T: ReduceParts<R>, R: PartialEq + Send + Sync] PartReduceBuffer<T, R>, |it| (it.0.region));
