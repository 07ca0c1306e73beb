//! How slices and their owners are partitioned.

use super::{ReduceParts, Split, Views};
use crate::access::Reduction;
use crate::sys::error::BoxError;
use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use core::slice;

macro_rules! slices {
    ($([$($parameter:tt)*] $type:ty),*) => {$(
        impl<'a, E, $($parameter)*> Views<'a> for $type {
            type Shared = &'a [E];
            type Exclusive = &'a mut [E];
        }

        // SAFETY: a view is a slice of the region's elements, which are `Send + Sync`.
        unsafe impl<E: Send + Sync, $($parameter)*> Split for $type {
            type Shape = usize;
            type Raw = *mut E;

            fn raw(&mut self) -> Result<(*mut E, usize), BoxError> {
                let length = self.len();
                Ok((self.as_mut_ptr(), length))
            }

            #[inline]
            unsafe fn view(raw: &*mut E, region: Range<usize>) -> &[E] {
                // SAFETY: passed on from the caller.
                unsafe { slice::from_raw_parts(raw.add(region.start), region.len()) }
            }

            #[inline]
            unsafe fn view_mut(raw: &*mut E, region: Range<usize>) -> &mut [E] {
                // SAFETY: passed on from the caller.
                unsafe { slice::from_raw_parts_mut(raw.add(region.start), region.len()) }
            }
        }

        impl<E: Send + Sync + 'static, R: Reduction<E>, $($parameter)*> ReduceParts<R> for $type {
            type Accumulator = Vec<E>;

            fn identity(operation: &R, length: usize) -> Vec<E> {
                (0..length).map(|_| operation.identity()).collect()
            }

            fn lend(accumulator: &mut Vec<E>) -> &mut [E] {
                accumulator
            }

            fn merge(operation: &R, into: &mut [E], from: Vec<E>) {
                into.iter_mut().zip(from).for_each(|(into, from)| operation.merge(into, from));
            }
        }
    )*};
}
slices!([] Vec<E>, [] Box<[E]>, [const N: usize] [E; N], [] &mut [E], [] &mut Vec<E>);
