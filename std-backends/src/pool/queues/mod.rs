//! An arena's ready tasks, and which one a slot takes: its own newest, or else the oldest from elsewhere.
//!
//! Nothing here wakes anyone. Whoever adds tasks to a queue, or moves some to another, tells `sleep` afterwards.

mod deque;
mod fairness;
mod level;

pub(super) use fairness::Fairness;
pub(super) use level::Level;

use super::slot::Stats;
use crate::backend::{Runnable, TaskList, TaskStack};
use crate::random::Random;
use crossbeam_utils::CachePadded;
use deque::{Owner, Stealer};
use level::Levels;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thief that got fewer tasks than this may wait before it steals again.
const SMALL_STEAL: usize = 16;

/// A task, and whether others came with it, which are now in the taker's queue.
pub(super) type Taken = Option<(Runnable, bool)>;

pub(super) struct RunQueues {
    slots: Box<[SlotQueues]>,
    /// Tasks from threads that hold no slot here. Pinned ones go to their slot instead.
    injectors: Levels<CachePadded<TaskStack>>,
    /// Tasks that a worker had in hand when it had to stop. They go on first: buried under new ones,
    /// each would keep its chain's values alive.
    interrupted: TaskStack,
}

/// What other threads see of a slot's queues.
struct SlotQueues {
    deques: Levels<Stealer<Runnable>>,
    pinned: Box<CachePadded<TaskStack>>,
    stats: Arc<CachePadded<Stats>>,
}

/// The side that only the slot's holder uses.
pub(super) struct LocalQueues {
    slot: usize,
    deques: Levels<Owner<Runnable>>,
    victims: Random,
    /// When it last stole, if that brought only a few tasks.
    small_steal: Option<Instant>,
    /// Another slot, and its activations when this one last looked.
    watched: Levels<(usize, u64)>,
}

impl LocalQueues {
    #[inline]
    pub(super) fn pop(&mut self, level: Level) -> Option<Runnable> {
        self.deques[level].pop()
    }

    pub(super) fn len(&self, levels: &[Level]) -> u32 {
        levels.iter().map(|&level| self.deques[level].len()).sum()
    }

    /// Makes the oldest tasks the next to run.
    pub(super) fn reverse(&mut self, levels: &[Level]) {
        levels
            .iter()
            .filter(|&&level| level != Level::Pinned)
            .for_each(|&it| _ = self.deques[it].reverse());
    }

    pub(super) fn trim(&mut self, levels: &[Level]) {
        levels.iter().for_each(|&level| self.deques[level].trim());
    }
}

impl RunQueues {
    pub(super) fn new(slots: usize) -> (Self, Vec<LocalQueues>) {
        let new_slot = |slot| {
            let (deques, watched) = (Levels::new(deque::new), Levels::new(|| (slot, 0)));
            let (pinned, stats) = Default::default();
            let shared = SlotQueues { deques: deques.map(Owner::stealer), pinned, stats };
            (
                shared,
                LocalQueues {
                    slot,
                    deques,
                    victims: Random(slot as u64),
                    small_steal: None,
                    watched,
                },
            )
        };
        let (slots, locals): (Vec<_>, _) = (0..slots).map(new_slot).unzip();
        let injectors = Levels::new(CachePadded::default);
        (Self { slots: slots.into(), injectors, interrupted: TaskStack::new() }, locals)
    }

    pub(super) fn stats(&self) -> impl Iterator<Item = &Arc<CachePadded<Stats>>> {
        self.slots.iter().map(|slot| &slot.stats)
    }

    /// Whether that slot could take a task of that level.
    #[inline]
    pub(super) fn has_tasks(&self, level: Level, slot: usize) -> bool {
        let is_filled = |slot: &SlotQueues| !slot.deques[level].is_empty();
        !self.inbox(level, slot).is_empty()
            || match level {
                Level::Pinned => is_filled(&self.slots[slot]),
                Level::Normal if !self.interrupted.is_empty() => true,
                _ => self.slots.iter().any(is_filled),
            }
    }

    /// Where tasks of that level reach that slot from outside.
    #[inline(always)]
    pub(super) fn inbox(&self, level: Level, slot: usize) -> &TaskStack {
        if level == Level::Pinned { &self.slots[slot].pinned } else { &self.injectors[level] }
    }

    /// Makes it the newest of `local`, if there is that.
    #[inline(always)]
    pub(super) fn push(&self, level: Level, local: Option<&mut LocalQueues>, task: Runnable) {
        match local {
            Some(local) => local.deques[level]
                .push(task)
                .unwrap_or_else(|it| self.inbox(level, local.slot).push(it)),
            None => self.injectors[level].push(task),
        }
    }

    pub(super) fn push_interrupted(&self, task: Runnable) {
        self.interrupted.push(task);
    }

    #[inline]
    pub(super) fn take_own(&self, level: Level, local: &mut LocalQueues) -> Taken {
        self.take_interrupted(level, self, local).or_else(|| Some((local.pop(level)?, false)))
    }

    /// Takes from outside or from another slot of `from`, which may be a neighbour's.
    #[inline]
    pub(super) fn take_shared(&self, level: Level, from: &Self, local: &mut LocalQueues) -> Taken {
        self.take_interrupted(level, from, local)
            .or_else(|| self.take_oldest(level, from.inbox(level, local.slot), local))
            .or_else(|| (level != Level::Pinned).then(|| self.steal(level, from, local))?)
    }

    #[inline]
    fn take_interrupted(&self, level: Level, from: &Self, local: &mut LocalQueues) -> Taken {
        (level == Level::Normal).then(|| self.take_oldest(level, &from.interrupted, local))?
    }

    fn take_oldest(&self, level: Level, stack: &TaskStack, local: &mut LocalQueues) -> Taken {
        let mut newest_first = stack.take_all();
        let (mut oldest, mut any_others) = (newest_first.next()?, false);
        let mut others = newest_first.by_ref().map(|older| {
            any_others = true;
            std::mem::replace(&mut oldest, older)
        });
        local.deques[level].extend(&mut others);
        others.for_each(|task| self.inbox(level, local.slot).push(task));
        Some((oldest, any_others))
    }

    /// The thief's own queue is empty, so the stolen tasks fit.
    fn steal(&self, level: Level, from: &Self, local: &mut LocalQueues) -> Taken {
        if let Some(stolen_at) = local.small_steal.take()
            && from.slots.iter().any(|slot| !slot.deques[level].is_empty())
        {
            back_off(stolen_at);
        }
        let (before, after) = from.slots.split_at(local.victims.below(from.slots.len()));
        let mut stolen = after.iter().chain(before).find_map(|slot| slot.deques[level].steal())?;
        self.slots[local.slot].stats.steals.bump();
        let (oldest, mut others) = (stolen.next()?, 0);
        local.deques[level].extend(&mut stolen.rev().inspect(|_| others += 1));
        local.small_steal = (others < SMALL_STEAL && !cfg!(loom)).then(Instant::now);
        Some((oldest, others > 0))
    }

    /// Puts `task` behind all of its level that wait in this slot or outside. Returns the one to run, and
    /// whether any have moved to another queue.
    #[inline(always)]
    pub(super) fn go_behind(
        &self,
        level: Level,
        local: &mut LocalQueues,
        task: Runnable,
        looks_around: bool,
    ) -> (Option<Runnable>, bool) {
        let inbox = self.inbox(level, local.slot);
        let mut injected = inbox.take_all();
        if looks_around && level != Level::Pinned {
            if level == Level::Normal {
                self.interrupted.take_all().for_each(|task| injected.push(task));
            }
            self.relieve_stalled_slot(level, local, &mut injected);
        }
        let (any_injected, deque) = (!injected.is_empty(), &mut local.deques[level]);
        if any_injected {
            for task in injected.reversed() {
                deque
                    .rotate(task)
                    .and_then(|top| deque.push(top))
                    .unwrap_or_else(|task| inbox.push(task));
            }
        }
        let next = deque.rotate(task).map_err(|task| inbox.push(task)).ok();
        let any_moved = any_injected || next.is_none();
        (next, any_moved)
    }

    /// Looks at one other slot in turn, and steals if that has been in one activation since the
    /// last look. There may be no idle worker to do so.
    fn relieve_stalled_slot(&self, level: Level, local: &mut LocalQueues, tasks: &mut TaskList) {
        let (index, activations) = local.watched[level];
        if index != local.slot
            && self.slots[index].stats.activations.get() == activations
            && let Some(stolen) = self.slots[index].deques[level].steal()
        {
            self.slots[local.slot].stats.steals.bump();
            stolen.for_each(|task| tasks.push(task));
        }
        let next = (index + 1) % self.slots.len();
        local.watched[level] = (next, self.slots[next].stats.activations.get());
    }

    /// Empties every queue that is not locked.
    pub(super) fn drain(&self, levels: &[Level]) -> TaskList {
        let mut tasks = self.interrupted.take_all();
        for &level in levels {
            for (index, slot) in self.slots.iter().enumerate() {
                self.inbox(level, index).take_all().for_each(|task| tasks.push(task));
                while let Some(stolen) = slot.deques[level].steal() {
                    stolen.for_each(|task| tasks.push(task));
                }
            }
        }
        tasks
    }
}

/// Holds back a thief whose last steal lasted only a moment. Each steal takes the victim's cache
/// lines, so stealing tiny tasks one by one is slower than leaving them.
fn back_off(stolen_at: Instant) {
    const TOO_SHORT: Duration = Duration::from_micros(2);
    const PAUSE: Duration = Duration::from_micros(5);
    if stolen_at.elapsed() < TOO_SHORT {
        while stolen_at.elapsed() < PAUSE {
            std::hint::spin_loop();
        }
    }
}
