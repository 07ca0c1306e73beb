//! The tasks that a debug scheduler has admitted, which it cancels when it is dropped.

use crate::Route;
use crate::backend::{TaskRef, TaskState};
use std::collections::HashSet;

/// The list is swept once this many tasks have come or ended, and half as many as survived the last sweep.
const SWEEP_AFTER: usize = 64;

#[derive(Default)]
pub(super) struct Admitted {
    tasks: Vec<TaskRef>,
    survivors: usize,
    changes: usize,
    /// If so, one may have come back, and be listed twice.
    pub(super) any_departed: bool,
}

impl Admitted {
    /// Returns references to drop outside the lock: the last one to a task destroys its body.
    #[must_use]
    pub(super) fn add(&mut self, task: TaskRef, here: Route) -> Vec<TaskRef> {
        self.tasks.push(task);
        self.count_change(here)
    }

    /// For each task that comes or goes. Returns references as `add` does.
    #[must_use]
    pub(super) fn count_change(&mut self, here: Route) -> Vec<TaskRef> {
        self.changes += 1;
        if self.changes < self.survivors / 2 + SWEEP_AFTER {
            return Vec::new();
        }
        let mut listed = HashSet::new();
        let gone = |task: &mut TaskRef| {
            !is_live(task, here) || self.any_departed && !listed.insert(task.clone())
        };
        let gone = self.tasks.extract_if(.., gone).collect();
        (self.survivors, self.changes) = (self.tasks.len(), 0);
        self.tasks.shrink_to(2 * (self.survivors + SWEEP_AFTER));
        gone
    }

    pub(super) fn take_all(&mut self) -> Vec<TaskRef> {
        std::mem::take(self).tasks
    }
}

pub(super) fn is_live(task: &TaskRef, here: Route) -> bool {
    task.state() != TaskState::Finished && task.resumes_on(here)
}
