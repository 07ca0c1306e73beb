//! Heat spreading over a square plate whose edges are held at zero.

use epochal::prelude::*;
use epochal::{Partition, Recorder};
use std::f64::consts::PI;

type Grid = Partition<Vec<f64>>;

/// The grid has `side` rows of `side` points, edges included, and a task updates `band` rows.
pub fn simulate(
    s: &impl Scheduler,
    start: Vec<f64>,
    side: usize,
    band: usize,
    steps: usize,
) -> Async<Vec<f64>> {
    let bands = |grid| Async::new(grid).partition(side * side, band * side);
    let (mut even, mut odd) = (bands(start), bands(vec![0.0; side * side]));
    let record_step = |g: &Recorder<'_>, old: &Grid, new: &mut Grid| {
        for i in 0..old.counts() {
            // A band waits only for its neighbours, so no step waits for all of the one before.
            let around = i.saturating_sub(1)..old.counts().min(i + 2);
            let (old_row, new_row) = (around.start * band, i * band);
            g.submit((old.read(around), new.write(i)), move |(old, new)| {
                step((old, old_row), (new, new_row), side);
            });
        }
    };
    // Only tasks repeat, and a swap would not. So a round is two steps: there and back.
    s.repeat(steps / 2, |g| {
        record_step(g, &even, &mut odd);
        record_step(g, &odd, &mut even);
    });
    s.repeat(steps % 2, |g| record_step(g, &even, &mut odd));
    if steps.is_multiple_of(2) { even } else { odd }.into_whole()
}

/// Makes each inner point the mean of its four neighbours. A slice comes with its first row's number.
#[inline(never)]
pub fn step((old, old_row): (&[f64], usize), (new, new_row): (&mut [f64], usize), side: usize) {
    let rows = (new_row..).zip(new.chunks_exact_mut(side));
    for (row, new) in rows.filter(|(row, _)| (1..side - 1).contains(row)) {
        let line = |row: usize| &old[(row - old_row) * side..][..side];
        let (above, own, below) = (line(row - 1), line(row), line(row + 1));
        let neighbours = above[1..].iter().zip(&below[1..]).zip(own.iter().zip(&own[2..]));
        for (new, ((up, down), (left, right))) in new[1..].iter_mut().zip(neighbours) {
            *new = 0.25 * (up + down + left + right);
        }
    }
}

/// The exact temperatures after `steps`, from a start that keeps its shape as it cools.
pub fn exact(side: usize, steps: usize) -> Vec<f64> {
    let angle = PI / (side - 1) as f64;
    let wave = Vec::from_iter((0..side).map(|i| (angle * (i % (side - 1)) as f64).sin()));
    let decay = angle.cos().powf(steps as f64);
    wave.iter().flat_map(|y| wave.iter().map(move |x| decay * x * y)).collect()
}
