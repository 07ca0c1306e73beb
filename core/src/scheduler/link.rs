//! What a scheduler hands the core to reach its backend.
#![forbid(unsafe_code)]

use super::{Backend, Route};
use core::fmt;

/// A route, and its backend too if the scheduler is at hand, which saves counting a use.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    route: Route,
    backend: Option<&'a dyn Backend>,
}

impl<'a> Link<'a> {
    #[inline]
    pub(super) fn direct(route: Route, backend: &'a dyn Backend) -> Self {
        Self { route, backend: Some(backend) }
    }

    #[inline]
    pub(crate) fn route(self) -> Route {
        self.route
    }

    /// Where a task goes instead, if it writes a value that has this home.
    #[inline(always)]
    pub(crate) fn detour(self, home: Option<usize>) -> Option<Route> {
        let node = home?;
        self.with_backend(|backend| backend?.route_to_node(node))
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
        Self { route, backend: None }
    }
}

impl fmt::Debug for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.route).finish()
    }
}
