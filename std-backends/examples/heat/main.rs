//! A heat stencil on a partitioned grid, checked against the exact solution.

mod set_up;
mod stencil;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::prelude::*;
use std::time::Instant;

/// Lets a square plate cool, and checks the temperatures.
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
    /// [default: one for each CPU]
    #[arg(long)]
    threads: Option<usize>,
}

fn largest_error(
    s: &impl Scheduler,
    side: usize,
    band: usize,
    steps: usize,
) -> Result<f64, BoxError> {
    let grid = set_up::simulate(s, stencil::exact(side, 0), side, band, steps);
    let errors = grid.get_wait()?.iter().zip(stencil::exact(side, steps));
    let largest = errors.map(|(got, exact)| (got - exact).abs()).max_by(f64::total_cmp);
    match largest {
        Some(largest) if largest < 1e-9 => Ok(largest),
        wrong => Err(format!("the result is wrong by {wrong:?}").into()),
    }
}

fn main() -> Result<(), BoxError> {
    let Options { side, band, steps, threads } = Options::parse();
    let pool = threads.map_or_else(|| PoolScheduler::builder().build(), PoolScheduler::new)?;
    let start = Instant::now();
    let error = largest_error(&pool, side.into(), band.into(), steps)?;
    println!("{steps} steps on {side} × {side} points in {:.2?}", start.elapsed());
    println!("largest error: {error:.1e}");
    Ok(())
}

#[test]
fn any_bands_on_any_scheduler_give_the_exact_solution() {
    epochal_contract::support::within_deadline(|| {
        for (side, band) in [(3, 1), (33, 1), (33, 5), (33, 100)] {
            largest_error(&DebugScheduler::new(), side, band, 25).unwrap();
            largest_error(&PoolScheduler::new(4).unwrap(), side, band, 24).unwrap();
        }
    });
}
