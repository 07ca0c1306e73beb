//! A counted reference to a task, for registries.

use super::RawTask;
use super::state::Reason;
use crate::scheduler::Route;
#[cfg(feature = "alloc")]
use crate::{Error, ErrorKind, scheduler::Backend, scheduler::Domain};
use core::fmt;
use core::panic::Location;

/// A reference to an admitted task. It keeps the task's memory, but not its body or result.
pub struct TaskRef(pub(super) RawTask);

// SAFETY: a task's body and result are `Send`, and its header is shared by its own protocol.
unsafe impl Send for TaskRef {}
// SAFETY: the shared methods use only atomic updates and fields that no longer change.
unsafe impl Sync for TaskRef {}

/// What a task was doing a moment ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// Its declared inputs or its wake have not come.
    Waiting,
    /// It is in a scheduler's queue.
    Queued,
    /// It is in an activation.
    Running,
    /// It has ended.
    Finished,
}

impl TaskRef {
    #[inline]
    pub(super) fn header(&self) -> &super::header::Header {
        // SAFETY: we hold a reference.
        unsafe { self.0.header() }
    }

    /// Where the task was submitted.
    pub fn location(&self) -> &'static Location<'static> {
        self.header().location
    }

    /// What the task is doing.
    pub fn state(&self) -> TaskState {
        match self.header().state.load() {
            state if state.is_done() => TaskState::Finished,
            state if state.is_running() => TaskState::Running,
            state if state.is_queued() => TaskState::Queued,
            _ => TaskState::Waiting,
        }
    }

    /// Whether the task's next wake sends it to `route`.
    pub fn resumes_on(&self, route: Route) -> bool {
        self.header().route.load() == Some(route)
    }

    /// Cancels the task because its scheduler has shut down.
    pub fn cancel_for_shutdown(&self) {
        self.cancel(Reason::Shutdown);
    }

    pub(crate) fn cancel(&self, reason: Reason) {
        // SAFETY: we hold a reference.
        unsafe { self.0.cancel(reason) }
    }

    /// Sends the task to `route` from its next wake on.
    #[cfg(feature = "alloc")]
    pub(super) fn reroute(&self, route: Route) -> Result<(), Error> {
        route.with_backend(|backend| {
            let backend = backend.ok_or_else(|| self.refusal("its new scheduler is gone"))?;
            let domain = self.header().domain.get();
            if !backend.accepts(domain) {
                return Err(self.wrong_domain(domain));
            }
            let moves = |old: &Route| *old != route && self.state() != TaskState::Finished;
            if let Some(old) = self.header().route.load().filter(moves) {
                self.header().route.store(route);
                old.with_backend_even_if_closed(Backend::departed);
                backend.admitted(self);
            }
            Ok(())
        })
    }

    /// Gives the running task another device, from its next wake on.
    #[cfg(feature = "std")]
    pub(super) fn set_domain(&self, domain: Domain) -> Result<(), Error> {
        let accepts = |route: Route| {
            route.with_backend(|backend| backend.is_some_and(|backend| backend.accepts(domain)))
        };
        let header = self.header();
        if !domain.is_like(header.domain.get()) {
            return Err(self.refusal("a task cannot change between the host and a device"));
        } else if !header.route.load().is_some_and(accepts) {
            return Err(self.wrong_domain(domain));
        }
        header.domain.set(domain);
        Ok(())
    }

    #[cfg(feature = "alloc")]
    #[cold]
    pub(super) fn wrong_domain(&self, domain: Domain) -> Error {
        let why = alloc::format!("that scheduler does not run tasks of {domain}");
        Error::new(ErrorKind::Refused, self.location(), why)
    }

    #[cfg(feature = "alloc")]
    #[cold]
    pub(super) fn refusal(&self, why: &'static str) -> Error {
        Error::new(ErrorKind::Refused, self.location(), why)
    }
}

impl Clone for TaskRef {
    fn clone(&self) -> Self {
        self.header().state.add_reference();
        Self(self.0)
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is our reference.
        unsafe { self.0.release() }
    }
}

/// References are equal if they are to the same task.
impl PartialEq for TaskRef {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for TaskRef {}

impl core::hash::Hash for TaskRef {
    fn hash<H: core::hash::Hasher>(&self, hasher: &mut H) {
        self.0.0.hash(hasher);
    }
}

impl fmt::Debug for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskRef({}, {:?})", self.location(), self.state())
    }
}
