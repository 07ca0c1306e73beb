//! The ground state of a spin chain, with a small library of lazy operations that never names a scheduler.

mod chain;
mod half;
mod solve;
mod vector;

use chain::Chain;
use clap::Parser;
use epochal::prelude::*;
use epochal::{BoxError, Error, ScopedScheduler};
use std::time::Instant;

/// At 28 sites a vector takes 320 MB.
const MOST_SITES: usize = 28;

/// Finds the ground-state energy of the periodic spin-1/2 Heisenberg chain.
#[derive(Parser)]
struct Options {
    /// An even number from 2 to 28
    #[arg(long, default_value_t = 20, value_parser = sites)]
    sites: usize,
    /// [default: one for each CPU]
    #[arg(long)]
    threads: Option<usize>,
}

fn sites(text: &str) -> Result<usize, BoxError> {
    match text.parse()? {
        sites @ 2..=MOST_SITES if sites % 2 == 0 => Ok(sites),
        _ => Err(format!("the chain needs an even number of sites, from 2 to {MOST_SITES}").into()),
    }
}

fn solve_on(s: &impl Scheduler, sites: usize) -> Result<(f64, usize), Error> {
    let _current = ScopedScheduler::new(s);
    let outcome = solve::ground_state_energy(&Chain::new(sites));
    // The iteration was one step ahead of its test.
    s.run_all();
    outcome
}

fn main() -> Result<(), BoxError> {
    let Options { sites, threads } = Options::parse();
    let pool = threads.map_or_else(|| PoolScheduler::builder().build(), PoolScheduler::new)?;
    let start = Instant::now();
    let (energy, steps) = solve_on(&pool, sites)?;
    println!("{steps} steps on {sites} sites in {:.2?}", start.elapsed());
    println!("ground-state energy: {energy:.10}");
    Ok(())
}

#[test]
fn every_scheduler_gives_the_known_energy_with_the_same_bits() {
    epochal_contract::support::within_deadline(|| {
        // The first two are exact, and the others SciPy's.
        for (sites, known) in
            [(2, -1.5), (4, -2.0), (12, -5.3873909174), (16, -7.1422963606), (20, -8.9043865299)]
        {
            let expected = solve_on(&DebugScheduler::new(), sites).unwrap();
            assert!((expected.0 - known).abs() < 1e-8, "{sites} sites: {expected:?}");
            assert_eq!(solve_on(&PoolScheduler::new(8).unwrap(), sites).unwrap(), expected);
            if sites < 20 {
                for order in [Order::Fifo, Order::Random { seed: 1 }] {
                    assert_eq!(
                        solve_on(&DebugScheduler::with_order(order), sites).unwrap(),
                        expected
                    );
                }
                assert_eq!(solve_on(&PoolScheduler::new(1).unwrap(), sites).unwrap(), expected);
                #[cfg(feature = "numa")]
                assert_eq!(solve_on(&NumaScheduler::new().unwrap(), sites).unwrap(), expected);
            }
        }
    });
}
