//! The buffers of parts: one of the ordinary kind for each part, and a wait for the whole's turn.

use super::select::Region;
use super::split::{Split, Views};
use super::{Part, Parted};
use crate::Error;
use crate::value::declared::{Declare, Lend, Site};
use crate::value::input::{Input, Role, Slot};
use crate::value::shared::SharedWrite;
use crate::value::{CommuteBuffer, ReadBuffer, WriteBuffer};
use alloc::vec::Vec;
use core::fmt;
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
    pub(super) fn new(write: &SharedWrite<Parted<T>>, region: Region) -> Self {
        Self { write: write.into(), region, parts: Default::default() }
    }

    pub(super) fn push(&mut self, buffer: B) {
        match self.parts.0.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(buffer),
            None => self.parts.1.push(buffer),
        }
    }
}

/// A selection inside a task.
pub struct Selected<T: Split, B: Declare> {
    whole: Slot,
    write: NonNull<SharedWrite<Parted<T>>>,
    region: Region,
    parts: <Parts<B> as Declare>::Inputs,
}

macro_rules! part_buffer {
    ($(#[$doc:meta])* $name:ident: $inner:ident, $view:ident, $lend:ident) => {
        $(#[$doc])*
        pub struct $name<T: Split>(pub(super) Selection<T, $inner<Part<T>>>);

        impl<T: Split> Declare for $name<T> {
            type Inputs = Selected<T, $inner<Part<T>>>;
            const SUSPENDS: bool = $inner::<Part<T>>::SUSPENDS;

            fn home(&self) -> Option<usize> {
                self.0.parts.0[0].home()
            }

            fn into_inputs(self) -> Self::Inputs {
                let Selection { write, region, parts } = self.0;
                let parts = parts.into_inputs();
                // SAFETY: the parts keep it.
                Selected { whole: unsafe { write.as_ref() }.slot(), write, region, parts }
            }

            #[inline]
            fn each<'a>(inputs: &'a Self::Inputs, f: &mut impl FnMut(Input<'a>)) {
                f(Input::new(&inputs.whole, Role::Whole));
                <Parts<$inner<Part<T>>>>::each(&inputs.parts, f);
            }

            unsafe fn check(inputs: &Self::Inputs, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                unsafe {
                    inputs.write.as_ref().check(location)?;
                    <Parts<$inner<Part<T>>>>::check(&inputs.parts, location)
                }
            }
        }

        impl<'a, T: Split> Lend<'a> for $name<T> {
            type View = <T as Views<'a>>::$view;

            #[inline]
            unsafe fn lend(inputs: &Self::Inputs) -> Self::View {
                // SAFETY: the whole has the shape that the region lies in, and the buffers of the
                // region's parts keep out every access that would conflict.
                unsafe { T::$lend(inputs.write.as_ref().raw(), inputs.region.clone()) }
            }
        }

        impl<T: Split> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.region).finish()
            }
        }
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
