//! The pool's options.
#![forbid(unsafe_code)]

use super::PoolScheduler;
use super::arena::Arena;
use super::slot;
use super::window::WindowSize;
use crate::backend::Port;
use crate::{Error, ErrorKind, FailureHook};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

const MOST_PARTICIPANTS: usize = 4096;

pub(super) type ThreadHook = Arc<dyn Fn(usize) + Send + Sync>;

/// The options of a [`PoolScheduler`].
///
/// ```
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::builder().participants(4).stack_size(8 << 20).build()?;
/// assert_eq!(pool.participants(), 4);
/// # Ok::<(), epochal::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "call build() to make the scheduler"]
pub struct PoolBuilder {
    participants: Option<usize>,
    pub(super) name: String,
    pub(super) stack_size: Option<usize>,
    pub(super) on_thread_start: Option<ThreadHook>,
    pub(super) on_thread_exit: Option<ThreadHook>,
    pub(super) failure_hook: Option<FailureHook>,
    pub(super) window: WindowSize,
    pub(super) max_batch_items: Option<usize>,
    pub(super) max_blocked_waits: usize,
    pub(super) patience: Duration,
}

impl PoolBuilder {
    pub(super) fn new() -> Self {
        Self {
            participants: None,
            name: "epochal".into(),
            stack_size: None,
            on_thread_start: None,
            on_thread_exit: None,
            failure_hook: None,
            window: WindowSize::Adaptive,
            max_batch_items: None,
            max_blocked_waits: 4096,
            patience: Duration::from_millis(100),
        }
    }

    /// How many threads may run tasks or batch items at once, from 1 to 4096. The default is the
    /// number of CPUs that the affinity mask and the container's quota allow.
    pub fn participants(self, count: usize) -> Self {
        Self { participants: Some(count), ..self }
    }

    /// Names the threads `{prefix}-0`, `{prefix}-1` and so on. The default is `epochal`.
    pub fn thread_name(self, prefix: impl Into<String>) -> Self {
        Self { name: prefix.into(), ..self }
    }

    /// The size of each thread's stack. The default is the standard library's.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// Runs first on each of the pool's threads, with the number in its name. Threads that stand in
    /// for blocked tasks are numbered on from the count of participants.
    pub fn on_thread_start(self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { on_thread_start: Some(Arc::new(hook)), ..self }
    }

    /// Runs last on each of the pool's threads, with the number in its name.
    pub fn on_thread_exit(self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { on_thread_exit: Some(Arc::new(hook)), ..self }
    }

    /// Receives each failure that no value, handle or scope brought to the program. By default
    /// they are printed.
    pub fn failure_hook(self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { failure_hook: Some(Arc::new(hook)), ..self }
    }

    /// Holds a submitter back at about this many unfinished tasks, until half are done. `None`
    /// never holds it back.
    ///
    /// By default the window is 2048 tasks plus 256 for each participant, and grows up to 16 times
    /// that while coarse tasks leave workers idle. Any window gives way when nothing can run, or
    /// when the [`patience`](Self::patience) runs out.
    pub fn window(self, tasks: Option<usize>) -> Self {
        Self { window: tasks.map_or(WindowSize::Off, WindowSize::Fixed), ..self }
    }

    /// Caps how many batch items run at once, and hands their indices out one by one. Tasks are not
    /// affected. By default only the participants limit them.
    pub fn max_batch_items(self, count: usize) -> Self {
        Self { max_batch_items: Some(count), ..self }
    }

    /// How many of the pool's threads may be blocked in waits at once. One more wait fails with
    /// [`WaitLimit`](ErrorKind::WaitLimit). The default is 4096.
    pub fn max_blocked_waits(self, count: usize) -> Self {
        Self { max_blocked_waits: count, ..self }
    }

    /// How long a thread waits for a slot or for the window while nothing completes. Then it goes
    /// on regardless, since it may hold a lock that the running tasks want. The default is 100 ms.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Makes the pool, and starts a thread for each participant.
    ///
    /// # Errors
    /// [`Setup`](ErrorKind::Setup) if an option is out of range, or a thread cannot be started.
    #[track_caller]
    pub fn build(self) -> Result<PoolScheduler, Error> {
        let location = Location::caller();
        let refuse = |why: String| Error::new(ErrorKind::Setup, location, why);
        let count = self.checked_participants().map_err(refuse)?;
        let (slots, permits): (Vec<_>, Vec<_>) = (0..count).map(slot::new).unzip();
        let pool = PoolScheduler(Port::new(|route| Arena::new(route, self, slots.into())));
        pool.0.crew.arena.get_or_init(|| Arc::downgrade(&pool.0));
        for mut permit in permits {
            let attendant = pool.0.start_thread().map_err(|error| {
                refuse(format!("PoolScheduler cannot start thread {}: {error}", permit.index))
            })?;
            permit.attendant = Some(attendant);
            pool.0.free_slot(permit, false);
        }
        Ok(pool)
    }

    fn checked_participants(&self) -> Result<usize, String> {
        let available = || std::thread::available_parallelism().map_or(1, usize::from);
        match self.participants.unwrap_or_else(|| available().min(MOST_PARTICIPANTS)) {
            _ if self.name.contains('\0') => Err("a thread name cannot hold a NUL byte".into()),
            _ if self.max_batch_items == Some(0) => Err("max_batch_items cannot be 0".into()),
            _ if matches!(self.window, WindowSize::Fixed(0)) => {
                Err("the window cannot be 0 tasks; None switches it off".into())
            }
            count @ 1..=MOST_PARTICIPANTS => Ok(count),
            count => Err(format!("a pool has 1 to {MOST_PARTICIPANTS} participants, not {count}")),
        }
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PoolBuilder");
        fields.field("participants", &self.participants).field("window", &self.window);
        fields.finish_non_exhaustive()
    }
}
