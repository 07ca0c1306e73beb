//! The same solver in plain MPI, to measure against: one block of rows for each rank, halos of one row, and `MPI_Allreduce`.

use crate::kernels::{descend, multiply, ratio, turn};
use crate::solve::Problem;
use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use std::time::Instant;

/// Returns the seconds and the number of iterations. b is all ones, and each rank has a row at least.
pub fn solve(
    world: &SimpleCommunicator,
    Problem { side, band, tolerance, most_iterations }: Problem,
) -> (f64, usize) {
    let (rank, size) = (world.rank(), world.size());
    let [first, end] = [rank, rank + 1].map(|rank| rank as usize * side / size as usize);
    let (len, bb, piece) = ((end - first) * side, (side * side) as f64, band * side);
    let (mut x, mut q, mut r) = (vec![1.0; len], vec![1.0; len], vec![1.0; len]);
    x.fill(0.0);
    // With a row for each neighbour's.
    let (above, below) = (usize::from(rank > 0) * side, usize::from(rank + 1 < size) * side);
    let mut p = vec![1.0; above + len + below];
    let sum = |part: f64| {
        let mut sum = 0.0;
        world.all_reduce_into(&part, &mut sum, SystemOperation::sum());
        sum
    };

    let (mut rr, mut iterations, start) = (bb, 0, (world.barrier(), Instant::now()).1);
    while rr > tolerance * tolerance * bb && iterations < most_iterations {
        let (top, rest) = p.split_at_mut(above);
        let (own, bottom) = rest.split_at_mut(len);
        let mut halos = [(rank - 1, &own[..side], top), (rank + 1, &own[len - side..], bottom)];
        halos.rotate_left(rank as usize % 2);
        for (other, row, halo) in halos.into_iter().filter(|(.., halo)| !halo.is_empty()) {
            let other = world.process_at_rank(other);
            send_receive_into(row, &other, halo, &other);
        }
        let alpha = ratio(rr, sum(multiply((&p, first - above / side), (&mut q, first), side)));
        // In bands, which keeps each in the cache between a kernel's passes.
        let own = &mut p[above..][..len];
        let (xp, rq) =
            (x.chunks_mut(piece).zip(own.chunks(piece)), r.chunks_mut(piece).zip(q.chunks(piece)));
        let next_rr = sum(xp.zip(rq).map(|(xp, rq)| descend(alpha, xp, rq)).sum());
        turn(ratio(next_rr, rr), own, &r);
        (rr, iterations) = (next_rr, iterations + 1);
    }
    world.barrier();
    (start.elapsed().as_secs_f64(), iterations)
}
