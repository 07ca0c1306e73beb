//! Leaves a stream of tiny tasks to one worker.
//!
//! Moving a task and its values to another core costs more than such a task does. So a worker that finds a submitter's tasks
//! tiny takes a *lease* on that backlog, and the others pass it over. One of them sleeps as the *watcher*: it wakes now and
//! then, and ends each lease that has not been renewed, since its holder may have met a long task.
//!
//! A lease counts as work until it has a watcher. Ending a lease, or a watch, is like adding work in `sleep`.
#![forbid(unsafe_code)]

use crate::sync::{AcqRel, AtomicBool, AtomicU64, Relaxed, fence_after_update};
use crossbeam_utils::CachePadded;
use std::time::{Duration, Instant};

pub(in crate::pool) const WATCH_PERIOD: Duration = Duration::from_micros(200);
/// A task and its runtime's share, on a worker that has the stream to itself.
const TINY_TASK: Duration = Duration::from_nanos(300);
/// Tiny tasks take up to this many times as long while several workers share them. So a worker tries those alone now and then.
const COST_OF_SHARING: u32 = 3;
const TRIAL_PERIOD: Duration = Duration::from_millis(3);
/// Fewer tasks say nothing of their size.
const FEWEST_TIMED: u64 = 16;
/// One slow chunk may only have been interrupted.
const SLOW_CHUNKS_ALLOWED: u32 = 6;

/// Each word has a bit for each submitter. The callers' fences order the loads.
#[derive(Default)]
pub(in crate::pool) struct Leases {
    held: AtomicU64,
    has_watcher: AtomicBool,
    /// Only steers, so Relaxed.
    renewed: CachePadded<AtomicU64>,
}

impl Leases {
    #[inline]
    pub(super) fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    #[inline]
    pub(in crate::pool) fn has_watcher(&self) -> bool {
        self.has_watcher.load(Relaxed)
    }

    pub(in crate::pool) fn need_watcher(&self) -> bool {
        self.held() != 0 && !self.has_watcher()
    }

    /// Returns whether the caller is now the watcher.
    pub(in crate::pool) fn begin_watch(&self) -> bool {
        self.need_watcher() && !self.has_watcher.swap(true, AcqRel)
    }

    pub(in crate::pool) fn end_watch(&self) {
        self.has_watcher.swap(false, AcqRel);
        fence_after_update();
    }

    /// Returns them.
    pub(super) fn end_stale(&self) -> u64 {
        let stale = self.held() & !self.renewed.swap(0, Relaxed);
        (stale != 0).then(|| self.end(stale));
        stale
    }

    pub(super) fn end(&self, leases: u64) {
        self.held.fetch_and(!leases, AcqRel);
        self.end_watch();
    }

    /// Returns false if another worker holds it.
    pub(super) fn take(&self, lease: u64) -> bool {
        self.renew(lease);
        self.held.fetch_or(lease, AcqRel) & lease == 0
    }

    pub(super) fn renew(&self, lease: u64) {
        if self.renewed.load(Relaxed) & lease == 0 {
            self.renewed.fetch_or(lease, Relaxed);
        }
    }
}

/// Times the chunks that a slot takes from backlogs.
#[derive(Default)]
pub(super) struct ChunkTimer {
    /// When the last one began, and the slot's activations until then.
    chunk: Option<(Instant, u64)>,
    last_trial: Option<Instant>,
    slow_chunks: u32,
}

impl ChunkTimer {
    pub(super) fn start(&mut self, activations: u64) {
        self.chunk = Some((Instant::now(), activations));
    }

    pub(super) fn stop(&mut self) {
        self.chunk = None;
    }

    pub(super) fn activations_since_start(&self, activations: u64) -> Option<u64> {
        Some(activations - self.chunk?.1)
    }

    /// Ends the chunk, and returns whether the slot should have the lease.
    pub(super) fn wants_lease(&mut self, activations: u64, has_lease: bool) -> bool {
        let Some((start, before)) = self.chunk.take() else { return has_lease };
        if cfg!(loom) {
            return false;
        }
        let (now, tasks) = (Instant::now(), activations - before);
        let is_below = |limit| tasks >= FEWEST_TIMED && now - start < limit * tasks as u32;
        if is_below(TINY_TASK) {
            self.slow_chunks = 0;
            true
        } else if has_lease {
            (self.slow_chunks, self.last_trial) = (self.slow_chunks + 1, Some(now));
            self.slow_chunks <= SLOW_CHUNKS_ALLOWED && now - start < WATCH_PERIOD
        } else {
            self.slow_chunks = 0;
            is_below(COST_OF_SHARING * TINY_TASK)
                && self.last_trial.is_none_or(|at| now - at > TRIAL_PERIOD)
        }
    }
}

#[cfg(all(test, loom))]
#[test]
fn a_task_that_is_left_to_the_watcher_is_seen_by_a_holder_whose_lease_ends() {
    loom::model(|| {
        let shared = std::sync::Arc::new((Leases::default(), AtomicU64::new(0)));
        assert!(shared.0.take(1) && shared.0.begin_watch());
        let theirs = shared.clone();
        let pusher = loom::thread::spawn(move || {
            theirs.1.fetch_add(1, Relaxed);
            fence_after_update();
            !theirs.0.has_watcher()
        });
        shared.0.end(1);
        let is_seen = shared.1.load(Relaxed) == 1;
        assert!(pusher.join().unwrap() || is_seen);
    });
}
