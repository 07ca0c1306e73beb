//! Tells the observer what the running task or this thread does.
#![forbid(unsafe_code)]

use super::context;
use crate::sys::Route;
use crate::trace::{Event, Interest, Observed, observer, tell};

/// Calls `f` with the running task, or with `None` outside tasks, unless that is not observed.
#[inline(always)]
pub(crate) fn if_observed<R>(f: impl FnOnce(Option<Observed>) -> R) -> Option<R> {
    #[cold]
    fn with_observer<R>(f: impl FnOnce(Option<Observed>) -> R) -> Option<R> {
        match context::observed_task() {
            Some(None) => None,
            task => Some(f(task.flatten())),
        }
    }
    observer().and_then(|_| with_observer(f))
}

#[inline(always)]
pub(crate) fn note(event: impl FnOnce() -> Event<'static>) {
    if_observed(|task| tell(task, event()));
}

#[inline(always)]
pub(crate) fn is_observed(route: Route) -> bool {
    observer().is_some() && route.last_interest() != Interest::default()
}

/// Tells of its end when it is dropped.
pub(super) struct Span(Option<Observed>, Event<'static>);

impl Span {
    pub(super) fn begin(task: Option<Observed>, beginning: Event<'_>, end: Event<'static>) -> Self {
        tell(task, beginning);
        Self(task, end)
    }

    pub(super) fn blocked(beginning: Event<'_>) -> Option<Self> {
        if_observed(|task| Self::begin(task, beginning, Event::Unblocked))
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        tell(self.0, self.1);
    }
}

/// The running task, or the one of a repeated graph, if that is observed.
#[cfg(feature = "std")]
pub fn observed_task() -> Option<Observed> {
    if_observed(|task| task).flatten()
}
