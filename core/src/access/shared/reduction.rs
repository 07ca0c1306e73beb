//! Reductions of a whole value: the operation, and the buffer.

use super::{Fold, LastShared, TermBuffer};
#[cfg(feature = "std")]
use crate::access::recorded::{Pass, Places, Record};
use crate::access::{Declare, Granted, Lend, View};
use crate::epoch::{Chain, Heap, ValuePtr};
use crate::raw::Home;
use core::marker::PhantomData;
use core::ops::AddAssign;

/// How the accumulators of [`Async::reduce`](crate::Async::reduce) start, and how they are merged.
///
/// For [`Async::reduce`](crate::Async::reduce) merging must be associative and commutative, since its order varies.
/// Neighbouring reductions of a value run at once if their operations are equal.
///
/// ```
/// #[derive(PartialEq)]
/// struct Max;
///
/// impl epochal_core::Reduction<f64> for Max {
///     fn identity(&self) -> f64 {
///         f64::NEG_INFINITY
///     }
///
///     fn merge(&self, into: &mut f64, from: f64) {
///         *into = into.max(from);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction of `{T}`",
    note = "use `Sum`, or implement `Reduction<{T}>` for a type of your own that derives `PartialEq`"
)]
pub trait Reduction<T>: PartialEq + Send + Sync + 'static {
    /// A new accumulator, which would change nothing if it were merged.
    fn identity(&self) -> T;

    /// Adds an accumulator to the value. A panic fails the value, but no task or scope.
    fn merge(&self, into: &mut T, from: T);
}

/// The [`Reduction`] that starts from `T::default()` and merges with `+=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum;

impl<T: Default + AddAssign> Reduction<T> for Sum {
    fn identity(&self) -> T {
        T::default()
    }

    fn merge(&self, into: &mut T, from: T) {
        *into += from;
    }
}

/// Users cannot name this type.
pub struct OnValue<T, R>(R, PhantomData<fn(T) -> T>);

impl<T: Send + Sync, R: Reduction<T>> Fold for OnValue<T, R> {
    type Accumulator = T;

    fn is_like(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn identity(&self) -> T {
        self.0.identity()
    }

    unsafe fn merge(&self, value: ValuePtr<()>, accumulator: T) {
        // SAFETY: passed on from the caller. `ReduceBuffer::take` makes this fold only for a value that is a `T`.
        match unsafe { &mut *value.cast::<T>().content() } {
            Some(value) => self.0.merge(value, accumulator),
            empty => *empty = Some(accumulator),
        }
    }
}

/// A place in a value's order of access, from [`Async::reduce`](crate::Async::reduce).
///
/// Declare it to a task, which sees its accumulator as `&mut T`. It cannot be awaited, and dropping it
/// fails the value.
#[must_use = "dropping this buffer fails its value; declare it to a task"]
pub struct ReduceBuffer<T: Send + Sync, R: Reduction<T>>(TermBuffer<OnValue<T, R>>);

impl<T: Send + Sync + 'static, R: Reduction<T>> ReduceBuffer<T, R> {
    #[track_caller]
    pub(crate) fn take(
        chain: &mut Chain<T, Heap>,
        last: &mut LastShared,
        home: Home,
        operation: R,
        in_order: bool,
    ) -> Self {
        Self(TermBuffer::take(chain, last, home, OnValue(operation, PhantomData), in_order))
    }
}

impl_debug!([T: Send + Sync, R: Reduction<T>] ReduceBuffer<T, R>, |it| (format_args!("{}", it.0.taken_at())));

impl<T: Send + Sync, R: Reduction<T>> Declare for ReduceBuffer<T, R> {
    type Inputs = <TermBuffer<OnValue<T, R>> as Declare>::Inputs;

    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        self.0.into_inputs(home)
    }
}

impl<'a, T: Send + Sync, R: Reduction<T>> Lend<'a> for ReduceBuffer<T, R> {
    type View = &'a mut T;

    #[inline]
    fn lend(term: &Self::Inputs, granted: Granted) -> &'a mut T {
        TermBuffer::lend(term, granted)
    }
}

#[cfg(feature = "std")]
impl<T: Send + Sync, R: Reduction<T>> Record for ReduceBuffer<T, R> {
    type Recorded = <TermBuffer<OnValue<T, R>> as Record>::Recorded;

    fn record(self, places: &mut Places) -> Self::Recorded
    where
        Self: 'static,
    {
        self.0.record(places)
    }

    #[inline]
    fn lend_again<'a>(term: &Self::Recorded, pass: Pass) -> View<'a, Self> {
        TermBuffer::lend_again(term, pass)
    }
}
