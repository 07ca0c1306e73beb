//! Stands in for the rest of this layer without `alloc`, where no task has a token, a handle or a
//! `run_all` that waits for it, and no backend goes away.
#![forbid(unsafe_code)]

use super::{Header, Runnable, TaskRef};
use crate::sys::{Domain, Route};

/// The part of a scheduler that decides when and where tasks run.
///
/// Only [`queue`](Self::queue) is required. No mistake in an implementation can cause undefined behaviour.
pub trait Backend: Send + Sync + 'static {
    /// Queues one activation. Any thread may call this, so it must not block, and it must not run
    /// the task. A backend that has shut down drops it.
    fn queue(&self, task: Runnable);

    /// Whether it can run tasks of this domain and device.
    fn accepts(&self, domain: Domain) -> bool {
        domain == Domain::Host
    }

    /// Called only for tasks on the heap, so never in this build.
    fn admitted(&self, _task: &TaskRef) {}
}

pub(crate) enum StopToken {}

pub(crate) struct Extension;

impl Extension {
    pub(super) fn none() -> Self {
        Self
    }

    pub(crate) fn is_stopped(&self) -> bool {
        false
    }

    pub(super) fn resume(&self, _: &Header) -> bool {
        true
    }

    pub(super) fn suspend(&self) {}

    pub(crate) fn body_ended(&self, _: &Header) {}
}

pub(super) struct Flight(pub(super) Route);

impl Flight {
    pub(super) fn begin(_: Route) -> Option<Self> {
        None
    }
}

pub(super) struct TargetExtras;

impl TargetExtras {
    pub(super) const fn new() -> Self {
        Self
    }

    pub(super) fn prepare(&self, _: &impl Backend) {}
}

impl Route {
    pub(super) fn tell_cancelled(self) {}
}
