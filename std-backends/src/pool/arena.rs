//! An arena: its parts, and how a task gets into a queue and a slot is woken for it.
#![forbid(unsafe_code)]

use super::batch::Board;
use super::control::Control;
use super::group::Group;
use super::idle::Idle;
use super::lane::{Lane, Lanes};
use super::lending::Lending;
use super::outside::OutsideCount;
use super::seat::Seat;
use super::slot::{self, Bell, Permit, Slot, Tally};
use crate::Priority;
use crate::backend::Device;
use crate::backend::{Runnable, TaskStack};
use crate::sync::fence_after_update;
use core_affinity::CoreId;
use crossbeam_utils::CachePadded;
use std::ops::Deref;
use std::sync::Arc;

/// What sets one arena of a group apart from the others.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) participants: usize,
    /// Values with this home bring their writers here.
    pub(crate) node: Option<usize>,
    /// The arenas that this one steals from, in that order. They steal from it too.
    pub(crate) neighbours: Vec<usize>,
    /// If there are any, each slot has one, in turn, and a worker that holds it is pinned there.
    pub(crate) cpus: Vec<CoreId>,
    /// Runs first on each of its threads.
    pub(crate) on_entry: Option<Box<dyn Fn() + Send + Sync>>,
    /// Makes this an arena for the device's tasks alone. Such arenas come after the host's.
    pub(crate) device: Option<Arc<dyn Device>>,
}

pub(super) struct Parts {
    pub(super) index: usize,
    pub(super) plan: Plan,
    pub(super) control: Control,
    pub(super) slots: Box<[Slot]>,
    /// Tasks that a worker had in hand when it had to stop. They go on first: buried under new ones,
    /// each would keep its chain's values alive.
    pub(super) interrupted: TaskStack,
    /// Tasks from threads that hold no slot here. Tied ones go to their slot instead.
    pub(super) injectors: Lanes<CachePadded<TaskStack>>,
    dispatches_outside: CachePadded<OutsideCount>,
    pub(super) idle: Idle,
    pub(super) board: CachePadded<Board>,
    pub(super) lending: CachePadded<Lending>,
}

impl Parts {
    /// The group's slots before this arena's number `first_slot`. The permits go to the caller.
    pub(super) fn new(index: usize, first_slot: usize, plan: Plan) -> (Self, Vec<Permit>) {
        let (slots, permits): (Vec<_>, _) =
            (0..plan.participants).map(|slot| slot::new(slot, first_slot + slot)).unzip();
        let parts = Self {
            index,
            plan,
            control: Control::new(),
            interrupted: TaskStack::new(),
            injectors: Lanes::new(CachePadded::default),
            dispatches_outside: OutsideCount::new().into(),
            idle: Idle::new(slots.len()),
            board: Board::new().into(),
            lending: Lending::new().into(),
            slots: slots.into(),
        };
        (parts, permits)
    }
}

/// An arena's parts, together with the group that owns them.
#[derive(Clone, Copy)]
pub(super) struct Arena<'a> {
    pub(super) group: &'a Group,
    parts: &'a Parts,
}

impl Deref for Arena<'_> {
    type Target = Parts;

    #[inline(always)]
    fn deref(&self) -> &Parts {
        self.parts
    }
}

impl<'a> Arena<'a> {
    #[inline(always)]
    pub(super) fn new(group: &'a Group, parts: &'a Parts) -> Self {
        Self { group, parts }
    }

    /// Whether there are tasks that any slot can run.
    pub(super) fn has_queued_tasks(self) -> bool {
        self.has_tasks_in(Lane::Normal)
            || self.control.get().is_sorted()
                && (self.has_tasks_in(Lane::High) || self.has_tasks_in(Lane::Low))
    }

    #[inline]
    pub(super) fn has_tasks_in(self, lane: Lane) -> bool {
        !self.injectors[lane].is_empty()
            || lane == Lane::Normal && !self.interrupted.is_empty()
            || self.slots.iter().any(|slot| !slot.queues[lane].is_empty())
    }

    /// Where tasks of that lane reach that slot from outside.
    #[inline(always)]
    pub(super) fn inbox(self, lane: Lane, slot: usize) -> &'a TaskStack {
        let Parts { slots, injectors, .. } = self.parts;
        if lane == Lane::Tied { &slots[slot].tied.inbox } else { &injectors[lane] }
    }

    fn neighbours(self) -> impl Iterator<Item = Self> {
        self.parts.plan.neighbours.iter().map(move |&index| self.group.arena(index))
    }

    /// The neighbours that have tasks waiting, and no slot of their own to run them.
    pub(super) fn overloaded_neighbours(self) -> impl Iterator<Item = Self> {
        self.neighbours().filter(|other| {
            !other.idle.any() && !other.control.get().is_paused() && other.has_queued_tasks()
        })
    }

    /// Whether a worker would find a task, here or next door.
    pub(super) fn offers_tasks(self) -> bool {
        self.has_queued_tasks() || self.overloaded_neighbours().next().is_some()
    }

    /// Whether a free slot would find something to do.
    fn has_work(self) -> bool {
        let flags = self.control.get();
        !flags.is_closed()
            && (self.batch_wanting_help().is_some() || !flags.is_paused() && self.offers_tasks())
    }

    pub(super) fn is_at_rest(self) -> bool {
        let flags = self.control.get();
        let has_tied_work = || !flags.is_paused() && !flags.is_closed() && self.has_tied_tasks();
        self.idle.all_free()
            && !self.lending.any_over_budget()
            && !self.has_work()
            && !has_tied_work()
    }

    pub(super) fn total(self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.slots.iter().map(|slot| count(&slot.tally)).sum()
    }

    /// A number that changes whenever an activation or a part of a batch ends.
    pub(super) fn progress(self) -> u64 {
        self.total(|tally| tally.activations.get() + tally.batch_chunks.get())
    }

    pub(super) fn dispatches(self) -> u64 {
        self.total(|tally| tally.dispatches.get()) + self.dispatches_outside.total()
    }

    #[inline(always)]
    pub(super) fn push(self, seat: Option<&Seat>, task: Runnable) {
        if task.priority() == Priority::Normal {
            self.push_in(Lane::Normal, seat, task);
        } else {
            self.push_by_priority(seat, task);
        }
    }

    #[inline(always)]
    pub(super) fn push_in(self, lane: Lane, seat: Option<&Seat>, task: Runnable) {
        let seat = seat.filter(|seat| seat.arena == self.index);
        match seat.map(|seat| seat.permit.borrow_mut()).as_deref_mut() {
            Some(Some(permit)) => {
                permit.tally.dispatches.bump();
                permit.queues[lane]
                    .push(task)
                    .unwrap_or_else(|task| self.injectors[lane].push(task));
            }
            _ => {
                self.dispatches_outside.bump();
                self.injectors[lane].push(task);
            }
        }
        self.announce_tasks();
    }

    /// Follows every update that adds tasks to a queue.
    #[inline]
    pub(super) fn announce_tasks(self) {
        fence_after_update();
        let flags = self.control.get();
        if flags.is_closed() {
            // Shutdown may have been through the queues already.
            self.cancel_queued();
        } else if flags.is_paused() {
        } else if self.idle.needs_wake() {
            self.wake_one(0);
        } else if !self.plan.neighbours.is_empty() {
            self.wake_neighbour();
        }
    }

    /// Follows every other update after which work could go unnoticed.
    pub(super) fn wake_if_work(self, preferred_slot: usize) {
        fence_after_update();
        if self.control.get().is_sorted() {
            self.wake_for_tied_work();
        }
        if self.idle.needs_wake() {
            if self.has_work() {
                self.wake_one(preferred_slot);
            }
        } else if !self.plan.neighbours.is_empty() {
            // A searcher that has stopped may have been the hope of a neighbour's tasks too.
            let overloaded = std::iter::once(self).chain(self.overloaded_neighbours());
            overloaded.filter(|arena| arena.has_queued_tasks()).for_each(Self::wake_neighbour);
        }
    }

    /// If every slot is at work, sees to it that the nearest neighbour with one to spare searches.
    #[inline(never)]
    fn wake_neighbour(self) {
        if !self.idle.any()
            && !self.control.get().is_paused()
            && let Some(other) = self.neighbours().find(|other| other.idle.any())
            && other.idle.needs_wake()
            && other.has_work()
        {
            other.wake_one(0);
        }
    }

    #[cold]
    fn wake_one(self, preferred_slot: usize) {
        self.idle.claim_for_search(preferred_slot).into_iter().for_each(|permit| self.wake(permit));
    }

    /// The permit is counted as searching.
    pub(super) fn wake(self, permit: Box<Permit>) {
        if let Err(permit) = self.ring_attendant(permit) {
            self.free_slot(permit, true);
        }
    }

    /// Gives the permit back if the attendant has exited, which it does only at shutdown.
    pub(super) fn ring_attendant(self, mut permit: Box<Permit>) -> Result<(), Box<Permit>> {
        let Some(attendant): Option<Bell> = permit.attendant.take() else { return Err(permit) };
        permit.tally.wakes.bump();
        attendant.mail.put_unless_sealed(permit).map(|()| attendant.thread.unpark())
    }

    /// Gives the seat a permit, and a worker that slot's CPU.
    pub(super) fn seat(self, seat: &Seat, permit: Box<Permit>) {
        let cpus = &self.plan.cpus;
        if seat.is_worker
            && !cpus.is_empty()
            && seat.pinned_for.replace(Some(permit.index)) != Some(permit.index)
        {
            // It fails only if the CPU has been taken from the process since.
            core_affinity::set_for_current(cpus[permit.index % cpus.len()]);
        }
        seat.permit.replace(Some(permit));
    }

    /// Gives up a permit, which has an attendant unless the pool has shut down.
    pub(super) fn free_slot(self, permit: Box<Permit>, was_searching: bool) {
        let index = permit.index;
        self.group.window.report_all(&permit.tally);
        let is_sorted = self.control.get().is_sorted();
        match if is_sorted { self.hand_to_claimant(permit) } else { Some(permit) } {
            Some(permit) => self.idle.shelve(permit, was_searching),
            None if was_searching => self.idle.end_search(),
            None => {}
        }
        fence_after_update();
        if self.control.get().is_claimed() {
            self.serve_claimants();
        }
        self.wake_if_work(index);
        if self.group.arenas().all(|arena| arena.idle.all_free()) {
            self.group.window.pool_rested();
        }
    }
}
