//! What the examples share: starting MPI, and timing all ranks' work.

use epochal::anywhere::*;
use epochal::{BoxError, Error, Sum};
use epochal_mpi::prelude::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use std::process::ExitCode;
use std::time::Instant;

pub fn main(name: &str, run: impl FnOnce(&SimpleCommunicator) -> Result<(), BoxError>) -> ExitCode {
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Multiple).expect("MPI starts only here");
    let world = universe.world();
    if let Err(reason) = run(&world) {
        eprintln!("{name}: rank {}: {reason}", world.rank());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// The seconds from when every rank is ready, until `work` has returned on all.
pub fn timed<R>(
    cluster: &Cluster,
    work: impl FnOnce() -> Result<R, BoxError>,
) -> Result<(f64, R), BoxError> {
    meet(cluster)?;
    let (start, result) = (Instant::now(), work()?);
    meet(cluster)?;
    Ok((start.elapsed().as_secs_f64(), result))
}

/// Waits for every rank. Unlike MPI's barrier, it fails if one has left.
fn meet(cluster: &Cluster) -> Result<(), Error> {
    let mut arrivals = cluster.value(0, || 0u32);
    for rank in 0..cluster.size() {
        cluster.at(rank).task(arrivals.reduce(Sum), |arrivals| *arrivals += 1);
    }
    cluster.get_wait(&arrivals).map(drop)
}

/// Blocks until this rank's part of the work on those values has ended. Each read's task runs on its owner.
pub fn wait_for_own<B>(
    cluster: &Cluster,
    s: &impl Scheduler,
    reads: impl IntoIterator<Item = B>,
) -> Result<(), BoxError>
where
    B: epochal_mpi::DistributedBuffers,
{
    let tasks = Vec::from_iter(reads.into_iter().filter_map(|read| cluster.submit(read, |_| ())));
    Ok(tasks.into_iter().try_for_each(|task| s.block_on(task))?)
}

/// On rank 0, the largest difference between what `read` names and what it `expected`, at the positions that count. Elsewhere it is zero.
pub fn compare<V: AsRef<[f64]> + ?Sized + 'static>(
    (cluster, s): (&Cluster, &impl Scheduler),
    read: impl epochal::anywhere::Reads<V, epochal_mpi::Ranks>,
    expected: impl FnOnce() -> Vec<f64>,
    counts: impl Fn(usize) -> bool + Send + 'static,
) -> Result<f64, BoxError> {
    let expected = if cluster.rank() == 0 { expected() } else { Vec::new() };
    let largest = cluster.at(0).submit(read, move |found| {
        assert_eq!(found.as_ref().len(), expected.len());
        let differences = (0..expected.len())
            .filter(|&at| counts(at))
            .map(|at| (found.as_ref()[at] - expected[at]).abs());
        differences.max_by(f64::total_cmp).unwrap_or(0.0)
    });
    Ok(largest.map_or(Ok(0.0), |largest| s.block_on(largest))?)
}

/// The kernels and their order are those of one process, so only different processors can make a difference.
pub fn report(
    cluster: &Cluster,
    differences: impl IntoIterator<Item = Result<f64, BoxError>>,
) -> Result<(), BoxError> {
    let differences = differences.into_iter().collect::<Result<Vec<_>, _>>()?;
    let largest = differences.into_iter().max_by(f64::total_cmp).unwrap_or(0.0);
    (cluster.rank() == 0).then(|| println!("largest difference from one process: {largest:e}"));
    if largest <= 1e-10 {
        Ok(())
    } else {
        Err("the result differs from that of one process".into())
    }
}
