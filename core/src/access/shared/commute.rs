//! Commutative writes: the buffer, and its view.

use super::exclusion::{Commutative, Contender};
use super::{LastShared, Undeclared};
use crate::access::mode::{Mode, Optional, Required};
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, check};
use crate::epoch::{Chain, Heap, Shares};
use crate::raw::{Home, ReadyTasks};
use crate::sys::{Error, Site};
use core::marker::PhantomData;

/// A place in a value's order of access, from [`Async::commute`](crate::Async::commute).
///
/// Declare it to a task, which sees `&mut T`. It cannot be awaited, and dropping it fails the value.
#[must_use = "dropping this buffer fails its value; declare it to a task"]
pub struct CommuteBuffer<T, M: Mode = Required>(
    Undeclared<Commutative>,
    Shares<T>,
    PhantomData<fn(M) -> M>,
);

impl<T> CommuteBuffer<T> {
    #[track_caller]
    pub(crate) fn take(chain: &mut Chain<T, Heap>, last: &mut LastShared, home: Home) -> Self {
        let share = match last.join(chain, |_| true) {
            Some(share) => share,
            None => last.start(chain, Commutative::new()),
        };
        Self(Undeclared::new(share, home), Shares::NEW, PhantomData)
    }

    /// Makes the access see an `Option<T>`, so that whichever runs first can fill an empty value.
    pub fn optional(self) -> CommuteBuffer<T, Optional> {
        CommuteBuffer(self.0, self.1, PhantomData)
    }
}

impl_debug!([T, M: Mode] CommuteBuffer<T, M>, |it| (format_args!("{}", it.0.taken_at)));

pub struct CommuteInput<T, M>(Dependency, Contender, PhantomData<fn(T, M)>);

impl<T, M: Mode> Input for CommuteInput<T, M> {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.0, AccessKind::Commute))
    }

    fn contender(&self) -> Option<&Contender> {
        Some(&self.1)
    }

    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: our contender has won, so no other member is writing.
        unsafe { check::<T, M>(self.0.epoch, location) }
    }

    unsafe fn release(&self, _: bool, failure: Option<&Error>, ready: &mut ReadyTasks) {
        self.1.leave(failure, ready);
    }
}

impl<T: Send + Sync, M: Mode> Declare for CommuteBuffer<T, M> {
    type Inputs = CommuteInput<T, M>;
    const SUSPENDS: bool = true;

    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        let (dependency, part) = self.0.declare(home);
        CommuteInput(dependency, Contender::new(part.into_share()), PhantomData)
    }
}

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for CommuteBuffer<T, M> {
    type View = &'a mut M::Content<T>;

    #[inline]
    fn lend(input: &Self::Inputs, _: Granted) -> Self::View {
        // SAFETY: it has passed its check. Its contender keeps the other members out, and their hold every
        // other access.
        unsafe { M::project_mut(&mut *input.0.epoch.content()).unwrap_unchecked() }
    }
}

/// A graph runs its commutative writes in one order, as ordinary ones.
#[cfg(feature = "std")]
mod recorded {
    use super::*;
    use crate::access::recorded::{Pass, Places, Record, record_share};
    use crate::access::{View, WriteBuffer};
    use crate::epoch::ValuePtr;

    impl<T: Send + Sync, M: Mode> Record for CommuteBuffer<T, M> {
        type Recorded = ValuePtr<T>;

        fn record(self, places: &mut Places) -> ValuePtr<T>
        where
            Self: 'static,
        {
            // SAFETY: that is the buffer's type.
            unsafe { record_share(self.0.into_part().into_share(), AccessKind::Commute, places) }.0
        }

        #[inline(always)]
        fn is_filled(value: &ValuePtr<T>, pass: Pass) -> bool {
            WriteBuffer::<T, M>::is_filled(value, pass)
        }

        #[inline(always)]
        fn lend_again<'a>(value: &ValuePtr<T>, pass: Pass) -> View<'a, Self> {
            WriteBuffer::<T, M>::lend_again(value, pass)
        }
    }
}
