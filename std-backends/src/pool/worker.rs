//! What a worker does from the moment it gets a slot: search, run, and give the slot up.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::batch::{Helper, Leader};
use super::seat::Seat;
use super::slot::{Bell, Permit};
use super::spin::Spin;
use crate::backend::{Activation, Domain, Runnable, TaskList, TaskStack};
use crate::sync::thread;
use std::ops::ControlFlow::{self, Break, Continue};

enum Found {
    Task(Runnable),
    Batch(Helper),
    Errand(Leader),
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
                    self.run_tasks(seat, task);
                    self.group.activity.leave();
                }
                Found::Batch(helper) => self.help_batch(seat, helper),
                Found::Errand(leader) => self.lead_from(seat, leader),
            }
            if seat.is_over_budget.get() || !self.idle.begin_search() {
                break false;
            }
        };
        let Some(mut permit) = self.unseat(seat) else { return false };
        let attends = permit.attendant.get_or_insert_with(|| bell.clone()).is(bell);
        permit.queue.trim();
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
        if flags.is_closed() || flags.is_claimed() {
            return Some(Break(None));
        }
        let batch = self.batch_wanting_help();
        if batch.is_some()
            && std::mem::replace(noticed, batch) == batch
            && let Some(helper) = self.join_batch()
        {
            return Some(Break(Some(Found::Batch(helper))));
        }
        if !flags.is_paused() && self.offers_tasks() {
            self.group.activity.enter();
            if let Some(task) = self.next_task(seat) {
                return Some(Break(Some(Found::Task(task))));
            }
            self.group.activity.leave();
        }
        batch.map(|_| Continue(()))
    }

    fn run_tasks(self, seat: &Seat, mut task: Runnable) {
        // The flags are read with the task in hand, so one admitted after a pause never starts.
        while !self.control.get().any() {
            seat.admitted.set(0);
            let (mut next, finished, yielded) = match task.activate() {
                Activation::Finished(next) => (next, true, false),
                Activation::Suspended => (None, false, false),
                Activation::Yielded(task) => (Some(task), false, true),
            };
            if !self.plan.neighbours.is_empty() || self.group.has_devices() {
                next = next.and_then(|task| self.unless_it_belongs_elsewhere(task));
            }
            let Some(is_due) = seat.with_permit(|permit| {
                permit.tally.activations.bump();
                if finished {
                    self.group.window.count_in_slot(&permit.tally, -1);
                }
                if next.is_some() {
                    permit.tally.dispatches.bump();
                }
                let handed_over = finished && next.is_some();
                next = next.take().or_else(|| permit.queue.pop());
                permit.fairness.is_due(finished, handed_over, || permit.queue.is_empty())
            }) else {
                return next.into_iter().for_each(|task| self.put_back(task));
            };
            if is_due || yielded {
                next = next.and_then(|task| self.go_behind(seat, task, is_due));
            }
            match next.or_else(|| self.next_task(seat)) {
                Some(next) => task = next,
                None => return,
            }
        }
        self.put_back(task);
    }

    #[cold]
    fn put_back(self, task: Runnable) {
        self.interrupted.push(task);
        self.announce_tasks();
    }

    /// Sends home a task of another domain or device, and what a stolen task hands over.
    fn unless_it_belongs_elsewhere(self, task: Runnable) -> Option<Runnable> {
        let home = match task.domain() {
            Domain::Host => self.group.entrances().iter().position(|&it| Some(it) == task.route()),
            domain => Some(self.group.device_arena(domain)?),
        };
        if home.map_or(self.plan.device.is_none(), |home| home == self.index) {
            return Some(task);
        }
        self.group.dispatch(home, task);
        None
    }

    /// The slot's newest task, or else the oldest from outside, another slot or a neighbour.
    fn next_task(self, seat: &Seat) -> Option<Runnable> {
        let (task, brought_more) = seat.with_permit(|permit| {
            let resumed = self.take_from(&self.interrupted, permit);
            if let found @ Some(_) = resumed.or_else(|| Some((permit.queue.pop()?, false))) {
                return found;
            }
            permit.fairness.queue_emptied();
            let mut from = |arena: Self| {
                let stacks = [&arena.interrupted, &*arena.injector];
                let taken = stacks.into_iter().find_map(|stack| self.take_from(stack, permit));
                taken.or_else(|| arena.steal(permit))
            };
            from(self).or_else(|| self.overloaded_neighbours().find_map(from))
        })??;
        if brought_more {
            self.announce_tasks();
        }
        Some(task)
    }

    /// Returns the oldest, and whether there were others, which are now in a queue.
    fn take_from(self, stack: &TaskStack, permit: &mut Permit) -> Option<(Runnable, bool)> {
        let mut newest_first = stack.take_all();
        let (mut oldest, mut any_others) = (newest_first.next()?, false);
        let mut others = newest_first.by_ref().map(|older| {
            any_others = true;
            std::mem::replace(&mut oldest, older)
        });
        permit.queue.extend(&mut others);
        others.for_each(|task| self.injector.push(task));
        Some((oldest, any_others))
    }

    /// Like `take_from`. The thief's own queue is empty, so the loot fits.
    fn steal(self, permit: &mut Permit) -> Option<(Runnable, bool)> {
        let (before, after) = self.slots.split_at(permit.victims.below(self.slots.len()));
        let mut loot = after.iter().chain(before).find_map(|slot| slot.queue.steal())?;
        permit.tally.steals.bump();
        let oldest = loot.next()?;
        let mut any_others = false;
        permit.queue.extend(&mut loot.rev().inspect(|_| any_others = true));
        Some((oldest, any_others))
    }

    /// Puts `task` behind all that wait in this slot or outside, and returns the one to run.
    #[inline]
    fn go_behind(self, seat: &Seat, task: Runnable, look_around: bool) -> Option<Runnable> {
        let mut injected = self.injector.take_all();
        if look_around {
            self.interrupted.take_all().for_each(|task| injected.push(task));
            seat.with_permit(|permit| self.relieve_stalled_slot(permit, &mut injected));
        }
        let any_injected = !injected.is_empty();
        let next = seat.with_permit(|permit| {
            if any_injected {
                for task in std::mem::take(&mut injected).reversed() {
                    let queued = permit.queue.rotate(task).and_then(|top| permit.queue.push(top));
                    queued.unwrap_or_else(|task| self.injector.push(task));
                }
            }
            permit.queue.rotate(task).map_err(|task| self.injector.push(task)).ok()
        })?;
        if any_injected || next.is_none() {
            self.announce_tasks();
        }
        next
    }

    /// Looks at one other slot in turn, and steals if that has been in one activation since the
    /// last look. No idle worker may be left to do so.
    fn relieve_stalled_slot(self, permit: &mut Permit, tasks: &mut TaskList) {
        let (index, activations) = permit.watched;
        let slot = &self.slots[index];
        if index != permit.index
            && slot.tally.activations.get() == activations
            && let Some(loot) = slot.queue.steal()
        {
            permit.tally.steals.bump();
            loot.for_each(|task| tasks.push(task));
        }
        let next = (index + 1) % self.slots.len();
        permit.watched = (next, self.slots[next].tally.activations.get());
    }
}
