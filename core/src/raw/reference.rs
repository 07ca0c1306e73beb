//! What the holder of a `TaskRef` can ask and change.
#![forbid(unsafe_code)]

use super::{Reason, TaskRef};
use crate::sys::{Domain, Error, ErrorKind, Route, Site, TaskState};

impl TaskRef {
    /// Where the task was submitted.
    pub fn location(&self) -> Site {
        self.header().location
    }

    /// A number that no other task has while this one has a reference.
    pub fn id(&self) -> usize {
        self.raw().address()
    }

    /// What the task is doing.
    pub fn state(&self) -> TaskState {
        match self.header().state.load() {
            state if state.is_done() => TaskState::Finished,
            state if state.is_running() => TaskState::Running,
            state if state.is_queued() || state.is_backlogged() => TaskState::Queued,
            _ => TaskState::Waiting,
        }
    }

    /// Whether it is the only reference, so that dropping it ends the task, unless that has ended.
    #[cfg(feature = "std")]
    pub fn is_last(&self) -> bool {
        self.header().state.load().has_one_reference()
    }

    /// Whether the task's next wake sends it to `route`.
    pub fn resumes_on(&self, route: Route) -> bool {
        self.header().route.load() == Some(route)
    }

    /// Cancels the task because its scheduler has shut down.
    pub fn cancel_for_shutdown(&self) {
        self.cancel(Reason::Shutdown);
    }
}

#[cfg(feature = "alloc")]
impl TaskRef {
    /// Sends the task to `route` from its next wake on.
    pub(crate) fn reroute(&self, route: Route) -> Result<(), Error> {
        route.with_backend(|backend| {
            let backend = backend.ok_or_else(|| self.refusal("its new scheduler is gone"))?;
            let domain = self.header().attributes.domain();
            if !backend.accepts(domain) || self.header().attributes.is_bound() {
                return Err(self.wrong_domain(domain));
            }
            let own = &self.header().route;
            #[cfg(feature = "std")]
            if let Some(old) = own.load().filter(|_| self.header().state.load().is_backlogged()) {
                super::contain(|| {
                    _ = old.with_backend(|it| it.map(super::Backend::flush_backlogs))
                });
            }
            let change = || own.load().filter(|old| *old != route).inspect(|_| own.store(route));
            if let Some(old) = self.header().state.reroute(change).flatten() {
                old.with_backend_even_if_closed(super::Backend::departed);
                backend.admitted(self);
            }
            Ok(())
        })
    }

    /// Gives the running task another device, from its next wake on.
    pub(crate) fn set_domain(&self, domain: Domain) -> Result<(), Error> {
        if !domain.is_like(self.header().attributes.domain()) {
            return Err(self.refusal("a task cannot change between the host and a device"));
        }
        self.move_to_domain(domain)
    }

    pub(crate) fn move_to_domain(&self, domain: Domain) -> Result<(), Error> {
        let accepts = |route: Route| {
            route.with_backend(|backend| backend.is_some_and(|backend| backend.accepts(domain)))
        };
        let header = self.header();
        if !header.route.load().is_some_and(accepts) || header.attributes.is_bound() {
            return Err(self.wrong_domain(domain));
        }
        header.attributes.set_domain(domain);
        Ok(())
    }

    #[cold]
    pub(crate) fn wrong_domain(&self, domain: Domain) -> Error {
        let why = alloc::format!("that scheduler does not run tasks of {domain}");
        Error::new(ErrorKind::Refused, self.location(), why)
    }

    #[cold]
    pub(crate) fn refusal(&self, why: &'static str) -> Error {
        Error::new(ErrorKind::Refused, self.location(), why)
    }
}

impl_debug!([] TaskRef, |it| (format_args!("{}", it.location()), it.state()));
