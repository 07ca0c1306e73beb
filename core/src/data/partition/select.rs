//! Ways to name parts.
#![forbid(unsafe_code)]

use super::shape::{self, DynShape, Shape};
use alloc::vec::Vec;
use core::fmt::Debug;
use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Names some parts of a [`Partition`](super::Partition). It cannot be implemented elsewhere.
///
/// Along each axis that is an index or a range. Several axes take a tuple of those, and a [`DynShape`] an array, slice or
/// `Vec`. `..` alone is the whole.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name parts of a value whose size is a `{Shape}`",
    note = "name chunks as `i` or `i..j`, tiles as `(i, j)` or `(i, ..)`, and the whole as `..`"
)]
pub trait Select<Shape>: Spans<Shape> {}

#[diagnostic::do_not_recommend]
impl<Shape, S: Spans<Shape>> Select<Shape> for S {}

/// Users cannot name this trait.
pub trait Spans<S>: Debug {
    /// `None` if that is empty or out of range.
    fn among(&self, counts: S) -> Option<Range<S>>;
}

/// An index, or a range of them. Users cannot name this trait.
pub trait Span: Debug {
    fn ends(&self, count: usize) -> Option<Range<usize>>;

    /// `None` if that is empty or out of range.
    fn along(&self, count: usize) -> Option<Range<usize>> {
        self.ends(count).filter(|span| span.start < span.end && span.end <= count)
    }
}

macro_rules! spans {
    ($($type:ty: |$span:pat_param, $count:pat_param| $ends:expr;)*) => {$(
        impl Span for $type {
            #[inline]
            fn ends(&self, $count: usize) -> Option<Range<usize>> {
                let $span = self;
                Some($ends)
            }
        }
    )*};
}

spans! {
    usize: |index, _| *index..index.checked_add(1)?;
    Range<usize>: |span, _| span.clone();
    RangeInclusive<usize>: |span, _| *span.start()..span.end().checked_add(1)?;
    RangeFrom<usize>: |span, count| span.start..count;
    RangeTo<usize>: |span, _| 0..span.end;
    RangeToInclusive<usize>: |span, _| 0..span.end.checked_add(1)?;
    RangeFull: |_, count| 0..count;
}

impl<S: Span> Spans<usize> for S {
    fn among(&self, count: usize) -> Option<Range<usize>> {
        self.along(count)
    }
}

macro_rules! the_whole {
    ($shape:ty) => {
        impl Spans<$shape> for RangeFull {
            fn among(&self, counts: $shape) -> Option<Range<$shape>> {
                Some(shape::from_origin(counts))
            }
        }
    };
}
the_whole!(());
the_whole!(DynShape);

macro_rules! tuple {
    ($shape:ty: $($axis:tt $Span:ident)*) => {
        the_whole!($shape);

        impl<$($Span: Span),*> Spans<$shape> for ($($Span,)*) {
            fn among(&self, counts: $shape) -> Option<Range<$shape>> {
                let spans = ($(self.$axis.along(counts.$axis)?,)*);
                Some(($(spans.$axis.start,)*)..($(spans.$axis.end,)*))
            }
        }
    };
}
for_each_tuple_shape!(tuple);

macro_rules! lists {
    ($([$($parameter:tt)*] $list:ty),*) => {$(
        impl<S: Span, $($parameter)*> Spans<DynShape> for $list {
            fn among(&self, counts: DynShape) -> Option<Range<DynShape>> {
                let mut region = (self.len() == counts.len()).then_some(counts..counts)?;
                for (axis, span) in self.iter().enumerate() {
                    let Range { start, end } = span.along(counts[axis])?;
                    (region.start.as_mut()[axis], region.end.as_mut()[axis]) = (start, end);
                }
                Some(region)
            }
        }
    )*};
}
lists!([const N: usize] [S; N], [] &[S], [] Vec<S>);

impl Spans<DynShape> for DynShape {
    fn among(&self, counts: Self) -> Option<Range<Self>> {
        (&**self).among(counts)
    }
}

/// The one part at that position, if there is one.
pub(super) fn one<S: Shape>(position: S, counts: S) -> Option<Range<S>> {
    let (index, counts) = (position.into_array(), counts.into_array());
    let (index, counts) = (index.as_ref(), counts.as_ref());
    let is_inside = index.len() == counts.len() && index.iter().zip(counts).all(|(a, b)| a < b);
    is_inside.then(|| position..shape::map(position, |_, index| index + 1))
}
