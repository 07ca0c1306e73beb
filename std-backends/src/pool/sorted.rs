//! The worker's loop once an arena is *sorted*: it has seen a priority, a task tied to a slot, or
//! one tied to a thread. Until then every task is in the normal lane, and nothing here runs.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::group::Group;
use super::lane::Lane;
use super::seat::Seat;
use super::worker::Ended;
use crate::backend::Runnable;
use crate::local;

/// Priorities are set aside once this share of the allowed waits are blocked. Tasks that block
/// on less urgent ones would otherwise all start, and run out of threads.
const STRAIN: usize = 16;

impl Group {
    /// Sorts every arena for good, since they steal from each other.
    #[cold]
    pub(super) fn sort(&self) {
        let unsorted = self.arenas().filter(|arena| !arena.control.get().is_sorted());
        unsorted.for_each(|arena| arena.control.sort());
    }

    fn is_strained(&self) -> bool {
        self.crew.blocked() > self.options.max_blocked_waits / STRAIN
    }

    pub(super) fn lane_of(&self, task: &Runnable) -> Lane {
        if self.is_strained() { Lane::Normal } else { task.priority().into() }
    }

    fn lanes_by_rank(&self) -> [Lane; 4] {
        let strained = [Lane::Tied, Lane::Normal, Lane::Low, Lane::High];
        if self.is_strained() { strained } else { Lane::BY_RANK }
    }
}

impl Arena<'_> {
    #[inline(never)]
    pub(super) fn push_by_priority(self, seat: Option<&Seat>, task: Runnable) {
        if !self.control.get().is_sorted() {
            self.group.sort();
        }
        self.push_in(self.group.lane_of(&task), seat, task);
    }

    pub(super) fn run_sorted_tasks(self, seat: &Seat, mut task: Runnable) {
        let mut handed_over = false;
        while !self.control.get().stops_work() && !self.is_wanted(seat) && !local::has_tasks() {
            let Ended { next, finished, yielded } = self.activate(seat, task);
            handed_over = finished && next.is_some();
            let Some((is_due, is_turn)) = seat.with_permit(|permit| {
                self.count_activation(permit, finished, next.is_some());
                let queues = &permit.queues;
                let length = || Lane::BY_RANK.iter().map(|&lane| queues[lane].len()).sum();
                let is_due = permit.fairness.is_due(finished, handed_over, length);
                (
                    is_due,
                    permit.fairness.is_next_lanes_turn() && !self.group.is_strained() || is_due,
                )
            }) else {
                return self.end_over_budget(seat, finished, next);
            };
            let next = next.and_then(|task| {
                // It has the route of the task that has just run, and so is tied if that was.
                let lane = self.lane_in_hand(seat, &task);
                let task = if yielded { self.go_behind(lane, seat, task, false)? } else { task };
                if !is_turn && !self.is_outranked(lane, seat) {
                    return Some(task);
                }
                self.requeue(lane, seat, task);
                None
            });
            let next = next.or_else(|| is_turn.then(|| self.take_turn(seat, is_due))?);
            let Some(next) = next.or_else(|| self.next_sorted_task(seat)) else { return };
            task = next;
        }
        self.put_back(seat, task, handed_over);
    }

    pub(super) fn next_sorted_task(self, seat: &Seat) -> Option<Runnable> {
        let lanes = self.group.lanes_by_rank();
        let from_here = lanes.iter().find_map(|&lane| self.take(lane, seat, false));
        from_here.or_else(|| {
            seat.with_permit(|permit| permit.fairness.queue_emptied());
            Lane::SHARED.iter().find_map(|&lane| self.take(lane, seat, true))
        })
    }

    /// A task of the lane whose turn it is, whatever its rank. Taking the oldest interrupts a
    /// recursion there, so that is rarer.
    fn take_turn(self, seat: &Seat, takes_oldest: bool) -> Option<Runnable> {
        Lane::BY_RANK.iter().find_map(|_| {
            let lane = seat.with_permit(|permit| permit.fairness.next_lane())?;
            let newest = self.take(lane, seat, false)?;
            if takes_oldest {
                self.go_behind(lane, seat, newest, lane != Lane::Tied)
            } else {
                Some(newest)
            }
        })
    }

    /// Also notes whether the task is tied.
    fn take(self, lane: Lane, seat: &Seat, from_neighbours: bool) -> Option<Runnable> {
        let (task, brought_more) = seat.with_permit(|permit| {
            let found = match lane {
                _ if from_neighbours => self.take_from_neighbours(lane, permit),
                Lane::Tied => permit.queues[lane]
                    .pop()
                    .map(|task| (task, false))
                    .or_else(|| self.take_from(lane, &self.slots[permit.index].tied.inbox, permit)),
                _ => self.take_own(lane, permit).or_else(|| self.take_shared(lane, self, permit)),
            }?;
            seat.tied_to.set((lane == Lane::Tied).then_some(permit.index));
            Some(found)
        })??;
        if brought_more {
            self.announce_tasks();
        }
        Some(task)
    }

    fn lane_in_hand(self, seat: &Seat, task: &Runnable) -> Lane {
        if seat.tied_to.get().is_some() { Lane::Tied } else { self.group.lane_of(task) }
    }

    fn is_outranked(self, lane: Lane, seat: &Seat) -> bool {
        let mut above = self.group.lanes_by_rank().into_iter().take_while(|&other| other != lane);
        above.any(|lane| match lane {
            Lane::Tied => self.has_tied_tasks_for(seat),
            _ => self.has_tasks_in(lane),
        })
    }

    /// Makes it the slot's newest again, which does not count as a dispatch.
    pub(super) fn requeue(self, lane: Lane, seat: &Seat, task: Runnable) {
        match seat.permit.borrow_mut().as_deref_mut() {
            Some(permit) => (permit.queues[lane].push(task))
                .unwrap_or_else(|task| self.inbox(lane, permit.index).push(task)),
            None => self.injectors[lane].push(task),
        }
        self.announce_tasks();
    }
}
