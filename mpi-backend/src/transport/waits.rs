//! The outcome of each send and receive, and who waits for it.
#![forbid(unsafe_code)]

use super::frame::Ticket;
use super::memory::Block;
use crate::remote::Failure;
use epochal::{ErrorKind, OutsideWake};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::task::{Poll, Waker};

pub(super) type ByTicket<T> = HashMap<Ticket, T, BuildHasherDefault<TicketHasher>>;

/// Keeps a ticket's low bits. Transfers mostly end in their order, and then walk through a table's memory in that.
#[derive(Default)]
pub(super) struct TicketHasher(u64);

impl Hasher for TicketHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("it hashes only tickets")
    }

    fn write_u64(&mut self, ticket: u64) {
        self.0 = ticket ^ ticket << 57;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Why a transfer did not take place.
pub(super) type Stop = (ErrorKind, String);

/// What a receive got.
pub(super) enum Arrival {
    /// With its bytes, unless they are in the memory that was lent.
    Value(Option<Block>),
    Empty,
    Failure(Box<Failure>),
}

/// Only a receive has an arrival.
pub(super) type Outcome = Result<Option<Arrival>, Stop>;

/// The announcement keeps a debug scheduler from taking the wait for a deadlock.
pub(super) type Waiters = SmallVec<[(Waker, OutsideWake); 2]>;

#[derive(Default)]
struct Wait {
    is_asked_for: bool,
    outcome: Option<Outcome>,
    waiter: Option<(Waker, OutsideWake)>,
}

#[derive(Default)]
pub(super) struct Waits {
    next: Ticket,
    open: ByTicket<Wait>,
    /// How many of those have a waiter.
    pub(super) waiting: usize,
    /// These two are woken and dropped once the lock is released.
    pub(super) due: Waiters,
    pub(super) stale: Waiters,
}

impl Waits {
    pub(super) fn open(&mut self) -> Ticket {
        self.next += 1;
        self.open.insert(self.next, Wait::default());
        self.next
    }

    /// Returns an outcome that nobody has taken.
    pub(super) fn close(&mut self, ticket: Ticket) -> Option<Outcome> {
        let wait = self.open.remove(&ticket)?;
        self.waiting -= usize::from(wait.waiter.is_some());
        self.stale.extend(wait.waiter);
        wait.outcome
    }

    pub(super) fn is_open(&self, ticket: Ticket) -> bool {
        self.open.contains_key(&ticket)
    }

    pub(super) fn note_ask(&mut self, ticket: Ticket) {
        self.change(ticket, |wait| wait.is_asked_for = true);
    }

    pub(super) fn settle(&mut self, ticket: Ticket, outcome: Outcome) {
        self.change(ticket, |wait| wait.outcome = Some(outcome));
    }

    /// Whether a send has been asked for, or `None` if it still may be.
    pub(super) fn is_asked_for(&self, ticket: Ticket) -> Option<bool> {
        let wait = &self.open[&ticket];
        (wait.is_asked_for || wait.outcome.is_some()).then_some(wait.outcome.is_none())
    }

    /// Closes the ticket if it has one.
    pub(super) fn take_outcome(&mut self, ticket: Ticket) -> Option<Outcome> {
        self.open[&ticket].outcome.is_some().then(|| self.close(ticket))?
    }

    /// Has `waker` woken at the ticket's next change.
    pub(super) fn wait<R>(&mut self, ticket: Ticket, waker: &Waker) -> Poll<R> {
        let wait = self.open.get_mut(&ticket).expect("only its owner closes a ticket");
        let earlier = wait.waiter.replace((waker.clone(), OutsideWake::announce()));
        self.waiting += usize::from(earlier.is_none());
        self.stale.extend(earlier);
        Poll::Pending
    }

    fn change(&mut self, ticket: Ticket, change: impl FnOnce(&mut Wait)) {
        if let Some(wait) = self.open.get_mut(&ticket) {
            change(wait);
            if let Some(waiter) = wait.waiter.take() {
                self.waiting -= 1;
                self.due.push(waiter);
            }
        }
    }
}
