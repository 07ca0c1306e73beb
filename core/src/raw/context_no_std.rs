//! Stands in for `context` where there are no thread-locals: nothing is known about the caller.
#![forbid(unsafe_code)]

use super::{RawTask, StopToken, TaskRef};
use crate::sys::{Error, Route, Site};
use crate::trace::{Interest, Observed};

#[inline]
pub(super) fn in_task<R>(_: RawTask, _: Option<Route>, f: impl FnOnce() -> R) -> R {
    f()
}

pub(super) fn in_item(_: Route, _: Option<&StopToken>, _: &Option<Observed>, f: impl FnOnce()) {
    f();
}

pub(crate) fn under<R>(_: Option<&StopToken>, f: impl FnOnce() -> R) -> R {
    f()
}

pub(crate) fn with_token<R>(f: impl FnOnce(Option<&StopToken>) -> R) -> R {
    f(None)
}

#[inline(always)]
pub(crate) fn without_token(f: impl FnOnce()) {
    f();
}

pub(crate) fn with_running_task<R>(_: impl FnOnce(&TaskRef, Option<Route>) -> R) -> Option<R> {
    None
}

pub(crate) fn deliver(error: Error) -> Error {
    error.seen()
}

pub(crate) fn write_dropped(_: bool, fail: impl FnOnce(Option<Error>)) {
    fail(None);
}

/// Each gives its type's default: `None`, false or nothing.
macro_rules! unknown {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name($(_: $argument),*) -> $result {
            Default::default()
        }
    )*};
}

unknown! {
    current() -> Option<Route>;
    task_location() -> Option<Site>;
    observed_task() -> Option<Option<Observed>>;
    batch_caller() -> Option<Observed>;
    is_inside(Route) -> bool;
    note_cause(&Error) -> ();
    settle(Option<&Error>) -> ();
    pass_checkpoint() -> bool;
    sends_in_a_loop(&core::task::Waker) -> bool;
}

impl Route {
    pub(crate) fn last_interest(self) -> Interest {
        Interest::default()
    }
}

pub(crate) fn recording_number() -> usize {
    0
}

pub(crate) struct GuardCount;

impl GuardCount {
    pub(crate) fn new() -> Self {
        Self
    }
}
