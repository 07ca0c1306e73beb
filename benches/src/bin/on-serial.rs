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

struct Serial;

impl forks::Forks for Serial {
    #[inline(always)]
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        (black_box(a()), black_box(b()))
    }

    fn for_each(count: usize, body: impl Fn(usize) + Send + Sync) {
        (0..count).for_each(body);
    }

    fn sum(count: usize, term: impl Fn(usize) -> u64 + Send + Sync) -> u64 {
        black_box((0..count).map(term).sum())
    }
}

fn main() {
    Run::from_arguments().measure(|run| match run.workload {
        "spawn" | "yield" => ((0..run.size).for_each(|_| tally()), take_tallies()).1,
        "idle" => (every_millisecond(run.size, tally), take_tallies()).1,
        "round-trip" | "ping-pong" => (0..run.size).fold(1, |x, _| black_box(step(x))),
        name if name.starts_with("channel") || name.starts_with("when-all") => {
            (0..run.size as u64).map(step).fold(0, u64::wrapping_add)
        }
        "temporaries" => (0..run.size).map(temporary).fold(0, |sum, it| add_temporary(sum, &it)),
        "inputs" => wide_tasks(run),
        name => with_graph!(name, |rule| graph(run, rule))
            .or_else(|| forks::work::<Serial>(run))
            .unwrap_or_else(|| run.unknown()),
    });
}
