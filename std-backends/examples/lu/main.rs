//! A tiled LU factorisation with partial pivoting, checked by its residual.

mod factor;

use clap::{Parser, value_parser};
use epochal::BoxError;
use epochal::prelude::*;
use std::time::Instant;

/// Factors a random matrix, and checks the result.
#[derive(Parser)]
struct Options {
    /// Tiles along each side
    #[arg(long, default_value_t = 24, value_parser = value_parser!(u8).range(1..))]
    tiles: u8,
    /// Elements along each side of a tile
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u8).range(1..))]
    tile: u8,
    /// [default: one for each CPU]
    #[arg(long)]
    threads: Option<usize>,
}

/// Its diagonal is zero, so nothing works without pivots.
fn random(i: usize, j: usize) -> f64 {
    if i == j { 0.0 } else { fastrand::Rng::with_seed((i as u64) << 32 | j as u64).f64() - 0.5 }
}

/// The largest element of P·A·x − L·U·x, divided by the number of rows.
fn residual(
    s: &impl Scheduler,
    matrix: fn(usize, usize) -> f64,
    tiles: usize,
    side: usize,
) -> Result<f64, BoxError> {
    let tile =
        |i, j| (0..side * side).map(move |at| matrix(i * side + at / side, j * side + at % side));
    let column = |j| Vec::from_iter((0..tiles).map(|i| Async::new(Vec::from_iter(tile(i, j)))));
    let mut columns = Vec::from_iter((0..tiles).map(column));
    let (size, mut swaps) = (tiles * side, Vec::from_iter((0..tiles).map(|_| Async::empty())));
    factor::factor(s, &mut columns, &mut swaps, side);

    let mut origin = Vec::from_iter(0..size);
    for (swaps, first) in swaps.iter().zip((0..).step_by(side)) {
        swaps
            .get_wait()?
            .iter()
            .enumerate()
            .for_each(|(row, other)| origin.swap(first + row, first + other));
    }
    let factors = columns.iter().flatten().map(Async::get_wait).collect::<Result<Vec<_>, _>>()?;
    let lu = |i: usize, j: usize| factors[j / side * tiles + i / side][i % side * side + j % side];
    let (x, mut ux) = (Vec::from_iter((0..size).map(|j| (j as f64).cos())), vec![0.0; size]);
    s.parallel_for(&mut ux[..], |(i, ux)| *ux = (i..size).map(|j| lu(i, j) * x[j]).sum());
    let error = |i: usize| {
        let lux = ux[i] + (0..i).map(|j| lu(i, j) * ux[j]).sum::<f64>();
        (lux - (0..size).map(|j| matrix(origin[i], j) * x[j]).sum::<f64>()).abs() / size as f64
    };
    match s.parallel_reduce(0..size, error, |a, b| std::cmp::max_by(a, b, f64::total_cmp)) {
        Some(largest) if largest < 1e-12 => Ok(largest),
        wrong => Err(format!("the residual is {wrong:?}").into()),
    }
}

fn main() -> Result<(), BoxError> {
    let Options { tiles, tile, threads } = Options::parse();
    let pool = threads.map_or_else(|| PoolScheduler::builder().build(), PoolScheduler::new)?;
    let (start, size) = (Instant::now(), usize::from(tiles) * usize::from(tile));
    let residual = residual(&pool, random, tiles.into(), tile.into())?;
    println!("{size} × {size} factored and checked in {:.2?}", start.elapsed());
    println!("residual: {residual:.1e}");
    Ok(())
}

#[test]
fn any_tiles_on_any_scheduler_give_the_same_small_residual() {
    epochal_contract::support::within_deadline(|| {
        for (tiles, side) in [(1, 9), (9, 1), (7, 13)] {
            let serial = residual(&DebugScheduler::new(), random, tiles, side).unwrap();
            assert_eq!(
                residual(&PoolScheduler::new(4).unwrap(), random, tiles, side).unwrap(),
                serial
            );
        }
    });
}

#[test]
fn a_singular_matrix_is_an_error() {
    let error = residual(&DebugScheduler::new(), |_, _| 1.0, 3, 4).unwrap_err();
    assert!(error.to_string().contains("singular"), "{error}");
}
