//! Long runs of tasks, which start in their order: which go through a backlog or an inbox, and how a worker runs them from there.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::context::WorkerContext;
use super::group::Group;
use super::queues::{LARGEST_CHUNK, Level};
use super::slot::Permit;
use super::worker::Worker;
use crate::Priority;
use crate::backend::{Backlog, Runnable, TaskList};

/// An activation that admits fewer tasks than this is a step of a recursion, whose newest task goes first.
pub(super) const LONG_RUN: usize = if cfg!(loom) { 2 } else { 64 };
const MOST_PASSED: usize = if cfg!(loom) { 0 } else { 4 };

impl Group {
    /// On a NUMA node, each task is placed as it becomes ready. While strained, priorities are set aside.
    #[inline]
    pub(super) fn backlog(&self, priority: Priority) -> Option<&Backlog> {
        let (arena, level) = (self.arena(0).parts, Level::from(priority));
        if self.host_arenas > 1 || arena.plan.node.is_some() {
            return None;
        } else if level != Level::Normal {
            self.use_all_levels();
            (!self.is_strained()).then_some(())?;
        }
        let backlog = arena.queues.backlog_of_thread(level);
        let is_long_run = |context: &WorkerContext| {
            if context.admitted.get() == LONG_RUN {
                // Behind the tasks of an outer run, its own would be run breadth-first.
                let has_no_chunk = context.with_permit(|it| {
                    context.arena != 0 || arena.queues.chunk(level, it.index).is_empty()
                });
                context.uses_backlog.set(has_no_chunk == Some(true) && backlog.is_empty());
            }
            context.admitted.get() >= LONG_RUN && context.uses_backlog.get()
        };
        // Most models are of other things, and a backlog would multiply their states.
        let is_modelled = !cfg!(loom) || self.window.admitted_outside() >= LONG_RUN as u64;
        WorkerContext::find(self, |context| context.map_or(is_modelled, is_long_run))
            .then_some(())?;
        if backlog.is_full() {
            self.make_room(backlog, level);
        }
        Some(backlog)
    }

    /// The oldest tasks leave, or new ones would overtake them all.
    #[cold]
    fn make_room(&self, backlog: &Backlog, level: Level) {
        self.activity.enter();
        self.arena(0).queue_ready_of(backlog, level, LARGEST_CHUNK);
        self.activity.leave();
    }

    #[cold]
    pub(super) fn flush_backlogs(&self) {
        let arena = self.arena(0);
        self.activity.enter();
        for &level in arena.levels() {
            arena.queues.backlogs(level).for_each(|it| arena.queue_ready_of(it, level, it.len()));
        }
        self.activity.leave();
    }
}

impl Arena<'_> {
    /// Counts a task that a slot's activation has made ready. Returns whether it is part of a long run, and so should queue
    /// behind the others in the inbox.
    #[inline(always)]
    pub(super) fn keeps_order(
        self,
        context: &WorkerContext,
        permit: &Permit,
        level: Level,
        task: &Runnable,
    ) -> bool {
        context.readied.update(|count| count + 1);
        !cfg!(loom)
            && context.readied.get() > LONG_RUN
            && self.is_long_run(context, permit, level)
            && !task.is_helper()
    }

    #[cold]
    fn is_long_run(self, context: &WorkerContext, permit: &Permit, level: Level) -> bool {
        let is_inner_run = || {
            context.admitted.get() >= LONG_RUN / 2
                && (self.queues.has_injected(level)
                    || !self.queues.chunk(level, permit.index).is_empty()
                    || !self.queues.backlog_of_thread(level).is_empty())
        };
        // A deque that keeps being emptied has its order already.
        let is_short = || (permit.queues.len(&[level]) as usize) < LONG_RUN / 4;
        if context.readied.get() == LONG_RUN + 1 && (is_short() || is_inner_run()) {
            context.readied.set(0);
        }
        context.readied.get() != 0
    }

    /// Takes about that many tasks, and queues the ready ones as if they had come from outside.
    fn queue_ready_of(self, backlog: &Backlog, level: Level, most: usize) {
        let taken = std::iter::from_fn(|| backlog.pop_many(self.group.route));
        for ready in taken.take(most.div_ceil(LARGEST_CHUNK)).filter(|it| !it.is_empty()) {
            self.queues.inbox(level, 0).push_all(ready);
            self.announce_tasks();
        }
    }
}

impl Worker<'_> {
    /// The oldest task there that is ready. Those before it are left to wait for their inputs.
    #[inline(always)]
    pub(super) fn next_of(self, backlog: &Backlog, level: Level) -> Option<Runnable> {
        backlog.pop(self.arena.group.route)?.or_else(|| self.pass_unready(backlog, level))
    }

    /// Where many in a row must wait, so mostly must the rest. Then it takes those at once.
    #[inline(never)]
    fn pass_unready(self, backlog: &Backlog, level: Level) -> Option<Runnable> {
        let route = self.arena.group.route;
        let mut one_by_one = std::iter::from_fn(|| backlog.pop(route)).take(MOST_PASSED).flatten();
        one_by_one.next().or_else(|| {
            let newest_first = backlog.pop_many(route)?;
            newest_first.reduce(|newer, older| (self.requeue(level, newer), older).1)
        })
    }

    /// Queues some ready tasks of each backlog that may be starving. `is_empty_handed` if the slot has no next task yet.
    #[inline(never)]
    pub(super) fn relieve_backlogs(self, is_empty_handed: bool) {
        let Self { arena, context } = self;
        // Only then does it come to its chunks by itself.
        let is_streaming =
            is_empty_handed && context.with_permit(|it| it.queues.len(arena.levels())) == Some(0);
        for &level in arena.levels().iter().filter(|&&level| level != Level::Pinned) {
            let chunk = context
                .with_permit(|it| arena.queues.take_neglected(level, &mut it.queues, is_streaming));
            chunk.flatten().inspect(|chunk| arena.queue_ready_of(chunk, level, LARGEST_CHUNK));
            // Any other slot does this as its next task goes behind.
            let mut stolen = TaskList::default();
            let relieve = |it: &mut Permit| {
                arena.queues.relieve_stalled_slot(level, &mut it.queues, &mut stolen)
            };
            if is_empty_handed && (context.with_permit(relieve) == Some(true) || !stolen.is_empty())
            {
                // In the inbox they would come after later ones.
                stolen.for_each(|task| self.requeue(level, task));
                arena.announce_tasks();
            }
        }
    }
}
