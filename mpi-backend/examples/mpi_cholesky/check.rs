//! Comparing the distributed factor with that of one process.

use crate::tile::Tile;
use crate::tiles::{Tiles, covariance};
use epochal::BoxError;
use epochal_mpi::prelude::*;
use std::time::Instant;

/// The kernels and their order are the same, so only ranks with different processors can differ.
const TOLERANCE: f64 = 1e-10;

/// Has rank 0 factorise the whole matrix, and then look at the distributed tiles one by one.
pub fn compare(
    cluster: &Cluster,
    s: &impl Scheduler,
    matrix: &Tiles<Distributed<Tile>>,
) -> Result<(), BoxError> {
    let mut expected = Vec::new();
    if cluster.rank() == 0 {
        let mut whole =
            Tiles::from_fn(matrix.size, matrix.tile, covariance(matrix.size)).map(Async::new);
        let start = Instant::now();
        crate::one_process::factorise(s, &mut whole, |_| ());
        s.run_all();
        println!("time in one process: {:.4} s", start.elapsed().as_secs_f64());
        expected =
            whole.rows.iter_mut().flatten().map(Async::take_wait).collect::<Result<_, _>>()?;
    }
    let (mut expected, mut largest) = (expected.into_iter(), 0f64);
    for tile in matrix.rows.iter().flatten() {
        let expected = expected.next();
        let difference = cluster.at(0).submit(tile.read(), |tile| expected.map(|it| it - &tile.0));
        cluster.drop_copies(tile);
        if let Some(difference) = difference.map(|it| s.block_on(it)).transpose()?.flatten() {
            if !difference.is_all_finite() || difference.norm_max() > TOLERANCE {
                return Err("the factor differs from that of one process".into());
            }
            largest = largest.max(difference.norm_max());
        }
    }
    if cluster.rank() == 0 {
        println!("largest difference from one process: {largest:e}");
    }
    Ok(())
}
