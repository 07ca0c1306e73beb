//! The vectors and scalars, in one process.

use crate::kernels::dot;
use crate::solve::{self, Problem};
use epochal::Error;
use epochal::prelude::*;

/// Solves A x = b, and returns x and the number of iterations.
pub fn solve(s: &impl Scheduler, problem: Problem, b: &[f64]) -> Result<(Vec<f64>, usize), Error> {
    let (bb, zeros) = (dot(b, b), || vec![0.0; b.len()]);
    let bands = |vector| Async::new(vector).partition(b.len(), problem.band * problem.side);
    let mut vectors = [zeros(), zeros(), b.to_vec(), b.to_vec()].map(bands);
    let iterations =
        solve::solve(s, problem, bb, &mut vectors, &mut [bb, 0.0, 0.0].map(Async::new));
    let [x, ..] = vectors;
    Ok((x.into_whole().take_wait()?, s.block_on(iterations)?))
}
