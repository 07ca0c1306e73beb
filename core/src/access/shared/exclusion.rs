//! Letting the members of a commutative write run one at a time.
//!
//! A task takes all of its values or none, so it cannot deadlock, and keeps no value from others while
//! it waits. All try them in one order, so of any tasks that contend, one gets through.
//!
//! No wake is lost, since whoever stops holding or wanting a value that is free wakes the next waiter.
//! It wakes one for each route, since some may be paused or busy.
#![forbid(unsafe_code)]

use super::{Pattern, Share};
use crate::access::EachInput;
use crate::raw::{ReadyTasks, context, observe};
use crate::sys::sync::{Relaxed, unmodelled::AtomicUsize};
use crate::sys::{Error, Site};
use crate::trace::{Awaited, Event};
use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::{Cell, Ref, RefCell};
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
    fn withdraw(&mut self, status: Status) -> (Option<Waker>, Vec<(u64, Waker)>) {
        self.is_taken &= status != Status::Holding;
        let (own, mut next, mut from) = (self.forget(status), Vec::new(), 0);
        while let Some((&place, _)) =
            self.waiters.range((from, 0)..).next().filter(|_| !self.is_taken)
        {
            next.extend(self.waiters.remove(&place).map(|waker| (place.1, waker)));
            from = place.0 + 1;
        }
        next.sort_unstable_by_key(|(ticket, _)| *ticket);
        (own, next)
    }

    fn forget(&mut self, status: Status) -> Option<Waker> {
        if let Status::Waiting(place) = status { self.waiters.remove(&place) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Idle,
    /// It is among the waiters, or has been woken and has yet to try again.
    Waiting(Place),
    Holding,
}

/// One task's bid for one value. Like the body, it belongs to whoever is running or ending the task.
pub struct Contender {
    share: RefCell<Option<Share<Commutative>>>,
    status: Cell<Status>,
}

impl Contender {
    pub(super) fn new(share: Share<Commutative>) -> Self {
        Self { share: RefCell::new(Some(share)), status: Cell::new(Status::Idle) }
    }

    fn share(&self) -> Ref<'_, Share<Commutative>> {
        Ref::map(self.share.borrow(), |share| share.as_ref().expect("the task has not ended"))
    }

    /// Takes the value, or waits for it. After a member's failure it may be half written.
    fn poll_take(&self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        if self.status.get() == Status::Holding {
            return Poll::Ready(Ok(()));
        }
        let Share { write, ticket } = &*self.share();
        let place = (context::current().map_or(0, |route| route.0.get()), *ticket);
        let (outcome, _old_waker) = write.group.with(|group| {
            if let Some((_, failure)) = &group.failure {
                return (Poll::Ready(Err(failure.clone())), None);
            }
            let old_waker = group.state.forget(self.status.get());
            if group.state.is_taken {
                self.status.set(Status::Waiting(place));
                group.state.waiters.insert(place, cx.waker().clone());
                return (Poll::Pending, old_waker);
            }
            group.state.is_taken = true;
            self.status.set(Status::Holding);
            (Poll::Ready(Ok(())), old_waker)
        });
        outcome
    }

    fn back_off(&self) {
        let status = self.status.replace(Status::Idle);
        if status != Status::Idle {
            let (_own, next) = self.share().write.group.with(|group| group.state.withdraw(status));
            next.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }

    pub(super) fn leave(&self, failure: Option<&Error>, ready: &mut ReadyTasks) {
        let share = self.share.take().expect("a task ends once");
        let (_own, next) =
            share.leave(failure.cloned(), ready, |it| it.withdraw(self.status.get()));
        next.into_iter().for_each(|(_, waker)| ready.wake(Some(waker)));
    }
}

/// Ready once the task holds every value that it writes commutatively. The turn of every input has come.
#[inline]
pub(in crate::access) fn poll_contenders(
    inputs: &impl EachInput,
    at: Site,
    cx: &Context<'_>,
) -> Poll<Result<(), Error>> {
    let (mut first, mut several) = (None, Vec::new());
    inputs.each(|input| match (first, input.contender()) {
        (None, contender) => first = contender,
        (Some(_), contender) => several.extend(contender),
    });
    let Some(first) = first else { return Poll::Ready(Ok(())) };
    if several.is_empty() {
        return poll_all(&[first], at, cx);
    }
    several.push(first);
    sort_by_rank(&mut several);
    poll_all(&several, at, cx)
}

/// Apart from its generic caller, so that the sort is compiled once.
fn sort_by_rank(contenders: &mut [&Contender]) {
    contenders.sort_unstable_by_key(|it| it.share().write.pattern.rank);
}

#[inline(always)]
fn poll_all(all: &[&Contender], location: Site, cx: &Context<'_>) -> Poll<Result<(), Error>> {
    for (index, contender) in all.iter().enumerate() {
        if contender.poll_take(cx)?.is_pending() {
            all[..index].iter().chain(&all[index + 1..]).for_each(|it| it.back_off());
            let awaited = Awaited::Commute(contender.share().write.taken_at);
            observe::note(|| Event::Awaits(awaited, Some(location)));
            return Poll::Pending;
        }
    }
    Poll::Ready(Ok(()))
}
