//! The algorithm: conjugate gradients, with a task for each band of each vector operation.

use crate::kernels::{descend, dot, multiply, ratio, turn};
use epochal::prelude::*;
use epochal::{Error, Sum};

/// The grid has `side` rows of `side` points, and a task works on `band` rows.
#[derive(Clone, Copy)]
pub struct Problem {
    pub side: usize,
    pub band: usize,
    pub tolerance: f64,
    pub most_iterations: usize,
}

/// Solves A x = b, and returns x and the number of iterations.
pub fn solve(s: &impl Scheduler, problem: Problem, b: &[f64]) -> Result<(Vec<f64>, usize), Error> {
    let Problem { side, band, tolerance, most_iterations } = problem;
    let bands = |vector| Async::new(vector).partition(side * side, band * side);
    let (mut x, mut q) = (bands(vec![0.0; b.len()]), bands(vec![0.0; b.len()]));
    let (mut r, mut p) = (bands(b.to_vec()), bands(b.to_vec()));
    let (count, bb) = (x.counts(), dot(b, b));
    let [mut rr, mut pq, mut next_rr] = [bb, 0.0, 0.0].map(Async::new);

    let iterations = s.repeat(most_iterations, |g| {
        for i in 0..count {
            let around = i.saturating_sub(1)..count.min(i + 2);
            let (p_row, q_row) = (around.start * band, i * band);
            g.submit((p.read(around), q.write(i), pq.reduce_in_order(Sum)), move |(p, q, pq)| {
                *pq += multiply((p, p_row), (q, q_row), side);
            });
        }
        for i in 0..count {
            let scalars = (rr.read(), pq.read(), next_rr.reduce_in_order(Sum));
            let vectors = ((x.write(i), p.read(i)), (r.write(i), q.read(i)));
            g.submit((scalars, vectors), |((rr, pq, next_rr), (xp, rq))| {
                *next_rr += descend(ratio(*rr, *pq), xp, rq);
            });
        }
        g.until(next_rr.read(), move |next_rr| *next_rr <= tolerance * tolerance * bb);
        for i in 0..count {
            g.submit((next_rr.read(), rr.read(), p.write(i), r.read(i)), |(next_rr, rr, p, r)| {
                turn(ratio(*next_rr, *rr), p, r);
            });
        }
        // Each round has the same values, so a task makes them ready for the next.
        g.submit((rr.write(), next_rr.write(), pq.write()), |(rr, next_rr, pq)| {
            (*rr, *next_rr, *pq) = (*next_rr, 0.0, 0.0);
        });
    });
    Ok((x.into_whole().take_wait()?, s.block_on(iterations)?))
}
