//! Choosing among priority levels. Until a group has seen a priority, or a task that is pinned to a slot or a
//! thread, every task is at the normal level and none of this runs.
#![forbid(unsafe_code)]

use super::flags::MULTI_QUEUE;
use super::group::Group;
use super::queues::Level::{self, High, Low, Normal, Pinned};
use super::worker::Worker;
use crate::backend::Runnable;

/// Priorities and yields are set aside once this share of the allowed waits are blocked. Tasks that block
/// on less urgent ones would otherwise all start, and run out of threads.
const STRAIN: usize = 16;

impl Group {
    /// It is for good, and for every arena, since they steal from each other.
    #[inline]
    pub(super) fn use_all_levels(&self) {
        let others = self.arenas().filter(|arena| !arena.flags.has(MULTI_QUEUE));
        others.for_each(|arena| arena.flags.set(MULTI_QUEUE, true));
    }

    pub(super) fn is_strained(&self) -> bool {
        self.threads.blocked() > self.options.max_blocked_waits / STRAIN
    }

    pub(super) fn level_of(&self, task: &Runnable) -> Level {
        if self.is_strained() { Normal } else { task.priority().into() }
    }

    pub(super) fn by_rank(&self, levels: &'static [Level]) -> &'static [Level] {
        if levels.len() > 1 && self.is_strained() { &[Pinned, Normal, Low, High] } else { levels }
    }
}

impl Worker<'_> {
    /// Keeps the task in hand, unless a higher level has one or another level's turn has come.
    #[inline(always)]
    pub(super) fn choose_among_levels(
        self,
        in_hand: Option<Runnable>,
        yielded: bool,
        is_due: bool,
    ) -> Option<Runnable> {
        let group = self.arena.group;
        let is_turn = self.context.with_permit(|permit| permit.fairness.is_next_levels_turn())?;
        let is_turn = is_turn && !group.is_strained() || is_due;
        let kept = in_hand.and_then(|task| {
            // It has the route of the task that has just run, and so is pinned if that was.
            let level =
                if self.context.task_slot.get().is_some() { Pinned } else { group.level_of(&task) };
            let task = if yielded { self.go_behind(level, task, false)? } else { task };
            let mut above =
                group.by_rank(&Level::BY_RANK).iter().take_while(|&&other| other != level);
            if !is_turn && !above.any(|&level| self.has_tasks(level)) {
                return Some(task);
            }
            self.requeue(level, task);
            None
        });
        kept.or_else(|| is_turn.then(|| self.take_turn(is_due))?)
    }

    /// A task of the level whose turn it is, whatever its rank. Taking the oldest interrupts a
    /// recursion there, so that is rarer.
    fn take_turn(self, takes_oldest: bool) -> Option<Runnable> {
        Level::BY_RANK.iter().find_map(|_| {
            let level = self.context.with_permit(|permit| permit.fairness.next_level())?;
            let newest = self.take(level, self.arena)?;
            if takes_oldest { self.go_behind(level, newest, true) } else { Some(newest) }
        })
    }
}
