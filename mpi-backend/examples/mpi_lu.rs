//! LU with partial pivoting across MPI ranks. The algorithm is the pool's example's. Its panels and row swaps write the tiles of
//! several owners.
#![forbid(unsafe_code)]

#[path = "../../std-backends/examples/lu/factor.rs"]
mod factor;
#[path = "common/grid.rs"]
mod grid;
#[path = "common/job.rs"]
mod job;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::anywhere::*;
use epochal_mpi::prelude::*;
use factor::{Tile, factor};
use grid::Grid;
use mpi::topology::SimpleCommunicator;
use std::process::ExitCode;

/// Factors a random matrix whose tiles are spread over the ranks, and compares it with one process. Start it with mpirun.
#[derive(Parser)]
struct Options {
    /// Tiles along each side
    #[arg(long, default_value_t = 24, value_parser = value_parser!(u8).range(1..))]
    tiles: u8,
    /// Elements along each side of a tile
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u8).range(1..))]
    tile: u8,
    /// The threads of each rank
    #[arg(long, default_value_t = 1)]
    threads: usize,
}

fn random_tile(side: usize, i: usize, j: usize) -> Tile {
    let mut random = fastrand::Rng::with_seed((i << 8 | j) as u64);
    (0..side * side).map(|_| random.f64() - 0.5).collect()
}

fn columns<T>(tiles: usize, make: impl Fn(usize, usize) -> T) -> Vec<Vec<T>> {
    (0..tiles).map(|j| (0..tiles).map(|i| make(i, j)).collect()).collect()
}

fn run(world: &SimpleCommunicator, options: Options) -> Result<(), BoxError> {
    let (tiles, side, pool) = (
        usize::from(options.tiles),
        usize::from(options.tile),
        PoolScheduler::new(options.threads)?,
    );
    let cluster = Cluster::new(world, &pool)?;
    let grid = Grid::of(cluster.size() as usize);
    let mut a = columns(tiles, |i, j| {
        let mut tile = cluster.sized(grid.owner(i, j), side * side * size_of::<f64>());
        cluster.task(tile.overwrite(), move |tile| *tile = Some(random_tile(side, i, j)));
        tile
    });
    let mut swaps = Vec::from_iter((0..tiles).map(|k| cluster.empty(grid.owner(k, k))));
    let (seconds, ()) = job::timed(&cluster, || {
        factor(&cluster, &mut a, &mut swaps, side);
        job::wait_for_own(&cluster, &pool, a.iter().flatten().map(Distributed::read))
    })?;

    let mut expected = Vec::new();
    if cluster.rank() == 0 {
        println!(
            "{0} × {0} on {1} by {2} ranks in {seconds:.4} s",
            tiles * side,
            grid.rows,
            grid.columns
        );
        let mut whole = columns(tiles, |i, j| Async::new(random_tile(side, i, j)));
        factor(&pool, &mut whole, &mut Vec::from_iter((0..tiles).map(|_| Async::empty())), side);
        expected = whole.iter_mut().flatten().map(Async::take_wait).collect::<Result<_, _>>()?;
    }
    let compare = |(at, tile): (usize, &Distributed<Tile>)| {
        job::compare((&cluster, &pool), tile.read(), || expected[at].clone(), |_| true)
    };
    job::report(&cluster, a.iter().flatten().enumerate().map(compare))?;
    Ok(cluster.finish().map(drop)?)
}

fn main() -> ExitCode {
    let options = Options::parse();
    job::main("mpi_lu", |world| run(world, options))
}
