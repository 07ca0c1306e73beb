//! The global scheduler: one that the program set, or else a debug scheduler for each thread.
#![forbid(unsafe_code)]

use crate::process;
use crate::sync::lock_std;
use crate::{DebugScheduler, Route, Scheduler};
use epochal_core::backend::set_global_route;
use std::io::{self, Write};
use std::sync::{Mutex, Once};
use std::time::Duration;

static OWNED: Mutex<Option<Box<dyn Send>>> = Mutex::new(None);

thread_local! {
    static DEFAULT: DebugScheduler = DebugScheduler::thread_default();
}

/// Makes `scheduler` the one that free functions such as [`submit`](crate::submit) use, on every
/// thread, wherever no task or [`ScopedScheduler`](crate::ScopedScheduler) gives another.
///
/// It is kept until it is replaced or reset, or on Unix the process exits, and then dropped. To keep
/// using it yourself, pass an `Arc` of it, or its [`route`](Scheduler::route).
pub fn set_global_scheduler(scheduler: impl Scheduler + Send + 'static) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| process::at_exit(drop_at_exit));
    replace(Some(scheduler.route()), Some(Box::new(scheduler)));
}

/// Goes back to the default: a [`DebugScheduler`] for each thread, which runs when that thread
/// waits, and cancels what is left when it exits.
pub fn reset_global_scheduler() {
    replace(None, None);
}

/// The scheduler that was set, or else this thread's default one.
///
/// # Panics
/// If none is set, and a thread-local destructor calls it after the default one has gone.
pub fn global_scheduler() -> Route {
    Route::global().unwrap_or_else(|| DEFAULT.with(Scheduler::route))
}

/// Reports the tasks that are left, as dropping any scheduler does. A running one does not hold the exit
/// up. The route stays, so that other threads' tasks are cancelled and not stranded.
extern "C" fn drop_at_exit() {
    // A task that exits gives up on the others, and the application may be waiting for them.
    if crate::backend::current_domain().is_some() {
        return;
    }
    let Some(scheduler) = OWNED.try_lock().ok().and_then(|mut owned| owned.take()) else { return };
    if !process::finish_within(Duration::from_millis(100), || drop(scheduler)) {
        let _ = writeln!(
            io::stderr(),
            "epochal: the process is exiting while a task of the global scheduler runs; wait for a \
             task before its scheduler shuts down"
        );
    }
}

fn replace(route: Option<Route>, scheduler: Option<Box<dyn Send>>) {
    let mut owned = lock_std(&OWNED);
    set_global_route(route);
    let previous = std::mem::replace(&mut *owned, scheduler);
    // Dropping a scheduler runs the destructors of its tasks.
    drop(owned);
    drop(previous);
}
