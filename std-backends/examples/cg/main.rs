//! Conjugate gradients on partitioned vectors, with reductions for the dot products.

mod kernels;
mod set_up;
mod solve;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::prelude::*;
use set_up::solve;
use solve::Problem;
use std::time::Instant;

const TOLERANCE: f64 = 1e-8;

/// Solves Poisson's equation on a square, and checks the residual.
#[derive(Parser)]
struct Options {
    /// Points along each side
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u16).range(1..=10_000))]
    side: u16,
    /// Rows for each task
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    band: u16,
    /// [default: one for each CPU]
    #[arg(long)]
    threads: Option<usize>,
}

/// Returns the number of iterations, and the relative residual, worked out anew from the solution.
fn solve_and_check(s: &impl Scheduler, side: usize, band: usize) -> Result<(usize, f64), BoxError> {
    let b = vec![1.0; side * side];
    let problem = Problem { side, band, tolerance: TOLERANCE, most_iterations: 10 * side };
    let (x, iterations) = solve(s, problem, &b)?;

    let at = |row: usize, column: usize| {
        if row.max(column) < side { x[row * side + column] } else { 0.0 }
    };
    let miss = |index: usize| {
        let (i, j) = (index / side, index % side);
        let around =
            at(i.wrapping_sub(1), j) + at(i + 1, j) + at(i, j.wrapping_sub(1)) + at(i, j + 1);
        (4.0 * at(i, j) - around - b[index]).powi(2)
    };
    match ((0..b.len()).map(miss).sum::<f64>() / kernels::dot(&b, &b)).sqrt() {
        residual if residual < 100.0 * TOLERANCE => Ok((iterations, residual)),
        residual => {
            Err(format!("the residual is {residual:e} after {iterations} iterations").into())
        }
    }
}

fn main() -> Result<(), BoxError> {
    let Options { side, band, threads } = Options::parse();
    let pool = threads.map_or_else(|| PoolScheduler::builder().build(), PoolScheduler::new)?;
    let start = Instant::now();
    let (iterations, residual) = solve_and_check(&pool, side.into(), band.into())?;
    println!("{iterations} iterations on {side} × {side} points in {:.2?}", start.elapsed());
    println!("residual: {residual:e}, to the last bit on any number of threads");
    Ok(())
}

#[test]
fn every_scheduler_gives_the_same_bits() {
    epochal_contract::support::within_deadline(|| {
        for (side, band) in [(1, 1), (2, 1), (37, 3)] {
            let expected = solve_and_check(&DebugScheduler::new(), side, band).unwrap();
            for threads in [1, 2, 8] {
                let pool = PoolScheduler::new(threads).unwrap();
                assert_eq!(solve_and_check(&pool, side, band).unwrap(), expected);
            }
        }
    });
}
