//! The workloads on rayon: from inside its pool, except for round-trip and idle.

use epochal_benches::*;
use rayon::prelude::*;

fn fib(n: usize) -> u64 {
    if n < 2 {
        return n as u64;
    }
    let halves = rayon::join(|| fib(n - 1), || fib(n - 2));
    halves.0 + halves.1
}

fn main() {
    let run = Run::from_arguments();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(run.threads).build().unwrap();
    run.measure(|Run { workload, size, grain, .. }| match workload {
        "fib" => pool.install(|| fib(size)),
        "round-trip" => (0..size).fold(1, |x, _| pool.install(|| step(x))),
        "spawn" => {
            pool.scope(|scope| (0..size).for_each(|_| scope.spawn(|_| tally())));
            take_tallies()
        }
        "idle" => {
            pool.in_place_scope(|scope| every_millisecond(size, || scope.spawn(|_| tally())));
            take_tallies()
        }
        "batch" => {
            let batch = |_| (0..BATCH_ITEMS).into_par_iter().for_each(|i| batch_item(i, grain));
            pool.install(|| (0..size).for_each(batch));
            take_batch_digest()
        }
        _ => run.unknown(),
    });
}
