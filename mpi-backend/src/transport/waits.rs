//! The outcome of each send and receive, and who waits for it.
#![forbid(unsafe_code)]

use super::frame::{Reply, Ticket};
use epochal::{ErrorKind, OutsideWake};
use std::collections::HashMap;
use std::task::{Poll, Waker};

/// Why a transfer did not take place.
pub(super) type Stop = (ErrorKind, String);

/// Only a receive gets a reply.
pub(super) type Outcome = Result<Option<Reply>, Stop>;

/// The announcement keeps a debug scheduler from taking the wait for a deadlock.
pub(super) type Waiter = (Waker, OutsideWake);

#[derive(Default)]
struct Wait {
    is_asked_for: bool,
    outcome: Option<Outcome>,
    waiter: Option<Waiter>,
}

#[derive(Default)]
pub(super) struct Waits {
    next: Ticket,
    open: HashMap<Ticket, Wait>,
    /// These two are woken and dropped once the lock is released.
    pub(super) due: Vec<Waiter>,
    pub(super) stale: Vec<Waiter>,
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

    /// Ready once a send has been asked for, or never will be.
    pub(super) fn poll_ask(&mut self, ticket: Ticket, waker: Waker) -> Poll<bool> {
        self.poll(ticket, waker, |wait| {
            (wait.is_asked_for || wait.outcome.is_some()).then_some(wait.outcome.is_none())
        })
    }

    pub(super) fn poll_outcome(&mut self, ticket: Ticket, waker: Waker) -> Poll<Outcome> {
        self.poll(ticket, waker, |wait| wait.outcome.take())
    }

    fn change(&mut self, ticket: Ticket, change: impl FnOnce(&mut Wait)) {
        if let Some(wait) = self.open.get_mut(&ticket) {
            change(wait);
            self.due.extend(wait.waiter.take());
        }
    }

    fn poll<R>(
        &mut self,
        ticket: Ticket,
        waker: Waker,
        test: impl FnOnce(&mut Wait) -> Option<R>,
    ) -> Poll<R> {
        let wait = self.open.get_mut(&ticket).expect("only its owner closes a ticket");
        let waiter = (waker, OutsideWake::announce());
        let Some(result) = test(wait) else {
            self.stale.extend(wait.waiter.replace(waiter));
            return Poll::Pending;
        };
        self.stale.push(waiter);
        Poll::Ready(result)
    }
}
