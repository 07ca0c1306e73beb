//! Plain values that own nothing, and that every layer may name.
#![forbid(unsafe_code)]

use core::fmt;
use core::num::NonZeroUsize;

/// Where a task resumes. A route does not keep its scheduler running: once that is gone, tasks
/// sent along the route are cancelled.
///
/// A route is itself a scheduler, so it also serves where the scheduler's type must be erased.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route(pub(crate) NonZeroUsize);

impl_debug!([] Route, |it| (format_args!("{:#x}", it.0)));

/// Where a task can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Domain {
    /// On any host thread.
    #[default]
    Host,
    /// On a thread that has selected a CUDA device: this one, or else the scheduler's default.
    Cuda(Option<u8>),
    /// On the one host thread that made the task. A cancellation is queued like a wake, to take
    /// effect there.
    Local,
}

impl Domain {
    /// Whether both are on the host, or both on devices.
    pub(crate) fn is_like(self, other: Self) -> bool {
        matches!(self, Self::Cuda(_)) == matches!(other, Self::Cuda(_))
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host domain"),
            Self::Local => f.write_str("a single thread, whose futures need not be Send"),
            Self::Cuda(None) => f.write_str("the CUDA domain"),
            Self::Cuda(Some(device)) => write!(f, "the CUDA domain on device {device}"),
        }
    }
}

/// What a task was doing a moment ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// Its declared inputs or its wake have not come.
    Waiting,
    /// It is in a scheduler's queue, or in a backlog, where it may not be ready.
    Queued,
    /// It is in an activation.
    Running,
    /// It has ended.
    Finished,
}
