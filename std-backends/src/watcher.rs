//! A thread that wakes tasks for something outside every scheduler, such as a clock or a device.
#![forbid(unsafe_code)]

use crate::backend::{Backend, Blocking, Port, Runnable};
use crate::process::{self, Origin};
use crate::sync::{fatal, ignore_panic, lock_std};
use crate::{Error, Scheduler};
use std::sync::{Condvar, Mutex, MutexGuard, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

/// How long a thread with nothing to watch stays for more.
const LINGER: Duration = Duration::from_secs(1);
/// How long `dismiss` waits for a look, which may be in a destructor that wants the caller's lock.
const PATIENCE: Duration = Duration::from_millis(100);

/// Those that have ever had a thread.
static ALL: Mutex<Vec<&'static Watcher>> = Mutex::new(Vec::new());

/// A thread, started on first use, that looks for outside events and wakes whoever awaits them.
///
/// A wake can cancel a task, whose destructors may then wait for another such event. So if the thread
/// blocks in one of Epochal's waits, a new one takes over, as it does in the child of a `fork`.
///
/// With nothing to watch, the thread ends after a second, or as soon as a pool or a debug scheduler is
/// dropped. It takes no signals, and is not pinned.
pub struct Watcher {
    name: &'static str,
    look: fn() -> Option<Duration>,
    state: Mutex<State>,
    answered: Condvar,
    listed: Once,
}

struct State {
    thread: Option<(JoinHandle<()>, Origin)>,
    /// Whether that thread has made its last look, and is only left to be joined.
    has_left: bool,
    /// Since the latest look began.
    is_roused: bool,
    /// The thread is to leave if its next look finds nothing to watch, and to clear this either way.
    is_dismissed: bool,
}

impl State {
    fn active(&mut self) -> Option<&thread::Thread> {
        // Joining or detaching a thread of the parent process would be undefined.
        mem::forget(self.thread.take_if(|(_, origin)| !origin.is_here()));
        self.thread.as_ref().filter(|_| !self.has_left).map(|(handle, _)| handle.thread())
    }

    fn is_this_thread(&mut self) -> bool {
        self.active().is_some_and(|thread| thread.id() == thread::current().id())
    }
}

impl Watcher {
    /// `look` wakes what is due, with no lock held, and returns how long to sleep at most, or `None` if
    /// there is nothing to watch. It is called again after a panic, and can be running on two threads at
    /// once.
    pub const fn new(name: &'static str, look: fn() -> Option<Duration>) -> Self {
        let state = State { thread: None, has_left: false, is_roused: false, is_dismissed: false };
        Self { name, look, state: Mutex::new(state), answered: Condvar::new(), listed: Once::new() }
    }

    /// Has it look again. The process aborts if the thread cannot be started.
    pub fn rouse(&'static self) {
        self.try_rouse()
            .unwrap_or_else(|error| fatal(format_args!("{} cannot start: {error}", self.name)));
    }

    pub(crate) fn try_rouse(&'static self) -> io::Result<()> {
        self.listed.call_once(|| lock_std(&ALL).push(self));
        let mut state = self.state();
        state.is_roused = true;
        match state.active() {
            Some(thread) => thread.unpark(),
            None => (state.thread, state.has_left) = (Some((self.start()?, Origin::here())), false),
        }
        Ok(())
    }

    /// Ends the threads that have nothing to watch, so that none outlasts the last scheduler.
    pub(crate) fn dismiss_all() {
        let all = lock_std(&ALL).clone();
        all.into_iter().for_each(Self::dismiss);
    }

    fn dismiss(&self) {
        let mut state = self.state();
        if state.thread.as_ref().is_some_and(|it| it.0.thread().id() == thread::current().id()) {
            return;
        }
        if let Some(thread) = state.active() {
            thread.unpark();
            state.is_dismissed = true;
            let answer = self.answered.wait_timeout_while(state, PATIENCE, |it| it.is_dismissed);
            state = answer.unwrap_or_else(|poisoned| poisoned.into_inner()).0;
        }
        let has_left = state.has_left;
        let left = state.thread.take_if(|_| has_left);
        drop(state);
        left.into_iter().for_each(|(handle, _)| _ = handle.join());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock_std(&self.state)
    }

    fn start(&'static self) -> io::Result<JoinHandle<()>> {
        let watch = move || Port::new(|_| Relief(self)).block_on(async { self.watch() });
        process::start_helper(self.name, watch)
    }

    fn watch(&self) {
        let mut idle_since = None;
        loop {
            let mut state = self.state();
            idle_since.take_if(|_| state.is_roused);
            state.is_roused = false;
            let was_dismissed = state.is_dismissed;
            drop(state);
            let mut nap = Some(Duration::ZERO);
            ignore_panic(|| nap = (self.look)());

            let mut state = self.state();
            if !state.is_this_thread() {
                return;
            }
            idle_since = nap.is_none().then(|| idle_since.unwrap_or_else(Instant::now));
            let is_unneeded = idle_since.is_some_and(|it| was_dismissed || it.elapsed() >= LINGER);
            state.has_left = is_unneeded && !state.is_roused;
            if was_dismissed || state.has_left {
                state.is_dismissed = false;
                self.answered.notify_all();
            }
            if state.has_left {
                return;
            }
            // A wait in `look` may have used up an unpark.
            let is_due = state.is_roused || state.is_dismissed;
            drop(state);
            // Linux would round even zero up to its timer slack, 50 µs by default.
            if !is_due && nap != Some(Duration::ZERO) {
                thread::park_timeout(nap.unwrap_or(LINGER));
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
        if self.0.state().is_this_thread() {
            self.0.state().thread = None;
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
