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

use super::cell::ValueCell;
use super::declared::Site;
use super::mode::Optional;
use super::shared::{Pattern, Share, SharedWrite};
use super::{Async, cell};
use crate::epoch::{Storage, ValueHeader};
use crate::lock::Lock;
use crate::scheduler::context;
use crate::sync::{Acquire, AtomicUsize, Guarded, Release};
use crate::task::Released;
use crate::{Error, ErrorKind, block};
use alloc::{format, sync::Arc, vec::Vec};
use buffers::Selection;
use core::ptr::NonNull;
use core::{array, fmt};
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

type Part<T> = Share<Parted<T>>;

impl<T> Async<T> {
    /// Splits the value, whose size is `shape`, into parts of size `part`. The last ones are smaller if
    /// that does not divide it. A size is a length, or for a matrix `(rows, columns)`.
    ///
    /// Nothing is copied or waited for: the parts' accesses come after every access taken so far. They
    /// fail with [`Refused`](ErrorKind::Refused) if the value then has another size.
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

        let first = Share::first(self.write(), Parted::new(shape));
        let write = first.write.clone();
        let mut shares = Vec::from([first]);
        shares.extend((1..count).filter_map(|_| Share::join(write.clone())));
        let part_of = |(_index, share)| {
            let mut part = Async::stored(Some(share), const { &Parted::<T>::STORAGE });
            part.home = self.home;
            #[cfg(feature = "std")]
            if let Some(name) = self.name() {
                let index = T::Shape::from_sides([_index / counts[1], _index % counts[1]]);
                return part.named(format!("{name}, part {index:?}"));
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
        indices.for_each(|index| buffers.push(self.parts[index].read()));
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

    /// Blocks until every write taken of those parts has ended, and reads them.
    ///
    /// # Errors
    /// As for [`Async::get_wait`], which also says when it panics.
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn get_wait(
        &self,
        parts: impl Select<T::Shape>,
    ) -> Result<crate::View<'_, PartReadBuffer<T>>, Error> {
        let (region, indices) = self.select(parts);
        // SAFETY: our parts hold the whole's write.
        unsafe { super::wait::for_shared_write(self.write.epoch, self.write.origin) }?;
        // SAFETY: as above, and its turn has come.
        unsafe { self.write.check(core::panic::Location::caller()) }.map_err(context::deliver)?;
        for index in indices {
            self.parts[index].get_wait()?;
        }
        // SAFETY: it passed its check, the parts' reads are open, and `&self` keeps out their writers.
        Ok(unsafe { T::view(self.write.raw(), region) })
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

impl<T: Split> fmt::Debug for Partition<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = &self.write.pattern.shape;
        f.debug_struct("Partition").field("shape", shape).field("counts", &self.counts()).finish()
    }
}

/// Where the whole's elements are. That is asked once, since asking needs `&mut T`.
pub struct Parted<T: Split> {
    shape: T::Shape,
    /// Keeps the error, if the whole cannot be viewed, so that all parts carry the same one.
    asking: Lock<Option<Error>>,
    /// Not zero once `found` is set. The store releases that to the loads.
    is_known: AtomicUsize,
    /// `None` if the value is empty.
    found: Guarded<Option<(T::Raw, T::Shape)>>,
}

// SAFETY: `is_known` guards `found`, which points into a `T`, and that is `Send + Sync`.
unsafe impl<T: Split> Send for Parted<T> {}
// SAFETY: as above.
unsafe impl<T: Split> Sync for Parted<T> {}

impl<T: Split> Pattern for Parted<T> {
    type State = ();
}

impl<T: Split> Parted<T> {
    const STORAGE: Storage =
        Storage { destroy: Self::destroy_part, ..Async::<Part<T>>::storage(false) };

    fn new(shape: T::Shape) -> Self {
        let (asking, is_known) = (Lock::new(None), AtomicUsize::new(0));
        Self { shape, asking, is_known, found: Guarded::new(None) }
    }

    /// Passes the part's failure on to the whole.
    unsafe fn destroy_part(value: NonNull<ValueHeader>) {
        let cell = value.cast::<ValueCell<Part<T>>>();
        // SAFETY: `stored` made this block, and its last epoch is gone.
        let (failure, share) = unsafe {
            let taken =
                (value.as_ref().failure.replace(None), (*cell.as_ref().content.get()).take());
            block::destroy(cell);
            taken
        };
        let share = share.expect("a part is never emptied");
        Released::dispatch_after(|released| share.leave(failure, released, |()| ()));
    }
}

impl<T: Split> SharedWrite<Parted<T>> {
    /// Whether the parts can be viewed.
    ///
    /// # Safety
    /// The write is held, and its turn has come.
    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        let Parted { shape, asking, is_known, found } = &self.pattern;
        // SAFETY: the whole's failure changes only as the write ends. No view exists before `found` is
        // set, and only the first to take the lock sets it.
        let found = unsafe {
            ValueCell::<T>::check::<Optional>(self.epoch, location)?;
            if is_known.load(Acquire) == 0 {
                asking.with(|_| {
                    if is_known.load(Acquire) == 0 {
                        let content = &mut *ValueCell::<T>::content::<Optional>(self.epoch, true);
                        found.replace(content.as_mut().map(T::raw));
                        is_known.store(1, Release);
                    }
                });
            }
            found.get()
        };
        let error = match found {
            Some((raw, actual)) if actual == *shape && !T::overlaps_itself(raw, actual) => {
                return Ok(());
            }
            Some((_, actual)) => {
                // SAFETY: the write is held.
                let at = unsafe { self.epoch.taken_at() };
                let why = if actual == *shape {
                    format!(
                        "the matrix partitioned at {at} has strides that make it overlap itself"
                    )
                } else {
                    format!(
                        "a value of size {actual:?} was partitioned as one of {shape:?} at {at}"
                    )
                };
                Error::new(ErrorKind::Refused, location, why).unseen(context::current())
            }
            None => cell::empty(location),
        };
        let first = asking.with(|first| first.get_or_insert_with(|| error.clone()).clone());
        if first.identity() != error.identity() {
            error.seen();
        }
        Err(first)
    }

    /// # Safety
    /// It passed `check`.
    unsafe fn raw(&self) -> T::Raw {
        // SAFETY: it is set, and stays so.
        unsafe { self.pattern.found.get() }.expect("the whole is not empty").0
    }
}
