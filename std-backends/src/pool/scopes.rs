//! A worker that waits for a scope runs that scope's tasks itself, so that recursion needs no thread for each level.
#![forbid(unsafe_code)]

use super::flags::PAUSED;
use super::queues::Level::{self, Pinned};
use super::slot::Permit;
use super::worker::Worker;
use crate::backend::{Activation, Runnable, Wait};
use std::ptr;

/// A task starts on top of a wait only while this share of the thread's stack is in use.
const STACK_SHARE: usize = 8;
/// How many other tasks may lie on top of it. A loop leaves a helper there, say.
const MOST_PASSED: usize = 3;

impl Worker<'_> {
    /// Runs one of the slot's newest tasks if the wait needs it, and returns whether it did. For other work to have a
    /// turn, the wait must block and lend the slot.
    pub(super) fn run_task_of_scope(self, wait: &Wait<'_>) -> bool {
        let (Self { arena, context }, group) = (self, self.arena.group);
        let stack_used = ptr::from_ref(context).addr().abs_diff(ptr::from_ref(wait).addr());
        let flags = arena.flags.get();
        if !context.is_worker
            || flags.has(PAUSED)
            || self.must_give_up_slot(flags)
            || stack_used > group.options.stack_size / STACK_SHARE
        {
            return false;
        }
        let Some(level) = self.level_for_scope() else { return false };
        group.activity.enter();
        let task = self
            .take_needed(level, wait)
            .and_then(|task| self.unless_others_are_due(level, task, wait));
        let ran = task.map(|task| {
            let (admitted, readied) = (context.admitted.take(), context.readied.take());
            let own_slot = context.task_slot.get();
            let pinned_to = context.with_permit(|it| it.index).filter(|_| level == Pinned);
            context.task_slot.set(pinned_to.or(own_slot));
            let activation = task.activate();
            context.task_slot.set(pinned_to);
            self.conclude(activation);
            context.admitted.set(admitted);
            context.readied.set(readied);
            context.task_slot.set(own_slot);
        });
        group.activity.leave();
        ran.is_some()
    }

    /// The highest that has tasks, unless it is the turn of another.
    fn level_for_scope(self) -> Option<Level> {
        let levels = self.arena.group.by_rank(self.arena.levels());
        if let [only] = levels {
            return Some(*only);
        }
        let mut filled = levels.iter().copied().filter(|&level| self.has_tasks(level));
        let (highest, any_others) = (filled.next()?, filled.next().is_some());
        self.context.with_permit(|it| it.fairness.count_unless_turn(any_others))?.then_some(highest)
    }

    fn take_needed(self, level: Level, wait: &Wait<'_>) -> Option<Runnable> {
        let mut popped = [const { None }; MOST_PASSED + 1];
        let needed = popped.iter_mut().find_map(|place| {
            *place = self.context.with_permit(|permit| permit.queues.pop(level))?;
            place.take_if(|task| wait.needs(task))
        });
        popped.into_iter().rev().flatten().for_each(|task| self.requeue(level, task));
        needed.or_else(|| {
            // The scope may have submitted a long run.
            let mut oldest = self.next_of(self.arena.queues.backlog_of_thread(level), level);
            let needed = oldest.take_if(|task| wait.needs(task));
            oldest.into_iter().for_each(|task| self.requeue(level, task));
            needed
        })
    }

    fn unless_others_are_due(
        self,
        level: Level,
        task: Runnable,
        wait: &Wait<'_>,
    ) -> Option<Runnable> {
        let is_due = |it: &mut Permit| {
            it.fairness.is_due(false, false, || it.queues.len(self.arena.levels()))
        };
        if self.context.with_permit(is_due) != Some(true) {
            return Some(task);
        }
        self.relieve_backlogs(false);
        let mut oldest = self.go_behind(level, task, true);
        let needed = oldest.take_if(|task| wait.needs(task));
        oldest.into_iter().for_each(|task| self.requeue(level, task));
        needed
    }

    fn conclude(self, activation: Activation) {
        let (next, finished) = match activation {
            Activation::Finished(next) => (next, true),
            Activation::Yielded(task) => (Some(task), false),
            Activation::Suspended => (None, false),
        };
        let count = |permit: &mut Permit| {
            self.count_activation(permit, finished);
            permit.fairness.note(finished);
        };
        if self.context.with_permit(count).is_none() {
            finished.then(|| self.arena.group.count_end_outside_slots());
        }
        let Some(next) = next.and_then(|it| self.unless_it_belongs_elsewhere(it)) else { return };
        match self.context.task_slot.get() {
            Some(slot) => self.arena.push_pinned(slot, next),
            // One that has yielded goes behind the slot's other tasks, for which it may be waiting.
            None => self.arena.push(finished.then_some(self.context), next),
        }
    }
}
