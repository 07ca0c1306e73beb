//! A thread that wakes tasks for something outside every scheduler, such as a clock or a device.
#![forbid(unsafe_code)]

use crate::backend::{Backend, Blocking, Port, Runnable};
use crate::pool::Origin;
use crate::sync::lock_std;
use crate::{Error, Scheduler};
use std::fmt;
use std::panic;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

/// A thread, started on first use, that looks for outside events and wakes whoever awaits them.
///
/// A wake can cancel a task, whose destructors may then wait for another such event. So if the thread
/// blocks in one of Epochal's waits, a new one takes over, as it does in the child of a `fork`.
pub struct Watcher {
    name: &'static str,
    look: fn() -> Option<Duration>,
    thread: Mutex<Option<(Thread, Origin)>>,
}

impl Watcher {
    /// `look` wakes what is due, with no lock held, and returns how long to sleep at most. It is
    /// called again after a panic, and can be running on two threads at once.
    pub const fn new(name: &'static str, look: fn() -> Option<Duration>) -> Self {
        Self { name, look, thread: Mutex::new(None) }
    }

    /// Has it look again. The process aborts if the thread cannot be started.
    pub fn rouse(&'static self) {
        let mut thread = self.thread();
        thread.take_if(|(_, origin)| !origin.is_here());
        thread.get_or_insert_with(|| (self.start(), Origin::here())).0.unpark();
    }

    fn thread(&self) -> MutexGuard<'_, Option<(Thread, Origin)>> {
        lock_std(&self.thread)
    }

    fn is_this_thread(&self) -> bool {
        self.thread().as_ref().is_some_and(|(thread, _)| thread.id() == thread::current().id())
    }

    fn start(&'static self) -> Thread {
        let watch = move || Port::new(|_| Relief(self)).block_on(async { self.watch() });
        match thread::Builder::new().name(self.name.into()).spawn(watch) {
            Ok(handle) => handle.thread().clone(),
            Err(error) => crate::sync::fatal(format_args!("{} cannot start: {error}", self.name)),
        }
    }

    fn watch(&self) {
        loop {
            match panic::catch_unwind(self.look) {
                _ if !self.is_this_thread() => return,
                // Linux would round even this up to its timer slack, 50 µs by default.
                Ok(Some(Duration::ZERO)) => {}
                Ok(Some(nap)) => thread::park_timeout(nap),
                Ok(None) => thread::park(),
                // The panic hook has printed it, and its destructor might panic too.
                Err(payload) => std::mem::forget(payload),
            }
        }
    }
}

/// The thread works inside this backend, which is how it hears of a wait.
struct Relief(&'static Watcher);

impl Backend for Relief {
    fn queue(&self, task: Runnable) {
        drop(task);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        if self.0.is_this_thread() {
            self.0.thread().take();
            self.0.rouse();
        }
        wait.block()
    }

    /// What it watches for is announced with an `OutsideWake`.
    fn idle_mark(&self) -> Option<u64> {
        Some(0)
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watcher").field(&self.name).finish()
    }
}
