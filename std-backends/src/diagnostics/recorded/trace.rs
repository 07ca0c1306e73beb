//! A finished recording, with the threads' logs joined.

use super::entry::{Entry, Use, value_and_use};
use super::log::{Dropped, Log, Session};
use super::offloaded::DeviceSlice;
use super::replay::{self, Edge, Happening, Moment};
use super::{Summary, dot, folded, svg};
use crate::backend::Domain;
use crate::diagnostics::Site;
use crate::sync::lock_std;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

/// What a [`Recording`](super::Recording) saw: when and where each task ran, and what it depended on.
pub struct Trace {
    pub(super) tasks: Vec<Task>,
    /// By their start.
    pub(super) slices: Vec<Slice>,
    /// The scheduler's slots, and then threads that ran without one.
    pub(super) tracks: Vec<String>,
    pub(super) slots: usize,
    /// What devices did, with the name of each track. It has no part in the critical path.
    pub(super) device_tracks: Vec<(String, Vec<DeviceSlice>)>,
    pub(super) edges: Vec<Edge>,
    /// Each task with its share of the length, first to last.
    pub(super) critical_path: Vec<(usize, u64)>,
    pub(super) value_names: HashMap<u64, Arc<String>>,
    /// Each time that the bytes in sized values changed, and to what.
    pub(super) bytes_alive: Vec<(u64, usize)>,
    pub(super) dropped: Dropped,
}

#[derive(Default)]
pub(super) struct Task {
    pub(super) name: Option<Arc<str>>,
    /// Items of a batch have that of the task that started it, if one did.
    pub(super) location: Option<Site>,
    /// For items, that task.
    pub(super) owner: Option<usize>,
    pub(super) address: usize,
    pub(super) scope: Option<usize>,
    /// Each value, and whether it is written.
    pub(super) declared: Vec<(u64, Use)>,
    pub(super) work: u64,
    pub(super) is_critical: bool,
    /// Why it ran where it did, if its backend had a choice.
    pub(super) reason: Option<String>,
}

/// A stretch of time that a task spent on a track, and not blocked.
pub(super) struct Slice {
    pub(super) task: usize,
    pub(super) track: usize,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) ends_task: bool,
}

impl Task {
    pub(super) fn name(&self) -> String {
        self.name.as_deref().map_or_else(|| self.place(), Into::into)
    }

    pub(super) fn place(&self) -> String {
        self.location.map_or("batch items".into(), ToString::to_string)
    }

    pub(super) fn is_batch(&self) -> bool {
        self.location.is_none() || self.owner.is_some()
    }
}

/// Joins the logs.
#[derive(Default)]
struct Reader {
    tasks: Vec<Task>,
    indices: HashMap<u64, usize>,
    slices: Vec<Slice>,
    tracks: Vec<String>,
    /// Each with its task's number, which another log may have yet to bring.
    moments: Vec<(u64, u64, Happening)>,
}

impl Reader {
    fn read_tasks(&mut self, log: &Log) {
        let mut last = None;
        for entry in log.entries() {
            match (entry, last) {
                (Entry::Admitted { task, label, address }, _) => {
                    let label = log.labels.get(label as usize).cloned();
                    let (location, name) =
                        label.map_or((None, None), |(at, name)| (Some(at), name));
                    last = Some(self.tasks.len());
                    self.indices.insert(task, self.tasks.len());
                    self.tasks.push(Task { name, location, address, ..Task::default() });
                }
                (Entry::Declared(access), Some(task)) => {
                    self.tasks[task].declared.push(value_and_use(access))
                }
                (Entry::InScope(scope), Some(task)) => self.tasks[task].scope = Some(scope),
                (Entry::Spawned { parent, at }, Some(task)) => {
                    self.moments.push((parent, at, Happening::Spawns(task)))
                }
                (Entry::Acquired { task, at, access }, _) => {
                    let (value, kind) = value_and_use(access);
                    self.moments.push((task, at, Happening::Acquires(value, kind)));
                }
                (Entry::Released { task, at, access }, _) => {
                    let (value, kind) = value_and_use(access);
                    self.moments.push((task, at, Happening::Releases(value, kind)));
                }
                (Entry::Joined { task, at, address }, _) => {
                    self.moments.push((task, at, Happening::Joins(address)))
                }
                (Entry::Cancelled { task, at }, _) => {
                    self.moments.push((task, at, Happening::IsCancelled))
                }
                _ => {}
            }
        }
    }

    fn read_slices(&mut self, log: &Log, slots: usize, time: impl Fn(u64) -> u64) {
        let mut own_tracks = HashMap::new();
        for entry in log.entries() {
            let Entry::Ran { task, start, end, slot, domain, has_ended, is_items } = entry else {
                continue;
            };
            let task = match (self.indices.get(&task).copied(), is_items) {
                (Some(index), false) => index,
                (None, false) => continue,
                (owner, true) => {
                    let label =
                        owner.map(|it| (self.tasks[it].name.clone(), self.tasks[it].location));
                    let (name, location) = label.unwrap_or_default();
                    self.tasks.push(Task { name, location, owner, ..Task::default() });
                    self.tasks.len() - 1
                }
            };
            let track = Some(usize::from(slot)).filter(|&slot| slot < slots).unwrap_or_else(|| {
                *own_tracks.entry(domain).or_insert_with(|| {
                    self.tracks.push(own_track_name(&log.thread, domain));
                    self.tracks.len() - 1
                })
            });
            let (start, end) = (time(start), time(end).max(time(start) + 1));
            self.tasks[task].work += end - start;
            self.slices.push(Slice { task, track, start, end, ends_task: has_ended });
        }
    }
}

impl Trace {
    /// Closes the session. All times from here on are in nanoseconds.
    pub(super) fn new(session: &Session, slot_names: &[String]) -> Self {
        let (logs, tick) = (session.close(), session.clock.nanoseconds_per_tick());
        let time = |ticks| (ticks as f64 * tick) as u64;
        let mut reader = Reader { tracks: slot_names.into(), ..Reader::default() };
        logs.iter().for_each(|log| reader.read_tasks(log));
        logs.iter().for_each(|log| reader.read_slices(log, slot_names.len(), time));
        let bytes_alive = bytes_alive(&logs, time);
        let value_names = logs.into_iter().flat_map(|log| log.value_names).collect();
        let Reader { mut tasks, indices, mut slices, tracks, moments } = reader;
        let mut offloaded = std::mem::take(&mut *lock_std(&session.offloaded));
        for (task, reason) in offloaded.reasons.drain(..) {
            if let Some(&task) = indices.get(&task) {
                tasks[task].reason = Some(reason);
            }
        }
        slices.sort_by_key(|slice| slice.start);
        let moment =
            |(task, at, what)| Some(Moment { task: *indices.get(&task)?, at: time(at), what });
        let replay::Outcome { edges, critical_path, on_critical_path } =
            replay::run(&tasks, &slices, moments.into_iter().filter_map(moment).collect());
        let mut trace = Self {
            tasks,
            slices,
            tracks,
            slots: slot_names.len(),
            device_tracks: offloaded.into_tracks(session.clock, &indices),
            edges,
            critical_path,
            value_names,
            bytes_alive,
            dropped: session.dropped(),
        };
        on_critical_path.into_iter().for_each(|task| trace.tasks[task].is_critical = true);
        trace
    }

    /// From the first start to the last end.
    pub(super) fn span(&self) -> (u64, u64) {
        let on_devices =
            self.device_tracks.iter().flat_map(|it| &it.1).map(|it| (it.start, it.end));
        let all = self.slices.iter().map(|slice| (slice.start, slice.end)).chain(on_devices);
        all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }

    #[cfg(feature = "perfetto")]
    pub(super) fn name_of(&self, slice: &DeviceSlice) -> String {
        slice
            .label
            .map(Into::into)
            .or(slice.task.map(|task| self.tasks[task].name()))
            .unwrap_or_default()
    }

    /// Where the time went. Display it to read it.
    pub fn summary(&self) -> Summary {
        Summary::new(self)
    }

    /// Writes the run in the JSON format that Perfetto and `chrome://tracing` open: a track for each
    /// worker, an arrow for each dependency, and a graph of the bytes alive. It needs the feature `perfetto`.
    ///
    /// # Errors
    /// Those of `to`.
    #[cfg(feature = "perfetto")]
    pub fn write_json(&self, to: impl Write) -> io::Result<()> {
        super::perfetto::write(self, BufWriter::new(to))
    }

    /// Writes the run as a timeline that a browser shows. Tasks narrower than a pixel are drawn together.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_svg(&self, to: impl Write) -> io::Result<()> {
        svg::write(self, BufWriter::new(to))
    }

    /// Writes a graph with one node for all the tasks of each name, for Graphviz. It stays readable at
    /// any size. With more than 64 names, tasks go by where they were submitted.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_dot_by_name(&self, to: impl Write) -> io::Result<()> {
        folded::write(self, BufWriter::new(to))
    }

    /// Writes the graph of the first 2,000 tasks that ran, for Graphviz. Past a hundred or so, prefer
    /// [`write_dot_by_name`](Self::write_dot_by_name).
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_dot(&self, to: impl Write) -> io::Result<()> {
        dot::write(self, BufWriter::new(to))
    }
}

/// Threads note a change some time after it, so the numbers give the order.
fn bytes_alive(logs: &[Log], time: impl Fn(u64) -> u64) -> Vec<(u64, usize)> {
    let changes = logs.iter().flat_map(Log::entries).filter_map(|entry| match entry {
        Entry::BytesAlive { change, at, bytes } => Some((change, (time(at), bytes))),
        _ => None,
    });
    let in_order = BTreeMap::from_iter(changes).into_values();
    let rising = in_order.scan(0, |latest, (at, bytes)| {
        *latest = at.max(*latest);
        Some((*latest, bytes))
    });
    rising.collect()
}

/// For a thread that has no slot.
fn own_track_name(thread: &std::thread::Thread, domain: Domain) -> String {
    match (domain, thread.name().unwrap_or("a thread")) {
        (Domain::Cuda(Some(device)), name) => format!("device {device} ({name})"),
        (Domain::Cuda(None), name) => format!("default device ({name})"),
        (_, name) => name.into(),
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trace");
        fields
            .field("tasks", &self.tasks.len())
            .field("dropped", &self.dropped)
            .finish_non_exhaustive()
    }
}
