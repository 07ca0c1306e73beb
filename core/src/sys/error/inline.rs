//! An error with no allocator: fixed text, and no failure hook.

use super::{Error, ErrorKind};
use crate::sys::{Route, Site};
use core::fmt;

/// What a program fails a task or a write with.
pub(crate) type Cause = &'static str;

#[derive(Clone)]
pub(super) struct Repr {
    pub(super) kind: ErrorKind,
    pub(super) location: Site,
    cause: &'static str,
}

impl fmt::Display for Repr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause)
    }
}

impl Error {
    /// Makes an error with this cause.
    pub fn new(kind: ErrorKind, location: Site, cause: &'static str) -> Self {
        Self(Repr { kind, location, cause })
    }

    pub(crate) fn returned(cause: &'static str, location: Site) -> Self {
        Self::new(ErrorKind::Failed, location, cause)
    }

    pub(crate) fn unseen(self, _: Option<Route>) -> Self {
        self
    }

    pub(crate) fn seen(self) -> Self {
        self
    }
}
