//! Letting the members of a commutative write run one at a time.
//!
//! A task takes all of its *seats* or none, so it cannot deadlock, and keeps no value from others while
//! it waits. All try them in one order, so one of any set of rivals gets through.
//!
//! No wake is lost, since whoever stops holding or wanting a value that is free wakes the next waiter.
//! It wakes one for each route, since some may be paused or busy.

use super::{Member, Pattern, Share};
use crate::scheduler::{Route, context};
use crate::task::Released;
use crate::value::declared::{Declare, Site};
use crate::{Error, observe};
use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};

pub struct Commutative {
    /// Its place in that order. An address would differ from run to run, and so would the trace.
    rank: usize,
}

impl Commutative {
    pub(super) fn new() -> Self {
        // Relaxed, since it guards nothing.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        Self { rank: MADE.fetch_add(1, Relaxed) }
    }
}

impl Pattern for Commutative {
    type State = Exclusion;
}

/// A waiter's route and ticket.
type Place = (usize, u64);

#[derive(Default)]
pub struct Exclusion {
    is_taken: bool,
    waiters: BTreeMap<Place, Waker>,
}

impl Exclusion {
    /// Returns the member's own waker, and those to wake with their tickets.
    fn withdraw(&mut self, stand: Stand) -> (Option<Waker>, Vec<(u64, Waker)>) {
        self.is_taken &= stand != Stand::Holding;
        let (own, mut next, mut from) = (self.forget(stand), Vec::new(), 0);
        while let Some((&place, _)) =
            self.waiters.range((from, 0)..).next().filter(|_| !self.is_taken)
        {
            next.extend(self.waiters.remove(&place).map(|waker| (place.1, waker)));
            from = place.0 + 1;
        }
        next.sort_unstable_by_key(|(ticket, _)| *ticket);
        (own, next)
    }

    fn forget(&mut self, stand: Stand) -> Option<Waker> {
        if let Stand::Waiting(place) = stand { self.waiters.remove(&place) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stand {
    Aside,
    /// It is among the waiters, or has been woken and has yet to try again.
    Waiting(Place),
    Holding,
}

/// Like the body, it belongs to whoever is running or ending the task.
pub struct Seat {
    share: UnsafeCell<Option<Share<Commutative>>>,
    stand: Cell<Stand>,
}

impl Seat {
    pub(super) fn new(share: Share<Commutative>) -> Self {
        Self { share: UnsafeCell::new(Some(share)), stand: Cell::new(Stand::Aside) }
    }

    fn share(&self) -> &Share<Commutative> {
        // SAFETY: only `leave` changes it, and nothing uses the seat meanwhile.
        unsafe { &*self.share.get() }.as_ref().expect("the task has not ended")
    }

    /// Takes the value, or waits for it. After a member's failure it may be half written.
    fn poll_take(&self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        if self.stand.get() == Stand::Holding {
            return Poll::Ready(Ok(()));
        }
        let Share { write, ticket } = self.share();
        let place = (context::current().map_or(0, Route::address), *ticket);
        let (outcome, _old_waker) = write.roll.with(|roll| {
            if let Some((_, failure)) = &roll.failure {
                return (Poll::Ready(Err(failure.clone())), None);
            }
            let old_waker = roll.state.forget(self.stand.get());
            if roll.state.is_taken {
                self.stand.set(Stand::Waiting(place));
                roll.state.waiters.insert(place, cx.waker().clone());
                return (Poll::Pending, old_waker);
            }
            roll.state.is_taken = true;
            self.stand.set(Stand::Holding);
            (Poll::Ready(Ok(())), old_waker)
        });
        outcome
    }

    fn step_aside(&self) {
        let stand = self.stand.replace(Stand::Aside);
        if stand != Stand::Aside {
            let (_own, next) = self.share().write.roll.with(|roll| roll.state.withdraw(stand));
            next.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}

impl Member for Seat {
    unsafe fn leave(&self, failure: Option<&Error>, released: &mut Released) {
        // SAFETY: the task is the caller's to end.
        let share = unsafe { &mut *self.share.get() }.take().expect("a task ends once");
        let (_own, next) =
            share.leave(failure.cloned(), released, |it| it.withdraw(self.stand.get()));
        next.into_iter().for_each(|(_, waker)| released.wake(Some(waker)));
    }

    fn seat(&self) -> Option<&Seat> {
        Some(self)
    }
}

/// Ready once the task holds every value that it writes commutatively.
///
/// # Safety
/// The turn of every input has come, and the caller is running their task.
#[inline]
pub(in crate::value) unsafe fn poll_seats<B: Declare>(
    inputs: &B::Inputs,
    location: Site,
    cx: &Context<'_>,
) -> Poll<Result<(), Error>> {
    let (mut first, mut several) = (None, Vec::new());
    B::each(inputs, &mut |input| match (first, input.seat()) {
        (None, seat) => first = seat,
        (Some(_), seat) => several.extend(seat),
    });
    let Some(first) = first else { return Poll::Ready(Ok(())) };
    if several.is_empty() {
        return poll_all(&mut [first], location, cx);
    }
    several.push(first);
    poll_all(&mut several, location, cx)
}

fn poll_all(seats: &mut [&Seat], location: Site, cx: &Context<'_>) -> Poll<Result<(), Error>> {
    seats.sort_unstable_by_key(|seat| seat.share().write.pattern.rank);
    for (index, seat) in seats.iter().enumerate() {
        if seat.poll_take(cx)?.is_pending() {
            seats[..index].iter().chain(&seats[index + 1..]).for_each(|seat| seat.step_aside());
            // SAFETY: a member holds the epoch.
            observe::pending::commute(unsafe { seat.share().write.epoch.taken_at() }, location);
            return Poll::Pending;
        }
    }
    Poll::Ready(Ok(()))
}
