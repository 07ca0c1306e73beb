//! Commutative writes: the buffer, and its view.

use super::exclusion::{Commutative, Seat};
use super::{Async, Share};
use crate::Error;
use crate::value::cell::ValueCell;
use crate::value::declared::{Declare, Lend, Site};
use crate::value::home::Home;
use crate::value::input::{Input, Role, Slot};
use crate::value::mode::{Mode, Optional, Required};
use core::fmt;
use core::marker::PhantomData;
use core::panic::Location;

impl<T> Async<T> {
    /// A place to change the value, in any order with the commutative writes next to it.
    ///
    /// Those taken with no other access between them run one at a time, as they become ready. A task
    /// may declare several without risk of deadlock.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler};
    /// fn tally(s: &impl Scheduler, counts: &[Async<u32>], total: &mut Async<u32>) {
    ///     for count in counts {
    ///         // A count that is late does not hold up the others.
    ///         s.submit((count.read(), total.commute()), |(count, total)| *total += count);
    ///     }
    /// }
    /// ```
    #[track_caller]
    pub fn commute(&mut self) -> CommuteBuffer<T> {
        let share = match self.join_last(|_| true) {
            None => Some(self.share(Commutative::new())),
            joined => joined,
        };
        CommuteBuffer { share, home: self.home, taken_at: Location::caller(), marker: PhantomData }
    }
}

/// A place in a value's order of access, from [`Async::commute`].
///
/// Declare it to a task, which sees `&mut T`. It cannot be awaited, and dropping it fails the value.
#[must_use = "dropping this buffer fails its value; declare it to a task"]
pub struct CommuteBuffer<T, M: Mode = Required> {
    /// `None` once it has been passed on.
    share: Option<Share<Commutative>>,
    home: Home,
    taken_at: Site,
    marker: crate::value::Invariant<(T, M)>,
}

// SAFETY: it lets other threads change and drop a `T` that others then share.
unsafe impl<T: Send + Sync, M: Mode> Send for CommuteBuffer<T, M> {}
// SAFETY: a shared buffer does nothing.
unsafe impl<T: Send + Sync, M: Mode> Sync for CommuteBuffer<T, M> {}

impl<T> CommuteBuffer<T> {
    /// Makes the access see an `Option<T>`, so that whichever runs first can fill an empty value.
    pub fn optional(mut self) -> CommuteBuffer<T, Optional> {
        let Self { home, taken_at, .. } = self;
        CommuteBuffer { share: self.share.take(), home, taken_at, marker: PhantomData }
    }
}

impl<T, M: Mode> Drop for CommuteBuffer<T, M> {
    fn drop(&mut self) {
        if let Some(share) = self.share.take() {
            share.abandon(self.taken_at);
        }
    }
}

impl<T, M: Mode> fmt::Debug for CommuteBuffer<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommuteBuffer({})", self.taken_at)
    }
}

impl<T: Send + Sync, M: Mode> Declare for CommuteBuffer<T, M> {
    type Inputs = (Slot, Seat);
    const SUSPENDS: bool = true;

    fn home(&self) -> Option<usize> {
        self.home.node()
    }

    fn into_inputs(mut self) -> Self::Inputs {
        let share = self.share.take().expect("a buffer is declared once");
        (share.write.slot(), Seat::new(share))
    }

    #[inline]
    fn each<'a>((slot, seat): &'a Self::Inputs, f: &mut impl FnMut(Input<'a>)) {
        f(Input::new(slot, Role::Member(seat)));
    }

    unsafe fn check((slot, _): &Self::Inputs, location: Site) -> Result<(), Error> {
        // SAFETY: the task has its seat, so no other member is writing.
        unsafe { ValueCell::<T>::check::<M>(slot.epoch, location) }
    }
}

impl<'a, T: Send + Sync, M: Mode> Lend<'a> for CommuteBuffer<T, M> {
    type View = &'a mut M::Content<T>;

    #[inline]
    unsafe fn lend((slot, _): &Self::Inputs) -> Self::View {
        // SAFETY: the seat keeps the other members out, and their hold every other access.
        unsafe { &mut *ValueCell::<T>::content::<M>(slot.epoch, true) }
    }
}
