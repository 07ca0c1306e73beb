//! The tasks that a debug scheduler has admitted, and the report on those that are stuck.

use crate::Route;
use crate::backend::{TaskRef, TaskState, Wait};
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

/// The list is swept after this many more tasks than survived the last sweep.
const SWEEP_AFTER: usize = 64;
/// How many places of submission a report spells out.
const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct Registry {
    tasks: Vec<TaskRef>,
    survivors: usize,
}

impl Registry {
    /// Returns references to drop outside the lock: the last one to a task destroys its body.
    #[must_use]
    pub(super) fn add(&mut self, task: TaskRef, here: Route) -> Vec<TaskRef> {
        self.tasks.push(task);
        if self.tasks.len() < 2 * self.survivors + SWEEP_AFTER {
            return Vec::new();
        }
        // A task that moved away and back is listed twice.
        let mut listed = HashSet::new();
        let gone = |task: &mut TaskRef| !is_live(task, here) || !listed.insert(task.clone());
        let gone = self.tasks.extract_if(.., gone).collect();
        self.survivors = self.tasks.len();
        gone
    }

    pub(super) fn take_all(&mut self) -> Vec<TaskRef> {
        std::mem::take(self).tasks
    }

    pub(super) fn report(&self, here: Route, wait: &Wait<'_>) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        let live: HashSet<_> = self.tasks.iter().filter(|task| is_live(task, here)).collect();
        for task in live {
            *counts.entry((task.location(), task.state())).or_default() += 1;
        }
        let mut report = String::from("nothing is ready, running or announced");
        if let Some(buried) = wait.buried() {
            let _ = write!(
                report,
                "\n  the wait at {buried} could go on, but is buried under this one, since a debug \
                 scheduler's waits share one stack; await instead of blocking, or use a pool"
            );
        }
        for ((location, state), count) in counts.iter().take(LISTED) {
            let state = if *state == TaskState::Running { "blocked in a wait" } else { "waiting" };
            let _ = write!(report, "\n  {count} {state}, submitted at {location}");
        }
        if let Some(unlisted @ 1..) = counts.len().checked_sub(LISTED) {
            let _ = write!(report, "\n  and the tasks from {unlisted} more places");
        }
        report
            + "\n  look for a buffer or guard that is still held; if a thread of your own will \
               release it, keep an `OutsideWake` until then"
    }
}

pub(super) fn is_live(task: &TaskRef, here: Route) -> bool {
    task.state() != TaskState::Finished && task.resumes_on(here)
}
