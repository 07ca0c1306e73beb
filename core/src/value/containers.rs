//! Declaring several buffers at once: tuples, arrays, `Option`s and `Vec`s.

use super::declared::{Declare, Lend, Readiness, Site};
use super::input::Input;
use crate::Error;
#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::task::{Context, Poll, ready};

/// Ready once both are, or one has failed. Polling them all lets their transfers overlap.
#[inline(always)]
fn both(first: Readiness, second: impl FnOnce() -> Readiness) -> Readiness {
    let first = first?;
    ready!(second())?;
    first.map(Ok)
}

macro_rules! sequence {
    ([$($length:tt)*] $sequence:ty, $inputs:ty, $view:ty, $map:ident) => {
        impl<B: Declare, $($length)*> Declare for $sequence {
            type Inputs = $inputs;
            const SUSPENDS: bool = B::SUSPENDS;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                self.iter().find_map(B::home)
            }

            #[inline(always)]
            fn into_inputs(self) -> Self::Inputs {
                $map!(self, B::into_inputs)
            }

            #[inline(always)]
            fn each<'a>(inputs: &'a Self::Inputs, f: &mut impl FnMut(Input<'a>)) {
                for inputs in inputs.iter() {
                    B::each(inputs, f);
                }
            }

            #[inline(always)]
            unsafe fn check(inputs: &Self::Inputs, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                inputs.iter().try_for_each(|inputs| unsafe { B::check(inputs, location) })
            }

            #[inline(always)]
            unsafe fn poll_ready(inputs: &Self::Inputs, at: Site, cx: &mut Context<'_>) -> Readiness {
                inputs.iter().fold(Poll::Ready(Ok(())), |all, inputs| {
                    // SAFETY: passed on from the caller.
                    both(all, || unsafe { B::poll_ready(inputs, at, cx) })
                })
            }

            #[inline(always)]
            unsafe fn finish(inputs: &Self::Inputs) {
                // SAFETY: passed on from the caller.
                inputs.iter().for_each(|inputs| unsafe { B::finish(inputs) });
            }
        }

        impl<'a, B: Lend<'a>, $($length)*> Lend<'a> for $sequence {
            type View = $view;

            #[inline(always)]
            unsafe fn lend(inputs: &Self::Inputs) -> Self::View {
                // SAFETY: passed on from the caller.
                $map!(&inputs, |inputs| unsafe { B::lend(inputs) })
            }
        }
    };
}

macro_rules! map_array {
    (&$array:expr, $f:expr) => {
        $array.each_ref().map($f)
    };
    ($array:expr, $f:expr) => {
        $array.map($f)
    };
}
sequence!([const N: usize] [B; N], [B::Inputs; N], [B::View; N], map_array);

macro_rules! map_option {
    (&$option:expr, $f:expr) => {
        $option.as_ref().map($f)
    };
    ($option:expr, $f:expr) => {
        $option.map($f)
    };
}
sequence!([] Option<B>, Option<B::Inputs>, Option<B::View>, map_option);

#[cfg(feature = "alloc")]
macro_rules! map_vec {
    ($(&)? $vec:ident, $f:expr) => {
        $vec.into_iter().map($f).collect()
    };
}
#[cfg(feature = "alloc")]
sequence!([] Vec<B>, Vec<B::Inputs>, Vec<B::View>, map_vec);

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        tuple!($($first $($rest)*)?);
        $(tuples!($($rest)*);)?
    };
}

macro_rules! tuple {
    ($($B:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any length")]
        impl<$($B: Declare),*> Declare for ($($B,)*) {
            type Inputs = ($($B::Inputs,)*);
            const SUSPENDS: bool = false $(|| $B::SUSPENDS)*;

            #[cfg(feature = "alloc")]
            #[inline(always)]
            fn home(&self) -> Option<usize> {
                let ($($B,)*) = self;
                None$(.or($B.home()))*
            }

            #[inline(always)]
            fn into_inputs(self) -> Self::Inputs {
                let ($($B,)*) = self;
                ($($B.into_inputs(),)*)
            }

            #[inline(always)]
            fn each<'a>(($($B,)*): &'a Self::Inputs, f: &mut impl FnMut(Input<'a>)) {
                $($B::each($B, f);)*
            }

            #[inline(always)]
            unsafe fn check(($($B,)*): &Self::Inputs, location: Site) -> Result<(), Error> {
                // SAFETY: passed on from the caller.
                $(unsafe { $B::check($B, location) }?;)*
                Ok(())
            }

            #[inline(always)]
            unsafe fn poll_ready(($($B,)*): &Self::Inputs, at: Site, cx: &mut Context<'_>) -> Readiness {
                let all = Poll::Ready(Ok(()));
                // SAFETY: passed on from the caller.
                $(let all = both(all, || unsafe { $B::poll_ready($B, at, cx) });)*
                all
            }

            #[inline(always)]
            unsafe fn finish(($($B,)*): &Self::Inputs) {
                // SAFETY: passed on from the caller.
                $(unsafe { $B::finish($B) };)*
            }
        }

        #[allow(non_snake_case, clippy::unused_unit, reason = "any length")]
        impl<'a, $($B: Lend<'a>),*> Lend<'a> for ($($B,)*) {
            type View = ($($B::View,)*);

            #[inline(always)]
            unsafe fn lend(($($B,)*): &Self::Inputs) -> Self::View {
                // SAFETY: passed on from the caller.
                ($(unsafe { $B::lend($B) },)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
