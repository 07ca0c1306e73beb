//! Under `--cfg epochal_counts`, atomics and locks that count what each cache line goes through. That shows how the
//! runtime would fare on more cores than a machine has. `tests/counts` uses it.
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations, reason = "it is no part of the product")]

mod atomics;

pub use atomics::*;

use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::panic::Location;
use core::sync::atomic::{self, Ordering::Relaxed};

/// The table's size. It allocates nothing, so that a benchmark can count allocations too.
const MOST_LINES: usize = 1 << 20;
const MOST_THREADS: usize = 1024;

struct Record {
    line: atomic::AtomicUsize,
    updates: atomic::AtomicU64,
    /// Updates by another thread than the one before, which is `last_thread`.
    transfers: atomic::AtomicU64,
    last_thread: atomic::AtomicUsize,
    threads: [atomic::AtomicU64; MOST_THREADS / 64],
    last_site: std::sync::Mutex<Option<&'static Location<'static>>>,
}

static RECORDS: [Record; MOST_LINES] = [const {
    let threads = [const { atomic::AtomicU64::new(0) }; _];
    Record {
        line: atomic::AtomicUsize::new(0),
        updates: atomic::AtomicU64::new(0),
        transfers: atomic::AtomicU64::new(0),
        last_thread: atomic::AtomicUsize::new(0),
        threads,
        last_site: std::sync::Mutex::new(None),
    }
}; _];
static THREADS: atomic::AtomicUsize = atomic::AtomicUsize::new(0);
static LONGEST_SEARCH: atomic::AtomicUsize = atomic::AtomicUsize::new(0);
static LAST_WAKE_STEP: atomic::AtomicUsize = atomic::AtomicUsize::new(0);

std::thread_local! {
    static THREAD: usize = THREADS.fetch_add(1, Relaxed) % MOST_THREADS;
    /// The lines that the current search has read.
    static SEARCH: RefCell<Option<([usize; 1024], usize)>> = const { RefCell::new(None) };
    static WAKE_STEP: Cell<usize> = const { Cell::new(0) };
}

fn line_of<T>(place: &T) -> usize {
    core::ptr::from_ref(place).addr() / 64
}

#[track_caller]
fn count_update<T>(place: &T) {
    let line = line_of(place);
    let is_its = |it: &&Record| {
        it.line.compare_exchange(0, line, Relaxed, Relaxed).map_or_else(|it| it == line, |_| true)
    };
    let first = (line as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as usize / 1024 % MOST_LINES;
    let record = RECORDS[first..].iter().chain(&RECORDS).find(is_its).expect("the table has room");
    let thread = THREAD.with(|it| *it);
    record.updates.fetch_add(1, Relaxed);
    record
        .transfers
        .fetch_add((record.last_thread.swap(thread, Relaxed) != thread).into(), Relaxed);
    record.threads[thread / 64].fetch_or(1 << (thread % 64), Relaxed);
    *record.last_site.lock().expect("nothing panics under it") = Some(Location::caller());
}

fn count_read<T>(place: &T) {
    SEARCH.with_borrow_mut(|search| {
        if let Some((lines, count)) = search
            && !lines[..*count].contains(&line_of(place))
        {
            lines[*count] = line_of(place);
            *count += 1;
        }
    });
}

/// Counts the lines that `search` reads.
pub fn in_search<R>(search: impl FnOnce() -> R) -> R {
    let outer = SEARCH.replace(Some(([0; _], 0)));
    let found = search();
    LONGEST_SEARCH.fetch_max(SEARCH.replace(outer).map_or(0, |(_, count)| count), Relaxed);
    found
}

/// A wake comes one step after the waker's own, and after those that it has sent since. Returns that step.
pub fn send_wake() -> usize {
    WAKE_STEP.set(WAKE_STEP.get() + 1);
    LAST_WAKE_STEP.fetch_max(WAKE_STEP.get(), Relaxed);
    WAKE_STEP.get()
}

pub fn receive_wake(step: usize) {
    WAKE_STEP.set(step);
}

/// The most lines that one search has read, and the last step of a wake.
pub fn extremes() -> (usize, usize) {
    (LONGEST_SEARCH.load(Relaxed), LAST_WAKE_STEP.load(Relaxed))
}

pub struct Line {
    pub updates: u64,
    pub transfers: u64,
    pub threads: u32,
    pub last_site: &'static Location<'static>,
}

/// Those that have been updated since the last call. The pool is at rest.
pub fn take_lines() -> Vec<Line> {
    receive_wake(0);
    [&LONGEST_SEARCH, &LAST_WAKE_STEP].into_iter().for_each(|it| it.store(0, Relaxed));
    let take = |it: &'static Record| {
        (it.line.load(Relaxed) != 0).then(|| it.line.store(0, Relaxed))?;
        let last_site = it.last_site.lock().ok()?.take()?;
        let threads = it.threads.iter().map(|bits| bits.swap(0, Relaxed).count_ones()).sum();
        Some(Line {
            updates: it.updates.swap(0, Relaxed),
            transfers: it.transfers.swap(0, Relaxed),
            threads,
            last_site,
        })
    };
    RECORDS.iter().filter_map(take).collect()
}
