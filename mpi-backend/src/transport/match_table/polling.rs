//! Taking in what has arrived, and waiting a moment for more.

use super::MatchTable;
use std::mem;

/// So that the lock is given up now and then.
const MOST_FRAMES: usize = 64;
/// Some microseconds' worth, which is about what suspending a task and waking it costs in all.
const POLLS_IN_A_SPIN: usize = 100;

/// Whether spinning has been paying.
#[derive(Default)]
pub(super) struct Spins {
    /// It spins while this is above zero. One in vain undoes two that were not.
    credit: u8,
    skipped: u8,
}

impl Spins {
    /// It tries again now and then.
    fn are_due(&mut self) -> bool {
        self.skipped = if self.credit > 0 { 0 } else { (self.skipped + 1) % 32 };
        self.skipped == 0
    }

    fn note(&mut self, has_paid: bool) {
        self.credit =
            if has_paid { (self.credit + 1).min(16) } else { self.credit.saturating_sub(2) };
    }
}

impl MatchTable {
    /// Takes in what has arrived, and moves the wire on. Returns whether anything happened.
    pub(in crate::transport) fn poll(&mut self) -> bool {
        let frames = (0..MOST_FRAMES).take_while(|_| self.hear_next()).count();
        self.move_wire() || frames > 0
    }

    /// Polls until `test` gives something: for a moment if that has been paying, and otherwise once. It stops if another task is
    /// to be woken.
    pub(in crate::transport) fn spin<R>(
        &mut self,
        test: impl Fn(&mut Self) -> Option<R>,
    ) -> Option<R> {
        if let found @ Some(_) = test(self) {
            return found;
        } else if !self.spins.are_due() {
            return self.poll().then(|| test(self))?;
        }
        let mut found = None;
        for _ in 0..POLLS_IN_A_SPIN {
            if self.hear_next() | self.move_wire() {
                found = test(self);
                if found.is_some() || !self.waits.due.is_empty() {
                    break;
                }
            }
        }
        self.spins.note(found.is_some());
        found
    }

    fn hear_next(&mut self) -> bool {
        let Some(from) = self.wire.hear(&mut self.heard) else { return false };
        let message = mem::take(&mut self.heard);
        self.hear(from, &message);
        self.heard = message;
        true
    }

    fn move_wire(&mut self) -> bool {
        let mut has_moved = false;
        if !self.wire.is_idle() {
            let mut through = Vec::new();
            has_moved = self.wire.progress(&mut through);
            through.into_iter().for_each(|bulk| self.end_bulk(bulk));
        }
        self.has_left.then(|| self.close_if_over());
        has_moved
    }
}
