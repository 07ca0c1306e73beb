//! The thread that wakes whoever waits for a fence.
//!
//! The driver's callback only unparks it. That callback never comes after a fault, so the thread
//! also looks at every tick while anything is watched.

use super::Fence;
use crate::lock;
use cudarc::driver::result;
use epochal::backend::{Backend, Blocking, Port, Runnable};
use epochal::{OutsideWake, Scheduler};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::Duration;
use std::{mem, ptr};

const TICK: Duration = Duration::from_millis(1);

/// A lane's address, a fence's number, and a ticket. So each lane's oldest fence comes first.
type Key = (usize, u64, u64);

/// Wakers are woken and dropped outside this lock.
static WATCHED: Mutex<BTreeMap<Key, (Fence, Waker, OutsideWake)>> = Mutex::new(BTreeMap::new());

/// The thread that has the job now.
static WATCHER: Mutex<Option<Thread>> = Mutex::new(None);

/// A wake can cancel a task, whose destructors may then wait for a device on the watcher's thread.
/// That thread works inside this backend, which hears of such a wait and appoints another.
struct Relief;

static RELIEF: LazyLock<Port<Relief>> = LazyLock::new(|| Port::new(|_| Relief));

impl Backend for Relief {
    fn queue(&self, task: Runnable) {
        drop(task);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), epochal::Error> {
        if is_watcher() {
            lock(&WATCHER).take();
            rouse();
        }
        wait.block()
    }

    /// What it watches is announced.
    fn idle_mark(&self) -> Option<u64> {
        Some(0)
    }
}

fn is_watcher() -> bool {
    lock(&WATCHER).as_ref().is_some_and(|watcher| watcher.id() == thread::current().id())
}

fn rouse() {
    let start = || {
        let builder = thread::Builder::new().name("epochal-cuda-watcher".into());
        let handle = builder.spawn(|| RELIEF.block_on(async { watch() }));
        handle.expect("the thread that watches CUDA devices cannot start").thread().clone()
    };
    lock(&WATCHER).get_or_insert_with(start).unpark();
}

/// A place in the watcher's list, which is given up when this is dropped.
pub(super) struct Watch<'a>(&'a Fence, Key);

impl<'a> Watch<'a> {
    fn new(fence: &'a Fence) -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        Self(
            fence,
            (ptr::from_ref(fence.lane()).addr(), fence.number(), TICKETS.fetch_add(1, SeqCst)),
        )
    }

    /// If the callback cannot be enqueued, the tick does its job.
    pub(super) fn with_callback(fence: &'a Fence) -> Self {
        extern "C" fn callback(_: *mut c_void) {
            lock(&WATCHER).iter().for_each(Thread::unpark);
        }
        let (shadow, context) = (&fence.lane().shadow, fence.lane().context);
        // SAFETY: the stream is never destroyed, and the callback makes no CUDA call.
        let enqueue = || unsafe {
            result::stream::launch_host_function(shadow.cu_stream(), callback, ptr::null_mut())
        };
        let _ = fence.hold_up(shadow).and_then(|()| context.call("enqueue a callback", enqueue));
        Self::new(fence)
    }

    /// For a waker that is in no hurry.
    pub(super) fn detached(fence: &'a Fence, waker: Waker) {
        mem::ManuallyDrop::new(Self::new(fence)).wake(waker);
    }

    /// Has `waker` woken once the fence has passed or its device has faulted.
    pub(super) fn wake(&self, waker: Waker) {
        let entry = (self.0.clone(), waker, OutsideWake::announce());
        let replaced = lock(&WATCHED).insert(self.1, entry);
        drop(replaced);
        // It may be asleep with no tick, or the callback may have come already.
        rouse();
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let removed = lock(&WATCHED).remove(&self.1);
        drop(removed);
    }
}

fn watch() {
    loop {
        let mut from = Key::default();
        while let Some((key, fence)) = first_from(from) {
            if matches!(fence.has_passed(), Ok(false)) {
                from = (key.0 + 1, 0, 0);
                continue;
            }
            let entry = lock(&WATCHED).remove(&key);
            if let Some((_, waker, _announced)) = entry {
                // The panic hook has printed it, and its payload's destructor might panic too.
                mem::forget(panic::catch_unwind(AssertUnwindSafe(|| waker.wake())));
            }
        }
        match first_from(Key::default()) {
            _ if !is_watcher() => return,
            Some(_) => thread::park_timeout(TICK),
            None => thread::park(),
        }
    }
}

fn first_from(start: Key) -> Option<(Key, Fence)> {
    lock(&WATCHED).range(start..).next().map(|(key, (fence, ..))| (*key, fence.clone()))
}
