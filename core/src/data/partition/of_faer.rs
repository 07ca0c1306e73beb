//! How faer's matrices are partitioned.

use super::{ReduceParts, Split, Views};
use crate::access::Reduction;
use crate::sys::error::BoxError;
use alloc::vec::Vec;
use core::ops::Range;
use faer::{Mat, MatMut, MatRef};

type Shape = (usize, usize);
/// The first element, and the steps between rows and between columns.
type Raw<E> = (*mut E, isize, isize);

/// The region's first element, and its size. An empty region may have none, so this wraps.
fn corner<E>(
    &(first, down, across): &Raw<E>,
    Range { start, end }: Range<Shape>,
) -> (*mut E, Shape) {
    let size = (end.0 - start.0, end.1 - start.1);
    if size.0 == 0 || size.1 == 0 {
        return (first, size);
    }
    let step = |stride: isize, count: usize| stride.wrapping_mul(count.cast_signed());
    (first.wrapping_offset(step(down, start.0)).wrapping_offset(step(across, start.1)), size)
}

/// Whether some steps down go as far as some steps across, within the shape.
fn strides_meet(down: usize, across: usize, (rows, columns): Shape) -> bool {
    let (mut divisor, mut rest) = (down, across);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    match divisor {
        0 => rows.saturating_mul(columns) > 1,
        _ => across / divisor < rows && down / divisor < columns,
    }
}

macro_rules! matrices {
    ($($type:ty),*) => {$(
        impl<'a, E> Views<'a> for $type {
            type Shared = MatRef<'a, E>;
            type Exclusive = MatMut<'a, E>;
        }

        // SAFETY: a view has the region's elements, which are `Send + Sync`, and `raw` refuses strides that overlap.
        unsafe impl<E: Send + Sync> Split for $type {
            type Shape = Shape;
            type Raw = Raw<E>;

            fn raw(&mut self) -> Result<(Raw<E>, Shape), BoxError> {
                let (shape, down, across) = (self.shape(), self.row_stride(), self.col_stride());
                if size_of::<E>() > 0 && strides_meet(down.unsigned_abs(), across.unsigned_abs(), shape) {
                    return Err("it has strides that make it overlap itself".into());
                }
                Ok(((self.as_ptr_mut(), down, across), shape))
            }

            unsafe fn view(raw: &Raw<E>, region: Range<Shape>) -> MatRef<'_, E> {
                let (corner, (rows, columns)) = corner(raw, region);
                // SAFETY: passed on from the caller.
                unsafe { MatRef::from_raw_parts(corner, rows, columns, raw.1, raw.2) }
            }

            unsafe fn view_mut(raw: &Raw<E>, region: Range<Shape>) -> MatMut<'_, E> {
                let (corner, (rows, columns)) = corner(raw, region);
                // SAFETY: passed on from the caller.
                unsafe { MatMut::from_raw_parts_mut(corner, rows, columns, raw.1, raw.2) }
            }
        }

        impl<E: Send + Sync + 'static, R: Reduction<E>> ReduceParts<R> for $type {
            /// Column by column. A `Mat` cannot give its elements away.
            type Accumulator = (Vec<E>, Shape);

            fn identity(operation: &R, size: Shape) -> Self::Accumulator {
                (Vec::identity(operation, size.0 * size.1), size)
            }

            fn lend((elements, size): &mut Self::Accumulator) -> MatMut<'_, E> {
                MatMut::from_column_major_slice_mut(elements, size.0, size.1)
            }

            fn merge(operation: &R, into: MatMut<'_, E>, (from, _): Self::Accumulator) {
                let into = into.col_iter_mut().flat_map(|column| column.iter_mut());
                into.zip(from).for_each(|(into, from)| operation.merge(into, from));
            }
        }
    )*};
}
matrices!(Mat<E>, MatMut<'_, E>);
