//! The algorithm: the textbook loop, with each tile kernel submitted as a task that can run on the host or on a device.

use crate::{on_device, on_host};
use epochal::Submit;
use epochal_cuda::{CudaArray, Place, SubmitHybrid};

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: u32,
    /// The side of a tile. The last ones are smaller if it does not divide the size.
    pub tile: u32,
}

impl Layout {
    /// How many of the matrix's rows are in row `i` of the tiles.
    pub fn rows(self, i: usize) -> i32 {
        self.tile.min(self.size - i as u32 * self.tile) as i32
    }
}

/// Where the tiles on the diagonal may be factorised, and where the rest of the work may run.
#[derive(Clone, Copy)]
pub struct Places {
    pub panels: Place,
    pub updates: Place,
}

/// Submits the tasks that turn the lower triangle of A into L, where A = L Lᵀ. Row `i` of `a` has
/// `i + 1` tiles in column-major order. `bad_pivots[k]` stays 0 if tile `k` of the diagonal has none.
pub fn factorise<'scope>(
    to: &impl Submit<'scope>,
    (layout, Places { panels, updates }): (Layout, Places),
    a: &mut [Vec<CudaArray<f64>>],
    bad_pivots: &mut [CudaArray<i32>],
) {
    for k in 0..a.len() {
        let n = layout.rows(k);
        to.hybrid_task(
            panels,
            "factor",
            (a[k][k].write(), bad_pivots[k].overwrite()),
            move |(akk, bad)| on_host::factor(n, akk, bad),
            move |on, (akk, bad)| on_device::factor(on, n, akk, bad),
        );
        for i in k + 1..a.len() {
            let shape = [layout.rows(i), n];
            to.hybrid_task(
                updates,
                "solve",
                (a[k][k].read(), a[i][k].write()),
                move |(akk, aik)| on_host::solve(shape, akk, aik),
                move |on, (akk, aik)| on_device::solve(on, shape, akk, aik),
            );
            to.hybrid_task(
                updates,
                "update diagonal",
                (a[i][k].read(), a[i][i].write()),
                move |(aik, aii)| on_host::update_diagonal(shape, aik, aii),
                move |on, (aik, aii)| on_device::update_diagonal(on, shape, aik, aii),
            );
            for j in k + 1..i {
                to.hybrid_task(
                    updates,
                    "update",
                    (a[i][k].read(), a[j][k].read(), a[i][j].write()),
                    move |(aik, ajk, aij)| on_host::update(shape, aik, ajk, aij),
                    move |on, (aik, ajk, aij)| on_device::update(on, shape, aik, ajk, aij),
                );
            }
        }
    }
}
