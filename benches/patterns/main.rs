//! The heat and conjugate-gradient examples, beside their kernels under rayon. It is called as
//! `PROGRAM heat|cg|heat-rayon|cg-rayon THREADS SIDE BAND`, and its checksum is the sum of the result.

#[path = "../../std-backends/examples/cg/set_up.rs"]
mod cg;
#[path = "../../std-backends/examples/heat/set_up.rs"]
mod heat;
#[path = "../../std-backends/examples/cg/kernels.rs"]
mod kernels;
#[path = "../../std-backends/examples/cg/solve.rs"]
mod solve;
#[path = "../../std-backends/examples/heat/stencil.rs"]
mod stencil;

use epochal::prelude::*;
use epochal_benches::Run;
use kernels::{descend, dot, multiply, ratio, turn};
use rayon::prelude::*;
use std::time::Instant;

fn heat_on_rayon(mut old: Vec<f64>, side: usize, band: usize, steps: usize) -> Vec<f64> {
    let mut new = vec![0.0; side * side];
    for _ in 0..steps {
        let bands = new.par_chunks_mut(band * side).enumerate();
        bands.for_each(|(i, new)| stencil::step((&old, 0), (new, i * band), side));
        (old, new) = (new, old);
    }
    old
}

fn cg_on_rayon(b: &[f64], side: usize, band: usize, iterations: usize) -> Vec<f64> {
    let (mut x, mut q, mut r, mut p) =
        (vec![0.0; b.len()], vec![0.0; b.len()], b.to_vec(), b.to_vec());
    let (mut rr, size) = (dot(b, b), band * side);
    for _ in 0..iterations {
        let bands = q.par_chunks_mut(size).enumerate();
        let alpha = ratio(rr, bands.map(|(i, q)| multiply((&p, 0), (q, i * band), side)).sum());
        let xp = x.par_chunks_mut(size).zip(p.par_chunks(size));
        let rq = r.par_chunks_mut(size).zip(q.par_chunks(size));
        let next_rr = xp.zip(rq).map(|(xp, rq)| descend(alpha, xp, rq)).sum();
        let beta = ratio(next_rr, rr);
        p.par_chunks_mut(size).zip(r.par_chunks(size)).for_each(|(p, r)| turn(beta, p, r));
        rr = next_rr;
    }
    x
}

fn main() {
    let run = Run::from_arguments();
    let (side, band) = (run.size, run.grain);
    let pool = PoolScheduler::new(run.threads).unwrap();
    let rayon = rayon::ThreadPoolBuilder::new().num_threads(run.threads).build().unwrap();
    let once = || {
        let (grid, b) = (stencil::exact(side, 0), vec![1.0; side * side]);
        // About the same work at any size.
        let (steps, iterations) = ((800 << 20) / grid.len(), (100 << 20) / grid.len());
        let problem = solve::Problem { side, band, tolerance: 0.0, most_iterations: iterations };
        let start = Instant::now();
        let result = match run.workload {
            "heat" => heat::simulate(&pool, grid, side, band, steps).take_wait().unwrap(),
            "cg" => cg::solve(&pool, problem, &b).unwrap().0,
            "heat-rayon" => rayon.install(|| heat_on_rayon(grid, side, band, steps)),
            "cg-rayon" => rayon.install(|| cg_on_rayon(&b, side, band, iterations)),
            _ => run.unknown(),
        };
        (start.elapsed().as_secs_f64(), result.iter().sum::<f64>())
    };
    once();
    let (seconds, checksum) = once();
    println!("{{\"seconds\": {seconds}, \"checksum\": {checksum:e}}}");
}
