//! Where the parts of a partition begin and end.
#![forbid(unsafe_code)]

use super::shape::{self, DynShape, Shape};
use alloc::vec::Vec;
use core::fmt::Debug;
use core::ops::Range;

const MOST_PARTS: usize = 1 << 24;

/// Says how to cut a value into parts. It cannot be implemented elsewhere.
///
/// Along each axis that is one length for all parts, or an array, slice or `Vec` with the length of each. Several axes take
/// a tuple of those, and a [`DynShape`] an array, slice or `Vec`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how to cut a value whose size is a `{Shape}`",
    note = "give a length such as `4` or lengths such as `[3, 5]`, and for several axes a tuple of those"
)]
pub trait Cuts<Shape>: EachAxis<Shape> {}

#[diagnostic::do_not_recommend]
impl<Shape, C: EachAxis<Shape>> Cuts<Shape> for C {}

/// Users cannot name this trait.
pub trait EachAxis<S>: Debug {
    fn along_each(&self) -> Vec<Lengths<'_>>;
}

/// The lengths of the parts along one axis. Users cannot name this type.
#[derive(Clone, Copy)]
pub enum Lengths<'a> {
    Even(usize),
    Listed(&'a [usize]),
}

/// Users cannot name this trait.
pub trait OneAxis: Debug {
    fn lengths(&self) -> Lengths<'_>;
}

impl OneAxis for usize {
    fn lengths(&self) -> Lengths<'_> {
        Lengths::Even(*self)
    }
}

impl<C: OneAxis> EachAxis<usize> for C {
    fn along_each(&self) -> Vec<Lengths<'_>> {
        [self.lengths()].into()
    }
}

macro_rules! tuple {
    ($shape:ty: $($axis:tt $Axis:ident)*) => {
        impl<$($Axis: OneAxis),*> EachAxis<$shape> for ($($Axis,)*) {
            fn along_each(&self) -> Vec<Lengths<'_>> {
                [$(self.$axis.lengths()),*].into()
            }
        }
    };
}
for_each_tuple_shape!(tuple);

macro_rules! lists {
    ($([$($parameter:tt)*] $lengths:ty, $axes:ty;)*) => {$(
        impl<$($parameter)*> OneAxis for $lengths {
            fn lengths(&self) -> Lengths<'_> {
                Lengths::Listed(&self[..])
            }
        }

        impl<C: OneAxis, $($parameter)*> EachAxis<DynShape> for $axes {
            fn along_each(&self) -> Vec<Lengths<'_>> {
                self.iter().map(C::lengths).collect()
            }
        }
    )*};
}
lists! {
    [const N: usize] [usize; N], [C; N];
    [const N: usize] &[usize; N], &[C; N];
    [] &[usize], &[C];
    [] Vec<usize>, Vec<C>;
    [] &Vec<usize>, &Vec<C>;
}

#[derive(Clone)]
pub(super) struct Grid<S> {
    pub(super) counts: S,
    /// For each axis, where each part starts in the whole value, and where the last ends.
    bounds: Vec<Vec<usize>>,
}

impl<S: Shape> Grid<S> {
    #[track_caller]
    pub(super) fn even(size: S, part: S) -> Self {
        let lengths =
            Vec::from_iter(part.into_array().as_ref().iter().map(|&it| Lengths::Even(it)));
        Self::of_lengths(shape::from_origin(size), &lengths, &part)
    }

    #[track_caller]
    pub(super) fn new(region: Range<S>, cuts: impl Cuts<S>) -> Self {
        Self::of_lengths(region, &cuts.along_each(), &cuts)
    }

    #[track_caller]
    fn of_lengths(region: Range<S>, axes: &[Lengths<'_>], cuts: &dyn Debug) -> Self {
        let size = shape::size(&region);
        let (start, sides) = (region.start.into_array(), size.into_array());
        let (start, sides) = (start.as_ref(), sides.as_ref());
        assert!(axes.len() == sides.len(), "{size:?} and {cuts:?} differ in their number of axes");
        for (lengths, &side) in axes.iter().zip(sides) {
            match *lengths {
                Lengths::Even(0) => panic!("a value cannot be split into parts of size {cuts:?}"),
                Lengths::Even(_) => {}
                Lengths::Listed([]) => panic!("{cuts:?} has an axis with no parts"),
                Lengths::Listed(lengths) => {
                    let sum = lengths.iter().try_fold(0, |sum, &it| usize::checked_add(sum, it));
                    assert!(sum == Some(side), "the lengths {cuts:?} do not add up to {size:?}");
                }
            }
        }
        let counts = shape::map(size, |axis, side| match axes[axis] {
            Lengths::Even(length) => side.div_ceil(length).max(1),
            Lengths::Listed(lengths) => lengths.len(),
        });
        let count = counts.into_array().as_ref().iter().copied().fold(1, usize::saturating_mul);
        assert!(count <= MOST_PARTS, "{size:?} in parts of {cuts:?} makes more than 2^24 of them");

        let bounds_along = |axis: usize| {
            let mut bounds = Vec::from([start[axis]]);
            for index in 0..counts.into_array().as_ref()[axis] {
                let left = start[axis] + sides[axis] - bounds[index];
                bounds.push(match axes[axis] {
                    Lengths::Even(length) => bounds[index] + length.min(left),
                    Lengths::Listed(lengths) => bounds[index] + lengths[index],
                });
            }
            bounds
        };
        Self { counts, bounds: (0..axes.len()).map(bounds_along).collect() }
    }

    /// The elements that those parts cover.
    #[inline]
    pub(super) fn region(&self, parts: &Range<S>) -> Range<S> {
        let bound = |part| shape::map(part, |axis, index| self.bounds[axis][index]);
        bound(parts.start)..bound(parts.end)
    }
}

/// Where those parts are in a list of `counts`, whose last axis runs fastest.
#[inline]
pub(super) fn indices<S: Shape>(parts: Range<S>, counts: S) -> impl Iterator<Item = usize> {
    shape::positions(parts).map(move |position| {
        let (position, counts) = (position.into_array(), counts.into_array());
        position
            .as_ref()
            .iter()
            .zip(counts.as_ref())
            .fold(0, |index, (at, count)| index * count + at)
    })
}
