//! Block-cyclic Cholesky factorisation across MPI ranks. The algorithm is the pool's example's.

mod check;
#[path = "../../../std-backends/examples/cholesky/factorise.rs"]
mod factorise;
#[path = "../common/grid.rs"]
mod grid;
#[cfg(feature = "cuda")]
#[path = "../../../cuda-backend/examples/cuda_cholesky/hybrid.rs"]
mod hybrid;
#[path = "../common/job.rs"]
mod job;
#[path = "../../../std-backends/examples/cholesky/kernels.rs"]
mod kernels;
#[cfg(feature = "cuda")]
#[path = "../../../cuda-backend/examples/cuda_cholesky/on_device.rs"]
mod on_device;
#[path = "../../../std-backends/examples/cholesky/on_host.rs"]
mod on_host;
mod set_up;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal_mpi::prelude::*;
use factorise::Layout;
use mpi::topology::SimpleCommunicator;
use std::process::ExitCode;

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
    /// Give each rank a GPU, in turn from those that it sees. It needs `--features cuda`
    #[arg(long)]
    gpu: bool,
    /// Leave out the comparison with one process, for which rank 0 stores the whole matrix
    #[arg(long)]
    no_check: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    job::main("mpi_cholesky", |world| run(world, arguments))
}

fn run(
    world: &SimpleCommunicator,
    Arguments { size, tile, threads, gpu, no_check }: Arguments,
) -> Result<(), BoxError> {
    let least = size.div_ceil(MOST_TILES_PER_SIDE);
    if tile < least {
        return Err(format!("--tile must be at least {least} for size {size}").into());
    }
    let layout = Layout { size: size as usize, tile: tile as usize };
    let pool = PoolScheduler::builder().participants(threads);
    match gpu {
        false => set_up::on_hosts(world, pool, layout, !no_check),
        #[cfg(feature = "cuda")]
        true => set_up::on_devices(world, pool, layout, !no_check),
        #[allow(unreachable_patterns, reason = "with the feature")]
        true => Err("--gpu needs a build with --features cuda".into()),
    }
}
