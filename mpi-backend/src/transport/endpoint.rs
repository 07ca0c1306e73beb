//! One rank's end of one cluster: its match table and its wire, each under a lock.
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
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// How soon an endpoint should be polled again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    None,
    Waiting,
    Busy,
}

pub(crate) struct Endpoint {
    pub(crate) rank: Rank,
    pub(crate) size: Rank,
    pub(crate) sites: Sites,
    /// `None` once it is closed. Workers never take this lock, which comes before the table's.
    wire: Mutex<Option<Wire>>,
    is_closed: AtomicBool,
    table: Mutex<MatchTable>,
}

impl Endpoint {
    pub(super) fn new(rank: Rank, size: Rank, wire: Wire) -> Self {
        Self {
            rank,
            size,
            sites: Sites::default(),
            wire: Mutex::new(Some(wire)),
            is_closed: AtomicBool::new(false),
            table: Mutex::new(MatchTable::new(rank, size)),
        }
    }

    pub(crate) fn counters(&self) -> Counters {
        lock(&self.table).counters
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut lock(&self.table).counters);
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
    }

    /// Leaves in good order, once the other ranks have asked for all that they need.
    pub(crate) fn leave_when_all_are_done(&self) {
        self.edit(MatchTable::leave_when_all_are_done);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) async fn outcome(&self, ticket: Ticket) -> Outcome {
        poll_fn(|cx| {
            let waker = cx.waker().clone();
            self.edit(|table| table.waits.poll_outcome(ticket, waker))
        })
        .await
    }

    /// Changes the table, and then wakes whoever that concerns.
    pub(super) fn edit<R>(&self, change: impl FnOnce(&mut MatchTable) -> R) -> R {
        let mut table = lock(&self.table);
        let before = (table.is_pending(), table.outbox.len());
        let result = change(&mut table);
        let has_news = (table.is_pending(), table.outbox.len()) > before;
        let (due, stale) = (mem::take(&mut table.waits.due), mem::take(&mut table.waits.stale));
        drop(table);
        if has_news {
            watcher::rouse();
        }
        drop(stale);
        for (waker, _announced) in due {
            waker.wake();
        }
        result
    }

    pub(super) fn poll(&self) -> Activity {
        let mut open_wire = lock(&self.wire);
        let Some(wire) = &mut *open_wire else { return Activity::None };
        let outbox = mem::take(&mut lock(&self.table).outbox);
        let progress = wire.progress(outbox);

        let mut table = lock(&self.table);
        table.counters.mpi_messages_sent += progress.pieces_sent;
        progress.sent.into_iter().for_each(|ticket| table.waits.settle(ticket, Ok(None)));
        progress.arrived.into_iter().for_each(|(from, message)| table.hear(from, message));
        let activity = if wire.is_idle() && table.outbox.is_empty() && table.is_over() {
            drop(table);
            open_wire.take().expect("it was open above").close();
            self.is_closed.store(true, SeqCst);
            table = lock(&self.table);
            table.say_farewell();
            Activity::None
        } else if progress.is_busy || !table.outbox.is_empty() {
            Activity::Busy
        } else if table.is_pending() || !wire.is_idle() {
            Activity::Waiting
        } else {
            Activity::None
        };
        drop((table, open_wire));
        // Wakes those that are due, now that the wire's lock is released too.
        self.edit(|_| ());
        activity
    }
}
