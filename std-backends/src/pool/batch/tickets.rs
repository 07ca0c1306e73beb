//! The cap on batch items that run at once. A thread needs a ticket to run items, and returns it
//! while it is blocked.
#![forbid(unsafe_code)]

use crate::pool::lending::Patience;
use crate::pool::watchers::Watchers;
use crate::pool::worker::Worker;
use crate::sync::{AtomicUsize, SeqCst};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(in crate::pool) struct Tickets {
    free: AtomicUsize,
    waiting: Watchers,
}

impl Tickets {
    pub(in crate::pool) fn new(count: usize) -> Self {
        Self { free: AtomicUsize::new(count), waiting: Watchers::default() }
    }

    pub(super) fn any(&self) -> bool {
        self.free.load(SeqCst) > 0
    }

    pub(super) fn take(&self) -> bool {
        self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).is_ok()
    }
}

impl Worker<'_> {
    /// Gets a ticket if there is a cap. As with a slot, the thread does without once nothing completes.
    pub(in crate::pool) fn await_ticket(self) {
        let group = self.arena.group;
        let Some(tickets) = &group.tickets else { return };
        let mut patience = Patience::new(group, || group.progress());
        while let Some(left) = patience.left() {
            if tickets.waiting.wait(Instant::now().checked_add(left), || tickets.take()) {
                return self.context.has_ticket.set(true);
            }
        }
        self.arena.lending.over_budget.fetch_add(1, Relaxed);
    }

    pub(in crate::pool) fn return_ticket(self) {
        if let (Some(tickets), true) = (&self.arena.group.tickets, self.context.has_ticket.take()) {
            tickets.free.fetch_add(1, SeqCst);
            self.arena.group.arenas().for_each(|arena| arena.wake_if_work(0));
            tickets.waiting.wake();
        }
    }
}
