//! Plain loops, for the right checksums and the time that the work itself takes.

use epochal_benches::graphs::{self, CELLS, Task, mix, mix_unevenly};
use epochal_benches::*;
use std::hint::black_box;

fn graph(run: Run, rule: impl Fn(usize, usize) -> Task) -> u64 {
    let mut cells = Vec::from_iter(1..=CELLS as u64);
    for k in (0..run.size / run.period).flat_map(|_| 0..run.period) {
        match rule(k, run.grain) {
            Task::Advance { cell } => cells[cell] = step(cells[cell]),
            Task::Observe { cell, sink } => LINES[sink].update(|old| step(old ^ cells[cell])),
            Task::Merge { from: [a, b], cell } => {
                cells[cell] = mix([a, cell, b].map(|i| cells[i]), run.grain);
            }
            Task::Relax { from, cell } => cells[cell] = mix(from.map(|i| cells[i]), run.grain),
            Task::RelaxUnevenly { from, cell } => {
                cells[cell] = mix_unevenly(from.map(|i| cells[i]), run.grain);
            }
        }
        black_box(&mut cells);
    }
    graphs::checksum(cells)
}

fn wide_tasks(run: Run) -> u64 {
    let mut cells = Vec::from_iter(1..=run.grain as u64 + 1);
    for _ in 0..run.size / run.grain {
        cells[run.grain] = step(cells.iter().fold(0, |x, y| x ^ y));
        cells.swap(0, run.grain);
    }
    graphs::checksum(cells)
}

fn fib(n: usize) -> u64 {
    if n < 2 { n as u64 } else { black_box(fib(n - 1)) + black_box(fib(n - 2)) }
}

fn main() {
    Run::from_arguments().measure(|run| match run.workload {
        "fib" => fib(run.size),
        "spawn" | "yield" => ((0..run.size).for_each(|_| tally()), take_tallies()).1,
        "idle" => (every_millisecond(run.size, tally), take_tallies()).1,
        "round-trip" | "ping-pong" => (0..run.size).fold(1, |x, _| black_box(step(x))),
        name if name.starts_with("channel") || name.starts_with("when-all") => {
            (0..run.size as u64).map(step).fold(0, u64::wrapping_add)
        }
        "inputs" => wide_tasks(run),
        "batch" => {
            (0..run.size * BATCH_ITEMS).for_each(|i| batch_item(i % BATCH_ITEMS, run.grain));
            take_batch_digest()
        }
        name => with_graph!(name, |rule| graph(run, rule)).unwrap_or_else(|| run.unknown()),
    });
}
