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
pub struct ClusterBuilder(Limits);

impl ClusterBuilder {
    pub(crate) fn new() -> Self {
        Self(Limits { piece_size: 64 << 20, requests: 32 })
    }

    /// The most bytes in one MPI message, from 1 to 2³¹ − 1. A larger value travels in several. The
    /// default is 64 MiB.
    pub fn piece_size(self, bytes: usize) -> Self {
        Self(Limits { piece_size: bytes, ..self.0 })
    }

    /// The most MPI requests in flight to each rank, and from each. The default is 32.
    pub fn max_requests(self, requests: usize) -> Self {
        Self(Limits { requests, ..self.0 })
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
        let (site, Limits { piece_size, requests }) = (Location::caller(), self.0);
        let endpoint = if piece_size == 0 || c_int::try_from(piece_size).is_err() {
            Err(format!("piece_size is {piece_size}, and must be from 1 to {}", c_int::MAX))
        } else if requests == 0 {
            Err("max_requests must be at least 1".into())
        } else {
            transport::join(communicator, self.0)
        };
        let endpoint = endpoint.map_err(|why| Error::new(ErrorKind::Setup, site, why))?;
        Ok(Cluster::around(endpoint, scheduler.route()))
    }
}
