//! The work-stealing pool.
//!
//! A `group` is one scheduler: the pool's has one `arena` and one for each device, and the NUMA scheduler's
//! has one for each node. An arena has N slots, and a thread runs work only while it holds a slot's permit.
//!
//! | Type | Owns |
//! |---|---|
//! | `queues::RunQueues` | an arena's ready tasks: a deque for each slot and priority level, and inboxes |
//! | `sleep::Sleep` | its free slots, the count of searchers, and the threads that wait for a slot |
//! | `threads::Threads` | a group's threads: their start, the spares, and their exit |
//!
//! None of the three knows the others. `arena` joins them, and `worker` is the one loop that runs on them, with
//! `priorities` for when there are several levels, `streams` for long runs of submissions, and `lending` for when a task blocks.

mod activity;
mod arena;
mod backend;
mod batch;
mod builder;
mod context;
mod flags;
mod group;
mod lending;
mod options;
mod outside;
mod owner;
mod priorities;
mod queues;
mod remnant;
mod rest;
mod scopes;
mod shutdown;
mod sleep;
mod slot;
mod streams;
mod threads;
mod watchers;
mod window;
mod worker;

pub use builder::PoolBuilder;
pub use shutdown::{Leftovers, Shutdown};

pub(crate) use arena::Plan;
pub(crate) use options::{Options, available_cpus, option_methods};
pub(crate) use owner::{Owner, control_methods};
pub(crate) use window::WindowSize;

use crate::backend::Link;
use crate::{Error, Scheduler};
use std::fmt;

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
pub struct PoolScheduler {
    owner: Owner,
}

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

    control_methods!();
}

/// What a [`PoolScheduler`], or another scheduler, has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Tasks that have ended in a slot.
    pub tasks: u64,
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
    /// The bytes of the [sized](crate::Async::sized) values that its tasks have made, and that are still there.
    pub bytes_alive: usize,
    /// The most that there have been.
    pub peak_bytes: usize,
}

/// Which of its pool's slots the calling task or batch item runs in: a number below
/// [`participants`](PoolScheduler::participants) that no other running thread of that pool has.
///
/// It can change at every await and blocking wait. It is `None` outside a pool, and over budget.
pub fn participant_index() -> Option<usize> {
    context::WorkerContext::innermost(|context| context?.with_permit(|permit| permit.participant))
}

/// If this thread is a worker, makes it run its local tasks after the current activation.
/// Returns false if too many threads are blocked for that.
pub(crate) fn look_after_local_tasks() -> bool {
    let has_room = context::WorkerContext::with_own_group(|group| {
        group.use_all_levels();
        group.threads.blocked() < group.options.max_blocked_waits.div_ceil(2)
    });
    has_room != Some(false)
}

impl Scheduler for PoolScheduler {
    #[inline]
    fn link(&self) -> Link<'_> {
        self.owner.port.link()
    }
}

impl fmt::Debug for PoolScheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PoolScheduler");
        fields.field("participants", &self.participants()).finish_non_exhaustive()
    }
}
