//! Epochal across MPI ranks. Every rank runs the same sequential program, each value has an owner, and
//! a task runs on the owner of what it writes. What it reads is sent there by itself.
//!
//! ```
//! use epochal_mpi::prelude::*;
//!
//! let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
//! let pool = PoolScheduler::new(2)?;
//! let cluster = Cluster::new(&universe.world(), &pool)?;
//!
//! let a = cluster.value(0, || 20);
//! let mut b = cluster.value(cluster.size() - 1, || 22);
//! cluster.submit((a.read(), b.write()), |(a, b)| *b += a); // On the last rank.
//!
//! assert_eq!(cluster.get_wait(&b)?, 42); // On every rank.
//! cluster.finish()?;
//! # Ok::<(), epochal::Error>(())
//! ```
//!
//! An algorithm that is written against [`epochal::anywhere`] takes a cluster as it does a
//! scheduler. The feature `cuda` adds `DistributedArray`, for hybrid tasks.
//!
//! Ranks that run different programs use [`Cluster::send`] and [`Cluster::receive`], which are tasks
//! on ordinary [`Async`](epochal::Async) values.

mod builder;
mod cluster;
mod codec;
mod counters;
mod program;
mod remote;
mod transport;

pub use builder::ClusterBuilder;
pub use cluster::Cluster;
pub use codec::Portable;
pub use counters::Counters;
pub use mpi;
#[cfg(feature = "cuda")]
pub use program::DistributedArray;
pub use program::{
    ClusterRecorder, Distributed, DistributedAccess, DistributedBuffers, DistributedParts,
    DistributedRead, DistributedView, DistributedWrite, Ranks, Submitter,
};
pub use remote::RemoteError;

/// What most programs need, with the `mpi` crate and Epochal's own prelude.
pub mod prelude {
    pub use crate::{Cluster, Distributed, mpi};
    pub use epochal::prelude::*;
    pub use mpi::Rank;
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cluster.md")]
struct Manual;

/// The tutorial's steps are one program, so they run as an example. This checks that the page has that program's lines.
///
/// ```
/// let read = |path| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
/// let (page, program) = (read("../docs/tutorial.md"), read("examples/mpi_tutorial.rs"));
/// let blocks = Vec::from_iter(page.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
/// assert!(blocks.len() > 6);
/// for line in blocks.iter().flat_map(|block| block.lines()) {
///     assert!(program.lines().any(|it| it.trim() == line.trim()), "the example lacks: {line}");
/// }
/// ```
#[cfg(doctest)]
struct Tutorial;

type Site = &'static std::panic::Location<'static>;

/// The user's code runs only under locks that its panic leaves whole: a value's, in a comparison of reductions, and a recorded body's.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

static_assertions::assert_impl_all!(Cluster: Send);
