//! Splitting a value into parts that have epochs of their own: see [`Partition`].

// The parts are the members of one shared write of the whole, and each is a value that holds nothing
// but its share. So that write ends when the last access to any part does.

mod buffers;
#[cfg(any(feature = "faer-0_24", feature = "ndarray-0_17"))]
mod matrices;
mod select;
mod split;

pub use buffers::{PartCommuteBuffer, PartReadBuffer, PartWriteBuffer};
pub use select::Select;
pub use split::Split;

use super::Async;
use crate::access::shared::{Share, SharedWrite};
use crate::epoch::Chain;
use alloc::{sync::Arc, vec::Vec};
use buffers::{Part, Parted, Selection};
use core::array;
use select::{Region, Shape};

/// A value that is split into parts: the chunks of a slice, or the tiles of a matrix.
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
    /// Row by row.
    parts: Vec<Async<Part<T>>>,
    write: Arc<SharedWrite<Parted<T>>>,
    counts: [usize; 2],
    part: [usize; 2],
    whole: Async<T>,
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
    pub fn partition(mut self, shape: T::Shape, part: T::Shape) -> Partition<T>
    where
        T: Split,
    {
        const MOST_PARTS: usize = 1 << 24;
        assert!(!part.sides().contains(&0), "a value cannot be split into parts of size {part:?}");
        let counts = array::from_fn(|axis| shape.sides()[axis].div_ceil(part.sides()[axis]).max(1));
        let count = usize::saturating_mul(counts[0], counts[1]);
        assert!(count <= MOST_PARTS, "{shape:?} in parts of {part:?} makes more than 2^24 of them");

        let first = Share::first(&mut self.chain, Parted::new(shape));
        let write = first.write.clone();
        let mut shares = Vec::from([first]);
        shares.extend((1..count).filter_map(|_| Share::join(write.clone())));
        let part_of = |(_index, share)| {
            let mut part = Async::of(Chain::ending_in::<Parted<T>>(share));
            part.home = self.home;
            #[cfg(feature = "std")]
            if let Some(name) = self.chain.as_read().debug_info().name.get() {
                let index = T::Shape::from_sides([_index / counts[1], _index % counts[1]]);
                return part.named(alloc::format!("{name}, part {index:?}"));
            }
            part
        };
        let parts = shares.into_iter().enumerate().map(part_of).collect();
        Partition { parts, write, counts, part: part.sides(), whole: self }
    }
}

impl<T: Split> Partition<T> {
    /// How many parts there are: for a matrix, down and across. An empty value has one.
    pub fn counts(&self) -> T::Shape {
        Shape::from_sides(self.counts)
    }

    /// A place to read those parts, after every write taken of them so far.
    ///
    /// # Panics
    /// Like the other accesses, if `parts` is empty or out of range.
    #[track_caller]
    pub fn read(&self, parts: impl Select<T::Shape>) -> PartReadBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region);
        for index in indices {
            buffers.push(self.parts[index].read());
        }
        PartReadBuffer(buffers)
    }

    /// A place to change those parts, after every access taken of them so far.
    #[track_caller]
    pub fn write(&mut self, parts: impl Select<T::Shape>) -> PartWriteBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region);
        for index in indices {
            buffers.push(self.parts[index].write());
        }
        PartWriteBuffer(buffers)
    }

    /// A place to change those parts, as [`Async::commute`] does a value.
    #[track_caller]
    pub fn commute(&mut self, parts: impl Select<T::Shape>) -> PartCommuteBuffer<T> {
        let (region, indices) = self.select(parts);
        let mut buffers = Selection::new(&self.write, region);
        for index in indices {
            buffers.push(self.parts[index].commute());
        }
        PartCommuteBuffer(buffers)
    }

    /// Gives the value back at once. Its next access waits for every access taken of its parts, and it
    /// has failed if any of them has.
    pub fn into_whole(self) -> Async<T> {
        self.whole
    }

    /// The elements that `parts` covers, and their indices among ours.
    #[track_caller]
    fn select<S: Select<T::Shape>>(
        &self,
        parts: S,
    ) -> (Region, impl Iterator<Item = usize> + use<T, S>) {
        let Some(selected) = parts.among(self.counts) else {
            panic!("{parts:?} is empty or out of range, since there are {:?} parts", self.counts())
        };
        let sides = self.write.pattern.shape.sides();
        let region = array::from_fn(|axis| {
            let element = |index: usize| index.saturating_mul(self.part[axis]).min(sides[axis]);
            element(selected[axis].start)..element(selected[axis].end)
        });
        let ([rows, columns], width) = (selected, self.counts[1]);
        (region, rows.flat_map(move |row| row * width + columns.start..row * width + columns.end))
    }
}

impl_debug!([T: Split] Partition<T>, |it| { shape: it.write.pattern.shape, counts: it.counts() });
