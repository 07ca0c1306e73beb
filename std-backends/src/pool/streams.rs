//! Long runs of submissions: which tasks go through a backlog, and how a worker runs them from there.
#![forbid(unsafe_code)]

use super::context::WorkerContext;
use super::group::Group;
use super::queues::{Level, SHARED_CHUNK};
use super::worker::Worker;
use crate::Priority;
use crate::backend::{Backlog, Runnable};

/// An activation that admits fewer tasks than this is a step of a recursion, whose newest task goes first.
const LONG_RUN: usize = if cfg!(loom) { 2 } else { 64 };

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
        WorkerContext::find(self, |context| context.is_none_or(is_long_run)).then_some(backlog)
    }
}

impl Worker<'_> {
    /// The oldest task there that is ready. Those before it are left to wait for their inputs.
    #[inline(always)]
    pub(super) fn next_of(self, backlog: &Backlog) -> Option<Runnable> {
        std::iter::from_fn(|| backlog.pop(self.arena.group.route)).flatten().next()
    }

    /// Queues some ready tasks of each backlog that may be starving. `is_streaming` if the slot is working its chunk off.
    #[inline(never)]
    pub(super) fn relieve_backlogs(self, is_streaming: bool) {
        let (Self { arena, context }, route) = (self, self.arena.group.route);
        for &level in arena.levels().iter().filter(|&&level| level != Level::Pinned) {
            let neglected = context.with_permit(|it| {
                arena.queues.neglected_backlogs(level, &mut it.queues, is_streaming)
            });
            for backlog in neglected.into_iter().flatten().flatten() {
                let ready = std::iter::from_fn(|| backlog.pop(route)).take(SHARED_CHUNK).flatten();
                if ready.map(|task| arena.queues.push(level, None, task)).count() > 0 {
                    arena.announce_tasks();
                }
            }
        }
    }
}
