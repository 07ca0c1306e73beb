//! Tiled Cholesky factorisation on the host and on CUDA devices. The algorithm is the pool's example's, and `hybrid.rs` has its tasks.

#[path = "../../../std-backends/examples/cholesky/factorise.rs"]
mod factorise;
mod hybrid;
#[path = "../../../std-backends/examples/cholesky/kernels.rs"]
mod kernels;
mod measure;
mod on_device;

use clap::{Parser, ValueEnum, value_parser};
use epochal::{BoxError, Route};
use epochal_cuda::Place;
use epochal_cuda::prelude::*;
use factorise::Layout;
use hybrid::Places;
use std::process::ExitCode;

const MOST_TILES_PER_SIDE: u32 = 256;

/// Factorises a covariance matrix, with one task for each tile kernel.
#[derive(Parser)]
#[command(name = "cuda_cholesky")]
struct Arguments {
    /// The size of the matrix, at most 131072
    #[arg(long, value_name = "N", default_value_t = 16384, value_parser = value_parser!(u32).range(1..=131_072))]
    size: u32,
    /// The side of a tile, at most 32768
    #[arg(long, value_name = "B", default_value_t = 2048, value_parser = value_parser!(u32).range(1..=32_768))]
    tile: u32,
    /// Where the tiles on the diagonal are factorised
    #[arg(long, value_enum, default_value_t = Pin::Anywhere)]
    panels: Pin,
    /// Where the other kernels run
    #[arg(long, value_enum, default_value_t = Pin::Anywhere)]
    updates: Pin,
    /// How many devices to use. With none it needs no driver
    #[arg(long, value_name = "D", default_value_t = 1)]
    devices: u8,
    /// The bytes that tiles may take on each device [default: most of what is free]
    #[arg(long, value_name = "BYTES")]
    memory_budget: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pin {
    /// Where each is expected to end first
    Anywhere,
    /// In cuSOLVER and cuBLAS
    Device,
    /// In faer
    Host,
}

impl From<Pin> for Place {
    fn from(pin: Pin) -> Self {
        match pin {
            Pin::Anywhere => Self::Anywhere,
            Pin::Device => Self::AnyDevice,
            Pin::Host => Self::Host,
        }
    }
}

fn main() -> ExitCode {
    run(Arguments::parse()).map_or_else(
        |reason| {
            eprintln!("cuda_cholesky: {reason}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(
    Arguments { size, tile, panels, updates, devices, memory_budget }: Arguments,
) -> Result<(), BoxError> {
    let least = size.div_ceil(MOST_TILES_PER_SIDE);
    if tile < least {
        return Err(format!("--tile must be at least {least} for size {size}").into());
    }
    let (layout, devices) =
        (Layout { size: size as usize, tile: tile as usize }, usize::from(devices));
    let places = Places { panels: panels.into(), updates: updates.into() };
    let measure_on = |s: Route| {
        let (seconds, log_determinant) = measure::measure(&s, devices, layout, places)?;
        println!("size: {size}");
        println!("log-determinant: {log_determinant}");
        println!("time: {seconds:.4} s");
        println!("GFLOP/s: {:.2}", f64::from(size).powi(3) / 3.0 / seconds / 1e9);
        Ok(())
    };
    // One cause can fail every tile, and reaches the wait below too.
    let host = PoolScheduler::builder().failure_hook(|_| ());
    if devices == 0 {
        return measure_on(host.build()?.route());
    }
    let builder = CudaScheduler::builder()
        .host(host)
        .devices(0..devices)
        .streams_per_device(measure::STREAMS);
    let cuda =
        memory_budget.into_iter().fold(builder, |it, bytes| it.memory_budget(bytes)).build()?;
    measure::warm_up(&cuda, devices, layout, places)?;
    let warm = cuda.status();
    measure_on(cuda.route())?;
    for (it, warm) in cuda.status().iter().zip(warm) {
        println!(
            "device {}: {} bytes at most, {} up, {} down, {} from peers, {} evictions",
            it.device,
            it.memory_peak,
            it.bytes_uploaded - warm.bytes_uploaded,
            it.bytes_downloaded - warm.bytes_downloaded,
            it.bytes_from_peers - warm.bytes_from_peers,
            it.evictions - warm.evictions
        );
    }
    Ok(())
}
