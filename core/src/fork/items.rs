//! What a parallel loop goes over.
#![forbid(unsafe_code)]

use core::ops::Range;

/// A view that [`chunks`] can cut up: a slice, a range, a matrix or array along its first axis, or a pair of those
/// with the same length.
pub trait Divisible: Send + Sized {
    /// How long it is.
    fn length(&self) -> usize;

    /// Its first `at` elements, and the rest.
    fn divide(self, at: usize) -> (Self, Self);
}

macro_rules! divisible {
    ($($(#[$meta:meta])* [$($generics:tt)*] $type:ty, $length:expr, $divide:expr;)*) => {$(
        $(#[$meta])*
        impl<$($generics)*> Divisible for $type {
            #[inline]
            fn length(&self) -> usize {
                let length: fn(&Self) -> _ = $length;
                length(self)
            }

            #[inline]
            fn divide(self, at: usize) -> (Self, Self) {
                let divide: fn(Self, usize) -> _ = $divide;
                divide(self, at)
            }
        }
    )*};
}

divisible! {
    [] Range<usize>, |it| it.len(), |it, at| (it.start..it.start + at, it.start + at..it.end);
    [T: Sync] &[T], |it| it.len(), <[T]>::split_at;
    [T: Send] &mut [T], |it| it.len(), <[T]>::split_at_mut;
    #[cfg(feature = "faer-0_24")]
    [T: Sync] faer::MatRef<'_, T>, |it| it.nrows(), |it, at| it.split_at_row(at);
    #[cfg(feature = "faer-0_24")]
    [T: Send] faer::MatMut<'_, T>, |it| it.nrows(), |it, at| it.split_at_row_mut(at);
    #[cfg(feature = "ndarray-0_17")]
    [T: Sync, D: ndarray::RemoveAxis] ndarray::ArrayView<'_, T, D>, |it| it.shape()[0], |it, at| it.split_at(ndarray::Axis(0), at);
    #[cfg(feature = "ndarray-0_17")]
    [T: Send, D: ndarray::RemoveAxis] ndarray::ArrayViewMut<'_, T, D>, |it| it.shape()[0], |it, at| it.split_at(ndarray::Axis(0), at);
}

impl<A: Divisible, B: Divisible> Divisible for (A, B) {
    fn length(&self) -> usize {
        let (a, b) = (self.0.length(), self.1.length());
        assert!(
            a == b,
            "views that are cut up together must have the same length, not {a} and {b}"
        );
        a
    }

    #[inline]
    fn divide(self, at: usize) -> (Self, Self) {
        let ((a, rest_of_a), (b, rest_of_b)) = (self.0.divide(at), self.1.divide(at));
        ((a, b), (rest_of_a, rest_of_b))
    }
}

/// What a parallel loop can go over.
///
/// | Items | Each is |
/// |---|---|
/// | a `Range<usize>` | a number |
/// | a `&mut [T]` | an index and a `&mut T` |
/// | [`chunks`] of a view | the index of its first element, and that part of the view |
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot go over `{Self}`",
    note = "give it a range such as `0..n`, a slice such as `&mut values[..]`, or `chunks(view, size)`"
)]
pub trait Items: Sized {
    /// What the loop's body gets.
    type Item;
    #[doc(hidden)]
    type View: Divisible;

    #[doc(hidden)]
    fn into_chunks(self) -> Chunks<Self::View>;

    #[doc(hidden)]
    fn each(chunks: Chunks<Self::View>) -> impl Iterator<Item = Self::Item>;
}

/// A view in pieces, for a parallel loop: see [`chunks`].
#[derive(Debug)]
pub struct Chunks<V> {
    view: V,
    /// The index of its first element in the whole.
    start: usize,
    size: usize,
    pub(super) count: usize,
}

/// Cuts `view` into pieces of `size` elements, of which the last may be shorter. A loop's body gets the index of
/// a piece's first element, and the piece.
///
/// # Panics
/// If `size` is zero, or the views of a pair differ in length.
#[track_caller]
pub fn chunks<V: Divisible>(view: V, size: usize) -> Chunks<V> {
    assert!(size > 0, "a chunk must have at least one element");
    Chunks { count: view.length().div_ceil(size), view, start: 0, size }
}

impl<V: Divisible> Chunks<V> {
    /// It has more than `count`.
    #[inline]
    pub(super) fn divide(self, count: usize) -> (Self, Self) {
        let (start, size, at) = (self.start, self.size, count * self.size);
        let (first, rest) = self.view.divide(at);
        let rest = Self { view: rest, start: start + at, size, count: self.count - count };
        (Self { view: first, start, size, count }, rest)
    }
}

impl<V: Divisible> Items for Chunks<V> {
    type Item = (usize, V);
    type View = V;

    fn into_chunks(self) -> Self {
        self
    }

    #[inline]
    fn each(chunks: Self) -> impl Iterator<Item = (usize, V)> {
        let mut rest = Some(chunks);
        core::iter::from_fn(move || {
            let mut first = rest.take()?;
            if first.count > 1 {
                let (head, tail) = first.divide(1);
                (first, rest) = (head, Some(tail));
            }
            (first.count > 0).then_some((first.start, first.view))
        })
    }
}

impl Items for Range<usize> {
    type Item = usize;
    type View = Self;

    fn into_chunks(self) -> Chunks<Self> {
        chunks(self, 1)
    }

    #[inline]
    fn each(chunks: Chunks<Self>) -> impl Iterator<Item = usize> {
        chunks.view
    }
}

impl<'a, T: Send> Items for &'a mut [T] {
    type Item = (usize, &'a mut T);
    type View = Self;

    fn into_chunks(self) -> Chunks<Self> {
        chunks(self, 1)
    }

    #[inline]
    fn each(Chunks { view, start, .. }: Chunks<Self>) -> impl Iterator<Item = Self::Item> {
        view.iter_mut().enumerate().map(move |(index, it)| (start + index, it))
    }
}
