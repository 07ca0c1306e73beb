//! Free slots, the count of workers that are searching for work, and the threads that wait for a slot.
//!
//! No work is left unnoticed while a slot is free, because both sides write, fence, then read:
//!
//! | Who | Writes | Then reads | And then |
//! |---|---|---|---|
//! | adds work | a queue | these counts | wakes a free slot, unless someone is searching |
//! | frees a slot, or is the last to stop searching | these counts | every queue | the same |
//!
//! The fences put the two in an order, and the later one sees what the earlier wrote. If it leaves
//! the work to a searcher, that one's own turn comes later still. A thread that waits for a slot is like work:
//! it sets a flag before it looks for a free one, and whoever frees one reads that flag.

mod mailbox;
mod spin;

pub(super) use spin::Spin;

use super::flags::{ANY_SLOT_WANTED, AtomicFlags, ONE_SLOT_WANTED};
use super::slot::Permit;
use crate::sync::thread::{self, Thread};
use crate::sync::{AcqRel, AtomicBool, AtomicU64, Mutex, Relaxed, lock};
use crossbeam_utils::CachePadded;
use mailbox::Mailbox;
use std::collections::VecDeque;
use std::sync::Arc;

const FREE: u64 = 1;
const SEARCHING: u64 = 1 << 32;

fn free(counts: u64) -> usize {
    counts as u32 as usize
}

fn searching(counts: u64) -> usize {
    (counts >> 32) as usize
}

/// The way to hand a permit to a thread that sleeps until it gets one.
#[derive(Clone)]
pub(super) struct Unparker {
    pub(super) mailbox: Arc<Mailbox<Permit>>,
    pub(super) thread: Thread,
}

impl Unparker {
    pub(super) fn for_this_thread() -> Self {
        Self { mailbox: Arc::new(Mailbox::new()), thread: thread::current() }
    }

    /// Gives the permit back if the thread has exited, which it does only at shutdown.
    pub(super) fn send(&self, permit: Box<Permit>) -> Result<(), Box<Permit>> {
        self.mailbox.put_unless_sealed(permit).map(|()| self.thread.unpark())
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mailbox, &other.mailbox)
    }
}

/// A thread, and the slot that it needs if any will not do.
type Waiter = (Unparker, Option<usize>);

pub(super) struct Sleep {
    /// A permit is put in `free` before it is counted, and discounted before it is taken. The updates
    /// pair with each other, and the callers' fences order the Relaxed loads.
    counts: CachePadded<AtomicU64>,
    free: Box<[Mailbox<Permit>]>,
    /// Oldest first. They come before queued tasks.
    waiters: CachePadded<Mutex<VecDeque<Waiter>>>,
    /// Whether one of them needs that slot. The update of the flags that follows publishes it.
    is_wanted: Box<[AtomicBool]>,
}

impl Sleep {
    pub(super) fn new(slots: usize) -> Self {
        let (free, is_wanted): (Vec<_>, Vec<_>) =
            (0..slots).map(|_| (Mailbox::new(), AtomicBool::new(false))).unzip();
        let (counts, waiters) = Default::default();
        Self { counts, free: free.into(), waiters, is_wanted: is_wanted.into() }
    }

    /// Whether new work would go unnoticed without a wake.
    #[inline]
    pub(super) fn needs_wake(&self) -> bool {
        (FREE..SEARCHING).contains(&self.counts.load(Relaxed))
    }

    pub(super) fn all_free(&self) -> bool {
        free(self.counts.load(Relaxed)) == self.free.len()
    }

    pub(super) fn any_free(&self) -> bool {
        free(self.counts.load(Relaxed)) > 0
    }

    /// Whether some slot is free or searching.
    pub(super) fn any_idle(&self) -> bool {
        self.counts.load(Relaxed) != 0
    }

    pub(super) fn put_free(&self, permit: Box<Permit>, was_searching: bool) {
        self.free[permit.index].put(permit);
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

    /// A free slot, counted as searching, unless too many are.
    pub(super) fn claim_for_one_more_search(&self) -> Option<Box<Permit>> {
        let has_room = |counts| free(counts) > 0 && self.has_room_for_search(counts);
        self.claim_if(0, |counts| has_room(counts).then(|| counts - FREE + SEARCHING))
    }

    /// More than half of the slots would only slow the others down.
    fn has_room_for_search(&self, counts: u64) -> bool {
        2 * searching(counts) < self.free.len()
    }

    /// That slot, counted as searching, if it is free. In a race it can be another.
    pub(super) fn claim_for_search_in(&self, slot: usize) -> Option<Box<Permit>> {
        let update = |counts| (free(counts) > 0).then(|| counts - FREE + SEARCHING);
        self.free[slot].is_full().then(|| self.claim_if(slot, update))?
    }

    fn claim_if(&self, first: usize, update: impl Fn(u64) -> Option<u64>) -> Option<Box<Permit>> {
        self.counts.fetch_update(AcqRel, Relaxed, update).ok()?;
        // The count has reserved one free slot for us. A pass misses it only if others took and freed some meanwhile.
        loop {
            let places = self.free[first..].iter().chain(&self.free[..first]);
            if let permit @ Some(_) = places.filter(|place| place.is_full()).find_map(Mailbox::take)
            {
                return permit;
            }
            thread::yield_now();
        }
    }

    /// Returns false if too many are searching.
    pub(super) fn begin_search(&self) -> bool {
        let join = |counts| self.has_room_for_search(counts).then(|| counts + SEARCHING);
        self.counts.fetch_update(AcqRel, Relaxed, join).is_ok()
    }

    pub(super) fn end_search(&self) {
        self.counts.fetch_sub(SEARCHING, AcqRel);
    }

    pub(super) fn is_wanted(&self, slot: usize) -> bool {
        self.is_wanted[slot].load(Relaxed)
    }

    /// The caller then serves the waiters.
    pub(super) fn add_waiter(&self, flags: &AtomicFlags, waiter: Waiter) {
        let (mut waiters, slot) = (lock(&self.waiters), waiter.1);
        waiters.push_back(waiter);
        self.publish(flags, &waiters, slot);
    }

    pub(super) fn remove_waiter(&self, flags: &AtomicFlags, (unparker, slot): &Waiter) {
        let mut waiters = lock(&self.waiters);
        waiters.retain(|other| !other.0.is(unparker));
        self.publish(flags, &waiters, *slot);
    }

    /// Gives free slots to the threads that wait for them. A slot may seem taken for a moment meanwhile, so the
    /// caller looks for work afterwards.
    pub(super) fn serve_waiters(&self, flags: &AtomicFlags) {
        let (mut waiters, mut index) = (lock(&self.waiters), 0);
        while let Some(&(_, slot)) = waiters.get(index) {
            if slot.is_none_or(|slot| self.free[slot].is_full()) {
                let take_one = |counts| (free(counts) > 0).then(|| counts - FREE);
                let Some(permit) = self.claim_if(slot.unwrap_or(0), take_one) else { return };
                if slot.is_none_or(|slot| slot == permit.index) {
                    let (unparker, _) = waiters.remove(index).expect("it was there");
                    // Before the thread goes on, or it would give way to its own request.
                    self.publish(flags, &waiters, slot);
                    assert!(unparker.send(permit).is_ok(), "a waiter's mailbox is never sealed");
                    continue;
                }
                self.put_free(permit, false);
            }
            index += 1;
        }
    }

    /// Follows a change among those that wait for `slot`.
    fn publish(&self, flags: &AtomicFlags, waiters: &VecDeque<Waiter>, slot: Option<usize>) {
        slot.inspect(|&it| {
            self.is_wanted[it].store(waiters.iter().any(|other| other.1 == slot), Relaxed)
        });
        let any_alike = waiters.iter().any(|other| other.1.is_some() == slot.is_some());
        flags.set(if slot.is_some() { ONE_SLOT_WANTED } else { ANY_SLOT_WANTED }, any_alike);
    }
}
