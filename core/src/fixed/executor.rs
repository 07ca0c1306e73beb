//! The smallest scheduler: one queue, run by whoever asks.

use crate::raw::{Backend, Runnable, StaticPort, TaskStack};
use crate::sys::{Route, sync::const_fn};

/// Runs tasks oldest first, on whichever thread or core calls it.
///
/// Its queue is linked through the tasks themselves, so it takes no room and a wake cannot fail.
/// It needs an implementation of the `critical-section` crate.
pub struct Executor(StaticPort<Queue>);

struct Queue {
    /// Newest first.
    tasks: TaskStack,
    /// Those that were taken from `tasks` together, oldest first.
    round: TaskStack,
    on_wake: Option<fn()>,
}

impl Executor {
    const_fn! {
        /// An executor for [`run`](Self::run).
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            Self(StaticPort::new(Queue { tasks: TaskStack::new(), round: TaskStack::new(), on_wake: None }))
        }
    }

    const_fn! {
        /// An executor that calls `on_wake` after each task that it queues, wherever that happens.
        /// The hook can signal a loop of your own around [`run_until_idle`](Self::run_until_idle),
        /// on another core or thread.
        pub fn with_wake_hook(on_wake: fn()) -> Self {
            Self(StaticPort::new(Queue { tasks: TaskStack::new(), round: TaskStack::new(), on_wake: Some(on_wake) }))
        }
    }

    /// The route that leads here. With `alloc` it is a `Scheduler`, and takes heap tasks too; a
    /// blocking wait there runs the queue, and spins when it is empty.
    #[inline]
    pub fn route(&'static self) -> Route {
        self.0.route()
    }

    /// Runs tasks until none is queued.
    pub fn run_until_idle(&self) {
        while self.0.next_task().map(Runnable::run).is_some() {}
    }

    /// Runs tasks for ever, and calls `sleep` whenever none is queued.
    ///
    /// The last look at the queue and `sleep` share one critical section, so an interrupt between
    /// them stays pending. `sleep` must return when one is pending, as `wfi` does on Arm and
    /// RISC-V. That covers wakes from this core; for others, see
    /// [`with_wake_hook`](Self::with_wake_hook).
    pub fn run(&self, mut sleep: impl FnMut()) -> ! {
        loop {
            self.run_until_idle();
            critical_section::with(|_| {
                if self.0.tasks.is_empty() && self.0.round.is_empty() {
                    sleep();
                }
            });
        }
    }
}

impl Queue {
    /// The rest of its round stays where a nested wait finds it.
    fn next_task(&self) -> Option<Runnable> {
        let mut round = self.round.take_all();
        if round.is_empty() {
            round = self.tasks.take_all().reversed();
        }
        let task = round.next();
        self.round.push_all(round);
        task
    }

    fn signal(&self) {
        if let Some(on_wake) = self.on_wake {
            on_wake();
        }
    }
}

impl Backend for Queue {
    fn queue(&self, task: Runnable) {
        self.tasks.push(task);
        self.signal();
    }

    #[cfg(feature = "std")]
    fn parallelism(&self) -> usize {
        0
    }

    /// A wait has no way to sleep here, so it spins through this.
    #[cfg(feature = "alloc")]
    fn help(&self, _: &crate::raw::wait::Wait<'_>) -> Result<crate::raw::Help, crate::sys::Error> {
        let task = self.next_task();
        // The executor's own loop may have looked while we held the round, and we may now leave.
        if !self.round.is_empty() {
            self.signal();
        }
        task.map_or_else(core::hint::spin_loop, Runnable::run);
        Ok(crate::raw::Help::Ran)
    }
}

impl_debug!([] Executor, |_| { .. });
