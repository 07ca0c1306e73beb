//! The data-flow workloads as Epochal's declared tasks.

use crate::graphs::{CELLS, Task, mix, mix_unevenly, stencil};
use crate::{LINES, Run, step};
use epochal::prelude::*;

pub fn new_cells(count: usize) -> Vec<Async<u64>> {
    (1..=count as u64).map(Async::new).collect()
}

/// Gives one period's tasks to a scheduler or a recorder.
macro_rules! submit_period {
    ($to:ident, $cells:ident, $run:ident, $rule:ident) => {
        let grain = $run.grain;
        for k in 0..$run.period {
            match $rule(k, grain) {
                Task::Advance { cell } => $to.submit($cells[cell].write(), |x| *x = step(*x)),
                Task::Observe { cell, sink } => $to
                    .submit($cells[cell].read(), move |x| LINES[sink].update(|old| step(old ^ x))),
                Task::Merge { from, cell } => {
                    let buffers = (from.map(|i| $cells[i].read()), $cells[cell].write());
                    $to.submit(buffers, move |([a, b], x)| *x = mix([*a, *x, *b], grain))
                }
                Task::Relax { from, cell } => {
                    let buffers = (from.map(|i| $cells[i].read()), $cells[cell].write());
                    $to.submit(buffers, move |(from, x)| *x = mix(from.map(|x| *x), grain))
                }
                Task::RelaxUnevenly { from, cell } => {
                    let buffers = (from.map(|i| $cells[i].read()), $cells[cell].write());
                    $to.submit(buffers, move |(from, x)| *x = mix_unevenly(from.map(|x| *x), grain))
                }
            };
        }
    };
}

pub fn submit_graph(
    s: &impl Scheduler,
    run: Run,
    rule: impl Fn(usize, usize) -> Task,
) -> Vec<Async<u64>> {
    let mut cells = new_cells(CELLS);
    for _ in 0..run.size / run.period {
        submit_period!(s, cells, run, rule);
    }
    cells
}

pub fn scope_graph(
    s: &impl Scheduler,
    run: Run,
    rule: impl Fn(usize, usize) -> Task,
) -> Vec<Async<u64>> {
    let mut cells = new_cells(CELLS);
    s.scope(|scope| {
        submit_period!(scope, cells, run, rule);
    })
    .unwrap();
    cells
}

/// The stencil, with its reads in a `Vec`.
pub fn submit_stencil_with_vecs(s: &impl Scheduler, run: Run) -> Vec<Async<u64>> {
    let (mut cells, grain) = (new_cells(CELLS), run.grain);
    for k in 0..run.size {
        let Task::Relax { from, cell } = stencil(k, grain) else { unreachable!() };
        let buffers = (Vec::from_iter(from.iter().map(|&i| cells[i].read())), cells[cell].write());
        s.submit(buffers, move |(from, x)| *x = mix([*from[0], *from[1], *from[2]], grain));
    }
    cells
}

pub fn repeat_graph(
    s: &impl Scheduler,
    run: Run,
    rule: impl Fn(usize, usize) -> Task,
) -> Vec<Async<u64>> {
    let mut cells = new_cells(CELLS);
    s.repeat(run.size / run.period, |g| {
        submit_period!(g, cells, run, rule);
    });
    cells
}
