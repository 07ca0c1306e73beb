//! When a slot's next task must go behind the others.
//!
//! Newest first would let tasks that wake each other run for ever. But each interruption of a
//! healthy recursion keeps a chain of its ancestors alive, so those are interrupted ever more
//! rarely, for as long as tasks keep finishing and the queue's length keeps changing.
#![forbid(unsafe_code)]

use super::Level;

/// Activations between two looks at the queues.
const PERIOD: u32 = 64;
/// A short chain may end first, since interrupting it would keep its values alive.
const CHAIN_GRACE: u32 = 16;
/// While tasks finish, the first interruption comes after `PERIOD << FIRST_SHIFT` activations.
const FIRST_SHIFT: u32 = 4;
const LAST_SHIFT: u32 = 14;

#[derive(Default)]
pub(in crate::pool) struct Fairness {
    activations: u32,
    any_finished: bool,
    /// These two count since the slot's queue was last empty.
    periods: u32,
    interruptions: u32,
    /// At the end of the last period, and whether it has changed since the last interruption.
    queue_length: u32,
    has_varied: bool,
    multi_queue_activations: u32,
    turn: usize,
}

impl Fairness {
    /// Counts an activation, and returns whether the next task must go behind the others.
    #[inline]
    pub(in crate::pool) fn is_due(
        &mut self,
        finished: bool,
        handed_over: bool,
        queue_length: impl FnOnce() -> u32,
    ) -> bool {
        self.note(finished);
        self.activations += 1;
        self.activations >= PERIOD
            && (!handed_over || self.activations >= PERIOD + CHAIN_GRACE)
            && self.end_period(queue_length())
    }

    #[inline]
    pub(in crate::pool) fn note(&mut self, finished: bool) {
        self.any_finished |= finished;
    }

    pub(in crate::pool) fn queue_emptied(&mut self) {
        (self.periods, self.interruptions) = (0, 0);
    }

    /// Counts an activation in an arena with several levels, and returns whether the next level's turn has come.
    pub(in crate::pool) fn is_next_levels_turn(&mut self) -> bool {
        self.multi_queue_activations = self.multi_queue_activations.wrapping_add(1);
        self.multi_queue_activations.is_multiple_of(PERIOD << FIRST_SHIFT)
    }

    /// For a thread that cannot give another level its turn. Returns false, and leaves the turn to the slot's next
    /// holder, if it has come and `is_wanted`.
    pub(in crate::pool) fn count_unless_turn(&mut self, is_wanted: bool) -> bool {
        let is_left = self.is_next_levels_turn() && is_wanted;
        self.multi_queue_activations = self.multi_queue_activations.wrapping_sub(is_left.into());
        !is_left
    }

    /// Each level in turn.
    pub(in crate::pool) fn next_level(&mut self) -> Level {
        self.turn = (self.turn + 1) % Level::BY_RANK.len();
        Level::BY_RANK[self.turn]
    }

    fn end_period(&mut self, queue_length: u32) -> bool {
        self.activations = 0;
        if !std::mem::take(&mut self.any_finished) {
            return true;
        }
        if queue_length == 0 {
            // Only tasks from outside can be waiting.
            self.queue_emptied();
            return true;
        }
        self.periods += 1;
        self.has_varied |= std::mem::replace(&mut self.queue_length, queue_length) != queue_length;
        let due = self.periods >= 1 << (FIRST_SHIFT + self.interruptions);
        if due {
            self.periods = 0;
            // If tasks finish and the queue's length stays the same, they are a loop and not a recursion.
            let rarer = (self.interruptions + 1).min(LAST_SHIFT - FIRST_SHIFT);
            self.interruptions = if std::mem::take(&mut self.has_varied) { rarer } else { 0 };
        }
        due
    }
}
