//! Splitting a value into parts that have epochs of their own: see [`Partition`].

// The parts are the members of one shared write of the whole, and each is a value that holds nothing
// but its share. So that write ends when the last access to any part does.

/// Calls that macro with each shape that is a tuple, and a field and a type parameter for each of its axes.
macro_rules! for_each_tuple_shape {
    ($macro:ident) => {
        $macro!((usize, usize): 0 A 1 B);
        $macro!((usize, usize, usize): 0 A 1 B 2 C);
        $macro!((usize, usize, usize, usize): 0 A 1 B 2 C 3 D);
        $macro!((usize, usize, usize, usize, usize): 0 A 1 B 2 C 3 D 4 E);
        $macro!((usize, usize, usize, usize, usize, usize): 0 A 1 B 2 C 3 D 4 E 5 F);
    };
}

mod buffers;
mod grid;
mod nested;
#[cfg(feature = "faer-0_24")]
mod of_faer;
#[cfg(feature = "ndarray-0_17")]
mod of_ndarray;
mod reduce;
mod select;
mod shape;
mod slices;
mod split;
mod whole;

pub use buffers::{PartCommuteBuffer, PartReadBuffer, PartWriteBuffer};
pub use grid::Cuts;
pub use nested::SharedParts;
pub use reduce::PartReduceBuffer;
pub use select::Select;
pub use shape::{DynShape, Shape};
pub use split::{ReduceParts, Split, Views};

use super::Async;
use crate::access::shared::Share;
use crate::epoch::Chain;
use alloc::{sync::Arc, vec::Vec};
use buffers::Selection;
use core::fmt::Debug;
use core::ops::Range;
use grid::Grid;
use whole::{Part, Parted, PartedWrite};

/// A value that is split into parts: the chunks of a slice, the tiles of a matrix, or the blocks of an array.
///
/// An access names one part, a range of them, or the whole with `..`. It is ordered by the epochs of
/// each part that it names, and its task sees one view of them all. A task whose accesses overlap,
/// and are not all reads, is refused.
///
/// ```
/// # use epochal_core::{Async, Scheduler};
/// fn fill(s: &impl Scheduler, value: Async<Vec<usize>>) -> Async<Vec<usize>> {
///     let mut chunks = value.partition(1000, 100);
///     for i in 0..chunks.counts() {
///         s.submit(chunks.write(i), move |chunk| chunk.fill(i));
///     }
///     s.submit(chunks.read(2..4), |two| assert_eq!(two[99..=100], [2, 3]));
///     s.submit(chunks.write(..), |all| all.reverse());
///     chunks.into_whole()
/// }
/// ```
pub struct Partition<T: Split> {
    /// With the last axis running fastest.
    parts: Vec<Async<Part<T>>>,
    write: Arc<PartedWrite<T>>,
    grid: Arc<Grid<T::Shape>>,
    /// If the grid cuts the parts anew, only for reading, their own counts. Each access then reads them all.
    cut_from: Option<T::Shape>,
    /// `None` if it stands on another partition's parts.
    whole: Option<Async<T>>,
}

impl<T> Async<T> {
    /// Splits the value, whose size is `shape`, into parts of size `part`. The last ones are smaller if
    /// that does not divide it. A size is a length, or for a matrix `(rows, columns)`.
    ///
    /// Nothing is copied or waited for: the parts' accesses come after every access taken so far. They
    /// fail with [`Refused`](crate::ErrorKind::Refused) if the value then has another size.
    ///
    /// To split a value that you only borrow, take it out with `mem::replace` and put the whole back.
    ///
    /// # Panics
    /// If `part` has a side of zero, or there would be more than 2²⁴ parts.
    #[track_caller]
    pub fn partition(self, shape: T::Shape, part: T::Shape) -> Partition<T>
    where
        T: Split,
    {
        Partition::of_whole(self, shape, Grid::even(shape, part))
    }

    /// Like [`partition`](Self::partition), with a length for each part: `[3, 0, 7]`, or for a matrix `([3, 7], [5, 5])`.
    /// An axis can also have one length for all.
    ///
    /// # Panics
    /// Also if the lengths along an axis do not add up to its side.
    #[track_caller]
    pub fn partition_unevenly(self, shape: T::Shape, cuts: impl Cuts<T::Shape>) -> Partition<T>
    where
        T: Split,
    {
        Partition::of_whole(self, shape, Grid::new(shape::from_origin(shape), cuts))
    }
}

impl<T: Split> Partition<T> {
    #[track_caller]
    fn of_whole(mut whole: Async<T>, shape: T::Shape, grid: Grid<T::Shape>) -> Self {
        let first = Share::first(&mut whole.chain, Parted::whole(shape), Vec::new());
        let parts = Self::new(first, grid, &whole);
        Self { whole: Some(whole), ..parts }
    }

    /// The parts get their home and the start of their names from `parent`.
    fn new<P>(first: Part<T>, grid: Grid<T::Shape>, parent: &Async<P>) -> Self {
        let (write, mut first) = (first.write.clone(), Some(first));
        let part_at = |_position: T::Shape| {
            let share = first.take().or_else(|| Share::join(write.clone()));
            let mut part =
                Async::of(Chain::ending_in::<Parted<T>>(share.expect("the first is a member")));
            part.home = parent.home;
            #[cfg(feature = "std")]
            if let Some(name) = parent.chain.as_read().debug_info().name.get() {
                return part.named(alloc::format!("{name}, part {_position:?}"));
            }
            part
        };
        let parts = shape::positions(shape::from_origin(grid.counts)).map(part_at).collect();
        Self { parts, write, grid: Arc::new(grid), cut_from: None, whole: None }
    }

    /// How many parts there are along each axis. An empty value has one.
    pub fn counts(&self) -> T::Shape {
        self.grid.counts
    }

    /// Where those parts start in the whole value.
    ///
    /// # Panics
    /// Like every method that is given parts, if they are none or out of range.
    #[track_caller]
    pub fn start(&self, parts: impl Select<T::Shape>) -> T::Shape {
        self.select(parts).0.start
    }

    /// The size of those parts together.
    #[track_caller]
    pub fn size(&self, parts: impl Select<T::Shape>) -> T::Shape {
        shape::size(&self.select(parts).0)
    }

    /// The position of the first of those parts, and the one past their last along each axis.
    #[track_caller]
    pub fn positions(&self, parts: impl Select<T::Shape>) -> Range<T::Shape> {
        self.selected(parts.among(self.counts()), &parts)
    }

    /// A place to read those parts, after every write taken of them so far.
    #[track_caller]
    pub fn read(&self, parts: impl Select<T::Shape>) -> PartReadBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region, Default::default());
        for index in indices {
            buffers.push(self.parts[index].read());
        }
        PartReadBuffer(buffers)
    }

    /// A place to change those parts, after every access taken of them so far.
    #[track_caller]
    pub fn write(&mut self, parts: impl Select<T::Shape>) -> PartWriteBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region, Default::default());
        for index in indices {
            buffers.push(self.parts[index].write());
        }
        PartWriteBuffer(buffers)
    }

    /// A place to change those parts, as [`Async::commute`] does a value.
    #[track_caller]
    pub fn commute(&mut self, parts: impl Select<T::Shape>) -> PartCommuteBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region, Default::default());
        for index in indices {
            buffers.push(self.parts[index].commute());
        }
        PartCommuteBuffer(buffers)
    }

    /// Gives the value back at once. Its next access waits for every access taken of its parts, and it
    /// has failed if any of them has.
    ///
    /// # Panics
    /// If this came from [`split`](Self::split), and so has no value of its own. Drop such a partition instead.
    #[track_caller]
    pub fn into_whole(self) -> Async<T> {
        self.whole
            .expect("these are parts of another partition's, so only that has the whole; drop them")
    }

    /// The elements that `parts` covers, and their indices among ours.
    #[inline]
    #[track_caller]
    fn select<S: Select<T::Shape>>(
        &self,
        parts: S,
    ) -> (Range<T::Shape>, impl Iterator<Item = usize> + use<T, S>) {
        self.locate(self.selected(parts.among(self.counts()), &parts))
    }

    #[inline]
    #[track_caller]
    fn selected(&self, found: Option<Range<T::Shape>>, parts: &dyn Debug) -> Range<T::Shape> {
        let Some(selected) = found else {
            panic!("{parts:?} is empty or out of range, since there are {:?} parts", self.counts())
        };
        selected
    }

    #[inline]
    fn locate(
        &self,
        parts: Range<T::Shape>,
    ) -> (Range<T::Shape>, impl Iterator<Item = usize> + use<T>) {
        let region = self.grid.region(&parts);
        let all = self.cut_from.map(|counts| (shape::from_origin(counts), counts));
        let (parts, counts) = all.unwrap_or((parts, self.counts()));
        (region, grid::indices(parts, counts))
    }
}

impl_debug!([T: Split] Partition<T>, |it| {
    shape: shape::size(&it.grid.region(&shape::from_origin(it.counts()))),
    counts: it.counts()
});
