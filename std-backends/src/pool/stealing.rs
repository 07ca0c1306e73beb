//! Which task a slot takes from a lane: its own newest, or else the oldest from elsewhere.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::lane::Lane::{self, Normal};
use super::seat::Seat;
use super::slot::Permit;
use crate::backend::{Runnable, TaskList, TaskStack};
use std::time::{Duration, Instant};

const SMALL_LOOT: usize = 16;

/// A task, and whether others came with it, which are now in a queue and must be announced.
type Taken = Option<(Runnable, bool)>;

impl Arena<'_> {
    /// The slot's newest task, or else the oldest from outside, another slot or a neighbour.
    pub(super) fn next_task(self, seat: &Seat) -> Option<Runnable> {
        let (task, brought_more) = seat.with_permit(|permit| {
            self.take_own(Normal, permit).or_else(|| {
                permit.fairness.queue_emptied();
                let shared = self.take_shared(Normal, self, permit);
                shared.or_else(|| self.take_from_neighbours(Normal, permit))
            })
        })??;
        if brought_more {
            self.announce_tasks();
        }
        Some(task)
    }

    #[inline]
    pub(super) fn take_own(self, lane: Lane, permit: &mut Permit) -> Taken {
        let resumed = self.take_interrupted(lane, self, permit);
        resumed.or_else(|| Some((permit.queues[lane].pop()?, false)))
    }

    #[inline]
    fn take_interrupted(self, lane: Lane, from: Self, permit: &mut Permit) -> Taken {
        (lane == Normal).then(|| self.take_from(lane, &from.interrupted, permit))?
    }

    #[inline]
    pub(super) fn take_shared(self, lane: Lane, from: Self, permit: &mut Permit) -> Taken {
        self.take_interrupted(lane, from, permit)
            .or_else(|| self.take_from(lane, &from.injectors[lane], permit))
            .or_else(|| from.steal(lane, permit))
    }

    pub(super) fn take_from_neighbours(self, lane: Lane, permit: &mut Permit) -> Taken {
        self.overloaded_neighbours().find_map(|other| self.take_shared(lane, other, permit))
    }

    /// Takes the oldest.
    pub(super) fn take_from(self, lane: Lane, stack: &TaskStack, permit: &mut Permit) -> Taken {
        let mut newest_first = stack.take_all();
        let (mut oldest, mut any_others) = (newest_first.next()?, false);
        let mut others = newest_first.by_ref().map(|older| {
            any_others = true;
            std::mem::replace(&mut oldest, older)
        });
        permit.queues[lane].extend(&mut others);
        others.for_each(|task| self.inbox(lane, permit.index).push(task));
        Some((oldest, any_others))
    }

    /// The thief's own queue is empty, so the loot fits.
    fn steal(self, lane: Lane, permit: &mut Permit) -> Taken {
        if let Some(stolen_at) = permit.small_steal.take()
            && self.slots.iter().any(|slot| !slot.queues[lane].is_empty())
        {
            let_loot_gather(stolen_at);
        }
        let (before, after) = self.slots.split_at(permit.victims.below(self.slots.len()));
        let mut loot = after.iter().chain(before).find_map(|slot| slot.queues[lane].steal())?;
        permit.tally.steals.bump();
        let oldest = loot.next()?;
        let mut others = 0;
        permit.queues[lane].extend(&mut loot.rev().inspect(|_| others += 1));
        permit.small_steal = (others < SMALL_LOOT && !cfg!(loom)).then(Instant::now);
        Some((oldest, others > 0))
    }

    /// Puts `task` behind all of its lane that wait in this slot or outside, and returns the one to
    /// run.
    #[inline(always)]
    pub(super) fn go_behind(
        self,
        lane: Lane,
        seat: &Seat,
        task: Runnable,
        look_around: bool,
    ) -> Option<Runnable> {
        let (next, any_injected) = seat.with_permit(|permit| {
            let inbox = self.inbox(lane, permit.index);
            let mut injected = inbox.take_all();
            if look_around {
                if lane == Normal {
                    self.interrupted.take_all().for_each(|task| injected.push(task));
                }
                self.relieve_stalled_slot(lane, permit, &mut injected);
            }
            let (any_injected, queue) = (!injected.is_empty(), &mut permit.queues[lane]);
            if any_injected {
                for task in injected.reversed() {
                    let queued = queue.rotate(task).and_then(|top| queue.push(top));
                    queued.unwrap_or_else(|task| inbox.push(task));
                }
            }
            (queue.rotate(task).map_err(|task| inbox.push(task)).ok(), any_injected)
        })?;
        if any_injected || next.is_none() {
            self.announce_tasks();
        }
        next
    }

    /// Looks at one other slot in turn, and steals if that has been in one activation since the
    /// last look. No idle worker may be left to do so.
    fn relieve_stalled_slot(self, lane: Lane, permit: &mut Permit, tasks: &mut TaskList) {
        let (index, activations) = permit.watched[lane];
        let slot = &self.slots[index];
        if index != permit.index
            && slot.tally.activations.get() == activations
            && let Some(loot) = slot.queues[lane].steal()
        {
            permit.tally.steals.bump();
            loot.for_each(|task| tasks.push(task));
        }
        let next = (index + 1) % self.slots.len();
        permit.watched[lane] = (next, self.slots[next].tally.activations.get());
    }
}

/// Holds back a thief whose last loot lasted only a moment. Each steal takes the victim's cache
/// lines, so stealing tiny tasks one by one is slower than leaving them.
fn let_loot_gather(stolen_at: Instant) {
    const TOO_SHORT: Duration = Duration::from_micros(2);
    const PAUSE: Duration = Duration::from_micros(5);
    if stolen_at.elapsed() < TOO_SHORT {
        while stolen_at.elapsed() < PAUSE {
            std::hint::spin_loop();
        }
    }
}
