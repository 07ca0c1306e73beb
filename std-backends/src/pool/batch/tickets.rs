//! The cap on batch items that run at once. A thread needs a ticket to run items, and returns it
//! while it is blocked.
#![forbid(unsafe_code)]

use super::super::arena::Arena;
use super::super::group::Group;
use super::super::lending::Patience;
use super::super::seat::Seat;
use super::super::watchers::Watchers;
use crate::sync::{AtomicUsize, SeqCst};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(in super::super) struct Tickets {
    free: AtomicUsize,
    waiting: Watchers,
}

impl Tickets {
    pub(in super::super) fn new(count: usize) -> Self {
        Self { free: AtomicUsize::new(count), waiting: Watchers::new() }
    }

    pub(super) fn any(&self) -> bool {
        self.free.load(SeqCst) > 0
    }

    pub(super) fn take(&self) -> bool {
        self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).is_ok()
    }
}

impl Arena<'_> {
    /// Gets the seat a ticket if there is a cap. Like a slot, it is done without after a stall.
    pub(in super::super) fn await_ticket(self, seat: &Seat) {
        let Some(tickets) = &self.group.tickets else { return };
        let mut patience = Patience::new(self.group, || self.group.progress());
        while let Some(left) = patience.left() {
            if tickets.waiting.wait(Instant::now().checked_add(left), || tickets.take()) {
                return seat.has_ticket.set(true);
            }
        }
        self.lending.over_budget.fetch_add(1, Relaxed);
    }
}

impl Group {
    pub(in super::super) fn return_ticket(&self, seat: &Seat) {
        if let (Some(tickets), true) = (&self.tickets, seat.has_ticket.take()) {
            tickets.free.fetch_add(1, SeqCst);
            self.arenas().for_each(|arena| arena.wake_if_work(0));
            tickets.waiting.wake();
        }
    }
}
