//! An arena's ready tasks, and which one a slot takes: its own newest, or else the oldest from elsewhere.
//!
//! Nothing here wakes anyone. Whoever adds tasks to a queue, or moves some to another, tells `sleep` afterwards.

mod backlogs;
mod deque;
mod fairness;
mod inbox;
mod lease;
mod level;
mod offers;
mod steal;

pub(super) use backlogs::LARGEST_CHUNK;
pub(super) use fairness::Fairness;
pub(super) use lease::WATCH_PERIOD;
pub(super) use level::Level;
pub(super) use steal::Stolen;

use super::slot::Stats;
use crate::Route;
use crate::backend::{Backlog, Runnable, TaskList, TaskStack};
use crate::random::Random;
use crate::sync::unmodelled::AtomicU64;
use crossbeam_utils::CachePadded;
use deque::{Owner, Stealer};
use inbox::Inbox;
use lease::{ChunkTimer, Leases};
use level::Levels;
use offers::{Offers, each_place};
use std::sync::Arc;
use std::time::Instant;

/// In an arena with no more slots than this, a search looks at all. A larger one has groups of at least as many.
const GROUP: usize = 8;
/// How many groups of slots, or submitters, one search looks at besides its own.
const MOST_PROBES: usize = 2;

/// A task, and whether others came with it, which are now in the taker's queue.
pub(super) type Taken = Option<(Runnable, bool)>;

pub(super) struct RunQueues {
    slots: Box<[SlotQueues]>,
    /// Tasks from threads that hold no slot here, and long runs from those that do. Pinned ones go to their slot instead.
    injectors: Levels<CachePadded<Inbox>>,
    /// Tasks that a worker had in hand when it had to stop. They go on first: buried under new ones,
    /// each would keep its chain's values alive.
    interrupted: TaskStack,
    /// Their number is a power of two.
    submitters: Box<[Levels<Backlog>]>,
    /// A small arena never withdraws these offers, and does not use the next.
    submitter_offers: Levels<Offers>,
    group_offers: Levels<Offers>,
    slots_per_group: usize,
    pub(super) leases: Leases,
}

/// What other threads see of a slot's queues.
struct SlotQueues {
    deques: Levels<Stealer<Runnable>>,
    chunks: Levels<Backlog>,
    /// The last that it took. It only steers, so Relaxed.
    lease: AtomicU64,
    pinned: Box<CachePadded<Inbox>>,
    stats: Arc<CachePadded<Stats>>,
}

/// The side that only the slot's holder uses.
pub(super) struct LocalQueues {
    slot: usize,
    deques: Levels<Owner<Runnable>>,
    victims: Random,
    /// When it last stole, if that brought only a few tasks.
    small_steal: Option<Instant>,
    /// Whether it last took a chunk, and so now looks first for tasks that are ready.
    took_chunk: bool,
    /// Since it last stole.
    vain_searches: u32,
    last_submitter: usize,
    /// How many tasks its last leased chunk left in the backlog.
    left_behind: usize,
    timer: ChunkTimer,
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
            let (pinned, stats, lease) = Default::default();
            let chunks = Levels::new(|| Backlog::new(backlogs::LARGEST_CHUNK));
            let shared =
                SlotQueues { deques: deques.map(Owner::stealer), chunks, lease, pinned, stats };
            (
                shared,
                LocalQueues {
                    slot,
                    deques,
                    victims: Random(slot as u64),
                    small_steal: None,
                    took_chunk: false,
                    vain_searches: 0,
                    last_submitter: 0,
                    left_behind: 0,
                    timer: ChunkTimer::default(),
                    watched,
                },
            )
        };
        let (shared, locals): (Vec<_>, _) = (0..slots).map(new_slot).unzip();
        let submitters = if cfg!(loom) { 1 } else { slots.next_power_of_two().clamp(8, 64) };
        let submitter_capacity = backlogs::submitter_capacity(slots);
        let backlogs = |_| Levels::new(|| Backlog::new(submitter_capacity));
        let queues = Self {
            slots: shared.into(),
            injectors: Levels::new(CachePadded::default),
            interrupted: TaskStack::new(),
            submitters: (0..submitters).map(backlogs).collect(),
            submitter_offers: Levels::new(Offers::default),
            group_offers: Levels::new(Offers::default),
            slots_per_group: slots.div_ceil(64).max(GROUP),
            leases: Leases::default(),
        };
        (queues, locals)
    }

    pub(super) fn stats(&self) -> impl Iterator<Item = &Arc<CachePadded<Stats>>> {
        self.slots.iter().map(|slot| &slot.stats)
    }

    #[inline(always)]
    fn is_large(&self) -> bool {
        self.slots.len() > GROUP
    }

    /// Follows the atomic update that added tasks to the slot's deque or chunk.
    #[inline(always)]
    fn offer_slot(&self, level: Level, slot: usize) {
        if self.is_large() {
            self.group_offers[level].add(1 << (slot / self.slots_per_group));
        }
    }

    #[inline]
    fn slot_offers_tasks(&self, level: Level, slot: usize) -> bool {
        !self.slots[slot].deques[level].is_empty()
            || !self.chunk(level, slot).is_empty() && self.lease_of(slot) == 0
    }

    pub(super) fn has_injected(&self, level: Level) -> bool {
        !self.injectors[level].is_empty() || level == Level::Normal && !self.interrupted.is_empty()
    }

    /// Whether a search at a shared level is worth its while, for the holder of that lease. A large arena may say so in vain.
    #[inline]
    pub(super) fn offers_tasks(&self, level: Level, lease: u64) -> bool {
        if self.is_large() {
            return self.has_injected(level)
                || self.open_submitters(level, lease) | self.group_offers[level].places() != 0;
        }
        self.offers_nearby(level, 0, lease)
    }

    /// Whether that slot would find a task without looking past its own group.
    #[inline]
    pub(super) fn has_tasks_for(&self, level: Level, slot: usize) -> bool {
        if level == Level::Pinned {
            return self.has_pinned_tasks(slot);
        }
        !self.chunk(level, slot).is_empty() || self.offers_nearby(level, slot, self.lease_of(slot))
    }

    #[inline]
    fn offers_nearby(&self, level: Level, slot: usize, lease: u64) -> bool {
        let (group, fewest) = (slot / self.slots_per_group, self.fewest_worth_a_switch(slot));
        let mut submitters = each_place(self.open_submitters(level, lease), 0).take(GROUP);
        self.has_injected(level)
            || submitters.any(|it| self.submitters[it][level].len() >= fewest)
            || (!self.is_large() || self.group_offers[level].places() & 1 << group != 0)
                && self.slots_of(group).any(|slot| self.slot_offers_tasks(level, slot))
    }

    #[inline]
    fn slots_of(&self, group: usize) -> std::ops::Range<usize> {
        group * self.slots_per_group..self.slots.len().min((group + 1) * self.slots_per_group)
    }

    #[inline]
    pub(super) fn has_pinned_tasks(&self, slot: usize) -> bool {
        let SlotQueues { pinned, deques, .. } = &self.slots[slot];
        !pinned.is_empty() || !deques[Level::Pinned].is_empty()
    }

    /// Looks at every queue of a level that is shared.
    pub(super) fn has_tasks(&self, level: Level) -> bool {
        self.has_injected(level)
            || self.slots.iter().any(|slot| !slot.deques[level].is_empty())
            || self.backlogs(level).any(|backlog| !backlog.is_empty())
    }

    /// In the order in which a task can pass through them.
    pub(super) fn backlogs(&self, level: Level) -> impl Iterator<Item = &Backlog> {
        let chunks = self.slots.iter().map(|slot| &slot.chunks);
        self.submitters.iter().chain(chunks).map(move |backlogs| &backlogs[level])
    }

    /// Where tasks of that level reach that slot from outside.
    #[inline(always)]
    pub(super) fn inbox(&self, level: Level, slot: usize) -> &Inbox {
        if level == Level::Pinned { &self.slots[slot].pinned } else { &self.injectors[level] }
    }

    /// Makes it the newest of `local`, if there is that.
    #[inline(always)]
    pub(super) fn push(&self, level: Level, local: Option<&mut LocalQueues>, task: Runnable) {
        match local {
            Some(local) => local.deques[level].push(task).map_or_else(
                |it| self.inbox(level, local.slot).push(it),
                |()| self.offer_slot(level, local.slot),
            ),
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

    /// Takes the tasks that came from outside to `from`, which may be a neighbour's.
    #[inline]
    pub(super) fn take_injected(
        &self,
        level: Level,
        from: &Self,
        local: &mut LocalQueues,
    ) -> Taken {
        self.take_interrupted(level, from, local)
            .or_else(|| self.take_oldest(level, from.inbox(level, local.slot).take_oldest(), local))
    }

    #[inline]
    fn take_interrupted(&self, level: Level, from: &Self, local: &mut LocalQueues) -> Taken {
        (level == Level::Normal)
            .then(|| self.take_oldest(level, from.interrupted.take_all(), local))?
    }

    fn take_oldest(
        &self,
        level: Level,
        mut newest_first: TaskList,
        local: &mut LocalQueues,
    ) -> Taken {
        let (mut oldest, mut any_others) = (newest_first.next()?, false);
        let mut others = newest_first.by_ref().map(|older| {
            any_others = true;
            std::mem::replace(&mut oldest, older)
        });
        local.deques[level].extend(&mut others);
        others.for_each(|task| self.inbox(level, local.slot).push(task));
        any_others.then(|| self.offer_slot(level, local.slot));
        Some((oldest, any_others))
    }

    /// Puts `task` behind all of its level that wait in this slot, and the oldest outside. Returns the one to run, and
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
        let (mut injected, mut took_chunk) = (inbox.take_oldest(), false);
        if looks_around && level != Level::Pinned {
            if level == Level::Normal {
                self.interrupted.take_all().for_each(|task| injected.push(task));
            }
            took_chunk = self.relieve_stalled_slot(level, local, &mut injected);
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
        any_injected.then(|| self.offer_slot(level, local.slot));
        let any_moved = any_injected || took_chunk || next.is_none();
        (next, any_moved)
    }

    /// Empties every queue that is not locked. Tasks in backlogs that are not ready are left to wait for their inputs.
    pub(super) fn drain(&self, levels: &[Level], route: Route) -> TaskList {
        let mut tasks = self.interrupted.take_all();
        for &level in levels {
            for (index, slot) in self.slots.iter().enumerate() {
                let injected = std::iter::repeat_with(|| self.inbox(level, index).take_oldest());
                injected
                    .take_while(|it| !it.is_empty())
                    .flatten()
                    .for_each(|task| tasks.push(task));
                while let Some(stolen) = slot.deques[level].steal() {
                    stolen.for_each(|task| tasks.push(task));
                }
            }
            for backlog in self.backlogs(level) {
                std::iter::from_fn(|| backlog.pop(route))
                    .flatten()
                    .for_each(|task| tasks.push(task));
            }
        }
        tasks
    }
}
