//! A cluster: its life, and sending and receiving by hand.
#![forbid(unsafe_code)]

use crate::program::{Budgets, Position};
use crate::transport::{Endpoint, Key, Receiving, Sending};
use crate::{ClusterBuilder, Counters, Portable};
use epochal::backend::Link;
use epochal::mode::Overwrite;
use epochal::{Async, Error, JoinHandle, Priority, ReadBuffer, Route, Scheduler, WriteBuffer};
use mpi::Rank;
use mpi::topology::Communicator;
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, thread};

/// This rank's part in a group of MPI ranks that run tasks together.
///
/// It is used from one thread at a time, since the order of its calls is what pairs them with the
/// other ranks'. End it with [`finish`](Self::finish). Merely dropping it fails whatever the other
/// ranks still need from this one.
pub struct Cluster {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) route: Route,
    pub(crate) position: Position,
    pub(crate) budgets: Budgets,
    /// Each task of the cluster holds a read of this until it ends.
    pub(crate) unfinished: Async<()>,
}

impl Cluster {
    /// Joins the ranks of `communicator`, all of which must call this. Tasks run on `scheduler`,
    /// which the cluster does not keep running. To give them a priority or a stop token, use
    /// [`on`](Self::on); those of `scheduler` are not kept.
    ///
    /// The cluster talks on a communicator of its own, so the application can go on using this one.
    ///
    /// # Errors
    /// [`Setup`](epochal::ErrorKind::Setup) if MPI is not running with
    /// [`Threading::Multiple`](mpi::Threading::Multiple), or this is an intercommunicator.
    #[track_caller]
    pub fn new(
        communicator: &impl Communicator,
        scheduler: &impl Scheduler,
    ) -> Result<Self, Error> {
        Self::builder().build(communicator, scheduler)
    }

    /// For a cluster with options.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::new()
    }

    pub(crate) fn around(endpoint: Arc<Endpoint>, route: Route, budgets: Vec<u64>) -> Self {
        let (position, budgets) = (Position::default(), Budgets::new(budgets));
        Self { endpoint, route, position, budgets, unfinished: Async::new(()) }
    }

    /// This process's rank, as in the communicator.
    pub fn rank(&self) -> Rank {
        self.endpoint.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> Rank {
        self.endpoint.size
    }

    /// What this rank has sent, received and kept so far.
    pub fn counters(&self) -> Counters {
        self.budgets.count_copies(self.endpoint.counters())
    }

    /// Admits a task that sends a value to rank `to`. Sends and receives with the same two ranks and
    /// tag pair up in the order of their calls.
    ///
    /// The value is released once it is serialised, copied or sent. The task ends only after the receive's turn has
    /// come, so admit your own receives before you wait for it.
    ///
    /// If the value has failed, is empty or cannot be serialised, or the task is cancelled before the
    /// value has gone, both tasks fail.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn send<T: Portable>(&self, value: ReadBuffer<T>, to: Rank, tag: u64) -> JoinHandle<()> {
        self.check_rank(to);
        let site = Location::caller();
        let sending = Sending::open(self, to, (Key::Tag(tag), 0), site);
        // Not declared, since a task that is skipped could not pass the failure on.
        let value = IntoFuture::into_future(value);
        self.courier().named("send").submit_async((), async move |()| {
            let [value, delivery] = sending.send(value.await, |value| Some(&**value)).await;
            Ok(value.and(delivery)?)
        })
    }

    /// Admits a task that receives a value from rank `from`. Nothing travels until its turn has come,
    /// and that of every earlier receive with the same rank and tag.
    ///
    /// It fails the value if the send failed or has another type, or if that rank leaves without
    /// sending. If it is cancelled, it still uses up its send.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn receive<T: Portable>(
        &self,
        value: WriteBuffer<T, Overwrite>,
        from: Rank,
        tag: u64,
    ) -> JoinHandle<()> {
        self.check_rank(from);
        let receiving = Receiving::open(self, from, (Key::Tag(tag), 0), Location::caller());
        self.courier().named("receive").submit_async(value, async move |value| {
            *value = receiving.receive().await?;
            Ok(())
        })
    }

    /// Blocks until the cluster's tasks have ended on every rank, and gives this rank's totals. Every
    /// rank calls it. A send or receive that has no partner by then fails.
    ///
    /// # Errors
    /// If a rank left without finishing, the ranks' programs differed, or a failure came for a receive
    /// that had been cancelled. Other failures go to values and handles, or else to the failure hook.
    #[track_caller]
    pub fn finish(mut self) -> Result<Counters, Error> {
        let all_have_left =
            self.endpoint.start_finishing(self.position.fingerprint(), Location::caller());
        self.unfinished.get_mut_wait()?;
        self.endpoint.leave_when_all_are_done();
        self.route.block_on(all_have_left)?;
        Ok(self.counters())
    }

    /// Transfers go first, since another rank may be waiting.
    pub(crate) fn courier(&self) -> Link<'_> {
        self.route.with_priority(Priority::High)
    }

    #[track_caller]
    pub(crate) fn check_rank(&self, rank: Rank) {
        let last = self.size() - 1;
        assert!((0..=last).contains(&rank), "there is no rank {rank}; the ranks are 0 to {last}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.endpoint.leave(if thread::panicking() {
            "it panicked"
        } else {
            "it dropped its cluster without calling finish()"
        });
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
