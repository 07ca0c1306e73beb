//! A fence: a point in a timeline, which the host or another timeline can wait for.

use super::watcher::Watch;
use super::{Context, Timeline, Trouble};
use crate::lock;
use cudarc::driver::{CudaStream, result, sys};
use std::future::poll_fn;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};

/// It is never destroyed.
#[derive(Clone, Copy)]
pub(super) struct Event(pub(super) sys::CUevent);

// SAFETY: the driver's handles can be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

#[derive(Clone)]
pub(crate) struct Fence(Arc<Mark>);

struct Mark {
    timeline: &'static Timeline,
    number: u64,
    /// `None` only if the fence has been seen to pass, or the device has faulted.
    event: Option<Event>,
}

impl Drop for Mark {
    /// Recording the event again does not affect the waits for it that are enqueued.
    fn drop(&mut self) {
        lock(&self.timeline.context.spare_events).extend(self.event);
    }
}

impl Timeline {
    /// A fence behind all that is enqueued. If the driver refuses an event, this waits for the work.
    pub(crate) fn fence(&'static self) -> Fence {
        let (context, stream) = (self.context, self.stream.cu_stream());
        let mut event = lock(&context.spare_events).pop();
        let mut latest = lock(&self.latest);
        *latest += 1;
        let recorded = context.call("record an event", || {
            let create = || result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
            let event = event.insert(event.map_or_else(|| create().map(Event), Ok)?);
            // SAFETY: both are this context's, and are never destroyed.
            unsafe { result::event::record(event.0, stream) }
        });
        // SAFETY: the stream is never destroyed.
        let synchronize = || unsafe { result::stream::synchronize(stream) };
        if recorded.is_err() && context.query(synchronize).is_ok() {
            self.passed.fetch_max(*latest, SeqCst);
        }
        Fence(Arc::new(Mark { timeline: self, number: *latest, event }))
    }
}

impl Fence {
    pub(crate) fn timeline(&self) -> &'static Timeline {
        self.0.timeline
    }

    pub(super) fn number(&self) -> u64 {
        self.0.number
    }

    /// Whether it ends a task's work, and no other task's has followed on that timeline.
    pub(crate) fn is_a_tasks_latest(&self) -> bool {
        !ptr::eq(self.timeline(), self.timeline().context.upload_timeline())
            && *lock(&self.timeline().latest) == self.number()
    }

    fn event(&self) -> sys::CUevent {
        self.0.event.expect("it has not passed, and the device has not faulted").0
    }

    fn was_seen_to_pass(&self) -> bool {
        self.timeline().passed.load(SeqCst) >= self.number()
    }

    pub(crate) fn has_passed(&self) -> Result<bool, Trouble> {
        // SAFETY: the event is never destroyed.
        let query = || unsafe { result::event::query(self.event()) };
        let passed = self.was_seen_to_pass() || self.timeline().context.query(query)?;
        if passed {
            self.timeline().passed.fetch_max(self.number(), SeqCst);
        }
        Ok(passed)
    }

    /// Makes the later work of `stream`, which is `context`'s, wait for this.
    pub(super) fn hold_up(&self, context: &Context, stream: &CudaStream) -> Result<(), Trouble> {
        // A device that has faulted does no more work.
        if self.was_seen_to_pass() || self.timeline().context.check().is_err() {
            return context.check();
        }
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the stream is alive, and the event is never destroyed.
        let wait =
            || unsafe { result::stream::wait_event(stream.cu_stream(), self.event(), flags) };
        context.call("order two streams", wait)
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

/// The latest fence of each of some timelines.
#[derive(Default)]
pub(crate) struct Fences(pub(crate) Vec<Fence>);

impl Fences {
    pub(crate) fn add(&mut self, fence: Fence) {
        match self.0.iter_mut().find(|other| ptr::eq(other.timeline(), fence.timeline())) {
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
