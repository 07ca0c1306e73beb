//! What a scheduler's tasks wait for outside it. While there is any, having nothing to run does not mean that it is stuck.
//!
//! The counts only decide when a limit gives way, so models leave them out.
#![forbid(unsafe_code)]

use super::context;
use super::route::GENERATION;
use crate::sys::Route;
use core::cmp::Ordering::{Equal, Greater, Less};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// What began with no scheduler current, and so may concern any.
static ANYWHERE: AtomicUsize = AtomicUsize::new(0);

/// A target's counts, by `Stake`. Each lies above the generation that it is for.
pub(super) struct PendingCounts([AtomicUsize; 2]);

impl PendingCounts {
    pub(super) const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 2])
    }
}

/// Whether whoever waits is known to have values, which its end may free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stake {
    Unknown,
    Values,
}

/// Slow work that the current scheduler's tasks wait for, such as a virtual timer. While it exists, that scheduler's window
/// and [`Budget`](super::Budget) hold. Each [`OutsideWake`](crate::OutsideWake) has one.
#[derive(Debug)]
#[must_use = "the work counts as ended when this is dropped"]
pub struct PendingWork(Option<Route>, Stake);

impl PendingWork {
    /// Begins it. With no scheduler current, it counts for all.
    pub fn begin() -> Self {
        let stake = if context::has_values() { Stake::Values } else { Stake::Unknown };
        let work = Self(context::current().map(Route::last_whole), stake);
        work.count(1);
        work
    }

    fn count(&self, change: isize) {
        match self.0 {
            Some(route) => route.count_pending(self.1, change),
            None => _ = ANYWHERE.fetch_add(change.cast_unsigned(), SeqCst),
        }
    }
}

impl Drop for PendingWork {
    fn drop(&mut self) {
        self.count(-1);
    }
}

impl Route {
    /// Whether there is any [`PendingWork`] for its scheduler, or one of its tasks is waking from a blocking wait.
    pub fn has_pending_work(self) -> bool {
        self.last_whole().pending_stake().is_some()
    }

    /// Whether any of that holds up a task that has values.
    pub fn has_pending_values(self) -> bool {
        self.last_whole().pending_stake() == Some(Stake::Values)
    }

    pub(super) fn pending_stake(self) -> Option<Stake> {
        let any = |stake: Stake| {
            let word = self.target().extras.pending.0[stake as usize].load(SeqCst);
            word & GENERATION == self.generation() && word > GENERATION
        };
        let is_unknown = || any(Stake::Unknown) || ANYWHERE.load(SeqCst) != 0;
        any(Stake::Values)
            .then_some(Stake::Values)
            .or_else(|| is_unknown().then_some(Stake::Unknown))
    }

    /// A decrement may overtake its increment.
    pub(super) fn count_pending(self, stake: Stake, change: isize) {
        let (own, change) = (self.generation(), change * (GENERATION + 1).cast_signed());
        let count = |word: usize| match (word & GENERATION).cmp(&own) {
            Less => Some(own.wrapping_add_signed(change)),
            Equal => Some(word.wrapping_add_signed(change)),
            Greater => None,
        };
        let _ = self.target().extras.pending.0[stake as usize].fetch_update(SeqCst, SeqCst, count);
    }
}
