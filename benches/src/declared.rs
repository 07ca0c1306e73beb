//! The data-flow workloads as Epochal's declared tasks.

use crate::graphs::{CELLS, Task, mix};
use crate::{LINES, Run, step};
use epochal::prelude::*;

pub fn new_cells(count: usize) -> Vec<Async<u64>> {
    (1..=count as u64).map(Async::new).collect()
}

pub fn submit_graph(
    s: &impl Scheduler,
    run: Run,
    rule: impl Fn(usize, usize) -> Task,
) -> Vec<Async<u64>> {
    let (mut cells, grain) = (new_cells(CELLS), run.grain);
    for k in 0..run.size {
        match rule(k, grain) {
            Task::Advance { cell } => s.submit(cells[cell].write(), |x| *x = step(*x)),
            Task::Observe { cell, sink } => {
                s.submit(cells[cell].read(), move |x| LINES[sink].update(|old| step(old ^ x)))
            }
            Task::Merge { from, cell } => {
                let buffers = (from.map(|i| cells[i].read()), cells[cell].write());
                s.submit(buffers, move |([a, b], x)| *x = mix([*a, *x, *b], grain))
            }
            Task::Relax { from, cell } => {
                let buffers = (from.map(|i| cells[i].read()), cells[cell].write());
                s.submit(buffers, move |(from, x)| *x = mix(from.map(|x| *x), grain))
            }
        };
    }
    cells
}
