//! A slot: the permit that lets one thread run work there, and its statistics.
#![forbid(unsafe_code)]

use super::batch::Leader;
use super::queues::{Fairness, LocalQueues};
use super::sleep::Unparker;
use crate::sync::{
    Relaxed,
    unmodelled::{AtomicIsize, AtomicU64},
};
use crossbeam_utils::CachePadded;
use std::sync::Arc;

/// The right to run work in a slot. It moves from thread to thread.
pub(super) struct Permit {
    /// The slot's number in its arena, and in its group.
    pub(super) index: usize,
    pub(super) participant: usize,
    pub(super) queues: LocalQueues,
    pub(super) stats: Arc<CachePadded<Stats>>,
    pub(super) fairness: Fairness,
    /// A sleeping thread that can take the slot over. A free slot always has one until shutdown,
    /// so that a wake needs no lock and starts no thread.
    pub(super) parked_worker: Option<Unparker>,
    /// A batch that the thread which gets the permit is to lead.
    pub(super) delegated_batch: Option<Leader>,
    #[cfg(epochal_counts)]
    pub(super) wake_step: usize,
}

impl Permit {
    /// Gives it back if that thread has exited.
    pub(super) fn send_to_parked_worker(mut self: Box<Self>) -> Result<(), Box<Self>> {
        let Some(worker) = self.parked_worker.take() else { return Err(self) };
        self.stats.wakes.bump();
        #[cfg(epochal_counts)]
        {
            self.wake_step = crate::sync::send_wake();
        }
        worker.send(self)
    }
}

/// Counts that only the permit's holder writes. They order nothing, so they are Relaxed.
#[derive(Default)]
pub(super) struct Stats {
    pub(super) suspensions: Count,
    pub(super) activations: Count,
    pub(super) dispatches: Count,
    pub(super) batch_chunks: Count,
    pub(super) steals: Count,
    /// Its waker has the permit for a moment.
    pub(super) wakes: CachePadded<Count>,
    pub(super) sleeps: Count,
    /// Tasks admitted less tasks finished, which the window has yet to be told of.
    pub(super) unreported: AtomicIsize,
    pub(super) reported: AtomicIsize,
}

#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub(super) fn bump(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
