//! An error with no allocator: fixed text, and no failure hook.

use super::{Error, ErrorKind};
use crate::Route;
use core::fmt;
use core::panic::Location;

#[derive(Clone)]
pub(super) struct Repr {
    kind: ErrorKind,
    location: &'static Location<'static>,
    cause: &'static str,
}

impl Repr {
    pub(super) fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn location(&self) -> &'static Location<'static> {
        self.location
    }
}

impl fmt::Display for Repr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause)
    }
}

impl Error {
    /// Makes an error with this cause.
    pub fn new(kind: ErrorKind, location: &'static Location<'static>, cause: &'static str) -> Self {
        Self(Repr { kind, location, cause })
    }

    pub(crate) fn returned(cause: &'static str, location: &'static Location<'static>) -> Self {
        Self::new(ErrorKind::Failed, location, cause)
    }

    pub(crate) fn unseen(self, _: Option<Route>) -> Self {
        self
    }

    pub(crate) fn seen(self) -> Self {
        self
    }
}
