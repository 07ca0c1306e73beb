//! The algorithm: the textbook loop, with each tile kernel submitted as a task.

use crate::kernels::{factor, factor_on_host, solve, update, update_diagonal};
use epochal_cuda::prelude::*;

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: u32,
    /// The side of a tile. The last ones are smaller if it does not divide the size.
    pub tile: u32,
    pub devices: usize,
}

impl Layout {
    /// How many of the matrix's rows are in row `i` of the tiles.
    pub fn rows(self, i: usize) -> i32 {
        self.tile.min(self.size - i as u32 * self.tile) as i32
    }

    pub fn device(self, i: usize) -> usize {
        i % self.devices
    }
}

#[derive(Clone, Copy)]
pub enum Panels {
    OnDevice,
    OnHost,
}

/// Submits the tasks that turn the lower triangle of A into L, where A = L Lᵀ. Row `i` of `a` has
/// `i + 1` tiles in column-major order. `bad_pivots[k]` stays 0 if tile `k` of the diagonal has none.
pub fn factorise(
    s: &impl SubmitCuda,
    (layout, panels): (Layout, Panels),
    a: &mut [Vec<CudaArray<f64>>],
    bad_pivots: &mut [CudaArray<i32>],
) {
    for k in 0..a.len() {
        let (n, panel) = (layout.rows(k), (a[k][k].write(), bad_pivots[k].overwrite()));
        match panels {
            Panels::OnHost => s.submit(panel, move |(akk, bad)| factor_on_host(n, akk, bad)),
            Panels::OnDevice => s.submit_cuda_on(layout.device(k), panel, move |on, (akk, bad)| {
                factor(on, n, akk, bad)
            }),
        };
        for i in k + 1..a.len() {
            let (device, m) = (layout.device(i), layout.rows(i));
            let tiles = (a[k][k].read(), a[i][k].write());
            s.submit_cuda_on(device, tiles, move |on, (akk, aik)| solve(on, [m, n], akk, aik));
            let tiles = (a[i][k].read(), a[i][i].write());
            s.submit_cuda_on(device, tiles, move |on, (aik, aii)| {
                update_diagonal(on, [m, n], aik, aii)
            });
            for j in k + 1..i {
                let tiles = (a[i][k].read(), a[j][k].read(), a[i][j].write());
                s.submit_cuda_on(device, tiles, move |on, (aik, ajk, aij)| {
                    update(on, [m, n], aik, ajk, aij)
                });
            }
        }
    }
}
