//! The tasks that a debug scheduler has admitted, which it cancels when it is dropped.

use crate::Route;
use crate::backend::{TaskRef, TaskState};
use std::collections::HashSet;

/// The list is swept after this many more tasks than survived the last sweep.
const SWEEP_AFTER: usize = 64;

#[derive(Default)]
pub(super) struct Admitted {
    tasks: Vec<TaskRef>,
    survivors: usize,
}

impl Admitted {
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
}

pub(super) fn is_live(task: &TaskRef, here: Route) -> bool {
    task.state() != TaskState::Finished && task.resumes_on(here)
}
