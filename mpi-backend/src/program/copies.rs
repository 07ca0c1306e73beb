//! Where a distributed value is: its content on the owner, and its copies elsewhere.

use crate::transport::{Endpoint, Receiving, Sending};
use crate::{Cluster, Portable, Site, codec};
use epochal::{Async, ReadBuffer, Scheduler};
use mpi::Rank;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A distributed value of any type. Users cannot name this trait.
pub trait Tracked {
    /// The same on every rank.
    fn number(&self) -> u64;

    fn owner(&self) -> Rank;

    fn belongs_to(&self, cluster: &Cluster) -> bool;

    /// Plays this rank's part in getting the current version to `rank`, unless it is there.
    #[track_caller]
    fn bring(&self, cluster: &Cluster, rank: Rank, site: Site);

    /// What a reader on this rank keeps until it ends, if it reads a copy.
    fn lease(&self) -> Option<Arc<Lease>>;

    fn drop_copies(&self);
}

/// Stands for one copy, and is dropped with it.
pub struct Lease {
    endpoint: Arc<Endpoint>,
    has_arrived: AtomicBool,
    /// Holds back the receive of the value's next copy.
    _room: ReadBuffer<()>,
}

impl Lease {
    fn note_arrival(&self) {
        self.has_arrived.store(true, SeqCst);
        self.endpoint.count(|counters| {
            counters.copies += 1;
            counters.peak_copies = counters.peak_copies.max(counters.copies);
        });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if *self.has_arrived.get_mut() {
            self.endpoint.count(|counters| counters.copies -= 1);
        }
    }
}

pub(super) struct Whereabouts<T> {
    endpoint: Arc<Endpoint>,
    number: u64,
    pub(super) owner: Rank,
    /// The other ranks that have been sent the current version.
    holders: RefCell<BTreeSet<Rank>>,
    /// The content on the owner, and a copy on a holder.
    here: RefCell<Option<Async<T>>>,
    lease: RefCell<Option<Arc<Lease>>>,
    /// Orders this rank's copies, so that it has one at a time however far the owner could run ahead.
    room: RefCell<Option<Async<()>>>,
}

impl<T: Portable> Whereabouts<T> {
    pub(super) fn new(cluster: &Cluster, owner: Rank, content: impl FnOnce() -> Async<T>) -> Self {
        Self {
            endpoint: cluster.endpoint.clone(),
            number: cluster.position.next_value(owner),
            owner,
            holders: RefCell::default(),
            here: RefCell::new((owner == cluster.rank()).then(content)),
            lease: RefCell::default(),
            room: RefCell::default(),
        }
    }

    /// Takes a buffer of the content or the copy.
    pub(super) fn take<B>(&self, buffer: impl FnOnce(&mut Async<T>) -> B) -> B {
        buffer(self.here.borrow_mut().as_mut().expect("the value was brought here"))
    }

    /// The value is held, and not serialised, until the receiver asks: no bytes pile up here either.
    #[track_caller]
    fn send(&self, cluster: &Cluster, sending: Sending, site: Site) {
        let value = self.take(|it| it.read().optional());
        cluster.courier().named("send").submit_async((), async move |()| {
            if sending.is_asked_for().await {
                let bytes = value.await.and_then(|value| codec::encode(&*value, site));
                // The receiver reports a failure that reaches it, and `finish` a receiver that has left.
                if let [Err(failure), Err(_)] = sending.send::<Option<T>>(bytes).await {
                    return Err(failure.into());
                }
            }
            Ok(())
        });
    }

    #[track_caller]
    fn receive(&self, cluster: &Cluster, receiving: Receiving) {
        let mut copy = Async::empty();
        let mut room = self.room.take().unwrap_or_else(Async::empty);
        let buffers = (copy.overwrite(), room.overwrite());
        let (endpoint, has_arrived) = (self.endpoint.clone(), AtomicBool::new(false));
        let lease = Arc::new(Lease { endpoint, has_arrived, _room: room.read() });
        self.room.replace(Some(room));
        self.here.replace(Some(copy));
        self.lease.replace(Some(lease.clone()));

        let unfinished = cluster.unfinished.read();
        cluster.courier().named("receive").submit_async(buffers, async move |(copy, _)| {
            // Dropped in the reverse order, so `finish` finds the copy counted out.
            let (_unfinished, lease) = (unfinished, lease);
            *copy = receiving.receive::<Option<T>>().await?;
            lease.note_arrival();
            Ok(())
        });
    }
}

impl<T: Portable> Tracked for Whereabouts<T> {
    fn number(&self) -> u64 {
        self.number
    }

    fn owner(&self) -> Rank {
        self.owner
    }

    fn belongs_to(&self, cluster: &Cluster) -> bool {
        Arc::ptr_eq(&self.endpoint, &cluster.endpoint)
    }

    fn bring(&self, cluster: &Cluster, rank: Rank, site: Site) {
        if rank == self.owner || !self.holders.borrow_mut().insert(rank) {
            return;
        }
        let (endpoint, transfer) = (&self.endpoint, cluster.position.next_transfer());
        if endpoint.rank == self.owner {
            self.send(cluster, Sending::open(cluster, rank, transfer, site), site);
        } else if endpoint.rank == rank {
            self.receive(cluster, Receiving::open(endpoint, self.owner, transfer, site));
        }
        endpoint.pass(cluster.position.transfers.get());
    }

    fn lease(&self) -> Option<Arc<Lease>> {
        self.lease.borrow().clone()
    }

    fn drop_copies(&self) {
        self.holders.take();
        if self.endpoint.rank != self.owner {
            self.here.take();
            self.lease.take();
        }
    }
}
