//! A finished recording, with the threads' logs joined.

use super::log::{Dropped, Entry, Log};
use super::replay::{self, Edge, Happening, Moment};
use super::{Summary, dot, perfetto, svg};
use crate::backend::Domain;
use crate::diagnostics::Site;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::{fmt, mem};

/// What a [`Recording`](super::Recording) saw: when and where each task ran, and what it depended on.
pub struct Trace {
    pub(super) tasks: Vec<Task>,
    /// By their start.
    pub(super) slices: Vec<Slice>,
    pub(super) tracks: Vec<String>,
    pub(super) edges: Vec<Edge>,
    /// Each task with its share of the length, first to last.
    pub(super) critical_path: Vec<(usize, u64)>,
    pub(super) value_names: HashMap<u64, Arc<String>>,
    pub(super) dropped: Dropped,
}

#[derive(Default)]
pub(super) struct Task {
    name: Option<Arc<str>>,
    /// Items of a batch have none.
    location: Option<Site>,
    pub(super) address: usize,
    pub(super) scope: Option<usize>,
    /// Each value, and whether it is written.
    pub(super) declared: Vec<(u64, bool)>,
    pub(super) work: u64,
    pub(super) is_critical: bool,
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
        self.location.is_none()
    }
}

impl Trace {
    pub(super) fn new(mut logs: Vec<Log>, dropped: Dropped, slot_names: &[String]) -> Self {
        let value_names = logs.iter_mut().flat_map(|log| mem::take(&mut log.value_names)).collect();
        let (tasks, slices, edges, critical_path) = Default::default();
        let mut trace = Self {
            tasks,
            slices,
            tracks: slot_names.into(),
            edges,
            critical_path,
            value_names,
            dropped,
        };
        let (indices, spawns) = trace.add_tasks(&logs);
        let mut moments = Vec::from_iter(spawns.into_iter().filter_map(|(at, parent, child)| {
            Some(Moment { at, task: *indices.get(&parent)?, what: Happening::Spawns(child) })
        }));
        for log in logs {
            trace.add_runs(log, slot_names.len(), &indices, &mut moments);
        }
        trace.slices.sort_by_key(|slice| slice.start);
        (trace.edges, trace.critical_path) = replay::run(&trace, moments);
        trace.critical_path.iter().for_each(|&(task, _)| trace.tasks[task].is_critical = true);
        trace
    }

    /// Returns each task's index, and when which parent spawned which of those.
    fn add_tasks(&mut self, logs: &[Log]) -> (HashMap<u64, usize>, Vec<(u64, u64, usize)>) {
        let (mut indices, mut spawns) = (HashMap::new(), Vec::new());
        for (log, entry) in
            logs.iter().flat_map(|log| log.chunks.iter().flatten().map(move |it| (log, *it)))
        {
            match (entry, self.tasks.last_mut()) {
                (Entry::Admitted { task, location, address, name }, _) => {
                    indices.insert(task, self.tasks.len());
                    let name = log.task_names.get(name as usize).cloned();
                    self.tasks.push(Task {
                        name,
                        location: Some(location),
                        address,
                        ..Task::default()
                    });
                }
                (Entry::Declared { values, writes, count }, Some(task)) => {
                    task.declared.extend(values.into_iter().zip(writes).take(count.into()));
                }
                (Entry::InScope(scope), Some(task)) => task.scope = Some(scope),
                (Entry::Spawned { parent, at }, Some(_)) => {
                    spawns.push((at, parent, self.tasks.len() - 1))
                }
                _ => {}
            }
        }
        (indices, spawns)
    }

    fn add_runs(
        &mut self,
        log: Log,
        slots: usize,
        indices: &HashMap<u64, usize>,
        moments: &mut Vec<Moment>,
    ) {
        let mut own_tracks = HashMap::new();
        let mut note = |task, at, what| {
            moments.extend(indices.get(&task).map(|&task| Moment { at, task, what }))
        };
        for entry in log.chunks.into_iter().flatten() {
            match entry {
                Entry::Ran { task, start, end, slot, domain, has_ended } => {
                    let task = if task == 0 {
                        self.tasks.push(Task::default());
                        self.tasks.len() - 1
                    } else if let Some(&index) = indices.get(&task) {
                        index
                    } else {
                        continue;
                    };
                    let name = own_track_name(&log.thread, domain);
                    let track =
                        Some(usize::from(slot)).filter(|&slot| slot < slots).unwrap_or_else(|| {
                            let domain =
                                if domain == Domain::Local { Domain::Host } else { domain };
                            *own_tracks.entry(domain).or_insert_with(|| {
                                self.tracks.push(name.to_string());
                                self.tracks.len() - 1
                            })
                        });
                    self.tasks[task].work += end - start;
                    self.slices.push(Slice { task, track, start, end, ends_task: has_ended });
                }
                Entry::Acquired { task, at, value, writes } => {
                    note(task, at, Happening::Acquires(value, writes))
                }
                Entry::Released { task, at, value, writes } => {
                    note(task, at, Happening::Releases(value, writes))
                }
                Entry::Joined { task, at, address } => note(task, at, Happening::Joins(address)),
                _ => {}
            }
        }
    }

    /// From the first start to the last end.
    pub(super) fn span(&self) -> (u64, u64) {
        let end = self.slices.iter().map(|slice| slice.end).max();
        (self.slices.first().map_or(0, |slice| slice.start), end.unwrap_or(0))
    }

    /// Sorts the tasks into kinds: by name, or by place if there are more than `most` names. Returns each
    /// task's kind, and each kind's label and work, the most work first.
    pub(super) fn kinds(&self, most: usize) -> (Vec<usize>, Vec<(String, u64)>) {
        let group = |by_name: bool| {
            let (mut indices, mut kinds) = (HashMap::new(), Vec::new());
            let of_tasks = Vec::from_iter(self.tasks.iter().map(|task| {
                let key = task.name.as_ref().filter(|_| by_name).ok_or(task.location);
                let kind = *indices.entry(key).or_insert(kinds.len());
                if kind == kinds.len() {
                    kinds.push((task, task.name(), 0));
                }
                let (first, label, work) = &mut kinds[kind];
                if first.name != task.name && first.name() == *label {
                    *label = task.place();
                }
                *work += task.work;
                kind
            }));
            (of_tasks, kinds)
        };
        let (of_tasks, kinds) =
            Some(group(true)).filter(|it| it.1.len() <= most).unwrap_or_else(|| group(false));
        let mut order = Vec::from_iter(0..kinds.len());
        order.sort_by_key(|&kind| std::cmp::Reverse(kinds[kind].2));
        let mut ranks = vec![0; kinds.len()];
        order.iter().enumerate().for_each(|(rank, &kind)| ranks[kind] = rank);
        let labels = order.iter().map(|&kind| (kinds[kind].1.clone(), kinds[kind].2)).collect();
        (of_tasks.into_iter().map(|kind| ranks[kind]).collect(), labels)
    }

    /// Where the time went. Display it to read it.
    pub fn summary(&self) -> Summary {
        Summary::new(self)
    }

    /// Writes the run in the JSON format that Perfetto and `chrome://tracing` open: a track for each
    /// worker, and an arrow for each dependency.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_json(&self, to: impl Write) -> io::Result<()> {
        perfetto::write(self, BufWriter::new(to))
    }

    /// Writes the run as a timeline that a browser shows. Tasks narrower than a pixel are drawn together.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_svg(&self, to: impl Write) -> io::Result<()> {
        svg::write(self, BufWriter::new(to))
    }

    /// Writes the graph of the first 2,000 tasks that ran, for Graphviz.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_dot(&self, to: impl Write) -> io::Result<()> {
        dot::write(self, BufWriter::new(to))
    }
}

/// For a thread that has no slot.
fn own_track_name(thread: &std::thread::Thread, domain: Domain) -> impl fmt::Display {
    fmt::from_fn(move |f| match (domain, thread.name().unwrap_or("a thread")) {
        (Domain::Cuda(Some(device)), name) => write!(f, "device {device} ({name})"),
        (Domain::Cuda(None), name) => write!(f, "default device ({name})"),
        (_, name) => f.write_str(name),
    })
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
