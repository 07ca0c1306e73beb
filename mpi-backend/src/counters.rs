//! What a rank has sent, received and kept.
#![forbid(unsafe_code)]

/// One rank's totals since its cluster was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Values that it sent. A failure that goes instead of one is not counted.
    pub values_sent: u64,
    /// Values that it received.
    pub values_received: u64,
    /// The size in their messages of the values that it sent.
    pub bytes_sent: u64,
    /// The size in their messages of the values that it received.
    pub bytes_received: u64,
    /// MPI messages that it sent: the pieces of values, and the cluster's own small ones.
    pub mpi_messages_sent: u64,
    /// Copies of other ranks' values, parts and arrays that it holds now.
    pub copies: u64,
    /// The most copies that it has held at once.
    pub peak_copies: u64,
    /// The most bytes that have counted in its [budget](crate::ClusterBuilder::memory_budget) at once.
    pub peak_bytes: u64,
}
