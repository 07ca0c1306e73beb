//! Work whose instructions can be counted: `benches/instructions.sh` runs it under callgrind.
//!
//! One worker runs each round after all of it has been submitted, so that no thread waits for another.

use epochal::prelude::*;
use epochal::{Priority, StopToken, Sum};
use epochal_benches::declared::submit_graph;
use epochal_benches::*;

fn submit(s: &impl Scheduler, run: Run) {
    let (mut sum, tasks) = (Async::new(0), 0..run.size as u64);
    match run.workload {
        "spawn" => tasks.for_each(|_| drop(s.submit((), |()| tally()))),
        "commute" => tasks.for_each(|term| drop(s.submit(sum.commute(), move |sum| *sum += term))),
        "reduce" => tasks.for_each(|term| drop(s.submit(sum.reduce(Sum), move |sum| *sum += term))),
        "part" => {
            let mut parts = Async::new([0; 2]).partition(2, 1);
            tasks.for_each(|term| drop(s.submit(parts.write(0), move |part| part[0] += term)));
        }
        name => drop(
            with_graph!(name, |rule| submit_graph(s, run, rule)).unwrap_or_else(|| run.unknown()),
        ),
    }
}

fn main() {
    let (run, submitter) = (Run::from_arguments(), std::env::var("SUBMIT").unwrap_or_default());
    let pool = PoolScheduler::builder().participants(run.threads).window(None).build().unwrap();
    for _ in 0..run.size / 2000 {
        let run = Run { size: 2000, period: 2000, ..run };
        pool.pause();
        match &*submitter {
            "from a task" => {
                drop(pool.submit((), move |()| submit(&epochal::current_scheduler(), run)))
            }
            "high priority" => submit(&pool.with_priority(Priority::High), run),
            "under a token" => submit(&pool.under(&StopToken::new()), run),
            _ => submit(&pool, run),
        }
        pool.run_all();
    }
}
