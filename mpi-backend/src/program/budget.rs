//! Bounding the copies that each rank keeps.
//!
//! A rank's *clock* counts the bytes that it has been sent, and a copy is stamped with it. The copies that are more than a budget
//! behind have expired. Every rank keeps every clock, so all know which those are without a message. A rank that needs room
//! waits only for earlier tasks, and so never for itself.

use super::datum::Datum;
use crate::{Cluster, Counters, lock};
use epochal::{ReadBuffer, Scheduler};
use mpi::Rank;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

pub(super) type Stamp = u64;

/// For a copy whose size was not stated.
const NEVER_EXPIRES: Stamp = Stamp::MAX;

#[derive(Clone, Copy)]
struct Account {
    budget: u64,
    clock: Stamp,
    /// Copies with an earlier stamp have expired.
    oldest_kept: Stamp,
}

/// This rank's copies.
#[derive(Default)]
struct Copies {
    /// Those that can expire, and whose leases have not been dropped.
    by_stamp: BTreeMap<Stamp, (Weak<Datum>, usize)>,
    /// The submitter, while it waits for room.
    waiter: Option<Waker>,
    /// These two are how many there are, and the most that there have been.
    count: (u64, u64),
    bytes: (u64, u64),
}

pub(crate) struct Budgets {
    accounts: Box<[Cell<Account>]>,
    own: Arc<Mutex<Copies>>,
}

/// Stands for one copy. The handle and each task that uses the copy keep it.
pub(super) struct Lease {
    copies: Arc<Mutex<Copies>>,
    pub(super) stamp: Stamp,
    bytes: u64,
    has_arrived: AtomicBool,
    /// Holds back the receive of the next copy.
    _room: ReadBuffer<()>,
}

fn add((now, peak): &mut (u64, u64), more: u64) {
    *now += more;
    *peak = (*peak).max(*now);
}

impl Account {
    /// What `oldest_kept` must be for that many more bytes to fit.
    fn horizon(self, bytes: u64) -> Stamp {
        let horizon = self.clock.saturating_add(bytes).saturating_sub(self.budget);
        horizon.clamp(self.oldest_kept, self.clock)
    }
}

impl Budgets {
    pub(crate) fn new(budgets: Vec<u64>) -> Self {
        let accounts = budgets
            .into_iter()
            .map(|budget| Cell::new(Account { budget, clock: 0, oldest_kept: 0 }));
        Self { accounts: accounts.collect(), own: Arc::default() }
    }

    pub(crate) fn count_copies(&self, counters: Counters) -> Counters {
        let Copies { count: (copies, peak_copies), bytes: (_, peak_bytes), .. } = *lock(&self.own);
        Counters { copies, peak_copies, peak_bytes, ..counters }
    }

    pub(super) fn keeps(&self, rank: Rank, stamp: Stamp) -> bool {
        stamp >= self.accounts[rank as usize].get().oldest_kept
    }

    /// For a new copy on `rank`, which has made room.
    pub(super) fn charge(&self, rank: Rank, bytes: usize) -> Stamp {
        let cell = &self.accounts[rank as usize];
        let account @ Account { clock, .. } = cell.get();
        cell.set(Account { clock: clock.saturating_add(bytes as u64), ..account });
        if bytes == 0 { NEVER_EXPIRES } else { clock }
    }

    pub(super) fn lease(
        &self,
        of: (Weak<Datum>, usize),
        stamp: Stamp,
        bytes: usize,
        _room: ReadBuffer<()>,
    ) -> Arc<Lease> {
        (stamp != NEVER_EXPIRES).then(|| lock(&self.own).by_stamp.insert(stamp, of));
        Arc::new(Lease {
            copies: self.own.clone(),
            stamp,
            bytes: bytes as u64,
            has_arrived: AtomicBool::new(false),
            _room,
        })
    }
}

impl Cluster {
    /// Lets enough of `rank`'s copies expire for a task that names `bytes` in all, and brings the `missing` ones. That rank blocks
    /// until they are gone.
    #[track_caller]
    pub(super) fn make_room(&self, rank: Rank, bytes: u64, missing: impl Fn() -> u64) {
        let (cell, own) = (&self.budgets.accounts[rank as usize], &self.budgets.own);
        let account = cell.get();
        if account.horizon(bytes) == account.oldest_kept {
            return;
        }
        let expire_for =
            |bytes| cell.set(Account { oldest_kept: account.horizon(bytes), ..account });
        let at_first = missing();
        expire_for(at_first);
        // If some of the task's own have expired, room for those may cost it the rest.
        (missing() > at_first).then(|| expire_for(bytes));
        if rank != self.rank() {
            return;
        }
        let oldest_kept = cell.get().oldest_kept;
        let expired = Vec::from_iter(
            lock(own).by_stamp.range(..oldest_kept).map(|(&stamp, of)| (stamp, of.clone())),
        );
        if expired.is_empty() {
            return;
        }
        for (stamp, (datum, part)) in expired {
            datum.upgrade().inspect(|datum| datum.expire(part, stamp, self));
        }
        self.route.block_on(poll_fn(|cx| {
            let mut own = lock(own);
            own.waiter = own.by_stamp.range(..oldest_kept).next().map(|_| cx.waker().clone());
            if own.waiter.is_some() { Poll::Pending } else { Poll::Ready(()) }
        }));
    }
}

impl Lease {
    pub(super) fn note_arrival(&self) {
        self.has_arrived.store(true, SeqCst);
        let mut copies = lock(&self.copies);
        add(&mut copies.count, 1);
        add(&mut copies.bytes, self.bytes);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut copies = lock(&self.copies);
        if *self.has_arrived.get_mut() {
            copies.count.0 -= 1;
            copies.bytes.0 -= self.bytes;
        }
        let waiter = copies.by_stamp.remove(&self.stamp).and_then(|_| copies.waiter.take());
        drop(copies);
        waiter.into_iter().for_each(Waker::wake);
    }
}
