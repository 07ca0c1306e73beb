//! The live tasks: the `registry` lists them, `waits` finds who holds up whom, `causes` follows that
//! to its ends, and `report` and `dot` write it down.

mod captures;
mod causes;
mod dot;
pub(super) mod registry;
mod report;
mod waits;

use super::{Site, observer};
use crate::backend::TaskState;
use crate::{Route, Scheduler};
use epochal_core::trace::Access;
use registry::Who;
use std::{fmt, io};
use waits::Graph;

/// The live tasks at about one moment, and what holds them up. Displaying it gives the report.
///
/// It has the tasks that were admitted with the [registry](crate::PoolBuilder::registry) on. Taking
/// it neither waits for them nor stops them, so those that are moving are seen at slightly different
/// times.
///
/// ```
/// use epochal::diagnostics::Snapshot;
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::builder().registry(true).build()?;
/// let mut grid = Async::new(0).named("grid");
/// let forgotten = grid.write();
/// pool.named("plot").submit(grid.read(), |_| ());
///
/// let snapshot = Snapshot::of(&pool);
/// assert_eq!(snapshot.tasks()[0].name.as_deref(), Some("plot"));
/// assert!(snapshot.to_string().contains(r#"the write of "grid""#));
/// # forgotten.skip();
/// # pool.run_all();
/// # Ok::<(), epochal::Error>(())
/// ```
pub struct Snapshot {
    graph: Graph,
    /// The entry whose wait is being explained.
    focus: Option<u64>,
}

/// A task in a [`Snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// What [`Scheduler::named`] gave it.
    pub name: Option<String>,
    /// Where it was submitted.
    pub location: Site,
    /// What it is doing. A blocked task is running.
    pub state: TaskState,
    /// The wait that it is blocked in.
    pub blocked_at: Option<Site>,
    /// Where it resumes.
    pub route: Route,
    /// Its guards, and its declared buffers whose turn has come.
    pub holds: Vec<BufferInfo>,
    /// The buffers that it has declared or is awaiting, whose turn has not come.
    pub awaits: Vec<BufferInfo>,
}

/// A buffer of a [`TaskInfo`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BufferInfo {
    /// What [`Async::named`](crate::Async::named) gave its value.
    pub name: Option<String>,
    /// Whether it changes the value.
    pub writes: bool,
    /// Where the write of its epoch was taken.
    pub write_taken_at: Site,
}

impl BufferInfo {
    fn new(&Access { ref name, writes, write_taken_at, .. }: &Access) -> Self {
        Self { name: name.as_deref().cloned(), writes, write_taken_at }
    }
}

impl Snapshot {
    /// Of the whole process.
    pub fn take() -> Self {
        Self { graph: Graph::of_registry(), focus: None }
    }

    /// Of one scheduler's tasks, whatever they wait for, and the threads that wait for them.
    pub fn of(scheduler: &impl Scheduler) -> Self {
        Self { graph: Graph::of_registry().around(scheduler.route().whole(), None), focus: None }
    }

    /// Why this thread's wait on that scheduler cannot end, in lines that each start with a break.
    pub(crate) fn explain_deadlock(route: Route) -> String {
        let focus = observer::blocked_here();
        let snapshot = Self { graph: Graph::of_registry().around(route, focus), focus };
        fmt::from_fn(|f| report::write_causes(f, &snapshot)).to_string()
    }

    /// Its tasks. Those of one submitting thread are in the order of admission.
    pub fn tasks(&self) -> Vec<TaskInfo> {
        let describe = |node: &waits::Node| {
            let (Who::Task(task), Some((state, route))) = (&node.who, node.task) else {
                return None;
            };
            let buffers = |has_turn| {
                let claims = node.claims.iter().filter(|claim| claim.progress.has_turn == has_turn);
                claims.map(|claim| BufferInfo::new(&claim.access)).collect()
            };
            let (name, location, blocked_at) = (task.name.clone(), task.location, node.blocked_at);
            let (holds, awaits) = (buffers(true), buffers(false));
            Some(TaskInfo { name, location, state, blocked_at, route, holds, awaits })
        };
        self.graph.nodes.iter().filter_map(describe).collect()
    }

    /// Writes who waits for whom, as a Graphviz graph. It draws the causes first, and at most 300 nodes.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_dot(&self, to: impl io::Write) -> io::Result<()> {
        dot::write(self, io::BufWriter::new(to))
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        report::write_totals(f, &self.graph)?;
        report::write_causes(f, self)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("tasks", &self.tasks()).finish()
    }
}
