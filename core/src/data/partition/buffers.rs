//! How an access reaches some parts: an ordinary buffer for each, a wait for the whole's turn, and a view.

use super::select::Region;
use super::split::{Split, Views};
use crate::access::mode::{self, Optional};
#[cfg(feature = "std")]
use crate::access::recorded::{Pass, Places, Record, WholeTurn, WholeWrite};
use crate::access::shared::{Pattern, Share, SharedWrite};
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, check, plain_buffer};
use crate::access::{CommuteBuffer, ReadBuffer, View, WriteBuffer};
use crate::epoch::Ending;
use crate::raw::{Home, ReadyTasks};
use crate::sys::sync::{Acquire, AtomicUsize, Guarded, Release};
use crate::sys::{Error, ErrorKind, Site, lock::Lock};
use alloc::{format, sync::Arc, vec::Vec};
use core::ptr::NonNull;

/// The buffers of some parts, which keep the whole's write alive.
pub(super) struct Selection<T: Split, B> {
    write: NonNull<SharedWrite<Parted<T>>>,
    region: Region,
    parts: Parts<B>,
}

/// A part and its two neighbours, as in a stencil, cost no allocation.
type Parts<B> = ([Option<B>; 3], Vec<B>);

// SAFETY: the shared write is `Send + Sync`.
unsafe impl<T: Split, B: Send> Send for Selection<T, B> {}
// SAFETY: as above.
unsafe impl<T: Split, B: Sync> Sync for Selection<T, B> {}

impl<T: Split, B> Selection<T, B> {
    /// The caller pushes a buffer of each of `write`'s parts in `region`.
    pub(super) fn new(write: &Arc<SharedWrite<Parted<T>>>, region: Region) -> Self {
        let write = NonNull::new(Arc::as_ptr(write).cast_mut()).expect("an `Arc` is never null");
        Self { write, region, parts: Default::default() }
    }

    pub(super) fn push(&mut self, buffer: B) {
        match self.parts.0.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(buffer),
            None => self.parts.1.push(buffer),
        }
    }
}

/// A task's wait for the whole's turn. The inputs of its parts hold that write for it.
pub struct Whole<T: Split> {
    dependency: Dependency,
    write: NonNull<SharedWrite<Parted<T>>>,
    region: Region,
}

impl<T: Split> Input for Whole<T> {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.dependency, AccessKind::Parts))
    }

    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { self.write.as_ref().check(location) }
    }
}

/// Users cannot name this type.
#[cfg(feature = "std")]
pub struct RecordedParts<T: Split> {
    write: Arc<SharedWrite<Parted<T>>>,
    region: Region,
}

#[cfg(feature = "std")]
impl<T: Split + 'static, B: Record> Selection<T, B> {
    fn record(self, places: &mut Places) -> RecordedParts<T> {
        let Self { write, region, parts } = self;
        // SAFETY: the pointer is an `Arc`'s, which the parts keep. There is at least one.
        let write = unsafe {
            Arc::increment_strong_count(write.as_ptr());
            let write = Arc::from_raw(write.as_ptr());
            places.add_whole(WholeTurn::new(write.clone()));
            write
        };
        parts.record(places);
        RecordedParts { write, region }
    }
}

#[cfg(feature = "std")]
impl<T: Split> WholeWrite for SharedWrite<Parted<T>> {
    fn place(&self) -> (crate::epoch::EpochPtr, crate::trace::Provenance) {
        (self.epoch, self.provenance)
    }

    unsafe fn check_parts(&self, location: Site) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { self.check(location) }
    }
}

macro_rules! part_buffer {
    ($(#[$doc:meta])* $name:ident: $inner:ident, $view:ident, $lend:ident) => {
        $(#[$doc])*
        pub struct $name<T: Split>(pub(super) Selection<T, $inner<Part<T>>>);

        impl<T: Split> Declare for $name<T> {
            type Inputs = (Whole<T>, <Parts<$inner<Part<T>>> as Declare>::Inputs);
            const SUSPENDS: bool = $inner::<Part<T>>::SUSPENDS;

            fn into_inputs(self, home: &mut Home) -> Self::Inputs {
                let Selection { write, region, parts } = self.0;
                // SAFETY: the parts keep it.
                let dependency = unsafe { write.as_ref() }.dependency();
                (Whole { dependency, write, region }, parts.into_inputs(home))
            }
        }

        plain_buffer!([T: Split] $name<T>);

        impl<'a, T: Split> Lend<'a> for $name<T> {
            type View = <T as Views<'a>>::$view;

            #[inline]
            fn lend((whole, _): &Self::Inputs, _: Granted) -> Self::View {
                // SAFETY: the whole has the shape that the region lies in, and the buffers of the
                // region's parts keep out every access that would conflict.
                unsafe { T::$lend(whole.write.as_ref().raw(), whole.region.clone()) }
            }
        }

        #[cfg(feature = "std")]
        impl<T: Split + 'static> Record for $name<T> {
            type Recorded = RecordedParts<T>;

            fn record(self, places: &mut Places) -> RecordedParts<T> {
                self.0.record(places)
            }

            #[inline]
            fn lend_again<'a>(parts: &RecordedParts<T>, _: Pass) -> View<'a, Self> {
                // SAFETY: as in `lend`, with the pass for the buffers.
                unsafe { T::$lend(parts.write.raw(), parts.region.clone()) }
            }
        }

        impl_debug!([T: Split] $name<T>, |it| (it.0.region));
    };
}

part_buffer! {
    /// A place to read some parts of a value. Declare it to a task; it cannot be awaited.
    #[must_use = "a buffer does nothing until it is declared to a task"]
    PartReadBuffer: ReadBuffer, Shared, view
}

part_buffer! {
    /// A place to change some parts of a value. Declare it to a task; it cannot be awaited.
    #[must_use = "dropping this buffer fails its parts; declare it to a task"]
    PartWriteBuffer: WriteBuffer, Exclusive, view_mut
}

part_buffer! {
    /// A place to change some parts of a value commutatively. Declare it to a task; it cannot be awaited.
    #[must_use = "dropping this buffer fails its parts; declare it to a task"]
    PartCommuteBuffer: CommuteBuffer, Exclusive, view_mut
}

#[cfg(feature = "std")]
impl<T: Split> super::Partition<T> {
    /// Blocks until every write taken of those parts has ended, and reads them.
    ///
    /// # Errors
    /// As for [`Async::get_wait`](crate::Async::get_wait), which also says when it panics.
    #[track_caller]
    pub fn get_wait(
        &self,
        parts: impl super::Select<T::Shape>,
    ) -> Result<View<'_, PartReadBuffer<T>>, Error> {
        use crate::epoch::{Borrowed, Claim};
        use crate::raw::{context, wait};
        let ((region, indices), options) = (self.select(parts), wait::WaitOptions::user(None));
        let claim = Claim { epoch: self.write.epoch, writes: true };
        // SAFETY: our parts hold the whole's write.
        let whole = unsafe { Borrowed::new(claim, self.write.provenance) };
        whole.tell_recordings(true, options.location);
        wait::unless_deadlocked(crate::data::wait::for_turn(whole, options))?;
        // SAFETY: as above, and its turn has come.
        unsafe { self.write.check(options.location) }.map_err(context::deliver)?;
        for index in indices {
            self.parts[index].get_wait()?;
        }
        // SAFETY: it passed its check, the parts' reads are open, and `&self` keeps out their writers.
        Ok(unsafe { T::view(self.write.raw(), region) })
    }
}

/// Where the whole's elements are. That is asked once, since asking needs `&mut T`.
pub struct Parted<T: Split> {
    pub(super) shape: T::Shape,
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
    pub(super) fn new(shape: T::Shape) -> Self {
        let (asking, is_known) = (Lock::new(None), AtomicUsize::new(0));
        Self { shape, asking, is_known, found: Guarded::new(None) }
    }
}

/// A part is a value that holds nothing but its share, and passes its failure on to the whole.
pub(super) type Part<T> = Share<Parted<T>>;

impl<T: Split> Ending<Part<T>> for Parted<T> {
    fn end(share: Option<Part<T>>, failure: Option<Error>) {
        let share = share.expect("a part is never emptied");
        ReadyTasks::dispatch_after(|ready| share.leave(failure, ready, |()| ()));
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
            check::<T, Optional>(self.epoch, location)?;
            if is_known.load(Acquire) == 0 {
                asking.with(|_| {
                    if is_known.load(Acquire) == 0 {
                        let content = &mut *self.epoch.content::<T>();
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
                let at = self.taken_at;
                let why = if actual == *shape {
                    format!(
                        "the matrix partitioned at {at} has strides that make it overlap itself"
                    )
                } else {
                    format!(
                        "a value of size {actual:?} was partitioned as one of {shape:?} at {at}"
                    )
                };
                Error::new(ErrorKind::Refused, location, why).unseen_here()
            }
            None => mode::empty(location),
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
