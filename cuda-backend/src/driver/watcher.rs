//! The thread that wakes whoever waits for a fence.
//!
//! The driver's callback only unparks it. That callback never comes after a fault, so the thread
//! also looks at every tick while anything is watched.

use super::Fence;
use crate::lock;
use cudarc::driver::result;
use epochal::OutsideWake;
use epochal::backend::Watcher;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Waker;
use std::time::Duration;
use std::{mem, ptr};

const TICK: Duration = Duration::from_millis(1);

/// A timeline's address, a fence's number, and a ticket. So each timeline's oldest fence comes first.
type Key = (usize, u64, u64);

/// Wakers are woken and dropped outside this lock.
static WATCHED: Mutex<BTreeMap<Key, (Fence, Waker, OutsideWake)>> = Mutex::new(BTreeMap::new());

static WATCHER: Watcher = Watcher::new("epochal-cuda-watcher", look);

/// A place in the watcher's list, which is given up when this is dropped.
pub(super) struct Watch<'a>(&'a Fence, Key);

impl<'a> Watch<'a> {
    fn new(fence: &'a Fence) -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        Self(
            fence,
            (ptr::from_ref(fence.timeline()).addr(), fence.number(), TICKETS.fetch_add(1, SeqCst)),
        )
    }

    /// If the callback cannot be enqueued, the tick does its job.
    pub(super) fn with_callback(fence: &'a Fence) -> Self {
        extern "C" fn callback(_: *mut c_void) {
            WATCHER.rouse();
        }
        let (shadow, context) = (&fence.timeline().shadow, fence.timeline().context);
        // SAFETY: the stream is never destroyed, and the callback makes no CUDA call.
        let enqueue = || unsafe {
            result::stream::launch_host_function(shadow.cu_stream(), callback, ptr::null_mut())
        };
        let _ = fence
            .hold_up(context, shadow)
            .and_then(|()| context.call("enqueue a callback", enqueue));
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
        WATCHER.rouse();
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let removed = lock(&WATCHED).remove(&self.1);
        drop(removed);
    }
}

fn look() -> Option<Duration> {
    let mut from = Key::default();
    while let Some((key, fence)) = first_from(from) {
        if matches!(fence.has_passed(), Ok(false)) {
            from = (key.0 + 1, 0, 0);
            continue;
        }
        let entry = lock(&WATCHED).remove(&key);
        if let Some((_, waker, _announced)) = entry {
            waker.wake();
        }
    }
    first_from(Key::default()).map(|_| TICK)
}

fn first_from(start: Key) -> Option<(Key, Fence)> {
    lock(&WATCHED).range(start..).next().map(|(key, (fence, ..))| (*key, fence.clone()))
}
