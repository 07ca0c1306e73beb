//! A fence: a point in a lane, which the host or another lane can wait for.

use super::watcher::Watch;
use super::{Lane, Trouble};
use crate::lock;
use cudarc::driver::{CudaStream, result, sys};
use std::future::poll_fn;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};

/// It is never destroyed, and is null only in a context that has faulted.
#[derive(Clone, Copy)]
pub(super) struct Event(sys::CUevent);

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

#[derive(Clone)]
pub(crate) struct Fence(Arc<Mark>);

struct Mark {
    lane: &'static Lane,
    number: u64,
    event: Event,
}

impl Drop for Mark {
    /// Recording the event again does not affect the waits for it that are enqueued.
    fn drop(&mut self) {
        lock(&self.lane.context.spare_events).push(self.event);
    }
}

impl Lane {
    /// A fence behind all that is enqueued. If it cannot be made, that is the device's fault.
    pub(crate) fn fence(&'static self) -> Fence {
        let spare = lock(&self.context.spare_events).pop();
        let mut event = spare.unwrap_or(Event(ptr::null_mut()));
        let mut latest = lock(&self.latest);
        *latest += 1;
        let _ = self.context.query(|| {
            if spare.is_none() {
                event.0 = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            }
            // SAFETY: both are this context's, and are never destroyed.
            unsafe { result::event::record(event.0, self.stream.cu_stream()) }
        });
        Fence(Arc::new(Mark { lane: self, number: *latest, event }))
    }
}

impl Fence {
    pub(crate) fn lane(&self) -> &'static Lane {
        self.0.lane
    }

    pub(super) fn number(&self) -> u64 {
        self.0.number
    }

    /// Whether it ends a task's work, and no other task's has followed on that lane.
    pub(crate) fn is_a_tasks_latest(&self) -> bool {
        !ptr::eq(self.lane(), self.lane().context.upload_lane())
            && *lock(&self.lane().latest) == self.number()
    }

    fn was_seen_to_pass(&self) -> bool {
        self.lane().passed.load(SeqCst) >= self.number()
    }

    pub(crate) fn has_passed(&self) -> Result<bool, Trouble> {
        // SAFETY: the event is valid, or else the call is not made.
        let query = || unsafe { result::event::query(self.0.event.0) };
        let passed = self.was_seen_to_pass() || self.lane().context.query(query)?;
        if passed {
            self.lane().passed.fetch_max(self.number(), SeqCst);
        }
        Ok(passed)
    }

    /// Makes the later work of `stream`, which is on the same device, wait for this.
    pub(super) fn hold_up(&self, stream: &CudaStream) -> Result<(), Trouble> {
        if self.was_seen_to_pass() {
            return Ok(());
        }
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the stream is alive. The event is valid, or else the call is not made.
        let wait =
            || unsafe { result::stream::wait_event(stream.cu_stream(), self.0.event.0, flags) };
        self.lane().context.call("order two streams", wait)
    }

    /// Suspends until the device has reached it, or has faulted.
    pub(crate) async fn passed(self) -> Result<(), Trouble> {
        let mut watch = None;
        poll_fn(|cx| {
            if self.has_passed()? {
                return Poll::Ready(Ok(()));
            }
            watch.get_or_insert_with(|| Watch::with_callback(&self)).wake(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// The latest fence of each of some lanes.
#[derive(Default)]
pub(crate) struct Fences(pub(crate) Vec<Fence>);

impl Fences {
    pub(crate) fn add(&mut self, fence: Fence) {
        match self.0.iter_mut().find(|other| ptr::eq(other.lane(), fence.lane())) {
            Some(other) if other.number() < fence.number() => *other = fence,
            Some(_) => {}
            None => self.0.push(fence),
        }
    }

    /// Calls `then` once all have passed or their device has faulted: now, or on the watcher's thread.
    pub(crate) fn afterwards(self, then: impl FnOnce() + Send + 'static) {
        Arc::new(Afterwards(Mutex::new(Some((self, then))))).wake();
    }
}

struct Afterwards<F>(Mutex<Option<(Fences, F)>>);

impl<F: FnOnce() + Send + 'static> Wake for Afterwards<F> {
    fn wake(self: Arc<Self>) {
        let Some((fences, then)) = lock(&self.0).take() else { return };
        match fences.0.iter().find(|fence| matches!(fence.has_passed(), Ok(false))).cloned() {
            None => then(),
            Some(pending) => {
                *lock(&self.0) = Some((fences, then));
                Watch::detached(&pending, Waker::from(self));
            }
        }
    }
}
