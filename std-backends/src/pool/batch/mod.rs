//! Batches: a leader in a slot runs items, and idle workers join in.
//!
//! The caller is the leader, unless the batch is for an arena of several and the caller is not one
//! of its workers. Then it claims a slot there as usual, and delegates the batch to that slot's thread.

mod job;
mod tickets;

pub(super) use job::{Helper, Leader};
pub(super) use tickets::Tickets;

use super::arena::Arena;
use super::context::WorkerContext;
use super::flags::ANY_SLOT_WANTED;
use super::group::Group;
use super::slot::Permit;
use super::worker::Worker;
use crate::backend::Batch;
use crate::sync::{AtomicU64, Mutex, Relaxed, lock};
use job::Job;
use std::ops::Range;
use std::sync::Arc;

/// An arena's batches that may have indices left.
#[derive(Default)]
pub(super) struct BatchRegistry {
    jobs: Mutex<Jobs>,
    /// The number of the oldest, or 0. It is work like a queued task, ordered as in `sleep`.
    oldest: AtomicU64,
}

#[derive(Default)]
struct Jobs {
    open: Vec<(u64, Arc<Job>)>,
    posted: u64,
}

impl BatchRegistry {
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
        let own =
            WorkerContext::find(self, |it| Some(it?.arena)).filter(|&it| it < self.host_arenas);
        let index = arena.or(own).unwrap_or_else(|| self.next_arena(None).index);
        self.run_batch_parts(batch, &[(index, 0..batch.count())]);
    }

    /// Runs each range of the batch in its arena.
    pub(crate) fn run_batch_parts(&self, batch: &Batch<'_>, parts: &[(usize, Range<usize>)]) {
        self.origin.check();
        // As for a join, there is nothing to share, and so nothing to allocate.
        let is_one_item = batch.count() == 1 && self.tickets.is_none();
        self.with_worker(|worker| match (worker, parts) {
            (Some(worker), [(index, _)]) if is_one_item && *index == worker.arena.index => {
                worker.run_only_item(batch);
            }
            (None, _) if is_one_item && self.host_arenas == 1 => {
                WorkerContext::enter(self.arena(0), false, |visitor| {
                    visitor.claim_slot();
                    visitor.run_only_item(batch);
                    visitor.vacate();
                });
            }
            (Some(worker), [(index, indices)]) if *index == worker.arena.index => {
                worker.arena.share(batch, indices, |leader| worker.lead_batch(leader));
            }
            _ => {
                // Two workers that each kept a slot could wait for the other's. But each stand-in
                // may start the next such task, so past a limit they keep the slot, and rely on the patience timeout.
                let loan =
                    worker.and_then(|worker| worker.lend(self.options.max_blocked_waits / 2));
                self.share_each(batch, parts, Vec::new(), worker.filter(|_| loan.is_none()));
            }
        });
    }

    /// Shares out every part before it starts any. `kept` is the caller, if it has kept its slot.
    fn share_each<'a>(
        &'a self,
        batch: &Batch<'_>,
        parts: &[(usize, Range<usize>)],
        mut leaders: Vec<(Arena<'a>, Leader)>,
        kept: Option<Worker<'_>>,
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
fn start_each(leaders: Vec<(Arena<'_>, Leader)>, kept: Option<Worker<'_>>) {
    let (mut busy, mut own) = (Vec::new(), None);
    for (arena, leader) in leaders {
        if let Some(worker) = kept.filter(|worker| worker.arena.index == arena.index) {
            own = Some((worker, leader));
        } else if let permit @ Some(_) = arena.claim_free_slot() {
            arena.visit(leader, permit);
        } else {
            busy.push((arena, leader));
        }
    }
    own.into_iter().for_each(|(worker, leader)| worker.lead_batch(leader));
    busy.into_iter().for_each(|(arena, leader)| arena.visit(leader, None));
}

impl Arena<'_> {
    /// The number of the batch that `join_batch` would join.
    #[inline]
    pub(super) fn batch_wanting_help(self) -> Option<u64> {
        let oldest = self.batches.oldest.load(Relaxed);
        (oldest != 0 && self.group.tickets.as_deref().is_none_or(Tickets::any)).then_some(oldest)
    }

    /// Joins the oldest batch, with a ticket if there is a cap.
    pub(super) fn join_batch(self) -> Option<Helper> {
        let helper = self.batches.edit(|jobs| jobs.open.first()?.1.join())?;
        self.group.tickets.as_deref().is_none_or(Tickets::take).then_some(helper)
    }

    fn share(self, batch: &Batch<'_>, indices: &Range<usize>, start: impl FnOnce(Leader)) {
        let limits = (self.plan.participants, self.group.tickets.is_some());
        Job::share(batch, indices.clone(), limits, start);
    }

    /// Over budget or after shutdown, no other thread can be relied on, and the visitor leads.
    fn visit(self, mut leader: Leader, claimed: Option<Box<Permit>>) {
        WorkerContext::enter(self, false, |visitor| {
            claimed.map_or_else(|| visitor.claim_slot(), |permit| visitor.take_permit(permit));
            if self.group.host_arenas > 1
                && let Some(mut permit) = visitor.context.permit.take()
            {
                permit.delegated_batch = Some(leader);
                let Err(mut permit) = permit.send_to_parked_worker() else { return };
                leader = permit.delegated_batch.take().expect("nobody else has had the permit");
                visitor.take_permit(permit);
            }
            visitor.lead_batch(leader);
            visitor.vacate();
        });
    }
}

impl Worker<'_> {
    fn run_only_item(self, batch: &Batch<'_>) {
        batch.run(0..1);
        self.context.with_permit(|it| it.stats.batch_chunks.bump());
    }

    pub(super) fn lead_batch(self, leader: Leader) {
        let Self { arena, context } = self;
        // An item that starts a batch uses its own ticket for that.
        let nested = context.in_item.replace(true);
        if let (Some(tickets), false) = (&arena.group.tickets, nested) {
            context.has_ticket.set(tickets.take());
            if !context.has_ticket.get() {
                // A thread that takes its slot back waits for a ticket too.
                drop(self.lend(usize::MAX));
            }
        }
        let is_shared = leader.job().indices_left() > 1;
        if is_shared {
            arena.batches.edit(|jobs| {
                jobs.posted += 1;
                jobs.open.push((jobs.posted, leader.job().clone()));
            });
            arena.wake_if_work(0);
        }
        while self.run_chunk(&leader.0) {}
        is_shared.then(|| arena.batches.edit(|_| ()));
        if !nested {
            self.end_items();
        }
    }

    pub(super) fn help_batch(self, helper: Helper) {
        let Self { arena, context } = self;
        context.in_item.set(true);
        context.has_ticket.set(true);
        context.admitted.set(0);
        while self.run_chunk(&helper)
            && !arena.flags.has(ANY_SLOT_WANTED)
            && !context.is_over_budget.get()
        {}
        self.end_items();
    }

    fn end_items(self) {
        self.context.in_item.set(false);
        self.return_ticket();
    }

    fn run_chunk(self, helper: &Helper) -> bool {
        helper
            .run_chunk()
            .then(|| self.context.with_permit(|it| it.stats.batch_chunks.bump()))
            .is_some()
    }
}
