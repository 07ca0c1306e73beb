//! Batches: the caller takes a slot and runs items, and idle workers join in.

mod job;
mod tickets;

pub(super) use job::Helper;

use super::arena::Arena;
use super::seat::Seat;
use crate::backend::Batch;
use crate::sync::{AtomicU64, Mutex, Relaxed, lock};
use job::Job;
use std::sync::Arc;
use tickets::Tickets;

/// The batches that may have indices left.
pub(super) struct Board {
    jobs: Mutex<Jobs>,
    /// The number of the oldest, or 0. It is work like a queued task, ordered as in `idle`.
    oldest: AtomicU64,
    tickets: Option<Tickets>,
}

#[derive(Default)]
struct Jobs {
    open: Vec<(u64, Arc<Job>)>,
    posted: u64,
}

impl Board {
    pub(super) fn new(cap: Option<usize>) -> Self {
        Self { jobs: Mutex::default(), oldest: AtomicU64::new(0), tickets: cap.map(Tickets::new) }
    }

    /// The number of the batch that `join` would join.
    #[inline]
    pub(super) fn wanting_help(&self) -> Option<u64> {
        let oldest = self.oldest.load(Relaxed);
        (oldest != 0 && self.tickets.as_ref().is_none_or(Tickets::any)).then_some(oldest)
    }

    /// Joins the oldest batch, with a ticket if there is a cap.
    pub(super) fn join(&self) -> Option<Helper> {
        let helper = self.edit(|jobs| jobs.open.first()?.1.join())?;
        self.tickets.as_ref().is_none_or(Tickets::take).then_some(helper)
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut Jobs) -> R) -> R {
        let mut jobs = lock(&self.jobs);
        jobs.open.retain(|(_, job)| job.has_indices());
        let result = edit(&mut jobs);
        self.oldest.swap(jobs.open.first().map_or(0, |(number, _)| *number), Relaxed);
        result
    }
}

impl Arena {
    pub(super) fn lead_batch(&self, batch: &Batch<'_>) {
        let parts = if self.board.tickets.is_some() { usize::MAX } else { 2 * self.slots.len() };
        Job::share(batch, parts, |job| {
            Seat::find(self, |seat| match seat.filter(|seat| !seat.is_lending.get()) {
                Some(seat) => self.lead_from(seat, job, batch.count()),
                None => Seat::take(self, false, |seat| {
                    self.claim_slot(seat);
                    self.lead_from(seat, job, batch.count());
                    self.vacate(seat);
                }),
            });
        });
    }

    fn lead_from(&self, seat: &Seat, job: &Arc<Job>, count: usize) {
        // An item that starts a batch uses its own ticket for that.
        let nested = seat.in_item.replace(true);
        if let (Some(tickets), false) = (&self.board.tickets, nested) {
            seat.has_ticket.set(tickets.take());
            if !seat.has_ticket.get() {
                // The end of a loan waits for a ticket.
                drop(self.lend(Some(seat), usize::MAX));
            }
        }
        let helper = job.join().expect("its caller is still leading it");
        if count > 1 {
            self.board.edit(|jobs| {
                jobs.posted += 1;
                jobs.open.push((jobs.posted, job.clone()));
            });
            self.wake_if_work(0);
        }
        while run_chunk(seat, &helper) {}
        if count > 1 {
            self.board.edit(|_| ());
        }
        if !nested {
            self.end_items(seat);
        }
    }

    pub(super) fn help_batch(&self, seat: &Seat, helper: Helper) {
        seat.in_item.set(true);
        seat.has_ticket.set(true);
        seat.admitted.set(0);
        while run_chunk(seat, &helper)
            && !self.control.get().is_claimed()
            && !seat.is_over_budget.get()
        {}
        self.end_items(seat);
    }

    fn end_items(&self, seat: &Seat) {
        seat.in_item.set(false);
        self.return_ticket(seat);
    }
}

fn run_chunk(seat: &Seat, helper: &Helper) -> bool {
    let ran = helper.run_chunk();
    if ran {
        seat.with_permit(|permit| permit.tally.batch_chunks.bump());
    }
    ran
}
