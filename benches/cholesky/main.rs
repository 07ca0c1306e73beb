//! The Cholesky example beside faer's own parallel Cholesky, and beside its kernels in a plain
//! loop. It is called as `PROGRAM epochal|faer|loop THREADS SIZE TILE`, and its checksum is the
//! log-determinant.

#[path = "../../std-backends/examples/cholesky"]
#[allow(dead_code, reason = "the example uses the rest")]
mod example {
    pub mod check;
    pub mod factorise;
    pub mod kernels;
    pub mod on_host;
    pub mod tiles;
}

use epochal::prelude::*;
use epochal_benches::Run;
use example::{check, factorise, kernels, on_host::OnHost, tiles};
use factorise::Layout;
use faer::{Mat, Par};
use std::time::{Duration, Instant};
use tiles::Tiles;

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn plain_loop(a: &mut [Vec<Mat<f64>>]) {
    /// A `Mat` knows its shape.
    const ANY: [usize; 2] = [0; 2];
    for k in 0..a.len() {
        let (done, rest) = a.split_at_mut(k + 1);
        kernels::factor(done[k][k].as_mut(), Par::Seq).unwrap();
        rest.iter_mut().for_each(|row| kernels::solve(ANY, &done[k][k], &mut row[k]));
        for i in 0..rest.len() {
            let (above, own) = rest.split_at_mut(i);
            let (left, right) = own[0].split_at_mut(k + 1);
            kernels::update_diagonal(ANY, &left[k], &mut right[i]);
            above
                .iter()
                .zip(right)
                .for_each(|(row, aij)| kernels::update(ANY, &left[k], &row[k], aij));
        }
    }
}

fn main() {
    let run = Run::from_arguments();
    let pool = PoolScheduler::new(run.threads).unwrap();
    rayon::ThreadPoolBuilder::new().num_threads(run.threads).build_global().unwrap();
    let tile = if run.workload == "faer" { run.size } else { run.grain };
    let once = || {
        let mut matrix = Tiles::from_fn(run.size, tile, tiles::covariance(run.size));
        let time = match run.workload {
            "loop" => timed(|| plain_loop(&mut matrix.rows)),
            "faer" => timed(|| {
                kernels::factor(matrix.rows[0][0].as_mut(), Par::rayon(run.threads)).unwrap()
            }),
            "epochal" => {
                let mut values = matrix.map(Async::new);
                let layout = Layout { size: run.size, tile };
                let time = timed(|| {
                    factorise::factorise(
                        &pool,
                        &mut OnHost::new(layout, |_| ()),
                        layout,
                        &mut values.rows,
                    );
                    pool.run_all();
                });
                matrix = values.map(|mut tile| tile.take_wait().unwrap());
                time
            }
            _ => run.unknown(),
        };
        (time.as_secs_f64(), check::log_determinant(&matrix))
    };
    once();
    let (seconds, checksum) = once();
    println!("{{\"seconds\": {seconds}, \"checksum\": {checksum}}}");
}
