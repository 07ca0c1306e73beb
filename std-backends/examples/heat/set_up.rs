//! The grids, in one process.

use epochal::prelude::*;

/// The grid after `steps`. A task updates `band` rows.
pub fn simulate(
    s: &impl Scheduler,
    start: Vec<f64>,
    side: usize,
    band: usize,
    steps: usize,
) -> Async<Vec<f64>> {
    let mut grids = [start, vec![0.0; side * side]]
        .map(|grid| Async::new(grid).partition(side * side, band * side));
    crate::stencil::simulate(s, &mut grids, side, steps);
    let [even, odd] = grids;
    if steps.is_multiple_of(2) { even } else { odd }.into_whole()
}
