//! What can be partitioned, and how slices are.

use super::select::{Region, Shape};
use alloc::{boxed::Box, vec::Vec};
use core::slice;

/// A value that [`Async::partition`](crate::Async::partition) can split. It cannot be implemented
/// elsewhere; for another container, partition the slice that it lends.
///
/// | Value | Size | A read sees | A write sees | Feature |
/// |---|---|---|---|---|
/// | `Vec<E>`, `Box<[E]>`, `[E; N]`, `&mut [E]`, `&mut Vec<E>` | length | `&[E]` | `&mut [E]` | |
/// | `Mat<E>`, `MatMut<E>` | `(rows, columns)` | `MatRef<E>` | `MatMut<E>` | `faer-0_24` |
/// | `Array2<E>`, `ArrayViewMut2<E>` | `(rows, columns)` | `ArrayView2<E>` | `ArrayViewMut2<E>` | `ndarray-0_17` |
///
/// faer can make a `MatMut` whose rows or columns overlap. Accesses to its parts fail with
/// [`Refused`](crate::ErrorKind::Refused).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be partitioned",
    note = "a `Vec`, boxed slice, array or `&mut [E]` can, if its elements are `Send + Sync`",
    note = "matrices need Epochal's `faer-0_24` or `ndarray-0_17` feature"
)]
pub trait Split: Elements + for<'a> Views<'a> {}

/// Users cannot name this trait.
pub trait Elements: Send + Sync {
    type Shape: Shape;
    /// Leads to every element, until the value is next used or moved.
    type Raw: Copy;

    /// It runs under a lock, and so runs no code of the user's.
    fn raw(&mut self) -> (Self::Raw, Self::Shape);

    /// Whether two of its positions are one element, so that their parts would not be disjoint.
    fn overlaps_itself(_: Self::Raw, _: Self::Shape) -> bool {
        false
    }
}

/// Users cannot name this trait. The second parameter is as in `Lend`.
///
/// # Safety
/// In both functions, `raw` is valid for `'a`, and `region` lies within its shape. No access that
/// conflicts with the view is made to those elements meanwhile.
pub trait Views<'a, Outlives = &'a Self>: Elements {
    type Shared;
    type Exclusive;

    unsafe fn view(raw: Self::Raw, region: Region) -> Self::Shared;

    unsafe fn view_mut(raw: Self::Raw, region: Region) -> Self::Exclusive;
}

macro_rules! slices {
    ($([$($parameter:tt)*] $type:ty),*) => {$(
        impl<E: Send + Sync, $($parameter)*> Split for $type {}

        impl<E: Send + Sync, $($parameter)*> Elements for $type {
            type Shape = usize;
            type Raw = *mut E;

            fn raw(&mut self) -> (*mut E, usize) {
                let length = self.len();
                (self.as_mut_ptr(), length)
            }
        }

        impl<'a, E: Send + Sync, $($parameter)*> Views<'a> for $type {
            type Shared = &'a [E];
            type Exclusive = &'a mut [E];

            #[inline]
            unsafe fn view(raw: *mut E, [span, _]: Region) -> &'a [E] {
                // SAFETY: passed on from the caller.
                unsafe { slice::from_raw_parts(raw.add(span.start), span.len()) }
            }

            #[inline]
            unsafe fn view_mut(raw: *mut E, [span, _]: Region) -> &'a mut [E] {
                // SAFETY: passed on from the caller.
                unsafe { slice::from_raw_parts_mut(raw.add(span.start), span.len()) }
            }
        }
    )*};
}
slices!([] Vec<E>, [] Box<[E]>, [const N: usize] [E; N], [] &mut [E], [] &mut Vec<E>);
