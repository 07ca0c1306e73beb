//! What a type implements to be partitioned.

use super::Shape;
use crate::sys::error::BoxError;
use core::ops::Range;

/// A value that [`Async::partition`](crate::Async::partition) can split.
///
/// | Value | Size | A read sees | A write sees | Feature |
/// |---|---|---|---|---|
/// | `Vec<E>`, `Box<[E]>`, `[E; N]`, `&mut [E]`, `&mut Vec<E>` | length | `&[E]` | `&mut [E]` | |
/// | `Mat<E>`, `MatMut<E>` | `(rows, columns)` | `MatRef<E>` | `MatMut<E>` | `faer-0_24` |
/// | `Array<E, D>`, `ArrayViewMut<E, D>` | as `dim()` gives it, or for `IxDyn` a [`DynShape`](super::DynShape) | `ArrayView<E, D>` | `ArrayViewMut<E, D>` | `ndarray-0_17` |
///
/// faer can make a `MatMut` whose rows or columns overlap. Accesses to its parts fail with
/// [`Refused`](crate::ErrorKind::Refused).
///
/// A type of your own can mostly pass each call on to its fields:
///
/// ```
/// use epochal_core::BoxError;
/// use epochal_core::partition::{Split, Views};
/// use std::ops::Range;
///
/// struct Particles {
///     positions: Vec<f64>,
///     speeds: Vec<f64>,
/// }
///
/// impl<'a> Views<'a> for Particles {
///     type Shared = [&'a [f64]; 2];
///     type Exclusive = [&'a mut [f64]; 2];
/// }
///
/// // SAFETY: both vectors have the length that `raw` gives, and a view has the same region of each.
/// unsafe impl Split for Particles {
///     type Shape = usize;
///     type Raw = [*mut f64; 2];
///
///     fn raw(&mut self) -> Result<(Self::Raw, usize), BoxError> {
///         if self.positions.len() != self.speeds.len() {
///             return Err("it needs one speed for each position".into());
///         }
///         Ok(([self.positions.as_mut_ptr(), self.speeds.as_mut_ptr()], self.speeds.len()))
///     }
///
///     unsafe fn view(raw: &Self::Raw, region: Range<usize>) -> [&[f64]; 2] {
///         // SAFETY: passed on from the caller.
///         raw.each_ref().map(|field| unsafe { Vec::view(field, region.clone()) })
///     }
///
///     unsafe fn view_mut(raw: &Self::Raw, region: Range<usize>) -> [&mut [f64]; 2] {
///         // SAFETY: passed on from the caller.
///         raw.each_ref().map(|field| unsafe { Vec::view_mut(field, region.clone()) })
///     }
/// }
/// ```
///
/// # Safety
/// - Views of regions that do not overlap can be used at once, and so can any shared ones. Each may be on another thread.
/// - Nothing that a view gives access to outlives `'a`.
/// - Any thread may share a `Raw` and drop it. Its destructor does not use the value, which may be gone.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be partitioned",
    note = "a `Vec`, boxed slice, array or `&mut [E]` can, if its elements are `Send + Sync`",
    note = "for a type of your own, implement `partition::Split`"
)]
#[cfg_attr(
    not(feature = "faer-0_24"),
    diagnostic::on_unimplemented(note = "faer's matrices need Epochal's feature `faer-0_24`")
)]
#[cfg_attr(
    not(feature = "ndarray-0_17"),
    diagnostic::on_unimplemented(note = "ndarray's arrays need Epochal's feature `ndarray-0_17`")
)]
pub unsafe trait Split: for<'a> Views<'a> + Send + Sync {
    /// Its size along each axis.
    type Shape: Shape;
    /// Leads to all of its elements, mostly by raw pointers. The value is neither used nor moved meanwhile.
    type Raw;

    /// The way to its elements, and its size. It is called once for each partition, by the first access whose turn has come.
    /// The others wait under a lock, so it must be quick and wait for nothing.
    ///
    /// # Errors
    /// If this value cannot be split. That, or a panic, fails every access to its parts.
    fn raw(&mut self) -> Result<(Self::Raw, Self::Shape), BoxError>;

    /// A view of the elements from `region.start` up to `region.end` along each axis. There may be none.
    ///
    /// # Safety
    /// `region` lies within the size that came with `raw`, and nothing changes those elements during `'a`.
    unsafe fn view<'a>(
        raw: &'a Self::Raw,
        region: Range<Self::Shape>,
    ) -> <Self as Views<'a>>::Shared;

    /// The same, to change them.
    ///
    /// # Safety
    /// As for `view`, and nothing else reads those elements either.
    unsafe fn view_mut<'a>(
        raw: &'a Self::Raw,
        region: Range<Self::Shape>,
    ) -> <Self as Views<'a>>::Exclusive;
}

/// What tasks see of a value that can be [split](Split), borrowed for `'a`.
///
/// Leave the second parameter out. It limits `'a` to what `Self` outlives, so that a value may borrow.
pub trait Views<'a, Outlives = &'a Self> {
    /// What a task that reads some parts sees.
    type Shared;
    /// What a task that changes them sees.
    type Exclusive;
}

/// A value whose parts [`Partition::reduce`](super::Partition::reduce) can add to, with the operation `R`.
///
/// Slices, matrices and arrays have it for each [`Reduction`](crate::Reduction) of their elements.
#[diagnostic::on_unimplemented(
    message = "the parts of `{Self}` cannot be reduced with `{R}`",
    note = "for a slice, matrix or array, give a reduction of its elements, such as `Sum`",
    note = "for a type of your own, implement `partition::ReduceParts`"
)]
pub trait ReduceParts<R>: Split {
    /// Owns as many elements as a part has.
    type Accumulator: Send + Sync + 'static;

    /// A new accumulator for a part of that size, which would change nothing if it were merged.
    fn identity(operation: &R, size: Self::Shape) -> Self::Accumulator;

    /// What a task sees of its accumulator.
    fn lend<'a>(accumulator: &'a mut Self::Accumulator) -> <Self as Views<'a>>::Exclusive;

    /// Adds an accumulator to its part. A panic fails the part, but no task or scope.
    fn merge(operation: &R, into: <Self as Views<'_>>::Exclusive, from: Self::Accumulator);
}
