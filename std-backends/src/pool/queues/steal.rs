//! Where a slot that has run out of tasks looks for more.
#![forbid(unsafe_code)]

use super::backlogs::SHARED_CHUNK;
use super::offers::each_place;
use super::{Level, LocalQueues, MOST_PROBES, RunQueues};
use crate::backend::{Backlog, Runnable, TaskList};
use std::time::{Duration, Instant};

/// A thief that got fewer tasks than this may wait before it steals again.
pub(super) const SMALL_STEAL: usize = 16;

const VAIN_SEARCHES: u32 = 8;

pub(in crate::pool) enum Stolen<'a> {
    /// With whether others came with it, which are now in the thief's deque.
    Task(Runnable, bool),
    /// The thief's chunk may have tasks now, or it has found some that it must announce.
    Chunk,
    /// That one has too few for a chunk.
    OneOf(&'a Backlog),
}

impl RunQueues {
    /// `from` may be a neighbour's, which has no backlogs. The thief's own queues are empty, so the tasks fit.
    pub(in crate::pool) fn steal<'a>(
        &'a self,
        level: Level,
        from: &Self,
        local: &mut LocalQueues,
    ) -> Option<Stolen<'a>> {
        // The first look only saves time, and would multiply a model's states.
        if level == Level::Pinned
            || !cfg!(loom) && !from.offers_tasks(level, self.lease_of(local.slot))
        {
            return None;
        }
        // One that has tasks of a lower level looks only nearby for more urgent ones.
        let has_own = |&level: &Level| {
            local.deques[level].len() > 0 || !self.chunk(level, local.slot).is_empty()
        };
        let is_busy = self.is_large() && Level::SHARED.iter().any(has_own);
        let (groups, fewest) =
            if is_busy { (0, self.fewest_worth_a_switch(local.slot)) } else { (MOST_PROBES, 1) };
        let ready = |local: &mut LocalQueues| {
            from.probe(level, groups, local, |victim, local| {
                self.steal_ready(level, from, victim, local)
            })
        };
        let stolen = if std::mem::take(&mut local.took_chunk) {
            ready(local).or_else(|| self.take_from_submitters(level, fewest, local))
        } else {
            self.take_from_submitters(level, fewest, local).or_else(|| ready(local))
        };
        local.took_chunk = matches!(stolen, Some(Stolen::Chunk | Stolen::OneOf(_)));
        let stolen = stolen.or_else(|| {
            from.probe(level, groups, local, |victim, local| {
                self.share_chunk(level, from, victim, local.slot)
            })
        });
        stolen.inspect(|_| local.vain_searches = 0)
    }

    /// An offer that is void now is mostly good again soon, so only a thief that has long found nothing withdraws it.
    pub(super) fn may_withdraw(&self, local: &LocalQueues) -> bool {
        self.is_large() && local.vain_searches >= VAIN_SEARCHES
    }

    /// Tries the slots of the thief's own group, and of that many others that offer tasks.
    fn probe<'a>(
        &self,
        level: Level,
        other_groups: usize,
        local: &mut LocalQueues,
        mut attempt: impl FnMut(usize, &mut LocalQueues) -> Option<Stolen<'a>>,
    ) -> Option<Stolen<'a>> {
        let offers = &self.group_offers[level];
        let (offered, own) = if self.is_large() {
            (offers.places(), 1 << (local.slot / self.slots_per_group % 64))
        } else {
            (1, 1)
        };
        let first = local.victims.below(self.slots.len());
        let others = each_place(offered & !own, first / self.slots_per_group);
        each_place(offered & own, 0).chain(others.take(other_groups)).find_map(|group| {
            let (start, count) = (self.slots_of(group).start, self.slots_of(group).len());
            let victims = (first..first + count).map(|it| start + it % count);
            let is_empty = || victims.clone().all(|it| !self.slot_offers_tasks(level, it));
            victims.clone().find_map(|victim| attempt(victim, local)).or_else(|| {
                (self.may_withdraw(local) && offers.withdraw_if(group, is_empty))
                    .then_some(Stolen::Chunk)
            })
        })
    }

    fn steal_ready(
        &self,
        level: Level,
        from: &Self,
        victim: usize,
        local: &mut LocalQueues,
    ) -> Option<Stolen<'_>> {
        let deque = &from.slots[victim].deques[level];
        local.small_steal.take_if(|_| !deque.is_empty()).into_iter().for_each(back_off);
        let mut stolen = deque.steal()?;
        self.slots[local.slot].stats.steals.bump();
        let (oldest, mut others) = (stolen.next()?, 0);
        local.deques[level].extend(&mut stolen.rev().inspect(|_| others += 1));
        (others > 0).then(|| self.offer_slot(level, local.slot));
        local.small_steal = (others < SMALL_STEAL && !cfg!(loom)).then(Instant::now);
        Some(Stolen::Task(oldest, others > 0))
    }

    fn share_chunk(
        &self,
        level: Level,
        from: &Self,
        victim: usize,
        slot: usize,
    ) -> Option<Stolen<'_>> {
        let chunk = from.chunk(level, victim);
        let most = chunk.len().div_ceil(2).min(SHARED_CHUNK);
        let stolen = (most > 0 && from.lease_of(victim) == 0)
            .then(|| self.move_chunk(level, chunk, slot, most))?;
        stolen.inspect(|_| self.slots[slot].stats.steals.bump())
    }

    /// Looks at one other slot in turn, and steals if that has been in one activation since the last look. There may be no
    /// idle worker to do so. Returns whether it has added to its own chunk.
    pub(in crate::pool) fn relieve_stalled_slot(
        &self,
        level: Level,
        local: &mut LocalQueues,
        tasks: &mut TaskList,
    ) -> bool {
        let (slot, activations) = local.watched[level];
        let next = (slot + 1) % self.slots.len();
        local.watched[level] = (next, self.slots[next].stats.activations.get());
        if slot == local.slot || self.slots[slot].stats.activations.get() != activations {
            return false;
        }
        if let Some(stolen) = self.slots[slot].deques[level].steal() {
            self.slots[local.slot].stats.steals.bump();
            stolen.for_each(|task| tasks.push(task));
        }
        let chunk = self.chunk(level, slot);
        !chunk.is_empty()
            && self.move_chunk(level, chunk, local.slot, self.shared_chunk(chunk)).is_some()
    }
}

/// Holds back a thief whose last steal lasted only a moment. Each steal takes the victim's cache
/// lines, so stealing tiny tasks one by one is slower than leaving them.
pub(super) fn back_off(stolen_at: Instant) {
    const TOO_SHORT: Duration = Duration::from_micros(2);
    const PAUSE: Duration = Duration::from_micros(5);
    let elapsed = stolen_at.elapsed();
    if elapsed < TOO_SHORT {
        spin_for(PAUSE - elapsed);
    }
}

pub(super) fn spin_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        std::hint::spin_loop();
    }
}
