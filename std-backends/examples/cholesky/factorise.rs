//! The algorithm: the textbook loop, with each tile kernel submitted as a task. The CUDA and MPI examples use this file too.

use epochal::Priority::{High, Normal};
use epochal::anywhere::*;
use epochal::backend::Destination;

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: usize,
    /// The side of a tile. The last ones are smaller if it does not divide the size.
    pub tile: usize,
}

impl Layout {
    /// How many of the matrix's rows are in row `i` of the tiles.
    pub fn rows(self, i: usize) -> usize {
        self.tile.min(self.size - i * self.tile)
    }
}

/// Submits a task for each kernel, on tiles of the type `T`. A tile of column `k` has `m` rows and `n` columns, and the tiles
/// that come with it are `n` by `n`. LAPACK's names are in brackets.
pub trait Kernels<T, D: Destination> {
    /// Replaces the lower triangle of `akk` by its factor (potrf).
    fn factor(&mut self, to: &impl Submit<'static, D>, k: usize, akk: &mut T);

    /// `aik ← aik · akk⁻ᵀ` (trsm).
    fn solve(&self, to: &impl Submit<'static, D>, shape: [usize; 2], akk: &T, aik: &mut T);

    /// `aii ← aii − aik · aikᵀ`, in the lower triangle (syrk).
    fn update_diagonal(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        aii: &mut T,
    );

    /// `aij ← aij − aik · ajkᵀ` (gemm).
    fn update(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        ajk: &T,
        aij: &mut T,
    );
}

/// Submits the tasks that turn the lower triangle of A into L, where A = L Lᵀ. Row `i` of `a` has `i + 1` tiles.
pub fn factorise<T, D: Destination>(
    to: &impl Submit<'static, D>,
    kernels: &mut impl Kernels<T, D>,
    layout: Layout,
    a: &mut [Vec<T>],
) {
    for k in 0..a.len() {
        // This column of tiles and the updates of the next are the critical path.
        let column = |j| to.at_priority(if j <= k + 1 { High } else { Normal });
        let shape = |i| [layout.rows(i), layout.rows(k)];
        kernels.factor(&column(k), k, &mut a[k][k]);
        for i in k + 1..a.len() {
            let (above, rest) = a.split_at_mut(i);
            kernels.solve(&column(k), shape(i), &above[k][k], &mut rest[0][k]);
        }
        for i in k + 1..a.len() {
            let (above, rest) = a.split_at_mut(i);
            let (left, right) = rest[0].split_at_mut(k + 1);
            kernels.update_diagonal(&column(i), shape(i), &left[k], &mut right[i - k - 1]);
            for (j, aij) in (k + 1..i).zip(right) {
                kernels.update(&column(j), shape(i), &left[k], &above[j][k], aij);
            }
        }
    }
}
