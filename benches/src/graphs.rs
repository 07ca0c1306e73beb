//! The data-flow workloads, each as a rule that gives its k-th task. Cell `i` starts as `i + 1`.

use crate::{churn, digest, step, take_lines};

pub const CELLS: usize = 1024;
pub const WIDTH: usize = 64;
/// Unless the grain gives another count.
const READERS: usize = 128;

pub enum Task {
    /// `cell ← step(cell)`.
    Advance { cell: usize },
    /// Reads `cell` into a line that is not declared, since the writers order those anyway.
    Observe { cell: usize, sink: usize },
    /// `cell ← mix(from[0], cell, from[1])`.
    Merge { from: [usize; 2], cell: usize },
    /// `cell ← mix(from[0], from[1], from[2])`.
    Relax { from: [usize; 3], cell: usize },
    /// The same, with `mix_unevenly`.
    RelaxUnevenly { from: [usize; 3], cell: usize },
}

#[inline]
pub fn mix([a, b, c]: [u64; 3], grain: usize) -> u64 {
    churn(step(step(step(a) ^ b) ^ c), grain)
}

/// One call in 16 takes 64 times as long, and its values decide which.
#[inline]
pub fn mix_unevenly(from: [u64; 3], grain: usize) -> u64 {
    mix(from, if step(from[1]) >> 60 == 0 { 64 * grain } else { grain })
}

#[inline]
pub fn chain(_: usize, _: usize) -> Task {
    Task::Advance { cell: 0 }
}

#[inline]
pub fn stencil(k: usize, _: usize) -> Task {
    ring(k, WIDTH)
}

/// A stencil with work for hundreds of workers.
#[inline]
pub fn wide(k: usize, _: usize) -> Task {
    ring(k, CELLS / 2)
}

#[inline]
fn ring(k: usize, width: usize) -> Task {
    let (row, i) = (k / width % 2 * width, k % width);
    let from = [i + width - 1, i, i + 1].map(|i| row + i % width);
    Task::Relax { from, cell: width - row + i }
}

#[inline]
pub fn uneven(k: usize, grain: usize) -> Task {
    let Task::Relax { from, cell } = stencil(k, grain) else { unreachable!() };
    Task::RelaxUnevenly { from, cell }
}

#[inline]
pub fn fanout(k: usize, grain: usize) -> Task {
    match if grain == 0 { k % (READERS + 1) } else { k % (grain + 1) } {
        0 => Task::Advance { cell: 0 },
        reader => Task::Observe { cell: 0, sink: reader - 1 },
    }
}

/// Sweeps a 32 × 32 grid, each cell after those above and to the left of it.
#[inline]
pub fn wavefront(k: usize, _: usize) -> Task {
    match k % CELLS {
        cell if cell < 32 || cell % 32 == 0 => Task::Advance { cell },
        cell => Task::Merge { from: [cell - 32, cell - 1], cell },
    }
}

/// Reduces a binary tree of 512 leaves, again and again.
#[inline]
pub fn tree(k: usize, _: usize) -> Task {
    match CELLS - 1 - k % (CELLS - 1) {
        cell if cell >= CELLS / 2 => Task::Advance { cell },
        cell => Task::Merge { from: [2 * cell, 2 * cell + 1], cell },
    }
}

/// Three different cells out of 256, chosen by a hash.
#[inline]
pub fn random(k: usize, _: usize) -> Task {
    let [.., a, b, cell] = churn(step(k as u64), 2).to_le_bytes().map(usize::from);
    Task::Merge { from: [(cell + 1 + a % 127) % 256, (cell + 128 + b % 127) % 256], cell }
}

pub fn checksum(cells: impl IntoIterator<Item = u64>) -> u64 {
    digest(cells.into_iter().chain(take_lines(crate::LINES.len())))
}

/// Calls `$run(rule)` with the rule of that name, compiled for each, or else gives `None`.
#[macro_export]
macro_rules! with_graph {
    ($name:expr, |$rule:ident| $run:expr) => {
        $crate::with_graph!($name, $rule, $run, chain stencil fanout wavefront tree random uneven wide)
    };
    ($name:expr, $rule:ident, $run:expr, $($graph:ident)*) => {
        match $name {
            $(stringify!($graph) => {
                let $rule = $crate::graphs::$graph;
                Some($run)
            })*
            _ => None,
        }
    };
}
