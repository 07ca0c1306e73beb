//! The algorithm: conjugate gradients, with a task for each band of each vector operation. The MPI example uses this file too.

use crate::kernels::{descend, multiply, ratio, turn};
use epochal::anywhere::*;
use epochal::{JoinHandle, Sum};

/// The grid has `side` rows of `side` points, and a task works on `band` rows.
#[derive(Clone, Copy)]
pub struct Problem {
    pub side: usize,
    pub band: usize,
    pub tolerance: f64,
    pub most_iterations: usize,
}

/// Solves A x = b, and gives the number of iterations. At first `r` and `p` are b, `rr` is `bb`, which is b · b, and the rest
/// are zero.
pub fn solve<D: Destination>(
    to: &impl Iterate<D>,
    Problem { side, band, tolerance, most_iterations }: Problem,
    bb: f64,
    [x, q, r, p]: &mut [impl Parts<f64, D>; 4],
    [rr, pq, next_rr]: &mut [impl Value<f64, D>; 3],
) -> JoinHandle<usize> {
    let count = x.counts();
    to.iterate(most_iterations, |g| {
        for i in 0..count {
            let around = i.saturating_sub(1)..count.min(i + 2);
            let (p_row, q_row) = (around.start * band, i * band);
            g.task((p.read(around), q.write(i), pq.reduce_in_order(Sum)), move |(p, q, pq)| {
                *pq += multiply((p, p_row), (q, q_row), side);
            });
        }
        for i in 0..count {
            let scalars = (rr.read(), pq.read(), next_rr.reduce_in_order(Sum));
            let vectors = ((x.write(i), p.read(i)), (r.write(i), q.read(i)));
            g.task((scalars, vectors), |((rr, pq, next_rr), (xp, rq))| {
                *next_rr += descend(ratio(*rr, *pq), xp, rq);
            });
        }
        g.until(next_rr.read(), move |next_rr| *next_rr <= tolerance * tolerance * bb);
        for i in 0..count {
            g.task((next_rr.read(), rr.read(), p.write(i), r.read(i)), |(next_rr, rr, p, r)| {
                turn(ratio(*next_rr, *rr), p, r);
            });
        }
        // Each round has the same values, so a task makes them ready for the next.
        g.task((rr.write(), next_rr.write(), pq.write()), |(rr, next_rr, pq)| {
            (*rr, *next_rr, *pq) = (*next_rr, 0.0, 0.0);
        });
    })
}
