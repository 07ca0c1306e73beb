//! The pool's backend: its parts, and how a task gets into a queue and a slot is woken for it.
#![forbid(unsafe_code)]

use super::activity::Activity;
use super::batch::Board;
use super::builder::PoolBuilder;
use super::control::Control;
use super::crew::Crew;
use super::fork::Origin;
use super::idle::Idle;
use super::lending::Lending;
use super::seat::Seat;
use super::slot::{Permit, Slot, Tally};
use super::window::Window;
use crate::backend::{Backend, Batch, Blocking, Domain, InFlight, Runnable, TaskRef, TaskStack};
use crate::sync::fence_after_update;
use crate::{Error, FailureHook, Route};
use crossbeam_utils::CachePadded;
use std::sync::atomic::AtomicUsize;

pub(super) struct Arena {
    pub(super) route: Route,
    pub(super) options: PoolBuilder,
    pub(super) origin: Origin,
    pub(super) control: Control,
    pub(super) slots: Box<[Slot]>,
    /// Tasks from threads that hold no slot.
    pub(super) injector: CachePadded<TaskStack>,
    pub(super) idle: Idle,
    pub(super) activity: CachePadded<Activity>,
    pub(super) window: Window,
    pub(super) board: CachePadded<Board>,
    pub(super) lending: CachePadded<Lending>,
    pub(super) crew: CachePadded<Crew>,
    /// Activations that shutdown has cancelled. Only a statistic, so Relaxed.
    pub(super) cancelled: AtomicUsize,
}

impl Arena {
    /// An arena whose permits are all with the caller.
    pub(super) fn new(route: Route, options: PoolBuilder, slots: Box<[Slot]>) -> Self {
        Self {
            route,
            origin: Origin::here(),
            control: Control::new(),
            injector: CachePadded::default(),
            idle: Idle::new(slots.len()),
            activity: Activity::new().into(),
            window: Window::new(options.window, slots.len()),
            board: Board::new(options.max_batch_items).into(),
            lending: Lending::new().into(),
            crew: Crew::new().into(),
            cancelled: AtomicUsize::new(0),
            options,
            slots,
        }
    }

    pub(super) fn has_queued_tasks(&self) -> bool {
        !self.injector.is_empty() || self.slots.iter().any(|slot| !slot.queue.is_empty())
    }

    /// Whether a free slot would find something to do.
    fn has_work(&self) -> bool {
        let flags = self.control.get();
        !flags.is_closed()
            && (self.board.wanting_help().is_some()
                || !flags.is_paused() && self.has_queued_tasks())
    }

    /// Whether nothing runs, and nothing will unless something outside happens.
    pub(super) fn is_at_rest(&self) -> bool {
        self.idle.all_free() && !self.lending.any_over_budget() && !self.has_work()
    }

    pub(super) fn total(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.slots.iter().map(|slot| count(&slot.tally)).sum()
    }

    /// A number that changes whenever an activation or a part of a batch ends.
    pub(super) fn progress(&self) -> u64 {
        self.total(|tally| tally.activations.get() + tally.batch_chunks.get())
    }

    /// Follows every update that adds tasks to a queue.
    #[inline]
    pub(super) fn announce_tasks(&self) {
        fence_after_update();
        let flags = self.control.get();
        if flags.is_closed() {
            // Shutdown may have been through the queues already.
            self.cancel_queued();
        } else if !flags.is_paused() && self.idle.needs_wake() {
            self.wake_one(0);
        }
    }

    /// Follows every other update after which work could go unnoticed.
    pub(super) fn wake_if_work(&self, preferred_slot: usize) {
        fence_after_update();
        if self.idle.needs_wake() && self.has_work() {
            self.wake_one(preferred_slot);
        }
    }

    #[cold]
    fn wake_one(&self, preferred_slot: usize) {
        let Some(mut permit) = self.idle.claim_for_search(preferred_slot) else { return };
        let Some(attendant) = permit.attendant.take() else { return self.free_slot(permit, true) };
        permit.tally.wakes.bump();
        attendant.ring(permit);
        // The attendant may have looked at its mail for the last time.
        if self.control.get().is_closed()
            && let Some(permit) = attendant.mail.take()
        {
            self.free_slot(permit, true);
        }
    }

    /// Gives up a permit, which has an attendant unless the pool has shut down.
    pub(super) fn free_slot(&self, permit: Box<Permit>, was_searching: bool) {
        let index = permit.index;
        self.window.report_all(&permit.tally);
        self.idle.shelve(permit, was_searching);
        fence_after_update();
        if self.control.get().is_claimed() {
            self.serve_claimants();
        }
        self.wake_if_work(index);
        if self.idle.all_free() {
            self.window.pool_rested();
        }
    }

    pub(super) fn resume(&self) {
        self.origin.check();
        if self.control.get().is_paused() {
            self.control.set_paused(false);
            self.wake_if_work(0);
        }
    }
}

impl Backend for Arena {
    fn queue(&self, task: Runnable) {
        let homeless = Seat::find(self, |seat| {
            match seat.map(|seat| seat.permit.borrow_mut()).as_deref_mut() {
                Some(Some(permit)) => permit.queue.push(task).err(),
                _ => Some(task),
            }
        });
        if let Some(task) = homeless {
            self.injector.push(task);
        }
        self.announce_tasks();
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        self.resume();
        self.activity.wait(None, || self.has_queued_tasks());
    }

    fn accepts(&self, domain: Domain) -> bool {
        self.origin.check();
        domain == Domain::Host
    }

    fn admitted(&self, task: &TaskRef) {
        if self.control.get().is_closed() {
            task.cancel_for_shutdown();
        } else {
            self.pace_submitter();
        }
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        self.origin.check();
        self.lead_batch(batch);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.block(wait)
    }

    fn idle_mark(&self) -> Option<u64> {
        (self.is_at_rest() || !self.origin.is_here()).then(|| self.progress())
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.options.failure_hook.clone()
    }
}
