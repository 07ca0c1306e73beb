//! Tasks whose futures are not `Send`.
//!
//! Such a future never leaves its thread's table. The task is a stand-in that holds its key, on a
//! scheduler that only this thread's waits run. So wherever the task is freed, the future is not
//! touched there.
#![forbid(unsafe_code)]

pub(crate) mod table;

use crate::backend::{Device, Domain};
use crate::{DebugScheduler, JoinHandle, Route, Scheduler, ScopedScheduler};
use crate::{Error, ErrorKind, FailureHook, Task};
use std::cell::Cell;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;
use table::Key;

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
    // The table is made before the scheduler, and so is destroyed after it.
    let key = Some(Key::new(None, Box::pin(future)));
    let home = LOCAL.with(|local| local.scheduler.route());
    TASKS.set(TASKS.get() + 1);
    home.edit_interest(|interest| *interest = parent.interest());
    let stand_in = StandIn { key, thread: thread::current().id(), parent };
    home.schedule(Task::new(stand_in).in_domain(Domain::Local))
}

/// That of the scheduler under which the local task that ran last was made.
pub(crate) fn failure_hook() -> Option<FailureHook> {
    LAST_PARENT.get()?.failure_hook()
}

/// Whether this thread has futures that are not `Send`.
#[inline]
pub(crate) fn has_tasks() -> bool {
    TASKS.get() > 0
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
    static TASKS: Cell<usize> = const { Cell::new(0) };
    static LAST_PARENT: Cell<Option<Route>> = const { Cell::new(None) };
    static LOCAL: Local = Local {
        scheduler: DebugScheduler::for_local_tasks(ThisThread),
        host: Cell::new(None),
    };
}

struct Local {
    scheduler: DebugScheduler,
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
    key: Option<Key<Pin<Box<F>>>>,
    thread: ThreadId,
    parent: Route,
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
        let _current = AsChildOf::new(self.parent);
        self.key.as_ref().expect("only its drop takes the key").poll(cx)
    }
}

impl<F> Drop for StandIn<F> {
    /// On another thread the key finds nothing, and the table drops the future as its own thread exits.
    fn drop(&mut self) {
        if self.thread != thread::current().id() {
            return;
        }
        let _ = LOCAL.try_with(|local| {
            let _current = AsChildOf::new(self.parent);
            TASKS.set(TASKS.get() - 1);
            if !has_tasks() {
                local.host.take().into_iter().for_each(Waker::wake);
            }
            self.key = None;
        });
    }
}
