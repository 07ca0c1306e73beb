//! What a scheduler hands the core to reach its backend, and what its tasks are admitted with.
#![forbid(unsafe_code)]

use super::{Attributes, Backend};
use crate::sys::Route;

/// A borrowed scheduler, with the [priority](crate::Scheduler::with_priority), the
/// [stop token](crate::Scheduler::under) and the [name](crate::Scheduler::named) that it gives its tasks.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    route: Route,
    /// If the scheduler is at hand, which saves counting a use.
    backend: Option<&'a dyn Backend>,
    pub(crate) attributes: Attributes<'a>,
}

impl<'a> Link<'a> {
    #[inline]
    pub(super) fn direct(route: Route, backend: &'a dyn Backend) -> Self {
        Self { backend: Some(backend), ..route.into() }
    }

    #[inline]
    pub(crate) fn route(&self) -> Route {
        self.route
    }

    /// The same attributes, on another route.
    #[inline]
    pub(crate) fn towards(self, route: Route) -> Self {
        Self { route, backend: None, ..self }
    }

    #[inline]
    pub(crate) fn with(mut self, edit: impl FnOnce(&mut Attributes<'a>)) -> Self {
        edit(&mut self.attributes);
        self
    }

    #[inline(always)]
    pub(crate) fn with_backend<R>(&self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        match self.backend {
            Some(backend) => f(Some(backend)),
            None => self.route.with_backend(f),
        }
    }
}

impl From<Route> for Link<'_> {
    #[inline]
    fn from(route: Route) -> Self {
        Self { route, backend: None, attributes: Attributes::default() }
    }
}

impl_debug!([] Link<'_>, |it| (it.route, it.attributes.priority, it.attributes.token));
