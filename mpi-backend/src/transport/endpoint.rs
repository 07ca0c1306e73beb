//! One rank's end of one cluster: its match table and its wire, under one lock.
#![forbid(unsafe_code)]

use super::frame::Ticket;
use super::match_table::MatchTable;
use super::waits::Outcome;
use super::watcher;
use super::wire::Wire;
use crate::remote::Sites;
use crate::{Counters, Site, lock};
use epochal::Error;
use mpi::Rank;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::task::Poll;

/// What a poll found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// Nothing is pending.
    None,
    /// Tasks are polling it, so the watcher need not.
    Attended,
    Waiting,
    Busy,
}

/// Its atomics are hints or change under the lock, and so are Relaxed.
pub(crate) struct Endpoint {
    pub(crate) rank: Rank,
    pub(crate) size: Rank,
    pub(crate) sites: Sites,
    table: Mutex<MatchTable>,
    /// The threads that wait for the lock. Polling gives way to them, or they could starve.
    contenders: AtomicUsize,
    /// Whether the watcher will look again by itself. It is so while anything is pending.
    is_watched: AtomicBool,
    /// Whether a task has polled since the watcher's last look.
    is_attended: AtomicBool,
    pub(super) has_poller: AtomicBool,
}

impl Endpoint {
    pub(super) fn new(rank: Rank, size: Rank, wire: Wire) -> Self {
        let (sites, contenders, is_watched, is_attended, has_poller) = Default::default();
        let table = Mutex::new(MatchTable::new(rank, size, wire));
        Self { rank, size, sites, table, contenders, is_watched, is_attended, has_poller }
    }

    pub(crate) fn counters(&self) -> Counters {
        let table = self.lock();
        Counters { mpi_messages_sent: table.wire.messages_sent, ..table.counters }
    }

    /// Notes that this rank has opened its sends among the first `transfers` of the program.
    pub(crate) fn pass(&self, transfers: u64) {
        self.edit(|table| table.pass(transfers));
    }

    /// Notes that this rank will open nothing more. The future is ready once every rank has left.
    pub(crate) fn start_finishing(
        &self,
        fingerprint: u64,
        site: Site,
    ) -> impl Future<Output = Result<(), Error>> {
        let ticket = self.edit(|table| table.start_finishing(fingerprint));
        async move {
            self.outcome(ticket).await.map(drop).map_err(|(kind, why)| Error::new(kind, site, why))
        }
    }

    /// Ends every transfer that is not on the wire, and tells the other ranks. Only the first call
    /// counts.
    pub(crate) fn leave(&self, why: &str) {
        self.edit(|table| table.leave(Some(why)));
        (!self.is_closed()).then(|| self.hand_to_watcher());
    }

    /// Leaves in good order, once the other ranks have asked for all that they need.
    pub(crate) fn leave_when_all_are_done(&self) {
        self.edit(MatchTable::leave_when_all_are_done);
        self.hand_to_watcher();
    }

    /// For when tasks stop polling, and something is still pending.
    pub(super) fn hand_to_watcher(&self) {
        self.is_attended.store(false, Relaxed);
        watcher::rouse();
    }

    /// Takes in what has arrived, between two tasks of a worker that is not idle.
    pub(crate) fn glance(&self) {
        if self.is_watched.load(Relaxed) {
            self.poll_as_task(|_| ());
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().wire.is_closed()
    }

    async fn outcome(&self, ticket: Ticket) -> Outcome {
        poll_fn(|cx| {
            self.edit(|table| {
                table
                    .waits
                    .take_outcome(ticket)
                    .map_or_else(|| table.waits.wait(ticket, cx.waker()), Poll::Ready)
            })
        })
        .await
    }

    /// Changes the table, and then wakes whoever that concerns.
    pub(super) fn edit<R>(&self, change: impl FnOnce(&mut MatchTable) -> R) -> R {
        self.edit_locked(self.lock(), change)
    }

    /// Polls, and then shows `look` the table, unless another thread wants the lock. Returns also whether anything happened.
    pub(super) fn poll_as_task<R>(&self, look: impl FnOnce(&MatchTable) -> R) -> Option<(bool, R)> {
        let table = (self.contenders.load(Relaxed) == 0).then(|| self.table.try_lock().ok())??;
        self.is_attended.store(true, Relaxed);
        Some(self.edit_locked(table, |table| (table.poll(), look(table))))
    }

    /// Polls, unless `trusts_tasks` and one has since the last time.
    pub(super) fn poll_as_watcher(&self, trusts_tasks: bool) -> Activity {
        if trusts_tasks && self.is_attended.swap(false, Relaxed) {
            return Activity::Attended;
        }
        self.edit(|table| {
            let activity = match (table.poll(), table.is_pending()) {
                (_, false) => Activity::None,
                (false, true) => Activity::Waiting,
                (true, true) => Activity::Busy,
            };
            self.is_watched.store(activity != Activity::None, Relaxed);
            activity
        })
    }

    fn lock(&self) -> MutexGuard<'_, MatchTable> {
        self.table.try_lock().unwrap_or_else(|_| {
            self.contenders.fetch_add(1, Relaxed);
            let table = lock(&self.table);
            self.contenders.fetch_sub(1, Relaxed);
            table
        })
    }

    fn edit_locked<R>(
        &self,
        mut table: MutexGuard<'_, MatchTable>,
        change: impl FnOnce(&mut MatchTable) -> R,
    ) -> R {
        let result = change(&mut table);
        let needs_watching = !self.is_watched.load(Relaxed) && table.is_pending();
        if needs_watching || !(table.waits.due.is_empty() && table.waits.stale.is_empty()) {
            needs_watching.then(|| self.is_watched.store(true, Relaxed));
            let (due, _stale) =
                (mem::take(&mut table.waits.due), mem::take(&mut table.waits.stale));
            drop(table);
            needs_watching.then(watcher::rouse);
            for (waker, _announced) in due {
                waker.wake();
            }
        }
        result
    }
}
