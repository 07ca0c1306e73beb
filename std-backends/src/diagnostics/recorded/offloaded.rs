//! Work that tasks leave to a device, whose times are known only later.

use super::clock::Clock;
use super::log::Session;
use crate::Route;
use crate::diagnostics::interest::Wanted;
use crate::sync::lock_std;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// About what a backend keeps for one piece of work.
const BYTES_OF_A_TIMER: usize = 128;

/// Adds what a device does to a [`Recording`](super::Recording), on behalf of the task that was running when this was made.
pub struct DeviceTrace {
    session: Arc<Session>,
    task: Option<u64>,
}

#[derive(Default)]
pub(super) struct Offloaded {
    work: Vec<Work>,
    /// By the task's number.
    pub(super) reasons: Vec<(u64, String)>,
}

struct Work {
    track: String,
    label: Option<&'static str>,
    task: Option<u64>,
    time: Box<dyn FnOnce() -> Option<Range<Instant>> + Send>,
}

/// Some work on a device's track. With no label, it is its task's own.
pub(super) struct DeviceSlice {
    pub(super) label: Option<&'static str>,
    pub(super) task: Option<usize>,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl DeviceTrace {
    /// `None` unless that scheduler is being recorded.
    pub fn of(route: Route) -> Option<Self> {
        let recording = Some(Wanted::from(route.interest()).recording).filter(|&it| it != 0)?;
        let task = epochal_core::backend::observed_task().map(|task| task.id);
        Some(Self { session: Session::numbered(recording)?, task })
    }

    /// Says why the task runs where it does.
    pub fn explain(&self, reason: String) {
        if let Some(task) = self.task.filter(|_| self.session.spend(reason.len())) {
            lock_std(&self.session.offloaded).reasons.push((task, reason));
        }
    }

    /// Adds work to the track of that name, which does one thing at a time. It goes by `label`, or else by the task's name.
    /// `time` is called as the recording is finished, and gives `None` if the work has not ended.
    pub fn add(
        &self,
        track: String,
        label: Option<&'static str>,
        time: impl FnOnce() -> Option<Range<Instant>> + Send + 'static,
    ) {
        if self.session.spend(track.len() + BYTES_OF_A_TIMER) {
            let work = Work { track, label, task: self.task, time: Box::new(time) };
            lock_std(&self.session.offloaded).work.push(work);
        }
    }
}

impl fmt::Debug for DeviceTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceTrace").finish_non_exhaustive()
    }
}

impl Offloaded {
    /// Each track's name and its slices, by their start. `tasks` has the index of each task's number.
    pub(super) fn into_tracks(
        self,
        clock: Clock,
        tasks: &HashMap<u64, usize>,
    ) -> Vec<(String, Vec<DeviceSlice>)> {
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for Work { track, label, task, time } in self.work {
            let task = task.and_then(|number| tasks.get(&number).copied());
            if let Some(time) = time().filter(|_| label.is_some() || task.is_some()) {
                let [start, end] = [time.start, time.end].map(|it| clock.nanoseconds_at(it));
                tracks.entry(track).or_default().push(DeviceSlice { label, task, start, end });
            }
        }
        for slices in tracks.values_mut() {
            slices.sort_by_key(|slice| slice.start);
            // A device's clock is matched to ours only roughly, and viewers refuse slices that overlap.
            let mut free_at = 0;
            for slice in slices {
                slice.start = slice.start.max(free_at);
                slice.end = slice.end.max(slice.start + 1);
                free_at = slice.end;
            }
        }
        tracks.into_iter().collect()
    }
}
