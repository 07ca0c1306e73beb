//! Sizes, and ways to name parts. Inside, a slice is a matrix of one column.
#![forbid(unsafe_code)]

use core::fmt::Debug;
use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Rows and columns, of elements or of parts.
pub(super) type Region = [Range<usize>; 2];

/// Users cannot name this trait.
pub trait Shape: Copy + PartialEq + Debug + Send + Sync {
    fn sides(self) -> [usize; 2];

    fn from_sides(sides: [usize; 2]) -> Self;
}

impl Shape for usize {
    fn sides(self) -> [usize; 2] {
        [self, 1]
    }

    fn from_sides(sides: [usize; 2]) -> Self {
        sides[0]
    }
}

impl Shape for (usize, usize) {
    fn sides(self) -> [usize; 2] {
        self.into()
    }

    fn from_sides(sides: [usize; 2]) -> Self {
        sides.into()
    }
}

/// An index, or a range of them. Users cannot name this trait.
pub trait Span: Debug {
    fn ends(&self, count: usize) -> Option<Range<usize>>;

    /// `None` if that is empty or out of range.
    fn along(&self, count: usize) -> Option<Range<usize>> {
        self.ends(count).filter(|span| span.start < span.end && span.end <= count)
    }
}

/// Users cannot name this trait.
pub trait Spans<S>: Debug {
    fn among(&self, counts: [usize; 2]) -> Option<Region>;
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

/// Names some parts of a [`Partition`](super::Partition): an index or a range of chunks, a pair of
/// those for tiles, or `..` for the whole. It cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name parts of a value whose size is a `{Shape}`",
    note = "name chunks as `i` or `i..j`, tiles as `(i, j)` or `(i, ..)`, and the whole as `..`"
)]
pub trait Select<Shape>: Spans<Shape> {}

#[diagnostic::do_not_recommend]
impl<Shape, S: Spans<Shape>> Select<Shape> for S {}

impl<S: Span> Spans<usize> for S {
    fn among(&self, counts: [usize; 2]) -> Option<Region> {
        Some([self.along(counts[0])?, 0..1])
    }
}

impl<R: Span, C: Span> Spans<(usize, usize)> for (R, C) {
    fn among(&self, counts: [usize; 2]) -> Option<Region> {
        Some([self.0.along(counts[0])?, self.1.along(counts[1])?])
    }
}

impl Spans<(usize, usize)> for RangeFull {
    fn among(&self, counts: [usize; 2]) -> Option<Region> {
        Some(counts.map(|count| 0..count))
    }
}
