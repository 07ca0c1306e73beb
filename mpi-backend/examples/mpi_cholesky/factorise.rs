//! The algorithm: the textbook loop, which every rank runs.

use crate::kernels::{factor, solve, update, update_diagonal};
use crate::tile::Tile;
use crate::tiles::Tiles;
use epochal::Priority::{High, Normal};
use epochal::{Error, when_all};
use epochal_mpi::prelude::*;
use std::collections::VecDeque;

/// How many columns of tiles a rank works with at once. That bounds its copies.
pub const COLUMNS_IN_FLIGHT: usize = 2;

/// Turns the lower triangle of A into L, where A = L Lᵀ, and waits for this rank's part of that.
pub fn factorise(
    cluster: &Cluster,
    s: &impl Scheduler,
    matrix: &mut Tiles<Distributed<Tile>>,
) -> Result<(), Error> {
    let (a, tile, mut in_flight) = (&mut matrix.rows, matrix.tile, VecDeque::new());
    let (urgent, ordinary) = (s.with_priority(High), s.with_priority(Normal));
    for k in 0..a.len() {
        // This column of tiles and the updates of the next are the critical path.
        let column = |j| cluster.on(if j <= k + 1 { &urgent } else { &ordinary });
        let mut tasks = Vec::new();
        tasks.extend(
            column(k).try_submit(a[k][k].write(), move |akk| Ok(factor(&mut akk.0, k * tile)?)),
        );
        for i in k + 1..a.len() {
            let tiles = (a[k][k].read(), a[i][k].write());
            tasks.extend(column(k).submit(tiles, |(akk, aik)| solve(&akk.0, &mut aik.0)));
        }
        for i in k + 1..a.len() {
            let tiles = (a[i][k].read(), a[i][i].write());
            tasks.extend(column(i).submit(tiles, |(aik, aii)| update_diagonal(&aik.0, &mut aii.0)));
            for j in k + 1..i {
                let tiles = (a[i][k].read(), a[j][k].read(), a[i][j].write());
                tasks.extend(
                    column(j).submit(tiles, |(aik, ajk, aij)| update(&aik.0, &ajk.0, &mut aij.0)),
                );
            }
        }
        // Nothing reads this column again.
        a[k..].iter().for_each(|row| cluster.drop_copies(&row[k]));

        in_flight.push_back(tasks);
        if in_flight.len() == COLUMNS_IN_FLIGHT {
            s.block_on(when_all(in_flight.pop_front().unwrap_or_default()))?;
        }
    }
    s.block_on(when_all(Vec::from_iter(in_flight.into_iter().flatten()))).map(drop)
}
