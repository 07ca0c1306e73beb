//! Going through a run in the order of time, to find its dependencies and its critical path.
//!
//! Epochs have put the accesses to each value in order, so a read depends on the last write that was
//! released before it, and a write on the reads since then too. Those that share a write do not
//! depend on each other. The items of a batch follow the task that started it, which goes on after them.

use super::entry::Use;
use super::trace::{Slice, Task};
use std::collections::HashMap;
use std::mem;

/// Up to this many accesses of one kind each get an edge to every task that follows them.
const FULLY_DRAWN: usize = 16;

pub(super) struct Moment {
    pub(super) at: u64,
    pub(super) task: usize,
    pub(super) what: Happening,
}

/// At one time, they happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Happening {
    Spawns(usize),
    Releases(u64, Use),
    EndsSlice(usize),
    IsCancelled,
    BeginsSlice(usize),
    Acquires(u64, Use),
    Joins(usize),
}

/// Each end is a slice and a time in it.
pub(super) struct Edge {
    pub(super) from: (usize, u64),
    pub(super) to: (usize, u64),
    pub(super) reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    /// The earlier task wrote that value.
    Wrote(u64),
    /// It read that value, which the later one changes.
    Read(u64),
    Spawned,
    Joined,
}

/// A place in a task that others can depend on, and the longest path up to there.
#[derive(Clone, Copy)]
struct Point {
    slice: usize,
    at: u64,
    length: u64,
    link: usize,
}

/// A path enters a task, with this length so far.
struct Link {
    task: usize,
    length: u64,
    previous: Option<usize>,
}

/// Accesses that did not wait for each other.
#[derive(Default)]
struct Group {
    points: Vec<Point>,
    /// The one with the longest path.
    longest: Option<Point>,
    /// How many have been given an edge.
    drawn: usize,
}

impl Group {
    fn add(&mut self, point: Point) {
        self.points.push(point);
        self.longest = self.longest.filter(|it| it.length >= point.length).or(Some(point));
    }

    /// Those to give an edge to one more task that follows them all. Between two large groups that
    /// would be quadratic, so each of those gets one edge, and the longest one to every task.
    fn sources(&mut self) -> impl Iterator<Item = Point> {
        let drawn = mem::replace(&mut self.drawn, self.points.len());
        let skipped = if self.points.len() <= FULLY_DRAWN { 0 } else { drawn };
        self.points[skipped..].iter().copied().chain(self.longest.filter(|_| skipped > 0))
    }
}

#[derive(Default)]
struct Accesses {
    writes: Group,
    reads: Group,
    /// They take the place of the others at the next access of another kind.
    shared: Group,
}

struct Replay<'a> {
    tasks: &'a [Task],
    slices: &'a [Slice],
    /// How far each task has come. Its length grows with the time while its slice lasts.
    points: Vec<Option<Point>>,
    parents: HashMap<usize, Point>,
    values: HashMap<u64, Accesses>,
    /// The tasks that have ended and not been joined, by their address or their scope's.
    ended: HashMap<usize, Vec<Point>>,
    /// The runs of items that have ended, by the task that waits for their batch.
    items: HashMap<usize, Vec<Point>>,
    links: Vec<Link>,
    edges: Vec<Edge>,
}

pub(super) struct Outcome {
    pub(super) edges: Vec<Edge>,
    /// Each task with its share, which includes that of its batches.
    pub(super) critical_path: Vec<(usize, u64)>,
    /// Those tasks, and the runs of items.
    pub(super) on_critical_path: Vec<usize>,
}

pub(super) fn run(tasks: &[Task], slices: &[Slice], mut moments: Vec<Moment>) -> Outcome {
    for (index, slice) in slices.iter().enumerate() {
        moments.push(Moment {
            at: slice.start,
            task: slice.task,
            what: Happening::BeginsSlice(index),
        });
        moments.push(Moment { at: slice.end, task: slice.task, what: Happening::EndsSlice(index) });
    }
    moments.sort_by_key(|moment| (moment.at, moment.what));
    let (parents, values, ended, items, links, edges) = Default::default();
    let mut replay = Replay {
        tasks,
        slices,
        points: vec![None; tasks.len()],
        parents,
        values,
        ended,
        items,
        links,
        edges,
    };
    moments.into_iter().for_each(|moment| _ = replay.play(moment));

    let last = replay.points.iter().flatten().max_by_key(|point| point.length);
    let (mut next, mut path) = (last.map(|point| (point.link, point.length)), Vec::new());
    let mut on_critical_path = Vec::new();
    while let Some((link, end)) = next {
        let Link { task, length, previous } = replay.links[link];
        on_critical_path.push(task);
        let task = tasks[task].owner.unwrap_or(task);
        match path.last_mut() {
            Some((later, share)) if *later == task => *share += end - length,
            _ => path.push((task, end - length)),
        }
        next = previous.map(|link| (link, length));
    }
    path.reverse();
    Outcome { edges: replay.edges, critical_path: path, on_critical_path }
}

impl Replay<'_> {
    fn play(&mut self, Moment { at, task, what }: Moment) -> Option<()> {
        let record = &self.tasks[task];
        match what {
            Happening::BeginsSlice(slice) => match self.points[task] {
                Some(point) => {
                    self.points[task] = Some(Point { slice, at, ..point });
                    let items = self.items.remove(&task)?;
                    items.into_iter().for_each(|it| self.depend(task, it, Reason::Joined));
                }
                None => {
                    self.links.push(Link { task, length: 0, previous: None });
                    self.points[task] =
                        Some(Point { slice, at, length: 0, link: self.links.len() - 1 });
                    let parent = self.parents.remove(&task).or_else(|| self.points[record.owner?]);
                    parent
                        .into_iter()
                        .for_each(|parent| self.depend(task, parent, Reason::Spawned));
                    record
                        .declared
                        .iter()
                        .for_each(|&(value, kind)| self.acquire(task, value, kind));
                }
            },
            Happening::EndsSlice(slice) => {
                let point = self.advance(task, at)?;
                if let Some(owner) = record.owner {
                    self.items.entry(owner).or_default().push(point);
                } else if self.slices[slice].ends_task {
                    record
                        .declared
                        .iter()
                        .for_each(|&(value, kind)| self.release(point, value, kind));
                    self.ended.insert(record.address, vec![point]);
                    record
                        .scope
                        .into_iter()
                        .for_each(|it| self.ended.entry(it).or_default().push(point));
                }
            }
            // What is listed at its address is an earlier task's.
            Happening::IsCancelled => {
                _ = self.ended.insert(record.address, Vec::from_iter(self.points[task]))
            }
            Happening::Spawns(child) => {
                let point = self.advance(task, at)?;
                self.parents.insert(child, point);
            }
            Happening::Acquires(value, kind) => {
                self.advance(task, at)?;
                self.acquire(task, value, kind);
            }
            Happening::Releases(value, kind) => {
                let point = self.advance(task, at)?;
                self.release(point, value, kind);
            }
            Happening::Joins(address) => {
                self.advance(task, at)?;
                self.ended
                    .remove(&address)?
                    .into_iter()
                    .for_each(|it| self.depend(task, it, Reason::Joined));
            }
        }
        Some(())
    }

    /// Moves the task on to that time, or to the end of its latest slice.
    fn advance(&mut self, task: usize, at: u64) -> Option<Point> {
        let point = self.points[task].as_mut()?;
        let at = at.clamp(point.at, self.slices[point.slice].end);
        (point.length, point.at) = (point.length + at - point.at, at);
        Some(*point)
    }

    fn acquire(&mut self, task: usize, value: u64, kind: Use) {
        let mut accesses = self.values.remove(&value).unwrap_or_default();
        if kind != Use::SharedWrite && !accesses.shared.points.is_empty() {
            accesses = Accesses { writes: accesses.shared, ..Accesses::default() };
        }
        accesses.writes.sources().for_each(|write| self.depend(task, write, Reason::Wrote(value)));
        if kind != Use::Read {
            accesses.reads.sources().for_each(|read| self.depend(task, read, Reason::Read(value)));
        }
        if kind == Use::Write {
            accesses.reads = Group::default();
        }
        self.values.insert(value, accesses);
    }

    fn release(&mut self, point: Point, value: u64, kind: Use) {
        let accesses = self.values.entry(value).or_default();
        match kind {
            Use::Read => accesses.reads.add(point),
            Use::Write => {
                accesses.writes = Group::default();
                accesses.writes.add(point);
            }
            Use::SharedWrite => accesses.shared.add(point),
        }
    }

    fn depend(&mut self, task: usize, on: Point, reason: Reason) {
        let Some(point) = self.points[task].as_mut() else { return };
        if self.links[on.link].task == task {
            return;
        }
        self.edges.push(Edge { from: (on.slice, on.at), to: (point.slice, point.at), reason });
        if on.length > point.length {
            self.links.push(Link { task, length: on.length, previous: Some(on.link) });
            (point.length, point.link) = (on.length, self.links.len() - 1);
        }
    }
}
