//! Conjugate gradients across MPI ranks. The algorithm is the pool's example's, and its halos and sums go by themselves.
#![forbid(unsafe_code)]

mod by_hand;
#[path = "../common/job.rs"]
mod job;
#[path = "../../../std-backends/examples/cg/kernels.rs"]
mod kernels;
#[path = "../../../std-backends/examples/cg/set_up.rs"]
mod one_process;
#[path = "../../../std-backends/examples/cg/solve.rs"]
mod solve;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::anywhere::*;
use epochal_mpi::DistributedParts;
use epochal_mpi::prelude::*;
use mpi::topology::SimpleCommunicator;
use solve::Problem;
use std::process::ExitCode;

/// Solves Poisson's equation on a square whose bands are spread over the ranks, and compares it with one process. Start it with mpirun.
#[derive(Parser)]
struct Options {
    /// Points along each side
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u16).range(1..=10_000))]
    side: u16,
    /// Rows for each task
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    band: u16,
    /// The threads of each rank
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Only time 100 iterations, 31 times in turn with a version in plain MPI
    #[arg(long)]
    beside_plain_mpi: bool,
}

/// Returns the seconds, x and the number of iterations. b is all ones.
fn solve(
    cluster: &Cluster,
    s: &impl Scheduler,
    problem: Problem,
) -> Result<(f64, DistributedParts<f64>, usize), BoxError> {
    let (len, bands) = (problem.side.pow(2), problem.side.div_ceil(problem.band));
    let owner = |band| (band * cluster.size() as usize / bands) as Rank;
    let mut vectors = [0.0, 0.0, 1.0, 1.0].map(|entry| {
        let mut vector = cluster.partition(len, problem.band * problem.side, owner);
        (0..bands).for_each(|i| cluster.task(vector.write(i), move |band| band.fill(entry)));
        vector
    });
    let mut scalars = [len as f64, 0.0, 0.0].map(|it| cluster.value(0, || it));
    job::wait_for_own(cluster, s, (0..bands).map(|i| vectors.each_ref().map(|it| it.read(i))))?;
    let (seconds, iterations) = job::timed(cluster, || {
        Ok(s.block_on(solve::solve(cluster, problem, len as f64, &mut vectors, &mut scalars))?)
    })?;
    let [x, ..] = vectors;
    Ok((seconds, x, iterations))
}

fn time_beside_plain_mpi(
    world: &SimpleCommunicator,
    cluster: &Cluster,
    s: &impl Scheduler,
    problem: Problem,
) -> Result<(), BoxError> {
    if problem.side < cluster.size() as usize {
        return Err("--beside-plain-mpi needs a row for each rank".into());
    }
    let mut runs = Vec::new();
    for _ in 0..31 {
        let ((ours, _, iterations), (plain, plain_iterations)) =
            (solve(cluster, s, problem)?, by_hand::solve(world, problem));
        let [ours, plain] = [1e6 * ours / iterations as f64, 1e6 * plain / plain_iterations as f64];
        runs.push([ours, plain, ours / plain]);
    }
    let [ours, plain, ratio] =
        [0, 1, 2].map(|at| runs.select_nth_unstable_by(15, |a, b| a[at].total_cmp(&b[at])).1[at]);
    (cluster.rank() == 0).then(|| {
        println!("medians: {ours:.0} µs an iteration, plain MPI {plain:.0}, ratio {ratio:.2}")
    });
    Ok(())
}

fn run(world: &SimpleCommunicator, options: Options) -> Result<(), BoxError> {
    let (side, band, pool) = (
        usize::from(options.side),
        usize::from(options.band),
        PoolScheduler::new(options.threads)?,
    );
    let (cluster, problem) = (
        Cluster::new(world, &pool)?,
        Problem { side, band, tolerance: 1e-8, most_iterations: 10 * side },
    );
    if options.beside_plain_mpi {
        time_beside_plain_mpi(world, &cluster, &pool, Problem { most_iterations: 100, ..problem })?;
        return Ok(cluster.finish().map(drop)?);
    }

    let ((seconds, x, iterations), mut expected) = (solve(&cluster, &pool, problem)?, Vec::new());
    if cluster.rank() == 0 {
        println!(
            "{iterations} iterations on {side} × {side} points, on {} ranks in {seconds:.4} s",
            cluster.size()
        );
        expected = one_process::solve(&pool, problem, &vec![1.0; side * side])?.0;
    }
    job::report(&cluster, [job::compare((&cluster, &pool), x.read(..), || expected, |_| true)])?;
    Ok(cluster.finish().map(drop)?)
}

fn main() -> ExitCode {
    let options = Options::parse();
    job::main("mpi_cg", |world| run(world, options))
}
