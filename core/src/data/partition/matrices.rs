//! How the matrices of faer and ndarray are partitioned.

use super::select::Region;
use super::split::{Elements, Split, Views};

#[cfg(feature = "faer-0_24")]
mod of_faer {
    use super::{Elements, Region, Split, Views};
    use faer::{Mat, MatMut, MatRef};

    /// The first element, and the steps between rows and between columns.
    type Raw<E> = (*mut E, isize, isize);

    /// The region's first element. An empty region may have none, so this wraps.
    fn corner<E>((first, down, across): Raw<E>, [rows, columns]: &Region) -> *mut E {
        if rows.is_empty() || columns.is_empty() {
            return first;
        }
        let step = |stride: isize, count: usize| stride.wrapping_mul(count.cast_signed());
        first.wrapping_offset(step(down, rows.start)).wrapping_offset(step(across, columns.start))
    }

    /// Whether some steps down go as far as some steps across, within the shape.
    fn strides_meet(down: usize, across: usize, (rows, columns): (usize, usize)) -> bool {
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
            impl<E: Send + Sync> Split for $type {}

            impl<E: Send + Sync> Elements for $type {
                type Shape = (usize, usize);
                type Raw = Raw<E>;

                fn raw(&mut self) -> (Raw<E>, (usize, usize)) {
                    let (shape, down, across) = (self.shape(), self.row_stride(), self.col_stride());
                    ((self.as_ptr_mut(), down, across), shape)
                }

                fn overlaps_itself((_, down, across): Raw<E>, shape: (usize, usize)) -> bool {
                    size_of::<E>() > 0 && strides_meet(down.unsigned_abs(), across.unsigned_abs(), shape)
                }
            }

            impl<'a, E: Send + Sync> Views<'a> for $type {
                type Shared = MatRef<'a, E>;
                type Exclusive = MatMut<'a, E>;

                unsafe fn view(raw: Raw<E>, region: Region) -> MatRef<'a, E> {
                    let (corner, [rows, columns]) = (corner(raw, &region), region);
                    // SAFETY: passed on from the caller.
                    unsafe { MatRef::from_raw_parts(corner, rows.len(), columns.len(), raw.1, raw.2) }
                }

                unsafe fn view_mut(raw: Raw<E>, region: Region) -> MatMut<'a, E> {
                    let (corner, [rows, columns]) = (corner(raw, &region), region);
                    // SAFETY: passed on from the caller.
                    unsafe { MatMut::from_raw_parts_mut(corner, rows.len(), columns.len(), raw.1, raw.2) }
                }
            }
        )*};
    }
    matrices!(Mat<E>, MatMut<'_, E>);
}

#[cfg(feature = "ndarray-0_17")]
mod of_ndarray {
    use super::{Elements, Region, Split, Views};
    use ndarray::{Array2, ArrayView2, ArrayViewMut2, Ix2, RawArrayViewMut, s};

    type Raw<E> = RawArrayViewMut<E, Ix2>;

    macro_rules! arrays {
        ($($type:ty),*) => {$(
            impl<E: Send + Sync> Split for $type {}

            impl<E: Send + Sync> Elements for $type {
                type Shape = (usize, usize);
                type Raw = Raw<E>;

                fn raw(&mut self) -> (Raw<E>, (usize, usize)) {
                    let shape = self.dim();
                    (self.raw_view_mut(), shape)
                }
            }

            impl<'a, E: Send + Sync> Views<'a> for $type {
                type Shared = ArrayView2<'a, E>;
                type Exclusive = ArrayViewMut2<'a, E>;

                unsafe fn view(raw: Raw<E>, [rows, columns]: Region) -> ArrayView2<'a, E> {
                    let region = raw.slice_move(s![rows, columns]);
                    // SAFETY: passed on from the caller.
                    unsafe { region.deref_into_view() }
                }

                unsafe fn view_mut(raw: Raw<E>, [rows, columns]: Region) -> ArrayViewMut2<'a, E> {
                    let region = raw.slice_move(s![rows, columns]);
                    // SAFETY: passed on from the caller.
                    unsafe { region.deref_into_view_mut() }
                }
            }
        )*};
    }
    arrays!(Array2<E>, ArrayViewMut2<'_, E>);
}
