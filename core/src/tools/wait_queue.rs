//! A count of something scarce, and those who wait for it in arrival order. A semaphore has one
//! such queue, and a channel two: for room, and for messages.

use crate::raw::contain;
use crate::sys::lock::Lock;
use alloc::{collections::BTreeMap, vec::Vec};
use core::mem;
use core::task::{Poll, Waker};

/// One in this many takers yields though it need not wait, on executors that have no checkpoints too.
const YIELD_EVERY: u64 = 128;

/// A place in a queue. One that is no longer among the waiting has been served, and owns a unit.
#[derive(Default)]
pub(super) struct Ticket(Option<u64>);

impl Ticket {
    pub(super) fn is_held(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) struct WaitQueue {
    /// Zero while anyone waits.
    free: usize,
    /// Not for a channel's room, since later sends would overtake the one that yields.
    makes_takers_yield: bool,
    arrivals: u64,
    waiting: BTreeMap<u64, Waker>,
}

/// What is left to do once the lock is released.
#[derive(Default)]
pub(super) struct Deferred {
    wake: Option<Waker>,
    discard: Option<Waker>,
    wake_all: Vec<Waker>,
}

impl Deferred {
    pub(super) fn yield_if(&mut self, (waker, must_yield): (&Waker, bool)) -> Poll<()> {
        self.wake = must_yield.then(|| waker.clone());
        if must_yield { Poll::Pending } else { Poll::Ready(()) }
    }
}

#[inline]
pub(super) fn update<T, R>(lock: &Lock<T>, f: impl FnOnce(&mut T, &mut Deferred) -> R) -> R {
    let mut deferred = Deferred::default();
    let result = lock.with(|state| f(state, &mut deferred));
    if let Some(waker) = deferred.wake {
        wake(waker);
    }
    if !deferred.wake_all.is_empty() {
        deferred.wake_all.into_iter().for_each(wake);
    }
    result
}

fn wake(waker: Waker) {
    contain(|| waker.wake());
}

impl WaitQueue {
    pub(super) fn new(free: usize) -> Self {
        Self { free, makes_takers_yield: true, arrivals: 0, waiting: BTreeMap::new() }
    }

    pub(super) fn without_yields(self) -> Self {
        Self { makes_takers_yield: false, ..self }
    }

    pub(super) fn free(&self) -> usize {
        self.free
    }

    /// Takes a unit if there is one for this ticket, or for a newcomer.
    #[inline]
    pub(super) fn try_take(&mut self, ticket: &mut Ticket) -> bool {
        match ticket.0 {
            Some(_) => ticket.0.take_if(|number| !self.waiting.contains_key(number)).is_some(),
            None if self.free == 0 => false,
            None => {
                self.free -= 1;
                true
            }
        }
    }

    /// Takes a unit, or else sees to it that `waker` is woken. A newcomer that must yield has its
    /// unit kept for it.
    #[inline]
    pub(super) fn take(
        &mut self,
        ticket: &mut Ticket,
        (waker, must_yield): (&Waker, bool),
        deferred: &mut Deferred,
    ) -> bool {
        if let Some(number) = ticket.0 {
            if let Some(old) = self.waiting.get_mut(&number).filter(|old| !old.will_wake(waker)) {
                deferred.discard = Some(mem::replace(old, waker.clone()));
            }
            return self.try_take(ticket);
        }
        self.arrivals += 1;
        if self.free == 0 {
            self.waiting.insert(self.arrivals, waker.clone());
        } else if must_yield || self.makes_takers_yield && self.arrivals.is_multiple_of(YIELD_EVERY)
        {
            deferred.wake = Some(waker.clone());
            self.free -= 1;
        } else {
            return self.try_take(ticket);
        }
        ticket.0 = Some(self.arrivals);
        false
    }

    /// Adds a unit, which goes to whoever has waited longest.
    #[inline]
    pub(super) fn give(&mut self, deferred: &mut Deferred) {
        if self.waiting.is_empty() {
            self.free += 1;
        } else {
            deferred.wake = self.waiting.pop_first().map(|(_, waker)| waker);
        }
    }

    /// Leaves the queue, and passes on the unit that the ticket may own.
    pub(super) fn leave(&mut self, ticket: &mut Ticket, deferred: &mut Deferred) {
        if let Some(number) = ticket.0.take() {
            deferred.discard = self.waiting.remove(&number);
            if deferred.discard.is_none() {
                self.give(deferred);
            }
        }
    }

    /// Wakes everyone, for good: they must learn elsewhere that they have not been served.
    pub(super) fn dismiss(&mut self, deferred: &mut Deferred) {
        deferred.wake_all.extend(mem::take(&mut self.waiting).into_values());
    }
}
