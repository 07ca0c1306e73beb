//! Times one scheduler's work on a device, for its placement and its traces. While neither asks, nothing is timed.
#![forbid(unsafe_code)]

use super::stopwatch::Stopwatch;
use super::{Timeline, Trouble};
use crate::lock;
use epochal::Route;
use epochal::backend::DeviceTrace;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

/// What a copy of any size takes, in seconds.
const LATENCY: f64 = 1e-5;
/// Bytes per second, until one has been measured.
const GUESSED_RATE: f64 = 1e10;
/// A smaller copy says little about the rate.
const SMALLEST_SAMPLE: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Way {
    Up,
    Down,
    FromPeer,
}

#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) route: OnceLock<Route>,
    /// It guards nothing, so Relaxed.
    learns_rates: AtomicBool,
    /// For each way, the bytes and seconds of its copies, of which later ones weigh more.
    copied: Mutex<[Option<(f64, f64)>; 3]>,
}

/// Some work that is being enqueued.
pub(crate) struct Measurement(Stopwatch, &'static Timeline, Option<DeviceTrace>);

impl Meter {
    pub(crate) fn trace(&self) -> Option<DeviceTrace> {
        DeviceTrace::of(*self.route.get()?)
    }

    /// `None` unless it is wanted, or the scheduler is being recorded.
    pub(crate) fn start(
        &self,
        timeline: &'static Timeline,
        is_wanted: bool,
    ) -> Option<Measurement> {
        let trace = self.trace();
        (is_wanted || trace.is_some())
            .then(|| Some(Measurement(Stopwatch::start(timeline)?, timeline, trace)))?
    }

    /// The seconds that a copy is expected to take. From now on, copies are timed.
    pub(crate) fn expected(&self, way: Way, bytes: usize) -> f64 {
        self.learns_rates.store(true, Relaxed);
        let copied = *lock(&self.copied);
        let measured =
            copied[way as usize].or(copied[Way::Up as usize]).or(copied[Way::Down as usize]);
        LATENCY + bytes as f64 / measured.map_or(GUESSED_RATE, |(bytes, seconds)| bytes / seconds)
    }

    pub(crate) fn copy(
        self: &Arc<Self>,
        way: Way,
        timeline: &'static Timeline,
        bytes: usize,
        enqueue: impl FnOnce() -> Result<(), Trouble>,
    ) -> Result<(), Trouble> {
        let is_sample = bytes >= SMALLEST_SAMPLE && self.learns_rates.load(Relaxed);
        let Some(measurement) = self.start(timeline, is_sample) else { return enqueue() };
        enqueue()?;
        let (meter, label) =
            (self.clone(), ["upload", "download", "copy from a device"][way as usize]);
        measurement.stop(Some(label), move |time| {
            if let Some(time) = time.filter(|_| is_sample) {
                let copied = &mut lock(&meter.copied)[way as usize];
                let (old_bytes, old_seconds) = copied.unwrap_or_default();
                let seconds = (time.end - time.start).as_secs_f64();
                *copied = Some((0.75 * old_bytes + bytes as f64, 0.75 * old_seconds + seconds));
            }
        });
        Ok(())
    }
}

impl Measurement {
    /// With no label it is the task's own work. `then` is as for `Stopwatch::stop`, and is only dropped if the driver refuses.
    pub(crate) fn stop(
        self,
        label: Option<&'static str>,
        then: impl FnOnce(Option<Range<Instant>>) + Send + 'static,
    ) {
        let Self(watch, timeline, trace) = self;
        if let (Some(timing), Some(trace)) = (watch.stop(then), trace) {
            trace.add(timeline.name(), label, move || timing.get());
        }
    }
}
