//! Declaring several accesses at once: tuples, arrays, `Option`s and `Vec`s. Nothing else walks those.

use super::{AccessKind, Declare, EachInput, Granted, Input, Lend};
use crate::raw::Home;
#[cfg(feature = "std")]
use {
    super::recorded::{Pass, Places, Record},
    crate::sys::{Error, Site},
};
#[cfg(feature = "alloc")]
use {
    super::{Accesses, Destination, OnHost, View},
    crate::sys::block::BlockSlice,
    alloc::vec::Vec,
};

/// `$shape!(X)` is the container of `X`s. `$map` makes one from another, which `$borrow` borrows. Its inputs are
/// in an `$inputs!`, which `$store` makes.
macro_rules! sequence {
    ([$($length:tt)*] $shape:ident, $borrow:ident, |$items:ident, $f:ident| $map:expr) => {
        sequence!([$($length)*] $shape, $borrow, |$items, $f| $map, $shape, $map);
    };
    ([$($length:tt)*] $shape:ident, $borrow:ident, |$items:ident, $f:ident| $map:expr, $inputs:ident, $store:expr) => {
        impl<B: Declare, $($length)*> Declare for $shape!(B) {
            type Inputs = $inputs!(B::Inputs);
            const SUSPENDS: bool = B::SUSPENDS;

            #[inline(always)]
            fn into_inputs(self, home: &mut Home) -> Self::Inputs {
                let ($items, $f) = (self, |buffer: B| buffer.into_inputs(home));
                $store
            }
        }

        impl<I: EachInput, $($length)*> EachInput for $inputs!(I) {
            #[inline(always)]
            fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input)) {
                for inputs in self.iter() {
                    inputs.walk(f);
                }
            }
        }

        impl<'a, B: Lend<'a>, $($length)*> Lend<'a> for $shape!(B) {
            type View = $shape!(B::View);

            #[inline(always)]
            fn lend(inputs: &Self::Inputs, granted: Granted) -> Self::View {
                let ($items, $f) = (inputs.$borrow(), |inputs| B::lend(inputs, granted));
                $map
            }
        }

        #[cfg(feature = "std")]
        impl<B: Record, $($length)*> Record for $shape!(B) {
            type Recorded = $shape!(B::Recorded);
            const PREPARES: bool = B::PREPARES;

            #[inline]
            fn record(self, places: &mut Places) -> Self::Recorded where Self: 'static {
                let ($items, $f) = (self, |buffer: B| buffer.record(places));
                $map
            }

            #[inline(always)]
            fn is_filled(recorded: &Self::Recorded, pass: Pass) -> bool {
                recorded.iter().all(|it| B::is_filled(it, pass))
            }

            fn prepare(recorded: &Self::Recorded, pass: Pass, location: Site) -> Result<(), Error> {
                recorded.iter().try_for_each(|it| B::prepare(it, pass, location))
            }

            fn end_round(recorded: &Self::Recorded, pass: Pass) {
                recorded.iter().for_each(|it| B::end_round(it, pass));
            }

            #[inline(always)]
            fn lend_again<'a>(recorded: &Self::Recorded, pass: Pass) -> View<'a, Self> {
                let ($items, $f) = (recorded.$borrow(), |it| B::lend_again(it, pass));
                $map
            }
        }

        #[cfg(feature = "alloc")]
        // SAFETY: both methods go through the items in order.
        unsafe impl<D: Destination, A: Accesses<D>, $($length)*> Accesses<D> for $shape!(A) {
            type Buffers = $shape!(A::Buffers);

            fn describe<'a>(&'a self, f: &mut impl FnMut(&'a D::Value, AccessKind)) {
                self.iter().for_each(|accesses| accesses.describe(f));
            }

            fn into_buffers(self, destination: &mut D) -> Self::Buffers {
                let ($items, $f) = (self, |accesses: A| accesses.into_buffers(destination));
                $map
            }

            fn duplicate(&self) -> Option<Self> {
                let ($items, $f) = (self.$borrow(), A::duplicate);
                let duplicates: $shape!(Option<A>) = $map;
                let ($items, $f) = (duplicates.iter().all(Option::is_some).then_some(duplicates)?, Option::unwrap);
                Some($map)
            }
        }

        #[cfg(feature = "alloc")]
        impl<D: Destination, A: OnHost<D>, $($length)*> OnHost<D> for $shape!(A) {
            unsafe fn host_view<'a>(view: View<'a, Self::Buffers>) -> View<'a, Self> {
                // SAFETY: passed on from the caller.
                let ($items, $f) = (view, |view| unsafe { A::host_view(view) });
                $map
            }
        }
    };
}

macro_rules! array {
    ($item:ty) => {
        [$item; N]
    };
}
macro_rules! option { ($item:ty) => { Option<$item> }; }
macro_rules! vector { ($item:ty) => { Vec<$item> }; }
macro_rules! block_slice { ($item:ty) => { BlockSlice<$item> }; }
sequence!([const N: usize] array, each_ref, |items, f| items.map(f));
sequence!([] option, as_ref, |items, f| items.map(f));
#[cfg(feature = "heapless-0_9")]
macro_rules! heapless_vector { ($item:ty) => { heapless::Vec<$item, N> }; }
#[cfg(feature = "heapless-0_9")]
sequence!([const N: usize] heapless_vector, iter, |items, f| items.into_iter().map(f).collect());
#[cfg(feature = "alloc")]
sequence!([] vector, iter, |items, f| items.into_iter().map(f).collect(), block_slice, BlockSlice::collect(items.into_iter().map(f)));

macro_rules! tuple {
    ($($B:ident)*) => {
        impl<$($B: Declare),*> Declare for ($($B,)*) {
            type Inputs = ($($B::Inputs,)*);
            const SUSPENDS: bool = false $(|| $B::SUSPENDS)*;

            #[inline(always)]
            fn into_inputs(self, home: &mut Home) -> Self::Inputs {
                let ($($B,)*) = self;
                ($($B.into_inputs(home),)*)
            }
        }

        impl<$($B: EachInput),*> EachInput for ($($B,)*) {
            #[inline(always)]
            fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input)) {
                let ($($B,)*) = self;
                $($B.walk(f);)*
            }
        }

        impl<'a, $($B: Lend<'a>),*> Lend<'a> for ($($B,)*) {
            type View = ($($B::View,)*);

            #[inline(always)]
            fn lend(($($B,)*): &Self::Inputs, granted: Granted) -> Self::View {
                ($($B::lend($B, granted),)*)
            }
        }

        #[cfg(feature = "std")]
        impl<$($B: Record),*> Record for ($($B,)*) {
            type Recorded = ($($B::Recorded,)*);
            const PREPARES: bool = false $(|| $B::PREPARES)*;

            #[inline]
            fn record(self, places: &mut Places) -> Self::Recorded where Self: 'static {
                let ($($B,)*) = self;
                ($($B.record(places),)*)
            }

            #[inline(always)]
            fn is_filled(($($B,)*): &Self::Recorded, pass: Pass) -> bool {
                true $(&& $B::is_filled($B, pass))*
            }

            fn prepare(($($B,)*): &Self::Recorded, pass: Pass, location: Site) -> Result<(), Error> {
                $($B::prepare($B, pass, location)?;)*
                Ok(())
            }

            fn end_round(($($B,)*): &Self::Recorded, pass: Pass) {
                $($B::end_round($B, pass);)*
            }

            #[inline(always)]
            fn lend_again<'a>(($($B,)*): &Self::Recorded, pass: Pass) -> View<'a, Self> {
                ($($B::lend_again($B, pass),)*)
            }
        }

        #[cfg(feature = "alloc")]
        // SAFETY: both methods go through the fields in order.
        unsafe impl<To: Destination, $($B: Accesses<To>),*> Accesses<To> for ($($B,)*) {
            type Buffers = ($($B::Buffers,)*);

            fn describe<'a>(&'a self, f: &mut impl FnMut(&'a To::Value, AccessKind)) {
                let ($($B,)*) = self;
                $($B.describe(f);)*
            }

            fn into_buffers(self, destination: &mut To) -> Self::Buffers {
                let ($($B,)*) = self;
                ($($B.into_buffers(destination),)*)
            }

            fn duplicate(&self) -> Option<Self> {
                let ($($B,)*) = self;
                Some(($($B.duplicate()?,)*))
            }
        }

        #[cfg(feature = "alloc")]
        impl<To: Destination, $($B: OnHost<To>),*> OnHost<To> for ($($B,)*) {
            unsafe fn host_view<'a>(($($B,)*): View<'a, Self::Buffers>) -> View<'a, Self> {
                // SAFETY: passed on from the caller.
                unsafe { ($($B::host_view($B),)*) }
            }
        }
    };
}
for_each_tuple!(tuple);
