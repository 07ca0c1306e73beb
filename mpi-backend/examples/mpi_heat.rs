//! The heat stencil across MPI ranks. The algorithm is the pool's example's, and its halos go by themselves.
#![forbid(unsafe_code)]

#[path = "common/job.rs"]
mod job;
#[path = "../../std-backends/examples/heat/set_up.rs"]
mod one_process;
#[path = "../../std-backends/examples/heat/stencil.rs"]
mod stencil;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::anywhere::*;
use epochal_mpi::prelude::*;
use mpi::topology::SimpleCommunicator;
use std::process::ExitCode;
use std::sync::Arc;

/// Lets a square plate cool whose bands are spread over the ranks, and compares it with one process. Start it with mpirun.
#[derive(Parser)]
struct Options {
    /// Points along each side
    #[arg(long, default_value_t = 2048, value_parser = value_parser!(u16).range(3..=20_000))]
    side: u16,
    /// Rows for each task
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..))]
    band: u16,
    /// Steps of time
    #[arg(long, default_value_t = 200)]
    steps: usize,
    /// The threads of each rank
    #[arg(long, default_value_t = 1)]
    threads: usize,
}

fn run(
    world: &SimpleCommunicator,
    Options { side, band, steps, threads }: Options,
) -> Result<(), BoxError> {
    let (side, band, pool) = (usize::from(side), usize::from(band), PoolScheduler::new(threads)?);
    let (cluster, bands) = (Cluster::new(world, &pool)?, side.div_ceil(band));
    let owner = |band| (band * cluster.size() as usize / bands) as Rank;
    let mut grids = [(); 2].map(|()| cluster.partition(side * side, band * side, owner));
    let start = Arc::new(stencil::exact(side, 0));
    for i in 0..bands {
        let (start, first) = (start.clone(), grids[0].start(i));
        cluster.task(grids[0].write(i), move |band| {
            band.copy_from_slice(&start[first..][..band.len()])
        });
    }
    let (seconds, ()) = job::timed(&cluster, || {
        stencil::simulate(&cluster, &mut grids, side, steps);
        job::wait_for_own(&cluster, &pool, (0..bands).map(|i| grids[steps % 2].read(i)))
    })?;

    let mut expected = Vec::new();
    if cluster.rank() == 0 {
        println!(
            "{steps} steps on {side} × {side} points, on {} ranks in {seconds:.4} s",
            cluster.size()
        );
        expected = one_process::simulate(&pool, start.to_vec(), side, band, steps).take_wait()?;
    }
    job::report(
        &cluster,
        [job::compare((&cluster, &pool), grids[steps % 2].read(..), || expected, |_| true)],
    )?;
    Ok(cluster.finish().map(drop)?)
}

fn main() -> ExitCode {
    let options = Options::parse();
    job::main("mpi_heat", |world| run(world, options))
}
