//! What the tests share: the scheduler under test, deadlines, events and counted drops.

use epochal::backend::Link;
use epochal::prelude::*;
use epochal::{Error, FailureHook, JoinHandle, WriteBuffer};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

/// Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(300);

/// `Scheduler` has generic methods, so it cannot be a trait object itself.
pub trait AnyScheduler: Send + Sync {
    fn any_link(&self) -> Link<'_>;
}

impl<S: Scheduler + Send + Sync> AnyScheduler for S {
    fn any_link(&self) -> Link<'_> {
        self.link()
    }
}

pub fn erase<S: AnyScheduler + 'static>(
    make: impl FnOnce(FailureHook) -> S,
    hook: FailureHook,
) -> Box<dyn AnyScheduler> {
    Box::new(make(hook))
}

/// The scheduler under test, and what reached its failure hook.
pub struct Subject {
    scheduler: Box<dyn AnyScheduler>,
    make: fn(FailureHook) -> Box<dyn AnyScheduler>,
    unhandled: Log<Error>,
    /// How many tasks in a row must fit a stack of 128 KiB. A frame for each of far fewer would not.
    pub depth: usize,
    has_threads: bool,
}

impl Subject {
    pub fn new(make: fn(FailureHook) -> Box<dyn AnyScheduler>) -> Self {
        let unhandled = Log::new();
        let log = unhandled.clone();
        let scheduler = make(Arc::new(move |error| log.push(error.clone())));
        Self { scheduler, make, unhandled, depth: depth(), has_threads: true }
    }

    /// A new scheduler of the same kind.
    pub fn another(&self) -> Self {
        Self::new(self.make).with_depth(self.depth)
    }

    pub fn with_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Where tasks are so slow that chains are shortened, the longest cases divide their seeds and rounds by this.
    pub fn fewer(&self) -> usize {
        if self.depth < 100_000 { 3 } else { 1 }
    }

    pub fn no_threads(self) -> Self {
        Self { has_threads: false, ..self }
    }

    /// Runs everything, and takes the failures that reached the hook.
    pub fn unhandled(&self) -> Vec<Error> {
        self.run_all();
        self.unhandled.take()
    }
}

impl Scheduler for Subject {
    fn link(&self) -> Link<'_> {
        self.scheduler.any_link()
    }
}

/// The cases that wait on another thread than the scheduler's maker, or that block a thousand tasks at once.
const NEED_THREADS: &[&str] = &[
    "a_chain_completes",
    "a_chain_fails",
    "a_nest_completes",
    "a_nest_fails",
    "a_nest_is_cancelled",
    "a_value_that_is_delegated_again_and_again_comes_back_or_fails",
    "an_event_during_registration_reaches_the_newest_waker",
    "many_tasks_can_each_open_a_scope",
    "results_that_own_each_others_handles_are_dropped_by_the_end_of_their_scope",
    "when_any_waits_for_a_loser_that_is_running",
];

pub fn run_case(make: fn() -> Subject, name: &'static str, case: fn(&Subject)) {
    within_deadline(move || {
        let subject = make();
        if !subject.has_threads && NEED_THREADS.contains(&name) {
            return println!("skipped: it needs a backend with threads");
        }
        case(&subject);
        let unhandled = subject.unhandled();
        assert!(unhandled.is_empty(), "failures reached the hook: {unhandled:?}");
    });
}

pub(crate) fn deadline() -> Duration {
    std::env::var("EPOCHAL_TEST_SECONDS").map_or(DEADLINE, |text| {
        Duration::from_secs(text.parse().expect("EPOCHAL_TEST_SECONDS must be a whole number"))
    })
}

/// Runs `test` on a thread of its own, and fails instead of hanging.
pub fn within_deadline(test: impl FnOnce() + Send + 'static) {
    let deadline = deadline();
    let (ended, end) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _ended = ended;
        test();
    });
    let hung = end.recv_timeout(deadline) == Err(mpsc::RecvTimeoutError::Timeout);
    assert!(!hung, "the test has not ended after {deadline:?}; EPOCHAL_TEST_SECONDS sets that");
    thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
}

/// Defines tests that fail on a deadline instead of hanging.
#[doc(hidden)]
#[macro_export]
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {
        $(#[test] fn $name() { $crate::support::within_deadline(|| $body) })*
    };
}

/// For states of a scheduler that announce themselves to nobody.
pub fn until(condition: impl Fn() -> bool) {
    for tries in (0..).take_while(|_| !condition()) {
        // A long wait leaves its core to the other tests.
        if tries < 1000 { thread::yield_now() } else { thread::sleep(Duration::from_micros(200)) }
    }
}

/// Panics without the panic hook's message.
pub fn quiet_panic(text: &str) -> ! {
    panic::resume_unwind(Box::new(text.to_owned()))
}

/// The text of the panic that `f` must end with.
#[track_caller]
pub fn panic_text<R>(f: impl FnOnce() -> R) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(f)).err().expect("it should have panicked");
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.or_else(|| payload.downcast_ref::<String>().cloned()).expect("the payload is text")
}

/// A value whose reads wait until the returned write is skipped.
pub fn gate() -> (Async<()>, WriteBuffer<()>) {
    let mut gate = Async::new(());
    let key = gate.write();
    (gate, key)
}

#[track_caller]
pub fn join<T>(scheduler: &impl Scheduler, handle: JoinHandle<T>) -> T {
    scheduler.block_on(handle).unwrap()
}

/// A list that many tasks append to.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A count that a thread can wait on without the scheduler's knowledge, and so keep its slot.
#[derive(Clone, Default)]
pub struct Count(Arc<(Mutex<usize>, Condvar)>);

impl Count {
    pub fn bump(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn get(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    #[track_caller]
    pub fn await_reaching(&self, target: usize) {
        let count = self.0.0.lock().unwrap();
        let count =
            self.0.1.wait_timeout_while(count, DEADLINE, |count| *count < target).unwrap().0;
        assert!(*count >= target, "the count stayed at {count}, short of {target}");
    }
}

/// Counts how many of its tokens have been dropped.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

pub struct Token(Drops);

impl Drops {
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}

pub struct OnDrop<F: FnOnce()>(Option<F>);

pub fn on_drop<F: FnOnce()>(f: F) -> OnDrop<F> {
    OnDrop(Some(f))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().expect("it is dropped once")();
    }
}

/// The most threads that were inside at once.
#[derive(Default)]
pub struct Peak {
    now: AtomicUsize,
    most: AtomicUsize,
}

impl Peak {
    pub fn enter(&self) {
        self.most.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    pub fn leave(&self) {
        self.now.fetch_sub(1, SeqCst);
    }

    /// Stays inside long enough for others to be seen there.
    pub fn visit(&self) {
        self.enter();
        thread::yield_now();
        self.leave();
    }

    pub fn most(&self) -> usize {
        self.most.load(SeqCst)
    }
}

/// Like `mem::forget`, but `value` stays reachable, so that a leak checker has nothing to report.
pub fn keep_for_ever<T>(value: T) {
    static KEPT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    KEPT.lock().unwrap().push(Box::into_raw(Box::new(value)).expose_provenance());
}

/// Reports a deadlock at once, and ignores the failures that follow.
pub fn impatient() -> DebugScheduler {
    DebugScheduler::builder().grace(Duration::from_millis(2)).failure_hook(|_| ()).build()
}

fn depth() -> usize {
    let usual = if cfg!(epochal_sanitizer) { 10_000 } else { 100_000 };
    std::env::var("EPOCHAL_TEST_DEPTH")
        .map_or(usual, |text| text.parse().expect("EPOCHAL_TEST_DEPTH is a number"))
}
