//! Sizes and positions, with any number of axes.
#![forbid(unsafe_code)]

use core::fmt::{self, Debug};
use core::ops::{Deref, Range};

/// A size, or a position, along each axis of a value: a `usize`, a tuple of up to six, or a [`DynShape`]. It cannot be
/// implemented elsewhere.
pub trait Shape: Sides + Copy + PartialEq + Debug + Send + Sync + 'static {}

/// Users cannot name this trait.
pub trait Sides: Sized {
    type Array: AsRef<[usize]> + AsMut<[usize]> + Copy;

    fn into_array(self) -> Self::Array;

    fn from_array(sides: Self::Array) -> Self;
}

macro_rules! fixed_shapes {
    ($($axes:literal: $type:ty, $into:expr, $from:expr;)*) => {$(
        impl Shape for $type {}

        impl Sides for $type {
            type Array = [usize; $axes];

            #[inline]
            fn into_array(self) -> Self::Array {
                $into(self)
            }

            #[inline]
            fn from_array(sides: Self::Array) -> Self {
                $from(sides)
            }
        }
    )*};
}

fixed_shapes! {
    0: (), |()| [], |[]: [usize; 0]| ();
    1: usize, |side| [side], |[side]: [usize; 1]| side;
    2: (usize, usize), From::from, From::from;
    3: (usize, usize, usize), From::from, From::from;
    4: (usize, usize, usize, usize), From::from, From::from;
    5: (usize, usize, usize, usize, usize), From::from, From::from;
    6: (usize, usize, usize, usize, usize, usize), From::from, From::from;
}

/// A [`Shape`] whose number of axes is known only at run time. It dereferences to its sides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DynShape {
    axes: usize,
    sides: [usize; Self::MOST_AXES],
}

impl DynShape {
    /// How many axes it can have.
    pub const MOST_AXES: usize = 32;

    /// A shape with those sides.
    ///
    /// # Panics
    /// If there are more than [`MOST_AXES`](Self::MOST_AXES).
    #[track_caller]
    pub fn new(sides: &[usize]) -> Self {
        let (axes, most) = (sides.len(), Self::MOST_AXES);
        assert!(axes <= most, "a shape can have {most} axes, and {sides:?} has {axes}");
        let mut shape = Self { axes, sides: [0; _] };
        shape.sides[..axes].copy_from_slice(sides);
        shape
    }
}

impl Deref for DynShape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.sides[..self.axes]
    }
}

impl AsRef<[usize]> for DynShape {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl AsMut<[usize]> for DynShape {
    fn as_mut(&mut self) -> &mut [usize] {
        &mut self.sides[..self.axes]
    }
}

impl Debug for DynShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl Shape for DynShape {}

impl Sides for DynShape {
    type Array = Self;

    fn into_array(self) -> Self {
        self
    }

    fn from_array(sides: Self) -> Self {
        sides
    }
}

/// Changes each side, given its axis.
#[inline]
pub(super) fn map<S: Shape>(shape: S, mut f: impl FnMut(usize, usize) -> usize) -> S {
    let mut sides = shape.into_array();
    sides.as_mut().iter_mut().enumerate().for_each(|(axis, side)| *side = f(axis, *side));
    S::from_array(sides)
}

#[inline]
pub(super) fn size<S: Shape>(region: &Range<S>) -> S {
    let start = region.start.into_array();
    map(region.end, |axis, end| end - start.as_ref()[axis])
}

#[inline]
pub(super) fn from_origin<S: Shape>(size: S) -> Range<S> {
    map(size, |_, _| 0)..size
}

/// The positions in a region that is not empty, with the last axis running fastest.
#[inline]
pub(super) fn positions<S: Shape>(region: Range<S>) -> impl Iterator<Item = S> {
    let (start, end) = (region.start.into_array(), region.end.into_array());
    core::iter::successors(Some(region.start), move |position| {
        let mut next = position.into_array();
        for (axis, side) in next.as_mut().iter_mut().enumerate().rev() {
            *side += 1;
            if *side < end.as_ref()[axis] {
                return Some(S::from_array(next));
            }
            *side = start.as_ref()[axis];
        }
        None
    })
}
