//! An arena joins run queues and sleep: a task goes into a queue, and a slot is woken for it.
#![forbid(unsafe_code)]

use super::batch::BatchRegistry;
use super::context::WorkerContext;
use super::flags::{
    ANY_SLOT_WANTED, AtomicFlags, CLOSED, MULTI_QUEUE, ONE_SLOT_WANTED, PAUSED, PINNING,
};
use super::group::Group;
use super::lending::LendingCounts;
use super::outside::OutsideCount;
use super::queues::{Level, RunQueues};
use super::sleep::Sleep;
use super::slot::{Permit, Stats};
use crate::Priority;
use crate::backend::{Device, Domain, Runnable};
use crate::sync::{fence_after_update, in_search};
use core_affinity::CoreId;
use crossbeam_utils::CachePadded;
use std::ops::Deref;
use std::sync::Arc;

/// What sets one arena of a group apart from the others.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) participants: usize,
    /// Values with this home bring their writers here.
    pub(crate) node: Option<usize>,
    /// The arenas that this one steals from, in that order. They steal from it too.
    pub(crate) neighbours: Vec<usize>,
    /// If there are any, each slot has one, in turn, and a worker that holds it is pinned there.
    pub(crate) cpus: Vec<CoreId>,
    /// Runs first on each of its threads.
    pub(crate) on_entry: Option<Box<dyn Fn() + Send + Sync>>,
    /// Makes this an arena for the device's tasks alone. Such arenas come after the host's.
    pub(crate) device: Option<Arc<dyn Device>>,
}

impl Plan {
    pub(super) fn device_number(&self) -> Option<u8> {
        let device = self.device.as_ref()?;
        (0..=u8::MAX).find(|&number| device.accepts(Domain::Cuda(Some(number))))
    }
}

pub(super) struct Parts {
    pub(super) index: usize,
    pub(super) plan: Plan,
    pub(super) flags: AtomicFlags,
    pub(super) queues: RunQueues,
    pub(super) sleep: Sleep,
    pub(super) batches: CachePadded<BatchRegistry>,
    pub(super) lending: CachePadded<LendingCounts>,
    dispatches_outside: CachePadded<OutsideCount>,
}

impl Parts {
    /// The group's slots before this arena's number `first_slot`. The permits go to the caller.
    pub(super) fn new(index: usize, first_slot: usize, plan: Plan) -> (Self, Vec<Permit>) {
        let ((queues, locals), sleep) =
            (RunQueues::new(plan.participants), Sleep::new(plan.participants));
        let permit = |(index, (queues, stats))| {
            let (participant, (fairness, parked_worker, delegated_batch)) =
                (first_slot + index, Default::default());
            Permit {
                index,
                participant,
                queues,
                stats,
                fairness,
                parked_worker,
                delegated_batch,
                #[cfg(epochal_counts)]
                wake_step: 0,
            }
        };
        let permits =
            locals.into_iter().zip(queues.stats().cloned()).enumerate().map(permit).collect();
        let ((flags, batches, lending), dispatches_outside) =
            (Default::default(), OutsideCount::new().into());
        (Self { index, plan, flags, queues, sleep, batches, lending, dispatches_outside }, permits)
    }

    /// The priority levels that may have tasks.
    #[inline]
    pub(super) fn levels(&self) -> &'static [Level] {
        if self.flags.has(MULTI_QUEUE) { &Level::BY_RANK } else { &[Level::Normal] }
    }

    /// Whether there seem to be tasks that any slot can take.
    pub(super) fn has_shared_tasks(&self) -> bool {
        in_search(|| {
            self.levels()
                .iter()
                .any(|&level| level != Level::Pinned && self.queues.offers_tasks(level, 0))
        })
    }

    /// Looks at every queue.
    pub(super) fn has_tasks(&self) -> bool {
        let mut shared = self.levels().iter().filter(|&&level| level != Level::Pinned);
        shared.any(|&level| self.queues.has_tasks(level)) || self.has_pinned_tasks()
    }

    fn has_pinned_tasks(&self) -> bool {
        let has_tasks = |slot| self.queues.has_pinned_tasks(slot);
        self.flags.has(PINNING) && (0..self.plan.participants).any(has_tasks)
    }

    pub(super) fn total(&self, count: impl Fn(&Stats) -> u64) -> u64 {
        self.queues.stats().map(|stats| count(stats)).sum()
    }

    /// A number that changes whenever an activation or a part of a batch ends.
    pub(super) fn progress(&self) -> u64 {
        self.total(|stats| stats.activations.get() + stats.batch_chunks.get())
    }

    pub(super) fn dispatches(&self) -> u64 {
        self.total(|stats| stats.dispatches.get()) + self.dispatches_outside.total()
    }
}

/// An arena's parts, together with the group that owns them.
#[derive(Clone, Copy)]
pub(super) struct Arena<'a> {
    pub(super) group: &'a Group,
    pub(super) parts: &'a Parts,
}

impl Deref for Arena<'_> {
    type Target = Parts;

    #[inline(always)]
    fn deref(&self) -> &Parts {
        self.parts
    }
}

impl Arena<'_> {
    fn neighbours(self) -> impl Iterator<Item = Self> {
        self.parts.plan.neighbours.iter().map(move |&index| self.group.arena(index))
    }

    /// The neighbours that have tasks waiting, and no slot of their own to run them.
    pub(super) fn overloaded_neighbours(self) -> impl Iterator<Item = Self> {
        self.neighbours()
            .filter(|it| !it.sleep.any_idle() && !it.flags.has(PAUSED) && it.has_shared_tasks())
    }

    /// Whether any worker would find a task, here or in a neighbour.
    pub(super) fn offers_tasks(self) -> bool {
        self.has_shared_tasks() || self.overloaded_neighbours().next().is_some()
    }

    /// Whether any free slot would find something to do.
    fn has_work(self) -> bool {
        let flags = self.flags.get();
        !flags.has(CLOSED)
            && (self.batch_wanting_help().is_some()
                || !flags.has(PAUSED) && (self.offers_tasks() || self.queues.leases.need_watcher()))
    }

    pub(super) fn is_at_rest(self) -> bool {
        self.sleep.all_free()
            && !self.lending.any_over_budget()
            && !self.has_work()
            && (self.flags.has(PAUSED | CLOSED) || !self.has_tasks())
    }

    #[inline(always)]
    pub(super) fn push(self, context: Option<&WorkerContext>, task: Runnable) {
        if task.priority() == Priority::Normal {
            self.push_at(Level::Normal, context, task);
        } else {
            self.push_by_priority(context, task);
        }
    }

    #[inline(never)]
    fn push_by_priority(self, context: Option<&WorkerContext>, task: Runnable) {
        self.group.use_all_levels();
        self.push_at(self.group.level_of(&task), context, task);
    }

    #[inline(always)]
    fn push_at(self, level: Level, context: Option<&WorkerContext>, task: Runnable) {
        let context = context.filter(|context| context.arena == self.index);
        match context.zip(context.map(|context| context.permit.borrow_mut()).as_deref_mut()) {
            Some((context, Some(permit))) => {
                permit.stats.dispatches.bump();
                let stays = !self.keeps_order(context, permit, level, &task);
                self.queues.push(level, stays.then_some(&mut permit.queues), task);
            }
            _ => {
                self.dispatches_outside.bump();
                self.queues.push(level, None, task);
            }
        }
        self.announce_tasks();
    }

    /// As for other tasks, both sides write, fence, then read. This one wakes the slot if it is free, and
    /// whoever frees a slot does the same for every slot.
    pub(super) fn push_pinned(self, slot: usize, task: Runnable) {
        self.queues.inbox(Level::Pinned, slot).push(task);
        fence_after_update();
        if self.flags.has(CLOSED) { self.cancel_queued() } else { self.wake_for_pinned_tasks(slot) }
    }

    /// Follows every update that adds tasks to a queue.
    #[inline]
    pub(super) fn announce_tasks(self) {
        fence_after_update();
        let flags = self.flags.get();
        if flags.has(CLOSED) {
            // Shutdown may have been through the queues already.
            self.cancel_queued();
        } else if flags.has(PAUSED) {
        } else if self.sleep.needs_wake() {
            self.wake_one(0);
        } else if !self.plan.neighbours.is_empty() {
            self.wake_neighbour();
        }
    }

    /// For tasks in backlogs. While there is a watcher, that looks for them.
    #[inline]
    pub(super) fn announce_unless_watched(self) {
        fence_after_update();
        if self.flags.has(CLOSED) || self.sleep.needs_wake() && !self.queues.leases.has_watcher() {
            self.announce_tasks();
        }
    }

    /// Follows a search that has found work. Each finder wakes two more, so that all are awake in few steps.
    pub(super) fn spread_work(self) {
        self.sleep.end_search();
        fence_after_update();
        for _ in 0..if self.plan.participants > 2 { 2 } else { 0 } {
            if self.sleep.any_free() && self.has_work() {
                self.wake(self.sleep.claim_for_one_more_search());
            }
        }
        self.wake_if_work(0);
    }

    /// Follows every other update after which work could go unnoticed.
    pub(super) fn wake_if_work(self, preferred_slot: usize) {
        fence_after_update();
        if self.flags.has(PINNING) {
            (0..self.plan.participants).for_each(|slot| self.wake_for_pinned_tasks(slot));
        }
        if self.sleep.needs_wake() {
            if self.has_work() {
                self.wake_one(preferred_slot);
            }
        } else if !self.plan.neighbours.is_empty() {
            // An overloaded neighbour may have left its tasks to our searcher, which has now stopped.
            let overloaded = std::iter::once(self).chain(self.overloaded_neighbours());
            overloaded.filter(|arena| arena.has_shared_tasks()).for_each(Self::wake_neighbour);
        }
    }

    /// If another thread takes the slot first, a different one may be woken. That thread finds the tasks, or
    /// comes here when it frees the slot.
    #[inline(never)]
    fn wake_for_pinned_tasks(self, slot: usize) {
        if !self.flags.has(PAUSED | CLOSED) && self.queues.has_pinned_tasks(slot) {
            self.wake(self.sleep.claim_for_search_in(slot));
        }
    }

    /// If every slot is at work, makes the nearest neighbour that has an idle one search.
    #[inline(never)]
    fn wake_neighbour(self) {
        if !self.sleep.any_idle()
            && !self.flags.has(PAUSED)
            && let Some(other) = self.neighbours().find(|other| other.sleep.any_idle())
            && other.sleep.needs_wake()
            && other.has_work()
        {
            other.wake_one(0);
        }
    }

    #[cold]
    fn wake_one(self, preferred_slot: usize) {
        self.wake(self.sleep.claim_for_search(preferred_slot));
    }

    /// The permit is counted as searching.
    fn wake(self, permit: Option<Box<Permit>>) {
        if let Some(Err(permit)) = permit.map(Permit::send_to_parked_worker) {
            self.free_slot(permit, true);
        }
    }

    /// Gives up a permit, which has a parked worker unless the pool has shut down.
    pub(super) fn free_slot(self, mut permit: Box<Permit>, was_searching: bool) {
        let index = permit.index;
        self.queues.run_dry(&mut permit.queues);
        self.group.window.report_all(&permit.stats);
        self.sleep.put_free(permit, was_searching);
        fence_after_update();
        if self.flags.has(ANY_SLOT_WANTED | ONE_SLOT_WANTED) {
            self.sleep.serve_waiters(&self.flags);
        }
        self.wake_if_work(index);
        if self.group.arenas().all(|arena| arena.sleep.all_free()) {
            self.group.rested();
        }
    }

    /// A free slot, unless other threads are waiting for one.
    pub(super) fn claim_free_slot(self) -> Option<Box<Permit>> {
        (!self.flags.has(ANY_SLOT_WANTED | ONE_SLOT_WANTED)).then(|| self.sleep.claim())?
    }

    /// Empties every queue. Whoever holds tasks or a queue's lock meanwhile comes here afterwards.
    #[cold]
    pub(super) fn cancel_queued(self) {
        self.group.activity.enter();
        // Counting them drops them, which cancels them.
        let cancelled =
            self.queues.drain(self.levels(), self.group.route).filter(|it| !it.is_helper()).count();
        self.group.cancelled.fetch_add(cancelled, std::sync::atomic::Ordering::Relaxed);
        self.group.activity.leave();
    }
}
