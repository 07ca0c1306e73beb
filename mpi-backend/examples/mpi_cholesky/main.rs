//! Block-cyclic Cholesky factorisation across MPI ranks. The algorithm is in `factorise.rs`.
#![forbid(unsafe_code)]

mod check;
mod factorise;
mod grid;
#[path = "../../../std-backends/examples/cholesky/kernels.rs"]
mod kernels;
#[path = "../../../std-backends/examples/cholesky/factorise.rs"]
mod one_process;
mod tile;
#[path = "../../../std-backends/examples/cholesky/tiles.rs"]
mod tiles;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal_mpi::prelude::*;
use faer::Mat;
use grid::Grid;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use std::process::ExitCode;
use std::time::Instant;
use tile::Tile;
use tiles::{Tiles, covariance};

const MOST_TILES_PER_SIDE: u32 = 256;

/// Factorises a covariance matrix whose tiles are spread over the ranks. Start it with mpirun.
#[derive(Parser)]
#[command(name = "mpi_cholesky")]
struct Arguments {
    /// The size of the matrix, at most 131072
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(1..=131_072))]
    size: u32,
    /// The side of a tile, at most 8192
    #[arg(long, value_name = "B", default_value_t = 256, value_parser = value_parser!(u32).range(1..=8192))]
    tile: u32,
    /// The threads of each rank
    #[arg(long, value_name = "T", default_value_t = 1)]
    threads: usize,
    /// Leave out the comparison with one process, for which rank 0 stores the whole matrix
    #[arg(long)]
    no_check: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Multiple).expect("MPI starts only here");
    let world = universe.world();
    if let Err(reason) = run(&world, arguments) {
        eprintln!("mpi_cholesky: rank {}: {reason}", world.rank());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(world: &SimpleCommunicator, arguments: Arguments) -> Result<(), BoxError> {
    let least = arguments.size.div_ceil(MOST_TILES_PER_SIDE);
    if arguments.tile < least {
        return Err(format!("--tile must be at least {least} for size {}", arguments.size).into());
    }
    let pool = PoolScheduler::new(arguments.threads)?;
    let cluster = Cluster::new(world, &pool)?;
    let grid = Grid::of(cluster.size() as usize);
    let (mut matrix, stored) =
        make(&cluster, grid, arguments.size as usize, arguments.tile as usize);

    meet(&cluster)?;
    let (start, before) = (Instant::now(), cluster.counters());
    factorise::factorise(&cluster, &pool, &mut matrix)?;
    let (after, side) = (cluster.counters(), matrix.rows.len());
    meet(&cluster)?;
    let seconds = start.elapsed().as_secs_f64();

    let (received, peak) = (after.values_received - before.values_received, after.peak_copies);
    let needs = grid.needs(cluster.rank(), side);
    let in_flight = needs.windows(factorise::COLUMNS_IN_FLIGHT.min(side));
    let limit = in_flight.map(|columns| columns.iter().sum()).max().unwrap_or(0);
    let (needed, bytes) = (needs.iter().sum::<u64>(), after.bytes_received - before.bytes_received);
    let line = format!(
        "rank {}: stores {stored} of {} tiles; received {received} ({bytes} bytes); \
         peak copies {peak}, of at most {limit}",
        cluster.rank(),
        side * (side + 1) / 2,
    );
    if received != needed || peak > limit || after.copies != 0 {
        return Err(format!("{line}; but it needs {needed}, and kept {}", after.copies).into());
    }

    let lines =
        Vec::from_iter((0..cluster.size()).map(|rank| cluster.value(rank, || line.clone())));
    let report =
        cluster.at(0).submit(Vec::from_iter(lines.iter().map(Distributed::read)), move |lines| {
            println!("size: {}, on {} by {} ranks", arguments.size, grid.rows, grid.columns);
            lines.iter().for_each(|line| println!("{line}"));
            println!("time: {seconds:.4} s");
        });
    report.map(|report| pool.block_on(report)).transpose()?;
    if !arguments.no_check {
        check::compare(&cluster, &pool, &matrix)?;
    }
    cluster.finish()?;
    Ok(())
}

/// Returns the matrix, and how many of its tiles this rank made.
fn make(
    cluster: &Cluster,
    grid: Grid,
    size: usize,
    tile: usize,
) -> (Tiles<Distributed<Tile>>, usize) {
    let (mut matrix, mut stored) = (Tiles { size, tile, rows: Vec::new() }, 0);
    let entry = covariance(size);
    for i in 0..size.div_ceil(tile) {
        let row = Vec::from_iter((0..=i).map(|j| {
            let (rows, columns) = (matrix.span(i).len(), matrix.span(j).len());
            cluster.value(grid.owner(i, j), || {
                stored += 1;
                Tile(Mat::from_fn(rows, columns, |r, c| entry(i * tile + r, j * tile + c)))
            })
        }));
        matrix.rows.push(row);
    }
    (matrix, stored)
}

/// Waits for every rank. Unlike MPI's barrier, it fails if one has left.
fn meet(cluster: &Cluster) -> Result<(), epochal::Error> {
    let (token, mut arrivals) = (Async::new(()), Vec::new());
    for rank in 0..cluster.size() {
        let mut arrival = Async::<()>::empty();
        cluster.send(token.read(), rank, 0);
        cluster.receive(arrival.overwrite(), rank, 0);
        arrivals.push(arrival);
    }
    arrivals.iter().try_for_each(|arrival| arrival.get_wait().copied())
}
