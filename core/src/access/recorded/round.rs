//! Telling a task which round it is in.

use super::{Pass, Places, Record};
use crate::access::{
    AccessKind, Accesses, Declare, Destination, Granted, Input, Lend, View, plain_buffer,
};
use crate::raw::Home;

/// Declared beside a recorded task's buffers, it gives the task the number of its round, from 0. Any other task
/// sees 0.
#[derive(Clone, Copy, Debug)]
pub struct Round;

/// The round that a destination gave. Users cannot name this type.
pub struct GivenRound(usize);

impl Input for GivenRound {}

// SAFETY: it is no access to a value.
unsafe impl<D: Destination> Accesses<D> for Round {
    type Buffers = GivenRound;

    fn describe<'a>(&'a self, _: &mut impl FnMut(&'a D::Value, AccessKind)) {}

    fn into_buffers(self, destination: &mut D) -> GivenRound {
        GivenRound(destination.round())
    }

    fn duplicate(&self) -> Option<Self> {
        Some(Self)
    }
}

plain_buffer!([] GivenRound);

macro_rules! round {
    ($type:ty, |$this:pat_param| $given:expr) => {
        impl Declare for $type {
            type Inputs = GivenRound;

            fn into_inputs(self, _: &mut Home) -> GivenRound {
                let $this = self;
                $given
            }
        }

        impl Lend<'_> for $type {
            type View = usize;

            fn lend(given: &GivenRound, _: Granted) -> usize {
                given.0
            }
        }

        impl Record for $type {
            type Recorded = ();

            fn record(self, _: &mut Places) {}

            #[inline(always)]
            fn lend_again<'a>((): &(), pass: Pass) -> View<'a, Self> {
                pass.round
            }
        }
    };
}
round!(Round, |_| GivenRound(0));
round!(GivenRound, |given| given);
