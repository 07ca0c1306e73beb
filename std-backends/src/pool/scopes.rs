//! A worker that waits for a scope runs that scope's tasks itself, so that recursion needs no thread for each level.
#![forbid(unsafe_code)]

use super::flags::{CLOSED, PAUSED};
use super::queues::Level::{Normal, Pinned};
use super::worker::Worker;
use crate::backend::{Activation, Wait};
use std::ptr;

/// A task starts on top of a wait only while this share of the thread's stack is in use.
const STACK_SHARE: usize = 8;

impl Worker<'_> {
    /// Runs the task that the slot would run next, if that is its own and the wait needs it. Returns whether it did.
    pub(super) fn run_task_of_scope(self, wait: &Wait<'_>) -> bool {
        let (Self { arena, context }, group) = (self, self.arena.group);
        let stack_used = ptr::from_ref(context).addr().abs_diff(ptr::from_ref(wait).addr());
        if !context.is_worker
            || arena.flags.has(PAUSED | CLOSED)
            || stack_used > group.options.stack_size / STACK_SHARE
        {
            return false;
        }
        let level = match group.by_rank(arena.levels()) {
            [only] => *only,
            levels => levels.iter().copied().find(|&it| self.has_tasks(it)).unwrap_or(Normal),
        };
        group.activity.enter();
        let popped = context.with_permit(|permit| Some((permit.queues.pop(level)?, permit.index)));
        let ran = popped.flatten().is_some_and(|(task, slot)| {
            if !wait.needs(&task) {
                self.requeue(level, task);
                return false;
            }
            let (admitted, own_slot) = (context.admitted.take(), context.task_slot.get());
            let pinned_to = (level == Pinned).then_some(slot);
            context.task_slot.set(pinned_to.or(own_slot));
            let activation = task.activate();
            context.task_slot.set(pinned_to);
            self.conclude(activation);
            context.admitted.set(admitted);
            context.task_slot.set(own_slot);
            true
        });
        group.activity.leave();
        ran
    }

    fn conclude(self, activation: Activation) {
        let (next, finished) = match activation {
            Activation::Finished(next) => (next, true),
            Activation::Yielded(task) => (Some(task), false),
            Activation::Suspended => (None, false),
        };
        if self.context.with_permit(|permit| self.count_activation(permit, finished)).is_none() {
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
