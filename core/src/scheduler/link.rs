//! What a scheduler hands the core to reach its backend, and what its tasks are admitted with.
#![forbid(unsafe_code)]

use super::{Backend, Priority, Route, Scheduler};
use crate::StopToken;
use core::fmt;

/// A borrowed scheduler, with the [priority](Scheduler::with_priority), the
/// [stop token](Scheduler::under) and the [name](Scheduler::named) that it gives its tasks.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    route: Route,
    /// If the scheduler is at hand, which saves counting a use.
    backend: Option<&'a dyn Backend>,
    pub(crate) priority: Priority,
    pub(crate) token: Option<&'a StopToken>,
    pub(crate) name: Option<&'a str>,
}

impl<'a> Link<'a> {
    #[inline]
    pub(super) fn direct(route: Route, backend: &'a dyn Backend) -> Self {
        Self { backend: Some(backend), ..route.into() }
    }

    #[inline]
    pub(crate) fn route(self) -> Route {
        self.route
    }

    /// The same priority, token and name, on another route.
    #[inline]
    pub(crate) fn towards(self, route: Route) -> Self {
        Self { route, backend: None, ..self }
    }

    #[inline]
    pub(crate) fn giving(self, priority: Priority, token: Option<&'a StopToken>) -> Self {
        Self { priority, token, ..self }
    }

    #[inline]
    pub(crate) fn naming(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Where a task goes instead, if it writes a value that has this home.
    #[inline(always)]
    pub(crate) fn detour(self, home: Option<usize>) -> Option<Self> {
        let node = home?;
        self.with_backend(|backend| backend?.route_to_node(node)).map(|route| self.towards(route))
    }

    #[inline(always)]
    pub(crate) fn with_backend<R>(self, f: impl FnOnce(Option<&dyn Backend>) -> R) -> R {
        match self.backend {
            Some(backend) => f(Some(backend)),
            None => self.route.with_backend(f),
        }
    }
}

impl From<Route> for Link<'_> {
    #[inline]
    fn from(route: Route) -> Self {
        Self { route, backend: None, priority: Priority::Normal, token: None, name: None }
    }
}

impl Scheduler for Link<'_> {
    #[inline]
    fn link(&self) -> Link<'_> {
        *self
    }
}

impl fmt::Debug for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.route).field(&self.priority).field(&self.token).finish()
    }
}
