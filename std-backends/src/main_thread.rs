//! A scheduler that a frame loop drives.
#![forbid(unsafe_code)]

use crate::backend::{Backend, Domain, Help, Link, Port, Runnable, Wait, help_on_this_thread};
use crate::local::table::{self, Key};
use crate::{Buffers, Error, FailureHook, JoinHandle, Scheduler, Task, View};
use atomic_waker::AtomicWaker;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Instant;
use std::{fmt, mem};

/// Runs its tasks oldest first, only on the thread that made it: in that thread's ticks, and in its blocking waits.
///
/// It is not `Send`. Other threads submit to its [`route`](Scheduler::route), and its tasks share values with any other
/// scheduler's. It ignores priorities. A task that blocks runs the others on its stack, and so overruns the tick: await instead.
/// Dropping it drops the bodies of its local tasks, and cancels each task that is left, at the latest when that is ready.
///
/// ```
/// use epochal::{MainThreadScheduler, prelude::*};
/// use std::{cell::Cell, rc::Rc, time::{Duration, Instant}};
///
/// let (pool, main, screen) = (PoolScheduler::new(2)?, MainThreadScheduler::new(), Rc::new(Cell::new(0)));
/// let (mut world, shown) = (Async::new(1), screen.clone());
/// pool.submit(world.write(), |world| *world += 1);
/// let draw = main.submit_local(world.read(), move |world| shown.set(*world));
/// while !draw.is_finished() {
///     main.run_until(Instant::now() + Duration::from_millis(4));
/// }
/// assert_eq!(screen.get(), 2);
/// # Ok::<(), epochal::Error>(())
/// ```
pub struct MainThreadScheduler {
    port: Port<Queue>,
    not_send: PhantomData<*mut ()>,
}

/// Makes a [`MainThreadScheduler`] with options.
#[must_use = "a builder does nothing until build() is called"]
pub struct MainThreadBuilder(Hooks);

#[derive(Default)]
struct Hooks {
    failure: Option<FailureHook>,
    wake: Option<Box<dyn Fn() + Send + Sync>>,
}

struct Queue {
    thread: ThreadId,
    tasks: Mutex<VecDeque<Runnable>>,
    /// That of its thread's innermost wait.
    nudge: AtomicWaker,
    /// It takes local tasks only from its own methods, so that none can be rerouted here. Only its thread looks.
    is_admitting_local: AtomicBool,
    hooks: Hooks,
}

impl MainThreadBuilder {
    /// Where failures that reach nobody go. By default they are printed.
    pub fn failure_hook(self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self(Hooks { failure: Some(Arc::new(hook)), ..self.0 })
    }

    /// Called after each task is queued, on any thread, to wake an event loop that sleeps. It must not block.
    pub fn wake_hook(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Hooks { wake: Some(Box::new(hook)), ..self.0 })
    }

    /// A scheduler for the calling thread.
    pub fn build(self) -> MainThreadScheduler {
        let (thread, tasks, nudge) = (thread::current().id(), Mutex::default(), AtomicWaker::new());
        let port = Port::new(|_| Queue {
            thread,
            tasks,
            nudge,
            is_admitting_local: false.into(),
            hooks: self.0,
        });
        help_on_this_thread(port.route());
        MainThreadScheduler { port, not_send: PhantomData }
    }
}

impl MainThreadScheduler {
    /// A scheduler for the calling thread.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// For one with options.
    pub fn builder() -> MainThreadBuilder {
        MainThreadBuilder(Hooks::default())
    }

    /// Runs the oldest ready task up to its next suspension. Returns false if there was none.
    pub fn run_one(&self) -> bool {
        self.port.run_at(0)
    }

    /// Runs tasks until none is ready, or `deadline` has passed. It never sleeps, and overruns by one task at most.
    pub fn run_until(&self, deadline: Instant) {
        while Instant::now() < deadline && self.run_one() {}
    }

    /// Whether no task is ready.
    pub fn is_idle(&self) -> bool {
        self.port.tasks().is_empty()
    }

    /// Like [`submit`](Scheduler::submit), for a closure that need not be `Send`. A cancellation takes effect in a tick.
    #[track_caller]
    pub fn submit_local<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) -> R + 'static,
        R: Send + 'static,
    {
        let key = Key::new(Some(self.route()), body);
        self.schedule_local(Task::declared(buffers, move |views| key.take()(views)))
    }

    /// The same, for [`spawn`](Scheduler::spawn). One that nothing can wake stays until it is cancelled, or the scheduler is dropped.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + 'static,
    {
        let key = Key::new(Some(self.route()), Box::pin(future));
        self.schedule_local(Task::new(poll_fn(move |cx| key.poll(cx))))
    }

    #[track_caller]
    fn schedule_local<R: Send + 'static>(&self, task: Task<R>) -> JoinHandle<R> {
        self.port.is_admitting_local.store(true, Relaxed);
        let handle = self.schedule(task.in_domain(Domain::Local));
        self.port.is_admitting_local.store(false, Relaxed);
        handle
    }
}

impl Queue {
    fn tasks(&self) -> MutexGuard<'_, VecDeque<Runnable>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_here(&self) -> bool {
        thread::current().id() == self.thread
    }

    fn run_at(&self, position: usize) -> bool {
        let task = self.tasks().remove(position);
        task.map(Runnable::run).is_some()
    }
}

impl Backend for Queue {
    fn queue(&self, task: Runnable) {
        self.tasks().push_back(task);
        self.nudge.wake();
        self.hooks.wake.iter().for_each(|hook| hook());
    }

    fn accepts(&self, domain: Domain) -> bool {
        domain == Domain::Host
            || (domain == Domain::Local && self.is_here() && self.is_admitting_local.load(Relaxed))
    }

    fn parallelism(&self) -> usize {
        0
    }

    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        let mut has_run = false;
        if self.is_here() {
            self.nudge.register(&wait.nudge());
            // A scope's own tasks go first, or each of a thousand scopes would run the next inside its wait.
            let needed =
                wait.is_for_scope().then(|| self.tasks().iter().position(|task| wait.needs(task)));
            has_run = self.run_at(needed.flatten().unwrap_or(0));
        }
        Ok(if has_run { Help::Ran } else { Help::Idle })
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.hooks.failure.clone()
    }
}

impl Scheduler for MainThreadScheduler {
    fn link(&self) -> Link<'_> {
        self.port.link()
    }
}

impl Default for MainThreadScheduler {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for MainThreadScheduler {
    fn drop(&mut self) {
        Port::close(&self.port);
        let queued = mem::take(&mut *self.port.tasks());
        drop(queued);
        table::drop_all(self.route());
    }
}

impl fmt::Debug for MainThreadScheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MainThreadScheduler")
            .field("thread", &self.port.thread)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for MainThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MainThreadBuilder").finish_non_exhaustive()
    }
}
