//! Who owns which tile, and how much room a rank has for others' tiles.

use crate::check::{Run, budget, covariance};
use crate::factorise::{Layout, factorise};
use crate::grid::Grid;
use crate::on_host::OnHost;
use epochal::anywhere::*;
use epochal::{BoxError, PoolBuilder};
use epochal_mpi::prelude::*;
use mpi::topology::SimpleCommunicator;

/// `make` gets each tile's owner, its number of entries and its position.
fn tiles<T>(
    cluster: &Cluster,
    layout: Layout,
    make: impl Fn(Rank, usize, [usize; 2]) -> T,
) -> Vec<Vec<T>> {
    let grid = Grid::of(cluster.size() as usize);
    let row = |i| {
        Vec::from_iter(
            (0..=i).map(|j| make(grid.owner(i, j), layout.rows(i) * layout.rows(j), [i, j])),
        )
    };
    (0..layout.size.div_ceil(layout.tile)).map(row).collect()
}

pub fn on_hosts(
    world: &SimpleCommunicator,
    pool: PoolBuilder,
    layout: Layout,
    compares: bool,
) -> Result<(), BoxError> {
    let pool = pool.build()?;
    let cluster = Cluster::builder().memory_budget(budget(layout)).build(world, &pool)?;
    let mut a = tiles(&cluster, layout, |owner, len, at| {
        let mut tile = cluster.sized(owner, len * size_of::<f64>());
        cluster.task(tile.overwrite(), move |tile| *tile = Some(covariance(layout, at)));
        tile
    });
    let run = Run { cluster: &cluster, s: pool.route(), layout, compares };
    run.measure(&mut a, Distributed::<Vec<f64>>::read, |a| {
        factorise(&cluster, &mut OnHost::new(layout, |_| ()), layout, a)
    })?;
    Ok(cluster.finish().map(drop)?)
}

#[cfg(feature = "cuda")]
pub fn on_devices(
    world: &SimpleCommunicator,
    pool: PoolBuilder,
    layout: Layout,
    compares: bool,
) -> Result<(), BoxError> {
    use crate::hybrid::{Hybrid, Places};
    use epochal_cuda::{CudaScheduler, Place, device_count};
    use epochal_mpi::DistributedArray;
    use mpi::traits::Communicator;

    let cuda = CudaScheduler::builder()
        .host(pool)
        .devices([world.rank() as usize % device_count()?])
        .build()?;
    let cluster = Cluster::builder().memory_budget(budget(layout)).build(world, &cuda)?;
    let mut a = tiles(&cluster, layout, |owner, len, at| {
        let mut tile = cluster.array(owner, len);
        cluster.task(tile.overwrite(), move |tile| tile.copy_from_slice(&covariance(layout, at)));
        tile
    });
    let bad_pivots =
        &mut Vec::from_iter(a.iter().enumerate().map(|(k, row)| cluster.array(row[k].owner(), 1)));
    let places = Places { panels: Place::Anywhere, updates: Place::AnyDevice };
    let run = Run { cluster: &cluster, s: cuda.route(), layout, compares };
    run.measure(&mut a, DistributedArray::read, |a| {
        factorise(&cluster, &mut Hybrid { layout, places, bad_pivots }, layout, a)
    })?;
    if cluster.read_wait(Vec::from_iter(bad_pivots.iter().map(DistributedArray::read)), |all| {
        all.concat().iter().any(|&it| it != 0)
    })? {
        return Err("a pivot is not positive".into());
    }
    println!(
        "rank {}: {} bytes went up to its device",
        cluster.rank(),
        cuda.status()[0].bytes_uploaded
    );
    Ok(cluster.finish().map(drop)?)
}
