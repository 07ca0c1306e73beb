//! What a group does when nothing can run: its budget gives way, or else its window. Where that must wait for something that
//! sends no word, such as the end of outside work, the timer thread looks again.
#![forbid(unsafe_code)]

use super::group::Group;
use crate::sync::lock_std;
use crate::time::{self, RECHECK_PERIOD};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Wake, Waker};
use std::time::Instant;

pub(super) struct Recheck {
    pub(super) waker: Waker,
    next: Mutex<Option<Instant>>,
}

struct OfGroup(Weak<Group>);

impl Wake for OfGroup {
    fn wake(self: Arc<Self>) {
        if let Some(group) = self.0.upgrade().filter(|group| group.origin.is_here()) {
            group.relieve_budget();
            group.recheck_producers();
        }
    }
}

impl Recheck {
    pub(super) fn new(group: &Weak<Group>) -> Self {
        Self { waker: Arc::new(OfGroup(group.clone())).into(), next: Mutex::new(None) }
    }
}

impl Group {
    /// The group may have nothing left that can run. The caller has fenced, and no permit is borrowed.
    pub(super) fn rested(&self) {
        if !self.relieve_budget() {
            self.window.rouse();
        }
    }

    /// Returns whether it gave way. If the group is not at rest, it will come here again when it is.
    pub(super) fn relieve_budget(&self) -> bool {
        let is_stuck = || self.budget.holds_tasks() && !self.is_paused() && self.is_at_rest();
        let gave_way = is_stuck() && self.budget.give_way(Instant::now(), is_stuck);
        // The task that it woke may not be ours any more.
        is_stuck().then(|| self.recheck_soon());
        gave_way
    }

    pub(super) fn recheck_soon(&self) {
        let mut next = lock_std(&self.recheck.next);
        let now = Instant::now();
        if next.is_none_or(|next| next <= now) {
            time::wake_at(*next.insert(now + RECHECK_PERIOD), &self.recheck.waker);
        }
    }
}
