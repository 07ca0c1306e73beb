//! When a device really did some work, from two events, and on the host's clock.
//!
//! Events only tell the time between them. So each device has an *anchor*: an event, and our estimate of its time. Work cannot
//! start before it is enqueued or end after it is seen to, and each measurement moves the estimate within those bounds.

use super::fence::Event;
use super::{Context, Fence, Fences, Timeline};
use crate::lock;
use cudarc::driver::{result, sys};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// An event that keeps its time, which makes it dearer than a fence's.
pub(super) struct Moment(Event, &'static Context);

impl Moment {
    fn record(timeline: &'static Timeline) -> Option<Self> {
        let (context, spare) = (timeline.context, lock(&timeline.context.spare_timed_events).pop());
        let recorded = context.call("record an event", || {
            let create = || result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map(Event);
            let moment = Self(spare.map_or_else(create, Ok)?, context);
            // SAFETY: both are this context's, and are never destroyed.
            unsafe { result::event::record(moment.0.0, timeline.stream.cu_stream()) }
                .map(|()| moment)
        });
        recorded.ok()
    }

    /// Both have passed. It is negative if `self` came first.
    fn seconds_since(&self, earlier: &Self) -> Option<f64> {
        // SAFETY: the events are never destroyed.
        let elapsed = || unsafe { result::event::elapsed(earlier.0.0, self.0.0) };
        self.1.call("time two events", elapsed).ok().map(|millis| f64::from(millis) / 1e3)
    }
}

impl Drop for Moment {
    fn drop(&mut self) {
        lock(&self.1.spare_timed_events).push(self.0);
    }
}

pub(crate) struct Stopwatch {
    timeline: &'static Timeline,
    enqueued_at: Instant,
    start: Moment,
}

/// The time of some work that has been enqueued.
pub(crate) struct Timing(Mutex<State>);

enum State {
    Running {
        watch: Stopwatch,
        end: Moment,
        fence: Fence,
    },
    /// `None` if the driver would not say.
    Known(Option<Range<Instant>>),
}

impl Stopwatch {
    /// `None` if the driver refuses an event, which costs only the measurement.
    pub(crate) fn start(timeline: &'static Timeline) -> Option<Self> {
        Some(Self { timeline, enqueued_at: Instant::now(), start: Moment::record(timeline)? })
    }

    /// `then` gets the time once the work has ended: now, or on the watcher's thread.
    pub(crate) fn stop(
        self,
        then: impl FnOnce(Option<Range<Instant>>) + Send + 'static,
    ) -> Option<Arc<Timing>> {
        let (end, fence) = (Moment::record(self.timeline)?, self.timeline.fence());
        let timing =
            Arc::new(Timing(Mutex::new(State::Running { watch: self, end, fence: fence.clone() })));
        let own = timing.clone();
        Fences(vec![fence]).afterwards(move || then(own.get()));
        Some(timing)
    }

    fn read(&self, end: Moment) -> Option<Range<Instant>> {
        let length = Duration::try_from_secs_f64(end.seconds_since(&self.start)?).ok()?;
        let (mut anchor, earliest) = (lock(&self.timeline.context.anchor), self.enqueued_at);
        let after_enqueueing = anchor.as_ref().and_then(|(moment, at)| {
            let to_anchor = (*at - earliest).as_secs_f64() - (earliest - *at).as_secs_f64();
            Duration::try_from_secs_f64(to_anchor + self.start.seconds_since(moment)?).ok()
        });
        let start = earliest
            + after_enqueueing.unwrap_or_default().min(earliest.elapsed().saturating_sub(length));
        *anchor = Some((end, start + length));
        Some(start..start + length)
    }
}

impl Timing {
    /// `None` until the work has ended.
    pub(crate) fn get(&self) -> Option<Range<Instant>> {
        let mut state = lock(&self.0);
        if let State::Running { fence, .. } = &*state {
            fence.has_passed().unwrap_or(true).then_some(())?;
        }
        let time = match std::mem::replace(&mut *state, State::Known(None)) {
            State::Running { watch, end, .. } => watch.read(end),
            State::Known(time) => time,
        };
        *state = State::Known(time.clone());
        time
    }
}
