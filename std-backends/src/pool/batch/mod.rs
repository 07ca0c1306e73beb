//! Batches: a leader in a slot runs items, and idle workers join in.
//!
//! The caller is the leader, unless the batch is for an arena of several and the caller is not one
//! of its workers. Then it claims a slot there as usual, and sends that slot's thread on the errand.

mod job;
mod tickets;

pub(super) use job::{Helper, Leader};
pub(super) use tickets::Tickets;

use super::arena::Arena;
use super::group::Group;
use super::seat::Seat;
use super::slot::Permit;
use crate::backend::Batch;
use crate::sync::{AtomicU64, Mutex, Relaxed, lock};
use job::Job;
use std::ops::Range;
use std::sync::Arc;

/// An arena's batches that may have indices left.
pub(super) struct Board {
    jobs: Mutex<Jobs>,
    /// The number of the oldest, or 0. It is work like a queued task, ordered as in `idle`.
    oldest: AtomicU64,
}

#[derive(Default)]
struct Jobs {
    open: Vec<(u64, Arc<Job>)>,
    posted: u64,
}

impl Board {
    pub(super) fn new() -> Self {
        Self { jobs: Mutex::default(), oldest: AtomicU64::new(0) }
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut Jobs) -> R) -> R {
        let mut jobs = lock(&self.jobs);
        jobs.open.retain(|(_, job)| job.indices_left() > 0);
        let result = edit(&mut jobs);
        self.oldest.swap(jobs.open.first().map_or(0, |(number, _)| *number), Relaxed);
        result
    }
}

impl Group {
    /// Runs the batch in that arena, or else in the caller's or the next host arena.
    pub(super) fn run_batch_in(&self, arena: Option<usize>, batch: &Batch<'_>) {
        Seat::find(self, |seat| {
            let index = arena.or(seat.map(|seat| seat.arena).filter(|&it| it < self.host_arenas));
            let index = index.unwrap_or_else(|| self.next_arena(None).index);
            self.run_batch_parts(batch, &[(index, 0..batch.count())]);
        });
    }

    /// Runs each range of the batch in its arena.
    pub(crate) fn run_batch_parts(&self, batch: &Batch<'_>, parts: &[(usize, Range<usize>)]) {
        self.origin.check();
        Seat::find(self, |seat| match (seat.filter(|seat| !seat.is_lending.get()), parts) {
            (Some(seat), [(index, indices)]) if *index == seat.arena => {
                let arena = self.arena(*index);
                arena.share(batch, indices, |leader| arena.lead_from(seat, leader));
            }
            (seat, _) => {
                // Two workers that each kept a slot could wait for the other's. But each stand-in
                // may start the next such task, so past a limit they keep it and need patience.
                let loan = self.lend(seat, self.options.max_blocked_waits / 2);
                self.share_each(batch, parts, Vec::new(), seat.filter(|_| loan.is_err()));
            }
        });
    }

    /// Shares out every part before it starts any. `kept` is the caller's seat, if that has a slot.
    fn share_each<'a>(
        &'a self,
        batch: &Batch<'_>,
        parts: &[(usize, Range<usize>)],
        mut leaders: Vec<(Arena<'a>, Leader)>,
        kept: Option<&Seat>,
    ) {
        let [(index, indices), rest @ ..] = parts else { return start_each(leaders, kept) };
        let arena = self.arena(*index);
        arena.share(batch, indices, |leader| match rest {
            // The usual batch has one part, and needs no list.
            [] if leaders.is_empty() => arena.visit(leader, None),
            _ => {
                leaders.push((arena, leader));
                self.share_each(batch, rest, leaders, kept);
            }
        });
    }
}

/// Those arenas first that have a slot free, so that a busy one does not hold them up.
fn start_each(leaders: Vec<(Arena<'_>, Leader)>, kept: Option<&Seat>) {
    let (mut busy, mut own) = (Vec::new(), None);
    for (arena, leader) in leaders {
        if let Some(seat) = kept.filter(|seat| seat.arena == arena.index) {
            own = Some((arena, seat, leader));
        } else if let permit @ Some(_) = arena.claim_free_slot() {
            arena.visit(leader, permit);
        } else {
            busy.push((arena, leader));
        }
    }
    own.into_iter().for_each(|(arena, seat, leader)| arena.lead_from(seat, leader));
    busy.into_iter().for_each(|(arena, leader)| arena.visit(leader, None));
}

impl Arena<'_> {
    /// The number of the batch that `join_batch` would join.
    #[inline]
    pub(super) fn batch_wanting_help(self) -> Option<u64> {
        let oldest = self.board.oldest.load(Relaxed);
        (oldest != 0 && self.group.tickets.as_deref().is_none_or(Tickets::any)).then_some(oldest)
    }

    /// Joins the oldest batch, with a ticket if there is a cap.
    pub(super) fn join_batch(self) -> Option<Helper> {
        let helper = self.board.edit(|jobs| jobs.open.first()?.1.join())?;
        self.group.tickets.as_deref().is_none_or(Tickets::take).then_some(helper)
    }

    fn share(self, batch: &Batch<'_>, indices: &Range<usize>, start: impl FnOnce(Leader)) {
        let parts = if self.group.tickets.is_some() { usize::MAX } else { 2 * self.slots.len() };
        Job::share(batch, indices.clone(), parts, start);
    }

    /// Over budget or after shutdown, no other thread can be relied on, and the visitor leads.
    fn visit(self, mut leader: Leader, claimed: Option<Box<Permit>>) {
        Seat::take(self, false, |seat| {
            match claimed {
                Some(permit) => self.seat(seat, permit),
                None => self.claim_slot(seat),
            }
            if self.group.host_arenas > 1
                && let Some(mut permit) = seat.permit.take()
            {
                permit.errand = Some(leader);
                let Err(mut permit) = self.ring_attendant(permit) else { return };
                leader = permit.errand.take().expect("nobody else has had the permit");
                seat.permit.replace(Some(permit));
            }
            self.lead_from(seat, leader);
            self.vacate(seat);
        });
    }

    pub(super) fn lead_from(self, seat: &Seat, leader: Leader) {
        // An item that starts a batch uses its own ticket for that.
        let nested = seat.in_item.replace(true);
        if let (Some(tickets), false) = (&self.group.tickets, nested) {
            seat.has_ticket.set(tickets.take());
            if !seat.has_ticket.get() {
                // The end of a loan waits for a ticket.
                drop(self.group.lend(Some(seat), usize::MAX));
            }
        }
        let is_shared = leader.job().indices_left() > 1;
        if is_shared {
            self.board.edit(|jobs| {
                jobs.posted += 1;
                jobs.open.push((jobs.posted, leader.job().clone()));
            });
            self.wake_if_work(0);
        }
        while run_chunk(seat, &leader.0) {}
        if is_shared {
            self.board.edit(|_| ());
        }
        if !nested {
            self.end_items(seat);
        }
    }

    pub(super) fn help_batch(self, seat: &Seat, helper: Helper) {
        seat.in_item.set(true);
        seat.has_ticket.set(true);
        seat.admitted.set(0);
        while run_chunk(seat, &helper)
            && !self.control.get().is_claimed()
            && !seat.is_over_budget.get()
        {}
        self.end_items(seat);
    }

    fn end_items(self, seat: &Seat) {
        seat.in_item.set(false);
        self.group.return_ticket(seat);
    }
}

fn run_chunk(seat: &Seat, helper: &Helper) -> bool {
    let ran = helper.run_chunk();
    if ran {
        seat.with_permit(|permit| permit.tally.batch_chunks.bump());
    }
    ran
}
