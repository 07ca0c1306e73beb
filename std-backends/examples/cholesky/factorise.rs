//! The algorithm: the textbook loop, with each tile kernel submitted as a task.

use crate::kernels::{factor, solve, update, update_diagonal};
use crate::tiles::Tiles;
use epochal::Priority::{High, Normal};
use epochal::prelude::*;
use faer::Mat;

/// Submits the tasks that turn the lower triangle of A into L, where A = L Lᵀ, and returns how
/// many there are. `on_column` is called as each column of tiles is reached.
pub fn factorise(
    s: &impl Scheduler,
    matrix: &mut Tiles<Async<Mat<f64>>>,
    on_column: impl Fn(usize) + Clone + Send + 'static,
) -> usize {
    let (a, tile, mut tasks) = (&mut matrix.rows, matrix.tile, 0);
    for k in 0..a.len() {
        // This column of tiles and the updates of the next are the critical path.
        let column = |j| s.with_priority(if j <= k + 1 { High } else { Normal });
        let on_column = on_column.clone();
        column(k).named("factor").try_submit(a[k][k].write(), move |akk| {
            on_column(k);
            Ok(factor(akk, k * tile)?)
        });
        for i in k + 1..a.len() {
            let tiles = (a[k][k].read(), a[i][k].write());
            column(k).named("solve").submit(tiles, |(akk, aik)| solve(akk, aik));
        }
        for i in k + 1..a.len() {
            let tiles = (a[i][k].read(), a[i][i].write());
            column(i)
                .named("update diagonal")
                .submit(tiles, |(aik, aii)| update_diagonal(aik, aii));
            for j in k + 1..i {
                let tiles = (a[i][k].read(), a[j][k].read(), a[i][j].write());
                column(j).named("update").submit(tiles, |(aik, ajk, aij)| update(aik, ajk, aij));
            }
        }
        tasks += (1..=a.len() - k).sum::<usize>();
    }
    tasks
}
