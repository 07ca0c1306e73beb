//! Free slots, and the count of participants that are searching for work.
//!
//! No work is left unnoticed while a slot is free, because both sides write, fence, then read:
//!
//! | Who | Writes | Then reads | And then |
//! |---|---|---|---|
//! | adds work | a queue | these counts | wakes a free slot, unless someone is searching |
//! | frees a slot, or is the last to stop searching | these counts | every queue | the same |
//!
//! The fences put the two in an order, and the later one sees what the earlier wrote. If it leaves
//! the work to a searcher, that one's own turn comes later still.
#![forbid(unsafe_code)]

use super::mailbox::Mailbox;
use super::slot::Permit;
use crate::sync::{AcqRel, AtomicU64, Relaxed, thread};
use crossbeam_utils::CachePadded;

const FREE: u64 = 1;
const SEARCHING: u64 = 1 << 32;

fn free(counts: u64) -> usize {
    counts as u32 as usize
}

fn searching(counts: u64) -> usize {
    (counts >> 32) as usize
}

pub(super) struct Idle {
    /// A permit is shelved before it is counted, and discounted before it is taken. The updates
    /// pair with each other, and the callers' fences order the Relaxed loads.
    counts: CachePadded<AtomicU64>,
    shelf: Box<[Mailbox<Permit>]>,
}

impl Idle {
    pub(super) fn new(slots: usize) -> Self {
        let shelf = (0..slots).map(|_| Mailbox::new()).collect();
        Self { counts: CachePadded::new(AtomicU64::new(0)), shelf }
    }

    /// Whether new work would go unnoticed without a wake.
    #[inline]
    pub(super) fn needs_wake(&self) -> bool {
        (FREE..SEARCHING).contains(&self.counts.load(Relaxed))
    }

    pub(super) fn all_free(&self) -> bool {
        free(self.counts.load(Relaxed)) == self.shelf.len()
    }

    /// Whether some slot is free or searching.
    pub(super) fn any(&self) -> bool {
        self.counts.load(Relaxed) != 0
    }

    pub(super) fn shelve(&self, permit: Box<Permit>, was_searching: bool) {
        self.shelf[permit.index].put(permit);
        self.counts.fetch_add(FREE.wrapping_sub(u64::from(was_searching) * SEARCHING), AcqRel);
    }

    pub(super) fn claim(&self) -> Option<Box<Permit>> {
        self.claim_if(0, |counts| (free(counts) > 0).then(|| counts - FREE))
    }

    /// A free slot, counted as searching, unless someone is searching already.
    pub(super) fn claim_for_search(&self, preferred: usize) -> Option<Box<Permit>> {
        let update =
            |counts| (FREE..SEARCHING).contains(&counts).then(|| counts - FREE + SEARCHING);
        self.claim_if(preferred, update)
    }

    /// That slot, counted as searching, if it is free. In a race it can be another.
    pub(super) fn claim_for_search_in(&self, slot: usize) -> Option<Box<Permit>> {
        let update = |counts| (free(counts) > 0).then(|| counts - FREE + SEARCHING);
        self.shelf[slot].is_full().then(|| self.claim_if(slot, update))?
    }

    fn claim_if(&self, first: usize, update: impl Fn(u64) -> Option<u64>) -> Option<Box<Permit>> {
        self.counts.fetch_update(AcqRel, Relaxed, update).ok()?;
        // One of them is ours. A pass misses it only if others took and shelved some meanwhile.
        loop {
            let places = self.shelf[first..].iter().chain(&self.shelf[..first]);
            if let permit @ Some(_) = places.filter(|place| place.is_full()).find_map(Mailbox::take)
            {
                return permit;
            }
            thread::yield_now();
        }
    }

    /// Returns false if half of the slots are searching: more would only slow the others down.
    pub(super) fn begin_search(&self) -> bool {
        let join = |counts| (2 * searching(counts) < self.shelf.len()).then(|| counts + SEARCHING);
        self.counts.fetch_update(AcqRel, Relaxed, join).is_ok()
    }

    pub(super) fn end_search(&self) {
        self.counts.fetch_sub(SEARCHING, AcqRel);
    }
}
