//! A slot: what all threads see of it, and the permit that lets one of them run work there.
#![forbid(unsafe_code)]

use super::batch::Leader;
use super::deque::{self, Owner, Stealer};
use super::fairness::Fairness;
use super::lane::Lanes;
use super::mailbox::Mailbox;
use super::tied::Tied;
use crate::backend::Runnable;
use crate::random::Random;
use crate::sync::thread::{self, Thread};
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering::Relaxed};

pub(super) struct Slot {
    pub(super) queues: Lanes<Stealer<Runnable>>,
    pub(super) tied: Box<CachePadded<Tied>>,
    pub(super) tally: Arc<CachePadded<Tally>>,
}

/// The right to run work in a slot. It moves from thread to thread.
pub(super) struct Permit {
    /// The slot's number in its arena, and in its group.
    pub(super) index: usize,
    pub(super) participant: usize,
    pub(super) queues: Lanes<Owner<Runnable>>,
    pub(super) tally: Arc<CachePadded<Tally>>,
    pub(super) fairness: Fairness,
    pub(super) victims: Random,
    /// When it last stole, if that brought only a few tasks.
    pub(super) small_steal: Option<std::time::Instant>,
    /// Another slot, and its activations when this one last looked.
    pub(super) watched: Lanes<(usize, u64)>,
    /// A sleeping thread that can take the slot over. A free slot always has one until shutdown,
    /// so that a wake needs no lock and starts no thread.
    pub(super) attendant: Option<Bell>,
    /// A batch that the thread which gets the permit is to lead.
    pub(super) errand: Option<Leader>,
}

pub(super) fn new(index: usize, participant: usize) -> (Slot, Permit) {
    let owners = Lanes::new(deque::new);
    let queues = owners.map(Owner::stealer);
    let tally = Arc::<CachePadded<Tally>>::default();
    let permit = Permit {
        index,
        participant,
        queues: owners,
        tally: tally.clone(),
        fairness: Fairness::default(),
        victims: Random(index as u64),
        small_steal: None,
        watched: Lanes::new(|| (index, 0)),
        attendant: None,
        errand: None,
    };
    (Slot { queues, tied: Box::new(Tied::new().into()), tally }, permit)
}

/// Counts that only the permit's holder writes. They order nothing, so they are Relaxed.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) suspensions: Count,
    pub(super) activations: Count,
    pub(super) dispatches: Count,
    pub(super) batch_chunks: Count,
    pub(super) steals: Count,
    pub(super) wakes: Count,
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

/// The way to hand a permit to a thread that sleeps until it gets one.
#[derive(Clone)]
pub(super) struct Bell {
    pub(super) mail: Arc<Mailbox<Permit>>,
    pub(super) thread: Thread,
}

impl Bell {
    pub(super) fn for_this_thread() -> Self {
        Self { mail: Arc::new(Mailbox::new()), thread: thread::current() }
    }

    pub(super) fn ring(&self, permit: Box<Permit>) {
        self.mail.put(permit);
        self.thread.unpark();
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mail, &other.mail)
    }
}
