//! Spreading the tiles over NUMA nodes. The algorithm needs no change: each task follows the tile
//! that it writes.

use crate::tiles::Tiles;
use crate::{Report, measure};
use epochal::Error;
use epochal::prelude::*;
use faer::Mat;

pub fn run(
    threads: Option<usize>,
    matrix: &Tiles<Mat<f64>>,
    record: bool,
) -> Result<Report, Error> {
    let numa = match threads {
        Some(threads) => NumaScheduler::builder().participants(threads).build()?,
        None => NumaScheduler::new()?,
    };
    let report = measure(&numa, matrix, spread(&numa, matrix)?, record)?;
    Ok(Report { machine: format!("{}\n", numa.status()), ..report })
}

/// Deals the rows of tiles to the nodes in turn. A node's own workers copy its tiles, which puts
/// them in its memory.
pub fn spread(
    numa: &NumaScheduler,
    matrix: &Tiles<Mat<f64>>,
) -> Result<Tiles<Async<Mat<f64>>>, Error> {
    let rows = numa.scope(|scope| {
        let rows = matrix.rows.iter().zip(numa.nodes().into_iter().cycle());
        Vec::from_iter(rows.map(|(row, node)| {
            Vec::from_iter(row.iter().map(|tile| {
                let mut value = Async::empty();
                value.set_home(Some(node));
                scope.submit(value.overwrite(), move |copy| *copy = Some(tile.clone()));
                value
            }))
        }))
    })?;
    Ok(Tiles { size: matrix.size, tile: matrix.tile, rows })
}
