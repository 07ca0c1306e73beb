//! An error with no allocator: fixed text, and no count of its copies, so the failure hook hears of it at once.

use super::{Error, ErrorKind};
use crate::sys::{HAS_DETAILS, Route, Site, kept};
use core::{fmt, panic::Location};

/// What a program fails a task or a write with.
pub(crate) type Cause = &'static str;

#[derive(Clone)]
pub(super) struct Repr {
    pub(super) kind: ErrorKind,
    details: [(Site, &'static str); HAS_DETAILS as usize],
}

impl Repr {
    pub(super) fn location(&self) -> Site {
        self.details.first().map_or(kept(Location::caller()), |it| it.0)
    }
}

impl fmt::Display for Repr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            self.details
                .first()
                .map_or("terse-errors hides its cause and its true location", |it| it.1),
        )
    }
}

impl Error {
    /// Makes an error with this cause.
    #[inline(always)]
    pub fn new(kind: ErrorKind, location: Site, cause: &'static str) -> Self {
        Self(Repr { kind, details: [(location, cause); _] })
    }

    pub(crate) fn returned(cause: &'static str, location: Site) -> Self {
        Self::new(ErrorKind::Failed, location, cause)
    }

    pub(crate) fn unseen(self, _: Option<Route>) -> Self {
        if let Some(hook) = crate::sys::hook::get() {
            crate::sys::unwind::ignore_panic(|| hook(&self));
        }
        self
    }

    pub(crate) fn seen(self) -> Self {
        self
    }
}
