//! Which of the ready tasks goes first.
#![forbid(unsafe_code)]

/// Orders tasks that are ready at the same time. It never keeps one from running, and a backend
/// may ignore it. See [`Scheduler::with_priority`](crate::Scheduler::with_priority).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// After the others.
    Low,
    /// What a task has unless it is given another.
    #[default]
    Normal,
    /// Before the others.
    High,
}
