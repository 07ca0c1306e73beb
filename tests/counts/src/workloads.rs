//! Programs that keep every worker busy. Each returns its number of tasks, items or forks.

use epochal::Priority::{High, Low, Normal};
use epochal::prelude::*;
use epochal::{Scope, StopToken, Sum, participant_index};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const MOST_WORKERS: usize = 256;
const WIDTH: usize = 2048;
const ROWS: usize = 200;
const TASKS: usize = WIDTH * ROWS;
const DEPTH: u32 = 19;

pub static BODIES_BY_WORKER: [AtomicU64; MOST_WORKERS] = [const { AtomicU64::new(0) }; _];

pub type Workload = fn(&PoolScheduler) -> usize;

pub const ALL: [(&str, Workload); 11] = [
    ("stencil", |pool| stencil(|_| pool.link())),
    ("stencil from a task", |pool| {
        let route = pool.route();
        pool.block_on(pool.submit((), move |()| stencil(|_| route.link()))).unwrap()
    }),
    ("spawns", |pool| (pool.submit((), |()| spawn_tree(DEPTH)), 2 << DEPTH).1),
    ("one scope", |pool| pool.scope(|scope| (scope_tree(scope, DEPTH), 2 << DEPTH).1).unwrap()),
    ("token, stencil", |pool| {
        let token = StopToken::new();
        stencil(|_| pool.under(&token))
    }),
    ("token, spawns", |pool| {
        pool.under(&StopToken::new()).submit((), |()| spawn_tree(DEPTH));
        2 << DEPTH
    }),
    ("priorities", |pool| stencil(|column| pool.with_priority([High, Normal, Low][column % 3]))),
    ("reduction", |pool| {
        let mut sum = Async::new(0);
        (0..TASKS).for_each(|_| drop(pool.submit(sum.reduce(Sum), |sum| *sum += body())));
        sum.take_wait().unwrap()
    }),
    ("batches", |pool| {
        (0..4).for_each(|_| pool.execute_batch(TASKS / 4, |_| _ = body()));
        TASKS
    }),
    ("joins", |pool| pool.block_on(pool.submit((), |()| join_tree(DEPTH + 1))).unwrap()),
    ("repeated stencil", |pool| {
        let mut rows = new_rows();
        let record = |g: &epochal::Recorder<'_>| {
            for (column, row) in (0..2).flat_map(|row| (0..WIDTH).map(move |it| (it, row))) {
                g.submit(neighbours(&mut rows, row, column), |(_, x)| *x += sleeping_body());
            }
        };
        pool.block_on(pool.repeat(ROWS / 2, record)).unwrap() * 2 * WIDTH
    }),
];

/// Gives its core away, so that all workers get turns as they would with a core each.
fn body() -> usize {
    participant_index().inspect(|&worker| _ = BODIES_BY_WORKER[worker].fetch_add(1, Relaxed));
    (0..2).for_each(|_| std::thread::yield_now());
    1
}

/// A graph times its plans, and would give one worker all of the tasks that only yield.
fn sleeping_body() -> usize {
    std::thread::sleep(std::time::Duration::from_micros(100));
    body()
}

type Rows = [Vec<Async<usize>>; 2];
type Neighbours = ([epochal::ReadBuffer<usize>; 3], epochal::WriteBuffer<usize>);

fn new_rows() -> Rows {
    [0, 1].map(|_| (0..WIDTH).map(Async::new).collect())
}

fn neighbours(rows: &mut Rows, row: usize, column: usize) -> Neighbours {
    let above = [WIDTH - 1, 0, 1].map(|step| rows[row % 2][(column + step) % WIDTH].read());
    (above, rows[1 - row % 2][column].write())
}

fn stencil<'a>(scheduler_for: impl Fn(usize) -> epochal::backend::Link<'a>) -> usize {
    let mut rows = new_rows();
    for (row, column) in (0..TASKS).map(|task| (task / WIDTH, task % WIDTH)) {
        scheduler_for(column).submit(neighbours(&mut rows, row, column), |(_, x)| *x += body());
    }
    TASKS
}

fn spawn_tree(depth: u32) {
    body();
    for _ in 0..if depth > 0 { 2 } else { 0 } {
        epochal::submit((), move |()| spawn_tree(depth - 1));
    }
}

fn scope_tree<'s>(scope: &'s Scope<'s, '_>, depth: u32) {
    body();
    for _ in 0..if depth > 0 { 2 } else { 0 } {
        scope.submit((), move |()| scope_tree(scope, depth - 1));
    }
}

fn join_tree(depth: u32) -> usize {
    if depth == 0 {
        return body();
    }
    let (a, b) = epochal::join(|| join_tree(depth - 1), || join_tree(depth - 1));
    a + b
}
