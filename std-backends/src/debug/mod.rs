//! The scheduler that runs tasks one at a time, in a repeatable order.
#![forbid(unsafe_code)]

mod admitted;
mod order;
mod queue;
mod rounds;
mod undriven;

pub use order::Order;

use crate::backend::Device;
use crate::backend::{Link, Port, Watcher};
use crate::sync::thread::{self, ThreadId};
use crate::{Counters, Error, FailureHook, Scheduler};
use rounds::Rounds;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Runs tasks one at a time, in a repeatable [`Order`], on the thread that waits for them.
///
/// Nothing runs until a thread calls [`run`](Self::run) or [`run_all`](Scheduler::run_all), or
/// waits. A wait that can never end panics with a report of the cause. Dropping the scheduler
/// cancels the tasks that are left.
///
/// ```
/// use epochal::prelude::*;
///
/// let debug = DebugScheduler::with_order(Order::Random { seed: 7 });
/// let mut value = Async::new(1);
/// debug.submit(value.write(), |value| *value += 1);
/// debug.submit(value.write(), |value| *value *= 10);
///
/// assert_eq!(debug.run(), 1); // The second task was not ready when the round began.
/// assert_eq!(*value.get_wait()?, 20);
/// # Ok::<(), epochal::Error>(())
/// ```
pub struct DebugScheduler(Port<Rounds>);

impl DebugScheduler {
    /// A scheduler with the default options, and so the [`Reverse`](Order::Reverse) order.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// A scheduler with this order.
    pub fn with_order(order: Order) -> Self {
        Self::builder().order(order).build()
    }

    /// Starts from the default options.
    pub fn builder() -> DebugBuilder {
        DebugBuilder {
            order: Order::default(),
            grace: Duration::from_millis(250),
            max_blocked_waits: 128,
            abort_on_deadlock: false,
            failure_hook: None,
            devices: Vec::new(),
            memory_budget: None,
            real_time: false,
            only_for: None,
            default_of: None,
        }
    }

    /// The one that this thread uses where no other is current.
    pub(crate) fn thread_default() -> Self {
        let default_of = Some(std::thread::current()).filter(|_| !cfg!(loom));
        let scheduler = DebugBuilder { default_of, ..Self::builder() }.build();
        undriven::watch(&scheduler.0);
        scheduler
    }

    /// For tasks that only this thread may run, and that are part of other schedulers' programs.
    pub(crate) fn for_local_tasks(device: impl Device) -> Self {
        let builder = Self::builder().order(Order::Fifo).real_time(true).device(device);
        DebugBuilder { only_for: Some(thread::current().id()), ..builder }.build()
    }

    /// Runs one round: the tasks that are ready now. Those readied meanwhile wait for the next,
    /// unless a task blocks, since its wait runs them. Returns how many this call ran itself.
    pub fn run(&self) -> usize {
        self.0.run_round()
    }

    /// What the scheduler has done so far. The counts that concern workers are zero.
    pub fn counters(&self) -> Counters {
        self.0.counters()
    }
}

impl Default for DebugScheduler {
    fn default() -> Self {
        Self::new()
    }
}

impl Scheduler for DebugScheduler {
    #[inline]
    fn link(&self) -> Link<'_> {
        self.0.link()
    }
}

impl Drop for DebugScheduler {
    fn drop(&mut self) {
        self.0.cancel_all();
        Watcher::dismiss_all();
    }
}

impl fmt::Debug for DebugScheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugScheduler").field("order", &self.0.order()).finish_non_exhaustive()
    }
}

/// The options of a [`DebugScheduler`].
#[derive(Clone)]
#[must_use = "call build() to make the scheduler"]
pub struct DebugBuilder {
    order: Order,
    grace: Duration,
    max_blocked_waits: usize,
    abort_on_deadlock: bool,
    failure_hook: Option<FailureHook>,
    devices: Vec<Arc<dyn Device>>,
    memory_budget: Option<usize>,
    real_time: bool,
    /// Only this thread's waits run the tasks, and none of them is judged.
    only_for: Option<ThreadId>,
    /// The thread whose default scheduler it is.
    default_of: Option<std::thread::Thread>,
}

impl DebugBuilder {
    /// The order within a round and a batch. The default is [`Order::Reverse`].
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// How long every scheduler in the process must stand still before a wait is reported as a
    /// deadlock. The default is 250 ms.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// How many waits may nest on one thread's stack. One more fails with
    /// [`WaitLimit`](crate::ErrorKind::WaitLimit). The default is 128.
    pub fn max_blocked_waits(self, max_blocked_waits: usize) -> Self {
        Self { max_blocked_waits, ..self }
    }

    /// Makes tasks wait that would take its [sized](crate::Async::sized) values past this many bytes. The oldest goes on
    /// regardless whenever nothing else can run or is pending outside. By default there is no limit.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Makes timers use the real clock, for a program that times out on work elsewhere.
    ///
    /// By default time is virtual. It jumps to the next timer when a wait has nothing left to run,
    /// and passes by a millisecond for every 1,000 activations or polls.
    pub fn real_time(self, real_time: bool) -> Self {
        Self { real_time, ..self }
    }

    /// Makes a deadlock print its report and abort the process, instead of panicking.
    pub fn abort_on_deadlock(self, abort_on_deadlock: bool) -> Self {
        Self { abort_on_deadlock, ..self }
    }

    /// Receives each failure that no value, handle or scope brought to the program. By default
    /// they are printed.
    pub fn failure_hook(self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { failure_hook: Some(Arc::new(hook)), ..self }
    }

    /// Lets the scheduler run the device's tasks too. Each activation is run inside the first device
    /// that accepts its domain, even if that is the host's.
    pub fn device(mut self, device: impl Device) -> Self {
        self.devices.push(Arc::new(device));
        self
    }

    /// Makes the scheduler.
    pub fn build(self) -> DebugScheduler {
        let is_local = self.only_for.is_some();
        let scheduler = DebugScheduler(Port::new(|route| Rounds::new(route, self)));
        if !is_local {
            crate::backend::keep_registry(&scheduler);
        }
        scheduler
    }
}

impl fmt::Debug for DebugBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugBuilder").field("order", &self.order).finish_non_exhaustive()
    }
}
