//! Heat spreading over a square plate whose edges are held at zero. The MPI example uses this file too.

use epochal::anywhere::*;
use std::f64::consts::PI;

/// Each grid has `side` rows of `side` points, edges included, in bands of whole rows. The first has the start, and the one
/// numbered `steps % 2` gets the end.
pub fn simulate<D: Destination>(
    to: &impl Iterate<D>,
    [even, odd]: &mut [impl Parts<f64, D>; 2],
    side: usize,
    steps: usize,
) {
    // Only tasks repeat, and a swap would not. So a round is two steps: there and back.
    to.iterate(steps / 2, |g| {
        submit_step(g, even, odd, side);
        submit_step(g, odd, even, side);
    });
    to.iterate(steps % 2, |g| submit_step(g, even, odd, side));
}

fn submit_step<D: Destination, P: Parts<f64, D>>(
    to: &impl Submit<'static, D>,
    old: &P,
    new: &mut P,
    side: usize,
) {
    for i in 0..old.counts() {
        // A band waits only for its neighbours, so no step waits for all of the one before.
        let around = i.saturating_sub(1)..old.counts().min(i + 2);
        let (old_row, new_row) = (old.start(around.start) / side, new.start(i) / side);
        to.task((old.read(around), new.write(i)), move |(old, new)| {
            step((old, old_row), (new, new_row), side)
        });
    }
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
