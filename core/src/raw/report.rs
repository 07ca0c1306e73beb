//! Sends failures that have no caller to a scheduler's failure hook.
#![forbid(unsafe_code)]

use super::context;
use crate::sys::unwind::{self, Panic};
use crate::sys::{Error, ErrorKind, Site};
use core::panic::Location;

impl Error {
    /// Marks the failure as one that the program has yet to receive. If it never does, that scheduler's
    /// hook gets it.
    #[cfg(feature = "alloc")]
    pub(crate) fn unseen(self, reporter: Option<crate::sys::Route>) -> Self {
        self.unseen_with(reporter.map(|route| move || route.failure_hook()))
    }

    /// The same, for the current scheduler's hook.
    pub(crate) fn unseen_here(self) -> Self {
        self.unseen(context::current())
    }
}

/// Runs a destructor, waker or backend call that has no caller to fail. A panic in it goes to the
/// failure hook.
#[inline(always)]
#[track_caller]
pub(crate) fn contain(f: impl FnOnce()) {
    if let Err(panic) = unwind::catch(f) {
        report(panic, Location::caller());
    }
}

#[cold]
fn report(panic: Panic, fallback: Site) {
    let location = context::task_location().unwrap_or(fallback);
    let _dropped_unseen = panic.into_error(ErrorKind::CleanUpPanicked, location).unseen_here();
}
