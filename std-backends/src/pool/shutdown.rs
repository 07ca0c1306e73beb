//! Ending a pool.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::flags::CLOSED;
use super::group::Group;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// What [`PoolScheduler::shutdown`](super::PoolScheduler::shutdown) does with queued tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shutdown {
    /// Runs them first, and those that they make ready, as `run_all` does.
    Drain,
    /// Cancels them. Running tasks are cancelled at their next suspension.
    Cancel,
}

/// What a shutdown left undone. Suspended tasks are not counted: their next wake cancels them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftovers {
    /// Tasks that were cancelled instead of run or resumed.
    pub cancelled: usize,
    /// Tasks that have not returned: they are blocked in a wait, or outlasted the deadline.
    pub running: usize,
}

impl Group {
    pub(crate) fn shut_down(&self, how: Shutdown, deadline: Option<Instant>) -> Leftovers {
        self.origin.check();
        let on_own_thread = self.threads.includes_this_thread();
        if how == Shutdown::Drain {
            assert!(
                !on_own_thread,
                "a scheduler cannot be drained from one of its own tasks, which would wait for \
                 itself; use Shutdown::Cancel"
            );
            self.drain(deadline);
        }
        self.flags.set(CLOSED, true);
        self.arenas().for_each(|arena| arena.flags.set(CLOSED, true));
        self.window.rouse();
        self.budget.lift();
        self.threads.unpark_all();
        self.arenas().for_each(Arena::cancel_queued);
        if !on_own_thread {
            self.threads.await_exits(deadline);
        }
        Leftovers { cancelled: self.cancelled.load(Relaxed), running: self.activity.count() }
    }
}
