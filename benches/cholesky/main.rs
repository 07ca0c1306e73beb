//! The Cholesky example beside faer's own parallel Cholesky, and beside its kernels in a plain
//! loop. It is called as `PROGRAM epochal|faer|loop THREADS SIZE TILE`, and its checksum is the
//! log-determinant.

#[path = "../../std-backends/examples/cholesky"]
#[allow(dead_code, reason = "the example uses the rest")]
mod example {
    pub mod check;
    pub mod factorise;
    pub mod kernels;
    pub mod tiles;
}

use epochal::prelude::*;
use epochal_benches::Run;
use example::{check, factorise, kernels, tiles};
use faer::{Mat, Par};
use std::time::{Duration, Instant};
use tiles::Tiles;

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn plain_loop(a: &mut [Vec<Mat<f64>>]) {
    for k in 0..a.len() {
        let (done, rest) = a.split_at_mut(k + 1);
        kernels::factor(&mut done[k][k], 0).unwrap();
        rest.iter_mut().for_each(|row| kernels::solve(&done[k][k], &mut row[k]));
        for i in 0..rest.len() {
            let (above, own) = rest.split_at_mut(i);
            let (left, right) = own[0].split_at_mut(k + 1);
            kernels::update_diagonal(&left[k], &mut right[i]);
            above.iter().zip(right).for_each(|(row, aij)| kernels::update(&left[k], &row[k], aij));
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
                kernels::factor_with(&mut matrix.rows[0][0], Par::rayon(run.threads)).unwrap()
            }),
            "epochal" => {
                let mut values = matrix.map(Async::new);
                let time =
                    timed(|| (factorise::factorise(&pool, &mut values, |_| ()), pool.run_all()).1);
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
