//! Lists of `Runnable`s, joined through the link in each task so that they never allocate.

use super::header::Header;
use super::{RawTask, Runnable};
use crate::stack::{List, Stack};
use core::{fmt, mem};

/// A last-in, first-out list of tasks. Iterating pops them; dropping it cancels the rest.
#[derive(Default)]
pub struct TaskList(List<Header>);

// SAFETY: it owns `Runnable`s, which are `Send`.
unsafe impl Send for TaskList {}

impl TaskList {
    /// Whether it holds no task.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.head().is_none()
    }

    /// Adds a task at the front.
    #[inline]
    pub fn push(&mut self, task: Runnable) {
        // SAFETY: a `Runnable` keeps its task alive and owns the link.
        unsafe { self.0.push(task.into_task().0) }
    }

    /// The same tasks in the opposite order.
    pub fn reversed(mut self) -> Self {
        Self(mem::take(&mut self.0).reversed())
    }
}

impl Iterator for TaskList {
    type Item = Runnable;

    #[inline]
    fn next(&mut self) -> Option<Runnable> {
        // SAFETY: each node went in as a `Runnable`.
        self.0.pop().map(|header| unsafe { Runnable::new(RawTask(header)) })
    }
}

impl Drop for TaskList {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

/// A lock-free list of tasks that any thread can add to or empty. Dropping it cancels them.
pub struct TaskStack(Stack<Header>);

impl TaskStack {
    crate::sync::const_fn! {
        /// An empty stack.
        pub fn new() -> Self {
            Self(Stack::new())
        }
    }

    /// Whether it held no task a moment ago. This orders no other memory.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a task at the front.
    #[inline]
    pub fn push(&self, task: Runnable) {
        // SAFETY: a `Runnable` keeps its task alive and owns the link.
        unsafe { self.0.push(task.into_task().0) }
    }

    /// Adds the tasks at the front, in their order. It takes constant time on an empty stack.
    #[inline]
    pub fn push_all(&self, mut tasks: TaskList) {
        self.0.push_all(mem::take(&mut tasks.0));
    }

    /// Takes every task, the last one pushed first.
    #[inline]
    pub fn take_all(&self) -> TaskList {
        TaskList(self.0.take_all())
    }
}

impl Default for TaskStack {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TaskStack {
    fn drop(&mut self) {
        drop(self.take_all());
    }
}

impl fmt::Debug for TaskList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskList").finish_non_exhaustive()
    }
}

impl fmt::Debug for TaskStack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskStack").finish_non_exhaustive()
    }
}
