//! The work-stealing pool.
//!
//! An `arena` has N slots, each with a `deque`. A thread runs work only while it holds a slot's
//! permit (`slot`, `seat`). `worker` is what it does then, `idle` is how it sleeps and is woken,
//! and `lending` is what happens when it blocks.

mod activity;
mod arena;
mod batch;
mod builder;
mod control;
mod crew;
mod deque;
mod fairness;
mod fork;
mod idle;
mod lending;
mod mailbox;
mod seat;
mod shutdown;
mod slot;
mod spin;
mod watchers;
mod window;
mod worker;

pub use builder::PoolBuilder;
pub use shutdown::{Leftovers, Shutdown};

use crate::backend::{Link, Port};
use crate::{Error, Scheduler};
use arena::Arena;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Runs tasks in parallel, on threads that steal work from each other.
///
/// At most N threads, the *participants*, run tasks or batch items at once. A task that blocks in
/// one of Epochal's waits gives its place to another thread meanwhile.
///
/// Dropping the pool cancels the tasks that have not run, so wait for their results or call
/// [`run_all`](Scheduler::run_all) first. In the child of a `fork`, using it panics.
///
/// ```
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::new(4)?;
/// let mut squares: Vec<_> = (0..100u64).map(Async::new).collect();
/// for square in &mut squares {
///     pool.submit(square.write(), |x| *x *= *x);
/// }
/// let reads: Vec<_> = squares.iter().map(Async::read).collect();
/// let sum = pool.submit(reads, |squares| squares.into_iter().sum::<u64>());
/// assert_eq!(pool.block_on(sum)?, 328_350);
/// # Ok::<(), epochal::Error>(())
/// ```
pub struct PoolScheduler(Port<Arena>);

impl PoolScheduler {
    /// A pool with this many participants. For one on each CPU, use `builder().build()`.
    ///
    /// # Errors
    /// [`Setup`](crate::ErrorKind::Setup) unless there are 1 to 4096, and their threads start.
    #[track_caller]
    pub fn new(participants: usize) -> Result<Self, Error> {
        Self::builder().participants(participants).build()
    }

    /// Starts from the default options.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::new()
    }

    /// How many threads may run tasks or batch items at once.
    pub fn participants(&self) -> usize {
        self.0.slots.len()
    }

    /// Holds new activations back until [`resume`](Self::resume) or
    /// [`run_all`](Scheduler::run_all). It does not wait for running ones, and batches still run.
    pub fn pause(&self) {
        self.0.control.set_paused(true);
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.0.resume();
    }

    /// Stops the pool for good. Tasks admitted or woken afterwards are cancelled, and batches run
    /// on their caller.
    ///
    /// It waits for the pool's threads to exit, except those blocked in waits. Called on one of
    /// them, it does not wait.
    ///
    /// # Panics
    /// If one of the pool's own tasks asks for [`Shutdown::Drain`].
    pub fn shutdown(&self, how: Shutdown) -> Leftovers {
        self.0.shut_down(how, None)
    }

    /// Like [`shutdown`](Self::shutdown), but after `timeout` it cancels what is queued and
    /// returns. Dropping the pool still waits for the tasks that are running.
    pub fn shutdown_timeout(&self, how: Shutdown, timeout: Duration) -> Leftovers {
        self.0.shut_down(how, Instant::now().checked_add(timeout))
    }

    /// What the pool has done so far.
    pub fn counters(&self) -> Counters {
        Counters {
            activations: self.0.total(|tally| tally.activations.get()),
            steals: self.0.total(|tally| tally.steals.get()),
            wakes: self.0.total(|tally| tally.wakes.get()),
            sleeps: self.0.total(|tally| tally.sleeps.get()),
            blocked_waits: self.0.lending.loans.load(Relaxed),
            over_budget: self.0.lending.over_budget.load(Relaxed),
        }
    }
}

/// What a [`PoolScheduler`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Runs of a task in a slot, each up to its next suspension or its end.
    pub activations: u64,
    /// Times that a worker took tasks from another.
    pub steals: u64,
    /// Times that a sleeping worker was woken.
    pub wakes: u64,
    /// Times that a worker went to sleep.
    pub sleeps: u64,
    /// Times that a participant blocked and lent its slot.
    pub blocked_waits: u64,
    /// Times that a thread went on without a slot, once its
    /// [`patience`](PoolBuilder::patience) had run out.
    pub over_budget: u64,
}

/// Which of its pool's slots the calling task or batch item runs in: a number below
/// [`participants`](PoolScheduler::participants) that no other running thread of that pool has.
///
/// It can change at every await and blocking wait. It is `None` outside a pool, and over budget.
pub fn participant_index() -> Option<usize> {
    seat::Seat::innermost(|seat| seat?.with_permit(|permit| permit.index))
}

impl Scheduler for PoolScheduler {
    #[inline]
    fn link(&self) -> Link<'_> {
        self.0.link()
    }
}

impl Drop for PoolScheduler {
    fn drop(&mut self) {
        // In a forked child there is nothing to stop, and a lock may be held for ever.
        if self.0.origin.is_here() {
            self.shutdown(Shutdown::Cancel);
        }
    }
}

impl fmt::Debug for PoolScheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PoolScheduler");
        fields.field("participants", &self.participants()).finish_non_exhaustive()
    }
}
