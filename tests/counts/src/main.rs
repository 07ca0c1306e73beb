//! Counts what 64 and 128 workers share, on a machine with few cores, and fails if that is too much.
//! `cargo run --release [WORKLOAD]` in this folder prints the table of `docs/performance.md`.

mod workloads;

use epochal::counted;
use epochal::prelude::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::process::ExitCode;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use workloads::{BODIES_BY_WORKER, Workload};

/// A line that more threads than this update is shared.
const FEW_THREADS: u32 = 8;
const FEWEST_TASKS_PER_UPDATE: u64 = 32;
const FEWEST_TASKS_PER_ALLOCATION: usize = 32;
const LONGEST_SEARCH: usize = 160;
/// Of an even share.
const LEAST_SHARE: f64 = 0.05;

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Prints its cells, and returns whether they are within the limits. The first run fills the caches.
fn count(workload: Workload, workers: usize) -> bool {
    let pool = PoolScheduler::new(workers).unwrap();
    let run = || {
        counted::take_lines();
        BODIES_BY_WORKER.iter().for_each(|bodies| bodies.store(0, Relaxed));
        ALLOCATIONS.store(0, Relaxed);
        let tasks = workload(&pool);
        pool.run_all();
        (tasks, ALLOCATIONS.load(Relaxed), counted::extremes().0)
    };
    let [_, (tasks, allocations, search)] = [run(), run()];
    let mut shared = counted::take_lines();
    shared.retain(|line| line.threads > FEW_THREADS);
    shared.sort_by_key(|line| std::cmp::Reverse(line.updates));
    let tasks_per_update = |line: &counted::Line| tasks as u64 / line.updates;
    let too_busy = shared.iter().take_while(|it| tasks_per_update(it) < FEWEST_TASKS_PER_UPDATE);
    for line in too_busy.take(3) {
        let (tasks, threads, site) = (tasks_per_update(line), line.threads, line.last_site);
        eprintln!("{threads} threads update a line once in {tasks} tasks, at {site}");
    }
    let fewest = BODIES_BY_WORKER[..workers].iter().map(|bodies| bodies.load(Relaxed)).min();
    let share = (fewest.unwrap() as usize * workers) as f64 / tasks as f64;
    let busiest = shared.first().map_or(tasks as u64, tasks_per_update);
    let moved = tasks as u64 / shared.iter().map(|line| line.transfers).max().unwrap_or(1);
    let tasks_per_allocation = tasks / allocations.max(1);
    println!("{busiest} | {moved} | {search} | {tasks_per_allocation} | {:.0}% |", 100.0 * share);
    busiest >= FEWEST_TASKS_PER_UPDATE
        && search <= LONGEST_SEARCH
        && tasks_per_allocation >= FEWEST_TASKS_PER_ALLOCATION
        && share >= LEAST_SHARE
}

/// Each task waits for all the others, so every sleeper must be woken.
fn steps_to_wake(workers: usize) -> usize {
    let (pool, barrier) = (PoolScheduler::new(workers).unwrap(), Barrier::new(workers));
    pool.pause();
    let barrier = std::sync::Arc::new(barrier);
    for barrier in std::iter::repeat_n(barrier, workers) {
        pool.submit((), move |()| _ = barrier.wait());
    }
    counted::take_lines();
    pool.run_all();
    counted::extremes().1
}

fn main() -> ExitCode {
    let (only, mut is_within_limits) = (std::env::args().nth(1).unwrap_or_default(), true);
    println!(
        "| Workload | Workers | Tasks per update | Tasks per transfer | Lines per search | Tasks per allocation | Least share |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, workload) in workloads::ALL.into_iter().filter(|(name, _)| name.contains(&only)) {
        for workers in [64, 128] {
            print!("| {name} | {workers} | ");
            is_within_limits &= count(workload, workers);
        }
    }
    for workers in [16, 64, 128, 256_usize] {
        let steps = steps_to_wake(workers);
        println!("Waking {workers} sleepers takes {steps} steps.");
        is_within_limits &= steps <= 4 * workers.ilog2() as usize;
    }
    if is_within_limits { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
