//! The smallest scheduler: one queue, run by whoever asks.

use crate::raw::{Backend, Runnable, StaticPort, TaskStack};
use crate::sys::{Route, sync::const_fn};
use core::mem::ManuallyDrop;

/// Runs tasks oldest first, on whichever thread or core calls it.
///
/// Its queue is linked through the tasks themselves, so it takes no room and a wake cannot fail.
/// It needs an implementation of the `critical-section` crate.
pub struct Executor(StaticPort<Queue>);

pub(super) struct Queue {
    /// Newest first. Only an executor that is never dropped has tasks, so the program needs no code to cancel them.
    tasks: ManuallyDrop<TaskStack>,
    /// Those that were taken from `tasks` together, oldest first.
    round: ManuallyDrop<TaskStack>,
    on_wake: Option<fn()>,
    /// Only one context may run its tasks, so no wait does.
    is_local: bool,
}

impl Executor {
    const_fn! {
        /// An executor for [`run`](Self::run).
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            Self(StaticPort::new(Queue::new(None, false)))
        }
    }

    const_fn! {
        /// An executor that calls `on_wake` after each task that it queues, wherever that happens.
        /// The hook can signal a loop of your own around [`run_until_idle`](Self::run_until_idle),
        /// on another core or thread.
        pub fn with_wake_hook(on_wake: fn()) -> Self {
            Self(StaticPort::new(Queue::new(Some(on_wake), false)))
        }
    }

    /// The route that leads here. With `alloc` it is a `Scheduler`, and takes heap tasks too; a
    /// blocking wait there runs the queue, and spins when it is empty.
    #[inline]
    pub fn route(&'static self) -> Route {
        self.0.route()
    }

    drivers!(|executor| executor.0);
}

/// The ways to run that queue.
macro_rules! drivers {
    (|$this:ident| $queue:expr) => {
        /// Runs the oldest task up to its next suspension. Returns false if none was queued.
        pub fn run_one(&self) -> bool {
            let $this = self;
            $queue.run_one()
        }

        /// Runs tasks until none is queued or `is_time_up`, which it asks before each. So it overruns a deadline by one task at most.
        pub fn run_until(&self, mut is_time_up: impl FnMut() -> bool) {
            while !is_time_up() && self.run_one() {}
        }

        /// Runs tasks until none is queued.
        pub fn run_until_idle(&self) {
            self.run_until(|| false);
        }

        /// Whether no task is queued. Ask with this core's interrupts masked, and sleep before you unmask them.
        pub fn is_idle(&self) -> bool {
            let $this = self;
            $queue.is_empty()
        }

        /// Runs tasks for ever on a single core, and calls `sleep` whenever none is queued.
        ///
        /// The last look at the queue and `sleep` share one critical section, so an interrupt between
        /// them stays pending. `sleep` must return when one is pending, as `wfi` does on Arm and
        /// RISC-V. That section would hold up other cores, so with several use [`is_idle`](Self::is_idle) and a wake hook.
        pub fn run(&self, mut sleep: impl FnMut()) -> ! {
            loop {
                self.run_until_idle();
                critical_section::with(|_| self.is_idle().then(&mut sleep));
            }
        }
    };
}
pub(super) use drivers;

impl Queue {
    const_fn! {
        pub(super) fn new(on_wake: Option<fn()>, is_local: bool) -> Self {
            Self { tasks: ManuallyDrop::new(TaskStack::new()), round: ManuallyDrop::new(TaskStack::new()), on_wake, is_local }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.round.is_empty()
    }

    pub(super) fn run_one(&self) -> bool {
        self.next_task().map(Runnable::run).is_some()
    }

    /// The rest of its round stays where a nested wait finds it.
    fn next_task(&self) -> Option<Runnable> {
        let mut round = ManuallyDrop::new(self.round.take_all());
        if round.is_empty() {
            round = ManuallyDrop::new(self.tasks.take_all().reversed());
        }
        let task = round.next();
        if !round.is_empty() {
            self.round.push_all(ManuallyDrop::into_inner(round));
        }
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
        let task = (!self.is_local).then(|| self.next_task()).flatten();
        // The executor's own loop may have looked while we held the round, and we may now leave.
        if !self.is_local && !self.round.is_empty() {
            self.signal();
        }
        task.map_or_else(core::hint::spin_loop, Runnable::run);
        Ok(crate::raw::Help::Ran)
    }
}

impl_debug!([] Executor, |_| { .. });
