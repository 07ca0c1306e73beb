//! The options of a cluster.
#![forbid(unsafe_code)]

use crate::Cluster;
use crate::transport::{self, Limits};
use epochal::{Error, ErrorKind, Scheduler};
use mpi::topology::Communicator;
use std::ffi::c_int;
use std::panic::Location;

/// Makes a [`Cluster`] with options, which may differ between ranks.
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until build() is called"]
pub struct ClusterBuilder {
    limits: Limits,
    memory_budget: usize,
}

impl ClusterBuilder {
    pub(crate) fn new() -> Self {
        Self { limits: Limits { piece_size: 64 << 20, requests: 32 }, memory_budget: 1 << 30 }
    }

    /// The most bytes of a value in one MPI message, from 1 to 2³¹ − 1. A larger value travels in several. The
    /// default is 64 MiB.
    pub fn piece_size(self, bytes: usize) -> Self {
        Self { limits: Limits { piece_size: bytes, ..self.limits }, ..self }
    }

    /// The most MPI requests in flight to each rank, and from each. The default is 32.
    pub fn max_requests(self, requests: usize) -> Self {
        Self { limits: Limits { requests, ..self.limits }, ..self }
    }

    /// The most bytes in this rank's copies of parts, arrays and [sized](Cluster::sized) values, unless one task needs more. The
    /// default is 1 GiB.
    ///
    /// A copy goes once this many bytes of later ones have come, and is sent again if a later task reads it. The call that needs the
    /// room blocks until its readers have ended.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// Like [`Cluster::new`].
    ///
    /// # Errors
    /// Also if an option is out of range. The rank has not joined then, so the others still wait for it.
    #[track_caller]
    pub fn build(
        self,
        communicator: &impl Communicator,
        scheduler: &impl Scheduler,
    ) -> Result<Cluster, Error> {
        let (site, Limits { piece_size, requests }) = (Location::caller(), self.limits);
        let joined = if piece_size == 0 || c_int::try_from(piece_size).is_err() {
            Err(format!("piece_size is {piece_size}, and must be from 1 to {}", c_int::MAX))
        } else if requests == 0 {
            Err("max_requests must be at least 1".into())
        } else {
            transport::join(communicator, self.limits, self.memory_budget as u64)
        };
        let (endpoint, budgets) = joined.map_err(|why| Error::new(ErrorKind::Setup, site, why))?;
        Ok(Cluster::around(endpoint, scheduler.route(), budgets))
    }
}
