//! How an access reaches some parts: an ordinary buffer for each, a wait for the turn of what encloses them, and a view.

use super::whole::{AncestorTurn, Part, PartedWrite, of_whole};
use super::{Split, Views};
#[cfg(feature = "std")]
use crate::access::recorded::{Pass, Places, Record, WholeTurn};
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, plain_buffer};
use crate::access::{CommuteBuffer, ReadBuffer, View, WriteBuffer};
use crate::raw::Home;
use crate::sys::{Error, Site, block::BlockSlice};
use alloc::{sync::Arc, vec::Vec};
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Range;
use core::ptr::NonNull;

/// The buffers of some parts, which keep the write that they share alive.
pub(super) struct Selection<T: Split, B> {
    write: NonNull<PartedWrite<T>>,
    pub(super) region: Range<T::Shape>,
    pub(super) parts: B,
    /// Dropping the parts can drop the whole, even if their type does not name it.
    owns: PhantomData<T>,
}

// SAFETY: the shared write is `Send + Sync`.
unsafe impl<T: Split, B: Send> Send for Selection<T, B> {}
// SAFETY: as above.
unsafe impl<T: Split, B: Sync> Sync for Selection<T, B> {}

/// A part and its two neighbours, as in a stencil, cost no allocation.
type Parts<B> = ([Option<B>; 3], Vec<B>);

pub(super) type SelectionInputs<T, B> =
    (WholeInput<T>, BlockSlice<AncestorTurn>, <B as Declare>::Inputs);

impl<T: Split, B: Declare> Selection<T, B> {
    /// `parts` has, or gets, a buffer of each of `write`'s parts in `region`.
    pub(super) fn new(write: &Arc<PartedWrite<T>>, region: Range<T::Shape>, parts: B) -> Self {
        let write = NonNull::new(Arc::as_ptr(write).cast_mut()).expect("an `Arc` is never null");
        Self { write, region, parts, owns: PhantomData }
    }

    #[inline]
    fn write(&self) -> ManuallyDrop<Arc<PartedWrite<T>>> {
        // SAFETY: the pointer is an `Arc`'s, which the parts keep. There is at least one.
        ManuallyDrop::new(unsafe { Arc::from_raw(self.write.as_ptr()) })
    }

    #[inline]
    pub(super) fn into_inputs(self, home: &mut Home) -> SelectionInputs<T, B> {
        let write = self.write();
        let ancestors = write.pattern.ancestors().iter().map(|it| AncestorTurn::new(it));
        let (whole, region) = (&**of_whole(&write), self.region);
        let whole = WholeInput { dependency: whole.dependency(), write: whole.into(), region };
        (whole, BlockSlice::collect(ancestors), self.parts.into_inputs(home))
    }
}

impl<T: Split, B> Selection<T, Parts<B>> {
    pub(super) fn push(&mut self, buffer: B) {
        match self.parts.0.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(buffer),
            None => self.parts.1.push(buffer),
        }
    }
}

/// A task's wait for the whole's turn. The inputs of its parts hold that write for it.
pub struct WholeInput<T: Split> {
    dependency: Dependency,
    write: NonNull<PartedWrite<T>>,
    region: Range<T::Shape>,
}

impl<T: Split> Input for WholeInput<T> {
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
    whole: Arc<PartedWrite<T>>,
    region: Range<T::Shape>,
}

#[cfg(feature = "std")]
impl<T: Split + 'static, B: Record + 'static> Selection<T, B> {
    pub(super) fn record(self, places: &mut Places) -> (RecordedParts<T>, B::Recorded) {
        let write = self.write();
        let whole = of_whole(&write).clone();
        // SAFETY: the parts come next.
        unsafe {
            places.add_whole(WholeTurn::new(whole.clone()));
            write
                .pattern
                .ancestors()
                .iter()
                .for_each(|it| places.add_whole(WholeTurn::new(it.clone())));
        }
        (RecordedParts { whole, region: self.region }, self.parts.record(places))
    }
}

macro_rules! part_buffer {
    ($(#[$doc:meta])* $name:ident: $inner:ident, $view:ident, $lend:ident) => {
        $(#[$doc])*
        pub struct $name<T: Split>(pub(super) Selection<T, Parts<$inner<Part<T>>>>);

        impl<T: Split> Declare for $name<T> {
            type Inputs = SelectionInputs<T, Parts<$inner<Part<T>>>>;
            const SUSPENDS: bool = $inner::<Part<T>>::SUSPENDS;

            fn into_inputs(self, home: &mut Home) -> Self::Inputs {
                self.0.into_inputs(home)
            }
        }

        plain_buffer!([T: Split] $name<T>);

        impl<'a, T: Split> Lend<'a> for $name<T> {
            type View = <T as Views<'a>>::$view;

            #[inline]
            fn lend((whole, ..): &Self::Inputs, _: Granted) -> Self::View {
                // SAFETY: the whole has the shape that the region lies in, and the buffers of the
                // region's parts keep out every access that would conflict.
                unsafe { T::$lend(whole.write.as_ref().raw(), whole.region.clone()) }
            }
        }

        #[cfg(feature = "std")]
        impl<T: Split> Record for $name<T> {
            type Recorded = RecordedParts<T>;

            fn record(self, places: &mut Places) -> RecordedParts<T> where Self: 'static {
                self.0.record(places).0
            }

            #[inline]
            fn lend_again<'a>(parts: &RecordedParts<T>, _: Pass) -> View<'a, Self> {
                // SAFETY: as in `lend`, with the pass for the buffers.
                unsafe { T::$lend(parts.whole.raw(), parts.region.clone()) }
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
    ) -> Result<<T as Views<'_>>::Shared, Error> {
        let (region, indices) = self.select(parts);
        // SAFETY: we keep the parts.
        unsafe { super::whole::wait_for_enclosing(&self.write) }?;
        for index in indices {
            self.parts[index].get_wait()?;
        }
        // SAFETY: the whole passed its check, the parts' reads are open, and `&self` keeps out their writers.
        Ok(unsafe { T::view(of_whole(&self.write).raw(), region) })
    }
}
