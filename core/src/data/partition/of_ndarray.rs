//! How ndarray's arrays are partitioned.

use super::{DynShape, ReduceParts, Shape, Split, Views};
use crate::access::Reduction;
use crate::sys::error::BoxError;
use core::ops::Range;
use ndarray::{Array, ArrayView, ArrayViewMut, Dimension, IntoDimension, IxDyn, RawArrayViewMut};

/// A dimension of ndarray's, and our shape with as many axes. Users cannot name this trait.
pub trait Axes: Dimension + 'static {
    type Shape: Shape;

    fn into_shape(self) -> Self::Shape;

    fn from_shape(shape: Self::Shape) -> Self;
}

macro_rules! fixed_axes {
    ($($dimension:ident)*) => {$(
        impl Axes for ndarray::$dimension {
            type Shape = Self::Pattern;

            fn into_shape(self) -> Self::Pattern {
                self.into_pattern()
            }

            fn from_shape(shape: Self::Pattern) -> Self {
                shape.into_dimension()
            }
        }
    )*};
}
fixed_axes!(Ix0 Ix1 Ix2 Ix3 Ix4 Ix5 Ix6);

impl Axes for IxDyn {
    type Shape = DynShape;

    fn into_shape(self) -> DynShape {
        DynShape::new(self.slice())
    }

    fn from_shape(shape: DynShape) -> Self {
        IxDyn(&shape)
    }
}

fn slice<E, D: Axes>(
    whole: &RawArrayViewMut<E, D>,
    region: Range<D::Shape>,
) -> RawArrayViewMut<E, D> {
    let (mut part, start, end) =
        (whole.clone(), D::from_shape(region.start), D::from_shape(region.end));
    part.slice_each_axis_inplace(|it| (start[it.axis.index()]..end[it.axis.index()]).into());
    part
}

macro_rules! arrays {
    ($($type:ty),*) => {$(
        impl<'a, E, D: Axes> Views<'a> for $type {
            type Shared = ArrayView<'a, E, D>;
            type Exclusive = ArrayViewMut<'a, E, D>;
        }

        // SAFETY: a view has the region's elements, which are `Send + Sync`. A mutable array never overlaps itself.
        unsafe impl<E: Send + Sync, D: Axes> Split for $type {
            type Shape = D::Shape;
            type Raw = RawArrayViewMut<E, D>;

            fn raw(&mut self) -> Result<(Self::Raw, D::Shape), BoxError> {
                let shape = self.raw_dim().into_shape();
                Ok((self.raw_view_mut(), shape))
            }

            unsafe fn view(raw: &Self::Raw, region: Range<D::Shape>) -> ArrayView<'_, E, D> {
                // SAFETY: passed on from the caller.
                unsafe { slice(raw, region).deref_into_view() }
            }

            unsafe fn view_mut(raw: &Self::Raw, region: Range<D::Shape>) -> ArrayViewMut<'_, E, D> {
                // SAFETY: passed on from the caller.
                unsafe { slice(raw, region).deref_into_view_mut() }
            }
        }

        impl<E: Send + Sync + 'static, D: Axes, R: Reduction<E>> ReduceParts<R> for $type {
            type Accumulator = Array<E, D>;

            fn identity(operation: &R, size: D::Shape) -> Array<E, D> {
                Array::from_shape_simple_fn(D::from_shape(size), || operation.identity())
            }

            fn lend(accumulator: &mut Array<E, D>) -> ArrayViewMut<'_, E, D> {
                accumulator.view_mut()
            }

            fn merge(operation: &R, into: ArrayViewMut<'_, E, D>, from: Array<E, D>) {
                into.into_iter().zip(from).for_each(|(into, from)| operation.merge(into, from));
            }
        }
    )*};
}
arrays!(Array<E, D>, ArrayViewMut<'_, E, D>);
