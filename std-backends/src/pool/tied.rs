//! Tasks that are tied to one slot, and threads that must get that very slot back.
//!
//! As in `idle`, both sides write, fence, then read. One adds to a slot's work, and wakes the slot
//! if it is on the shelf; the other shelves a slot, and does the same for every slot.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::lane::Lane;
use super::seat::Seat;
use super::slot::{Bell, Permit, Slot};
use crate::backend::{Runnable, TaskStack};
use crate::sync::{AcqRel, AtomicBool, Mutex, Relaxed, fence_after_update, lock};
use std::collections::VecDeque;

pub(super) struct Tied {
    pub(super) inbox: TaskStack,
    /// Threads whose tied tasks have blocked and been woken, oldest first.
    claimants: Mutex<VecDeque<Bell>>,
    /// Whether there are any. The fences order it.
    is_wanted: AtomicBool,
}

impl Tied {
    pub(super) fn new() -> Self {
        Self {
            inbox: TaskStack::new(),
            claimants: Mutex::default(),
            is_wanted: AtomicBool::new(false),
        }
    }

    fn edit_claimants<R>(&self, edit: impl FnOnce(&mut VecDeque<Bell>) -> R) -> R {
        let mut claimants = lock(&self.claimants);
        let result = edit(&mut claimants);
        self.is_wanted.swap(!claimants.is_empty(), AcqRel);
        result
    }
}

impl Slot {
    pub(super) fn has_tied_tasks(&self) -> bool {
        !self.tied.inbox.is_empty() || !self.queues[Lane::Tied].is_empty()
    }
}

impl Arena<'_> {
    /// The arena is sorted.
    pub(super) fn push_tied(self, slot: usize, task: Runnable) {
        self.slots[slot].tied.inbox.push(task);
        fence_after_update();
        if self.control.get().is_closed() {
            self.cancel_queued();
        } else {
            self.wake_if_needed(slot);
        }
    }

    pub(super) fn has_tied_tasks(self) -> bool {
        self.control.get().is_sorted() && self.slots.iter().any(Slot::has_tied_tasks)
    }

    pub(super) fn has_tied_tasks_for(self, seat: &Seat) -> bool {
        seat.with_permit(|permit| self.slots[permit.index].has_tied_tasks()) == Some(true)
    }

    /// Whether another thread is waiting for the seat's very slot.
    pub(super) fn is_wanted(self, seat: &Seat) -> bool {
        seat.with_permit(|permit| self.slots[permit.index].tied.is_wanted.load(Relaxed))
            == Some(true)
    }

    /// The caller has fenced.
    #[inline(never)]
    pub(super) fn wake_for_tied_work(self) {
        (0..self.slots.len()).for_each(|slot| self.wake_if_needed(slot));
    }

    /// If another thread takes the slot first, a different one is woken in vain. That thread finds
    /// the work, or comes here when it frees the slot.
    fn wake_if_needed(self, index: usize) {
        let (slot, flags) = (&self.slots[index], self.control.get());
        let can_run = || !flags.is_paused() && !flags.is_closed() && slot.has_tied_tasks();
        if (slot.tied.is_wanted.load(Relaxed) || can_run())
            && let Some(permit) = self.idle.claim_for_search_in(index)
        {
            self.wake(permit);
        }
    }

    /// Gives the permit back unless a thread is waiting for this very slot.
    pub(super) fn hand_to_claimant(self, permit: Box<Permit>) -> Option<Box<Permit>> {
        let tied = &self.slots[permit.index].tied;
        if !tied.is_wanted.load(Relaxed) {
            return Some(permit);
        }
        tied.edit_claimants(|claimants| {
            let Some(first) = claimants.pop_front() else { return Some(permit) };
            first.ring(permit);
            None
        })
    }

    /// Returns `None` if the patience runs out.
    pub(super) fn queue_for_own_slot(self, slot: usize) -> Option<Box<Permit>> {
        let (bell, tied) = (Bell::for_this_thread(), &self.slots[slot].tied);
        tied.edit_claimants(|claimants| claimants.push_back(bell.clone()));
        fence_after_update();
        self.wake_if_needed(slot);
        self.await_ring(&bell).or_else(|| {
            tied.edit_claimants(|claimants| claimants.retain(|other| !other.is(&bell)));
            bell.mail.take()
        })
    }
}
