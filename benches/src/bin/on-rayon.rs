//! The workloads on rayon: from inside its pool, except for round-trip and idle.

use epochal_benches::*;
use rayon::prelude::*;

struct Rayon;

impl forks::Forks for Rayon {
    #[inline(always)]
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        rayon::join(a, b)
    }

    fn for_each(count: usize, body: impl Fn(usize) + Send + Sync) {
        (0..count).into_par_iter().for_each(body);
    }

    fn sum(count: usize, term: impl Fn(usize) -> u64 + Send + Sync) -> u64 {
        (0..count).into_par_iter().map(term).sum()
    }
}

fn main() {
    let run = Run::from_arguments();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(run.threads).build().unwrap();
    run.measure(|run @ Run { workload, size, .. }| match workload {
        "round-trip" => (0..size).fold(1, |x, _| pool.install(|| step(x))),
        "spawn" => {
            pool.scope(|scope| (0..size).for_each(|_| scope.spawn(|_| tally())));
            take_tallies()
        }
        "idle" => {
            pool.in_place_scope(|scope| every_millisecond(size, || scope.spawn(|_| tally())));
            take_tallies()
        }
        _ => pool.install(|| forks::work::<Rayon>(run)).unwrap_or_else(|| run.unknown()),
    });
}
