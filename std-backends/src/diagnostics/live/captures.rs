//! Guessing which buffers and ends of channels a task's closure or future has captured.
//!
//! Nothing tells of a move. So a task may have whatever its thread took shortly before admitting it, unless it
//! is seen to use something that would wait for that.

use epochal_core::trace::{Access, Admission, Resource};
use std::collections::VecDeque;

/// How many of a thread's latest resources its next task may have captured.
const REMEMBERED: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::diagnostics) struct Guess {
    pub(super) resource: Resource,
    /// Whether no other task was admitted since it was taken.
    pub(super) is_fresh: bool,
}

/// What one thread has taken, and has not declared.
pub(in crate::diagnostics) struct Taken(VecDeque<Guess>);

impl Taken {
    pub(super) const fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(super) fn add(&mut self, resource: Resource) {
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(Guess { resource, is_fresh: true });
    }

    pub(in crate::diagnostics) fn guess_for(&mut self, task: &Admission<'_>) -> Vec<Guess> {
        task.accesses(|access| {
            let declared = self.0.iter().rposition(|it| it.resource == buffer(&access));
            declared.and_then(|index| self.0.remove(index));
        });
        let guesses = Vec::from_iter(self.0.iter().copied().filter(|_| task.may_own_resources));
        self.0.iter_mut().for_each(|guess| guess.is_fresh = false);
        guesses
    }
}

pub(super) fn buffer(access: &Access) -> Resource {
    Resource::Buffer(access.value, access.epoch, access.writes)
}

/// Whoever uses a buffer is unlikely to keep an earlier one of that value, or a channel's other end.
pub(super) fn rule_out(guesses: &mut Vec<Guess>, used: Resource) {
    guesses.retain(|guess| match (guess.resource, used) {
        (
            Resource::Buffer(value, epoch, writes),
            Resource::Buffer(used, used_epoch, used_writes),
        ) => value != used || (epoch, !writes) > (used_epoch, !used_writes),
        (
            Resource::Sender(a) | Resource::Receiver(a),
            Resource::Sender(b) | Resource::Receiver(b),
        ) => a != b,
        _ => true,
    });
}
