//! Tasks whose futures are not `Send`.
//!
//! Such a future never leaves its thread's table. The task is a stand-in that holds its key, on a
//! scheduler that only this thread's waits run. So wherever the task is freed, the future is not
//! touched there.
#![forbid(unsafe_code)]

use crate::backend::Device;
use crate::backend::Domain;
use crate::{DebugScheduler, JoinHandle, Route, Scheduler, ScopedScheduler};
use crate::{Error, ErrorKind, FailureHook, Task};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

/// Admits a future that need not be `Send`. It is polled and dropped only on this thread, and
/// cannot [`migrate`](crate::migrate). What it spawns goes to the scheduler that is current now.
///
/// It runs whenever this thread is in a wait such as `block_on` or `get_wait`, and a cancellation takes
/// effect only then. If the thread exits first, the task is cancelled.
///
/// A worker of Epochal's that has made such tasks hands its slot to another thread and stays with
/// them. That counts as a blocked wait: once half of `max_blocked_waits` are in use, the task fails
/// with [`WaitLimit`](ErrorKind::WaitLimit).
///
/// ```
/// use epochal::prelude::*;
/// use std::rc::Rc;
///
/// let pool = PoolScheduler::new(2)?;
/// let shared = Rc::new(20);
/// let sum = pool.block_on(async {
///     epochal::spawn_local(async move { epochal::spawn(async { 1 }).await.unwrap() + *shared }).await
/// });
/// assert_eq!(sum?, 21);
/// # Ok::<(), epochal::Error>(())
/// ```
///
/// # Panics
/// If it is called while this thread's thread-locals are being destroyed.
#[track_caller]
pub fn spawn_local<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + 'static,
{
    let parent = crate::current_scheduler();
    if !has_tasks() && !crate::pool::look_after_local_tasks() {
        let why = "spawn_local keeps its worker's thread, and half of max_blocked_waits are in use";
        let refusal = Error::new(ErrorKind::WaitLimit, Location::caller(), why);
        return parent.try_submit((), |()| Err(refusal.into()));
    }
    let (key, home) = LOCAL.with(|local| {
        let key = local.keys.replace(local.keys.get() + 1);
        local.futures.borrow_mut().insert(key, Some(Box::new(Box::pin(future))));
        (key, local.scheduler.route())
    });
    HAS_TASKS.set(true);
    home.edit_interest(|interest| *interest = parent.interest());
    let stand_in =
        StandIn::<F> { key, thread: thread::current().id(), parent, future: PhantomData };
    home.schedule(Task::new(stand_in).in_domain(Domain::Local))
}

/// That of the scheduler under which the local task that ran last was made.
pub(crate) fn failure_hook() -> Option<FailureHook> {
    LAST_PARENT.get()?.failure_hook()
}

/// Whether this thread has futures that are not `Send`.
#[inline]
pub(crate) fn has_tasks() -> bool {
    HAS_TASKS.get()
}

/// Runs this thread's tasks until none is left.
pub(crate) fn finish_tasks() {
    let none_left = poll_fn(|cx| {
        LOCAL.with(|local| local.host.set(Some(cx.waker().clone())));
        if has_tasks() { Poll::Pending } else { Poll::Ready(()) }
    });
    // Another scheduler that this thread has given work to may refuse the wait.
    let _ = LOCAL.with(|local| local.scheduler.block_on_timeout(Duration::MAX, none_left));
}

thread_local! {
    static HAS_TASKS: Cell<bool> = const { Cell::new(false) };
    static LAST_PARENT: Cell<Option<Route>> = const { Cell::new(None) };
    static LOCAL: Local = Local {
        scheduler: DebugScheduler::for_local_tasks(ThisThread),
        keys: Cell::new(0),
        futures: RefCell::default(),
        host: Cell::new(None),
    };
}

struct Local {
    scheduler: DebugScheduler,
    keys: Cell<u64>,
    /// Each is a `Pin<Box<F>>`, or `None` while it is being polled.
    futures: RefCell<BTreeMap<u64, Option<Box<dyn Any>>>>,
    /// Woken when the last has gone.
    host: Cell<Option<Waker>>,
}

struct ThisThread;

impl Device for ThisThread {
    fn accepts(&self, domain: Domain) -> bool {
        domain == Domain::Local
    }

    fn enter(&self, work: Box<dyn FnOnce() + '_>) {
        work();
    }
}

struct StandIn<F> {
    key: u64,
    thread: ThreadId,
    parent: Route,
    future: PhantomData<fn() -> F>,
}

/// Makes a local task's scheduler the current one, while its own code runs.
struct AsChildOf(Route, #[expect(dead_code, reason = "it ends when dropped")] ScopedScheduler);

impl AsChildOf {
    fn new(parent: Route) -> Self {
        Self(parent, ScopedScheduler::new(&parent))
    }
}

impl Drop for AsChildOf {
    fn drop(&mut self) {
        LAST_PARENT.set(Some(self.0));
    }
}

impl<F: Future + 'static> Future for StandIn<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        assert!(self.thread == thread::current().id(), "a local task was run on another thread");
        let exchange = |future| {
            LOCAL.with(|local| local.futures.borrow_mut().insert(self.key, future).flatten())
        };
        let _current = AsChildOf::new(self.parent);
        let mut future = exchange(None).expect("its entry lasts as long as the task");
        let pinned = future.downcast_mut::<Pin<Box<F>>>().expect("it was made from an F");
        let output = pinned.as_mut().poll(cx);
        if output.is_pending() {
            exchange(Some(future));
        }
        output
    }
}

impl<F> Drop for StandIn<F> {
    /// On another thread, or once its own is exiting, the table drops the future instead.
    fn drop(&mut self) {
        if self.thread != thread::current().id() {
            return;
        }
        let _ = LOCAL.try_with(|local| {
            let _current = AsChildOf::new(self.parent);
            let _future = local.futures.borrow_mut().remove(&self.key);
            if local.futures.borrow().is_empty() {
                HAS_TASKS.set(false);
                local.host.take().into_iter().for_each(Waker::wake);
            }
        });
    }
}
