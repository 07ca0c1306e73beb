//! A failure on its way to another rank, and the error that it becomes there.
#![forbid(unsafe_code)]

use crate::{Site, lock};
use epochal::{Error, ErrorKind};
use mpi::Rank;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Mutex;
use std::{fmt, ptr};

/// A kind travels as its index here. One that is not listed arrives as the first.
const KINDS: [ErrorKind; 13] = {
    use ErrorKind::*;
    [
        Failed,
        Panicked,
        Cancelled,
        Abandoned,
        Empty,
        Refused,
        CleanUpPanicked,
        TimedOut,
        WaitLimit,
        Deadlock,
        Setup,
        Placement,
        Device,
    ]
};

/// The [cause](Error::cause) of an error that came in a message. It stays the same however many
/// ranks pass it on, and so does the error's kind.
#[derive(Clone, Debug)]
pub struct RemoteError(Failure);

impl RemoteError {
    /// The rank where the first failure happened.
    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// The text of the first cause.
    pub fn message(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for RemoteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { rank, location, cause, .. } = &self.0;
        match location {
            Some(location) => write!(f, "{cause} (on rank {rank}, at {location})"),
            None => write!(f, "{cause} (on rank {rank})"),
        }
    }
}

impl std::error::Error for RemoteError {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    kind: usize,
    rank: Rank,
    location: Option<String>,
    cause: String,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, rank: Rank, site: Option<Site>, cause: String) -> Self {
        let kind = KINDS.iter().position(|known| *known == kind).unwrap_or(0);
        Self { kind, rank, location: site.map(ToString::to_string), cause }
    }

    pub(crate) fn of(error: &Error, rank: Rank) -> Self {
        match error.cause().downcast_ref::<RemoteError>() {
            Some(remote) => remote.0.clone(),
            None => {
                Self::new(error.kind(), rank, Some(error.location()), error.cause().to_string())
            }
        }
    }

    /// Its kind and text, unless it is only a cancellation or a missing partner.
    pub(crate) fn of_a_task(&self) -> Option<(ErrorKind, String)> {
        let is_news = self.location.is_some() && self.kind() != ErrorKind::Cancelled;
        is_news.then(|| (self.kind(), RemoteError(self.clone()).to_string()))
    }

    fn kind(&self) -> ErrorKind {
        KINDS.get(self.kind).copied().unwrap_or(KINDS[0])
    }

    /// The error names the task that failed first if this rank has passed it, and else `receive`.
    pub(crate) fn into_error(self, sites: &Sites, receive: Site) -> Error {
        let site = self.location.as_deref().and_then(|text| sites.find(text));
        Error::new(self.kind(), site.unwrap_or(receive), RemoteError(self))
    }
}

/// The places in the source where this rank has passed a task, by address. A `Location` cannot be
/// made from its text, but every rank passes the same ones.
#[derive(Default)]
pub(crate) struct Sites(Mutex<HashMap<usize, Site>>);

impl Sites {
    pub(crate) fn note(&self, site: Site) {
        lock(&self.0).insert(ptr::from_ref(site).addr(), site);
    }

    fn find(&self, text: &str) -> Option<Site> {
        lock(&self.0).values().copied().find(|site| site.to_string() == text)
    }
}
