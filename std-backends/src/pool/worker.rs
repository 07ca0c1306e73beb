//! What a worker does from the moment it gets a slot: search, run, and give the slot up.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::batch::{Helper, Leader};
use super::deque::Owner;
use super::lane::Lane::Normal;
use super::seat::Seat;
use super::slot::{Bell, Permit};
use super::spin::Spin;
use crate::backend::{Activation, Domain, Runnable};
use crate::local;
use crate::sync::thread;
use std::ops::ControlFlow::{self, Break, Continue};

enum Found {
    Task(Runnable),
    Batch(Helper),
    Errand(Leader),
}

/// How an activation ended, and the task that it handed over, or itself if it yielded.
pub(super) struct Ended {
    pub(super) next: Option<Runnable>,
    pub(super) finished: bool,
    pub(super) yielded: bool,
}

impl Arena<'_> {
    /// Works until there is nothing to do, or the slot is wanted. The thread arrives with an
    /// errand, or counted as searching. Returns whether it is now some slot's attendant.
    pub(super) fn serve(self, seat: &Seat, bell: &Bell, spin: &mut Spin) -> bool {
        let mut errand = seat.with_permit(|permit| permit.errand.take()).flatten();
        let was_searching = loop {
            let found = errand.take().map(Found::Errand).or_else(|| self.search(seat, spin));
            let Some(found) = found else { break true };
            match found {
                Found::Task(task) => {
                    if self.control.get().is_sorted() {
                        self.run_sorted_tasks(seat, task);
                        seat.tied_to.set(None);
                    } else {
                        self.run_tasks(seat, task);
                    }
                    self.group.activity.leave();
                }
                Found::Batch(helper) => self.help_batch(seat, helper),
                Found::Errand(leader) => self.lead_from(seat, leader),
            }
            if local::has_tasks() {
                let _loan = self.group.lend(Some(seat), usize::MAX);
                local::finish_tasks();
            }
            if seat.is_over_budget.get() || !self.idle.begin_search() {
                break false;
            }
        };
        let Some(mut permit) = self.unseat(seat) else { return false };
        let attends = permit.attendant.get_or_insert_with(|| bell.clone()).is(bell);
        if self.control.get().is_sorted() {
            permit.queues.iter_mut().for_each(Owner::trim);
        } else {
            permit.queues[Normal].trim();
        }
        permit.tally.sleeps.bump();
        self.free_slot(permit, was_searching);
        attends
    }

    /// With a task, the thread has entered the group's activity. Finding anything ends its search.
    fn search(self, seat: &Seat, spin: &mut Spin) -> Option<Found> {
        let mut noticed = None;
        loop {
            if let Break(found) = spin.until(|| self.look(seat, &mut noticed))? {
                return found.inspect(|_| {
                    self.idle.end_search();
                    self.wake_if_work(0);
                });
            }
            thread::yield_now();
        }
    }

    /// A batch is joined only at the second look. Helping one that ends sooner would slow it down.
    fn look(self, seat: &Seat, noticed: &mut Option<u64>) -> Option<ControlFlow<Option<Found>>> {
        let flags = self.control.get();
        if flags.is_closed() || flags.is_claimed() || flags.is_sorted() && self.is_wanted(seat) {
            return Some(Break(None));
        }
        let batch = self.batch_wanting_help();
        if batch.is_some()
            && std::mem::replace(noticed, batch) == batch
            && let Some(helper) = self.join_batch()
        {
            return Some(Break(Some(Found::Batch(helper))));
        }
        let has_tied_tasks = || flags.is_sorted() && self.has_tied_tasks_for(seat);
        if !flags.is_paused() && (self.offers_tasks() || has_tied_tasks()) {
            self.group.activity.enter();
            let task =
                if flags.is_sorted() { self.next_sorted_task(seat) } else { self.next_task(seat) };
            if let Some(task) = task {
                return Some(Break(Some(Found::Task(task))));
            }
            self.group.activity.leave();
        }
        batch.map(|_| Continue(()))
    }

    fn run_tasks(self, seat: &Seat, mut task: Runnable) {
        let mut handed_over = false;
        // The flags are read with the task in hand, so one admitted after a pause never starts.
        while !self.control.get().any() {
            let Ended { mut next, finished, yielded } = self.activate(seat, task);
            handed_over = finished && next.is_some();
            let Some(is_due) = seat.with_permit(|permit| {
                self.count_activation(permit, finished, next.is_some());
                let queue = &mut permit.queues[Normal];
                next = next.take().or_else(|| queue.pop());
                permit.fairness.is_due(finished, handed_over, || queue.len())
            }) else {
                return self.end_over_budget(seat, finished, next);
            };
            if is_due || yielded {
                next = next.and_then(|task| self.go_behind(Normal, seat, task, is_due));
            }
            match next.or_else(|| self.next_task(seat)) {
                Some(next) => task = next,
                None => return,
            }
        }
        self.put_back(seat, task, handed_over);
    }

    #[inline(always)]
    pub(super) fn activate(self, seat: &Seat, task: Runnable) -> Ended {
        seat.admitted.set(0);
        let (mut next, finished, yielded) = match task.activate() {
            Activation::Finished(next) => (next, true, false),
            Activation::Suspended => (None, false, false),
            Activation::Yielded(task) => (Some(task), false, true),
        };
        if !self.plan.neighbours.is_empty() || self.group.has_devices() {
            next = next.and_then(|task| self.unless_it_belongs_elsewhere(task));
        }
        Ended { next, finished, yielded }
    }

    #[inline(always)]
    pub(super) fn count_activation(self, permit: &Permit, finished: bool, has_next: bool) {
        permit.tally.activations.bump();
        if finished {
            self.group.window.count_in_slot(&permit.tally, -1);
        } else {
            permit.tally.suspensions.bump();
        }
        if has_next {
            permit.tally.dispatches.bump();
        }
    }

    /// Follows an activation that has ended with no slot.
    #[cold]
    pub(super) fn end_over_budget(self, seat: &Seat, finished: bool, next: Option<Runnable>) {
        if finished {
            self.group.count_end_outside_slots();
        }
        next.into_iter().for_each(|task| self.put_back(seat, task, true));
    }

    /// Only the middle of a chain goes first in any slot. Another task would bury that slot's
    /// recursion, whose ancestors may each be holding a thread.
    #[cold]
    pub(super) fn put_back(self, seat: &Seat, task: Runnable, was_handed_over: bool) {
        if let Some(slot) = seat.tied_to.get() {
            return self.push_tied(slot, task);
        }
        let lane = self.group.lane_of(&task);
        if lane != Normal && !self.control.get().is_sorted() {
            self.group.sort();
        }
        if !was_handed_over || lane != Normal {
            return self.requeue(lane, seat, task);
        }
        self.interrupted.push(task);
        self.announce_tasks();
    }

    /// Sends home a task of another domain or device, and what a stolen task hands over.
    fn unless_it_belongs_elsewhere(self, task: Runnable) -> Option<Runnable> {
        let home = match task.domain() {
            Domain::Host => self.group.entered_by(task.route()),
            domain => Some(self.group.device_arena(domain)?),
        };
        if home.map_or(self.plan.device.is_none(), |home| home == self.index) {
            return Some(task);
        }
        self.group.dispatch(home, task);
        None
    }
}
