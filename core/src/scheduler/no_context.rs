//! Stands in for `context` where there are no thread-locals: nothing is known about the caller.
#![forbid(unsafe_code)]

use super::Route;
use crate::Error;
use crate::task::RawTask;
use crate::value::DroppedWrite;
use core::panic::Location;

#[inline]
pub(crate) fn in_task<R>(
    _: RawTask,
    _: &'static Location<'static>,
    _: Option<Route>,
    f: impl FnOnce() -> R,
) -> R {
    f()
}

#[cfg(feature = "alloc")]
pub(crate) fn in_item<R>(
    _: Route,
    _: Option<&crate::StopToken>,
    _: &crate::observe::Caller,
    f: impl FnOnce() -> R,
) -> R {
    f()
}

#[cfg(feature = "alloc")]
pub(crate) fn under<R>(_: Option<&crate::StopToken>, f: impl FnOnce() -> R) -> R {
    f()
}

#[cfg(feature = "alloc")]
pub(crate) fn with_token<R>(f: impl FnOnce(Option<&crate::StopToken>) -> R) -> R {
    f(None)
}

#[cfg(feature = "alloc")]
pub(crate) fn task_priority() -> super::Priority {
    super::Priority::Normal
}

#[inline(always)]
pub(crate) fn without_token(f: impl FnOnce()) {
    f();
}

pub(crate) fn current() -> Option<Route> {
    None
}

pub(crate) fn task_location() -> Option<&'static Location<'static>> {
    None
}

#[cfg(feature = "alloc")]
pub(crate) fn task_domain() -> Option<super::Domain> {
    None
}

#[cfg(feature = "alloc")]
pub(crate) fn is_inside(_: Route) -> bool {
    false
}

pub(crate) fn note_cause(_: &Error) {}

pub(crate) fn settle(_: Option<&Error>) {}

pub(crate) fn deliver(error: Error) -> Error {
    error.seen()
}

pub(crate) fn write_dropped(write: DroppedWrite) {
    write.fail(None);
}

pub(crate) fn spend_budget() -> bool {
    false
}

#[cfg(feature = "alloc")]
pub(crate) fn sends_in_a_loop(_: &core::task::Waker) -> bool {
    false
}
