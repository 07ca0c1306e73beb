//! Timing the factorisation, and checking what it sent, what it kept and its result.

use crate::factorise::{Layout, factorise};
use crate::grid::Grid;
use crate::job;
use crate::on_host::OnHost;
use epochal::anywhere::*;
use epochal::{BoxError, Route};
use epochal_mpi::Ranks;
use epochal_mpi::prelude::*;
use std::time::Instant;

/// Two columns of tiles, so that a rank can work ahead and receives no tile twice.
pub fn budget(layout: Layout) -> usize {
    2 * layout.size.next_multiple_of(layout.tile) * layout.tile * size_of::<f64>()
}

/// That tile, by columns, of the covariance of evenly spaced points: an exponential kernel, plus noise.
pub fn covariance(layout: Layout, [i, j]: [usize; 2]) -> Vec<f64> {
    let [rows, columns] = [i, j].map(|it| it * layout.tile..it * layout.tile + layout.rows(it));
    let entry = |distance: usize| {
        (-10.0 * distance as f64 / layout.size as f64).exp() + if distance == 0 { 0.1 } else { 0.0 }
    };
    columns.flat_map(|column| rows.clone().map(move |row| entry(row.abs_diff(column)))).collect()
}

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub s: Route,
    pub layout: Layout,
    /// Whether rank 0 factorises the whole matrix too.
    pub compares: bool,
}

impl Run<'_> {
    pub fn measure<T, V: AsRef<[f64]> + ?Sized + 'static, R: Reads<V, Ranks>>(
        &self,
        a: &mut [Vec<T>],
        read: fn(&T) -> R,
        work: impl FnOnce(&mut [Vec<T>]),
    ) -> Result<(), BoxError> {
        let (&Self { cluster, ref s, layout, compares }, side) = (self, a.len());
        job::wait_for_own(cluster, s, a.iter().flatten().map(read))?;
        let (seconds, (received, peak)) = job::timed(cluster, || {
            let before = cluster.counters().values_received;
            work(a);
            job::wait_for_own(cluster, s, a.iter().flatten().map(read))?;
            Ok((cluster.counters().values_received - before, cluster.counters().peak_bytes))
        })?;

        let (grid, rank, limit) =
            (Grid::of(cluster.size() as usize), cluster.rank(), budget(layout) as u64);
        let positions = || (0..side).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let stored = positions().filter(|&(i, j)| grid.owner(i, j) == rank).count();
        // Tile (i, k) is read for those to its right, and for those in column i below the diagonal.
        let is_read = |i, k| {
            (k + 1..=i).any(|j| grid.owner(i, j) == rank)
                || (i..side).any(|m| grid.owner(m, i) == rank)
        };
        let needed =
            positions().filter(|&(i, k)| grid.owner(i, k) != rank && is_read(i, k)).count() as u64;
        let all = positions().count();
        let line = format!(
            "rank {rank}: stores {stored} of {all} tiles; received {received}; copies took {peak} of {limit} bytes"
        );
        if received != needed || peak > limit {
            return Err(format!("{line}; but it needs {needed} tiles").into());
        }
        let lines =
            Vec::from_iter((0..cluster.size()).map(|rank| cluster.value(rank, || line.clone())));
        let report = cluster.at(0).submit(
            Vec::from_iter(lines.iter().map(Distributed::read)),
            move |lines| {
                println!("size: {}, on {} by {} ranks", layout.size, grid.rows, grid.columns);
                lines.iter().for_each(|line| println!("{line}"));
                println!("time: {seconds:.4} s");
            },
        );
        report.map(|report| s.block_on(report)).transpose()?;

        if compares {
            let mut expected =
                if rank == 0 { self.in_one_process(side)? } else { Vec::new() }.into_iter();
            let compare = |(i, j): (usize, usize)| {
                // A device may leave anything above the diagonal.
                let (rows, expected) =
                    (layout.rows(i), || expected.next().expect("it has them all"));
                job::compare((cluster, s), read(&a[i][j]), expected, move |at| {
                    i > j || at % rows >= at / rows
                })
            };
            job::report(cluster, positions().map(compare))?;
        }
        Ok(())
    }

    fn in_one_process(&self, side: usize) -> Result<Vec<Vec<f64>>, BoxError> {
        let row = |i| Vec::from_iter((0..=i).map(|j| Async::new(covariance(self.layout, [i, j]))));
        let (mut a, start) = (Vec::from_iter((0..side).map(row)), Instant::now());
        factorise(&self.s, &mut OnHost::new(self.layout, |_| ()), self.layout, &mut a);
        a[side - 1][side - 1].get_wait()?;
        println!("time in one process: {:.4} s", start.elapsed().as_secs_f64());
        Ok(a.iter_mut().flatten().map(Async::take_wait).collect::<Result<_, _>>()?)
    }
}
