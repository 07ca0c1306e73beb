//! Where a value, an array or the parts of a vector are: the content on its owner, and the copies elsewhere.

use super::budget::{Lease, Stamp};
use super::errands::{Inbound, Outbound, Room};
use super::position::{Role, Step};
use super::reduction::Group;
use crate::transport::Endpoint;
use crate::{Cluster, Site, lock};
use epochal::Async;
use indexmap::IndexMap;
use mpi::Rank;
use rustc_hash::FxBuildHasher;
use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// This rank's storage for a datum. Its methods take the number of a part, which is 0 for a whole.
pub(super) trait Store: Any + Send {
    #[track_caller]
    fn send(&mut self, part: usize, cluster: &Cluster, outbound: Outbound);

    #[track_caller]
    fn receive(&mut self, part: usize, cluster: &Cluster, inbound: Inbound);

    /// Readies storage for a new copy.
    fn renew(&mut self) {}

    /// Holds back the next access until `room` is ready, and then counts the copy.
    fn await_room(&mut self, part: usize, cluster: &Cluster, room: Room, lease: Arc<Lease>);

    /// Lets go of a copy. It may keep the memory for the next, and then returns false.
    fn outdate(&mut self) -> bool {
        false
    }

    /// Frees the memory that `outdate` has kept, once the accesses so far have ended.
    fn evict(&mut self, _part: usize, _: &Cluster, _: Arc<Lease>) {}
}

/// What all ranks' handles of it agree on, and this rank's storage.
pub(super) struct Datum {
    endpoint: Arc<Endpoint>,
    parts: Box<[Part]>,
    /// Only the cluster's calls take this lock, and so one thread at a time.
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
struct Part {
    /// The same on every rank.
    number: u64,
    owner: Rank,
    /// Zero if it was not stated.
    bytes: usize,
}

/// Users cannot name this type.
pub struct State {
    pub(super) units: Box<[Unit]>,
    pub(super) store: Box<dyn Store>,
}

/// The state of one part.
#[derive(Default)]
pub(super) struct Unit {
    /// The other ranks that have been sent the current version, in that order. Some of their copies may have expired.
    holders: IndexMap<Rank, Stamp, FxBuildHasher>,
    /// Of this rank's copy.
    pub(super) lease: Option<Arc<Lease>>,
    /// Orders this rank's copies, so that it has one at a time however far the owner could run ahead.
    room: Option<Async<()>>,
    pub(super) group: Option<Box<Group>>,
    /// The last check of a task that named it, and whether that only read it.
    pub(super) named_by: (u64, bool),
}

/// The parent in a binomial tree whose root is 0, however many nodes come later. A tree of n has no node with more than log₂ n
/// children, and no longer path.
pub(super) fn parent(node: usize) -> usize {
    node - (1 << node.ilog2())
}

impl Unit {
    fn is_held_by(&self, rank: Rank, cluster: &Cluster) -> bool {
        self.holders.get(&rank).is_some_and(|&stamp| cluster.budgets.keeps(rank, stamp))
    }
}

impl State {
    pub(super) fn store<S: Any>(&mut self) -> &mut S {
        (&mut *self.store as &mut dyn Any).downcast_mut().expect("its handle has that type")
    }

    /// With `frees`, also where the store would keep the memory.
    fn drop_copy(&mut self, part: usize, cluster: &Cluster, frees: bool) {
        let lease = &mut self.units[part].lease;
        if lease.is_some() && self.store.outdate() {
            *lease = None;
        } else if let Some(lease) = lease.take_if(|_| frees) {
            self.store.evict(part, cluster, lease);
        }
    }
}

impl Datum {
    /// `parts` gives each one's owner and bytes.
    #[track_caller]
    pub(super) fn new(
        cluster: &Cluster,
        parts: &[(Rank, usize)],
        store: impl FnOnce() -> Box<dyn Store>,
    ) -> Arc<Self> {
        for &(owner, _) in parts {
            cluster.check_rank(owner);
        }
        let number = |&(owner, bytes)| Part {
            number: cluster.position.next_value(owner, bytes),
            owner,
            bytes,
        };
        let parts = Box::from_iter(parts.iter().map(number));
        let state =
            State { units: parts.iter().map(|_| Unit::default()).collect(), store: store() };
        Arc::new(Self { endpoint: cluster.endpoint.clone(), parts, state: Mutex::new(state) })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn belongs_to(&self, cluster: &Cluster) -> bool {
        Arc::ptr_eq(&self.endpoint, &cluster.endpoint)
    }

    pub(super) fn number(&self, part: usize) -> u64 {
        self.parts[part].number
    }

    pub(super) fn owner(&self, part: usize) -> Rank {
        self.parts[part].owner
    }

    /// What a copy on `rank` would count in its budget.
    pub(super) fn bytes_on(&self, part: usize, rank: Rank) -> u64 {
        if self.owner(part) == rank { 0 } else { self.parts[part].bytes as u64 }
    }

    /// How many of those bytes `rank` has no current copy of.
    pub(super) fn bytes_missing(&self, parts: Range<usize>, cluster: &Cluster, rank: Rank) -> u64 {
        let state = self.lock();
        let missing = parts.filter(|&part| !state.units[part].is_held_by(rank, cluster));
        missing.map(|part| self.bytes_on(part, rank)).fold(0, u64::saturating_add)
    }

    /// Plays this rank's part in giving `rank` a copy, unless it has one. Without `needs_content` that is only storage.
    #[track_caller]
    pub(super) fn bring(
        self: &Arc<Self>,
        (state, part): (&mut State, usize),
        (cluster, site): (&Cluster, Site),
        rank: Rank,
        needs_content: bool,
    ) {
        let (Part { owner, bytes, .. }, unit) = (self.parts[part], &mut state.units[part]);
        if rank == owner || unit.is_held_by(rank, cluster) {
            return;
        }
        let stamp = cluster.budgets.charge(rank, bytes);
        let node = 1 + unit.holders.insert_full(rank, stamp).0;
        let ancestors =
            std::iter::successors(Some(parent(node)), |&node| (node > 0).then(|| parent(node)));
        let mut holders = ancestors.map_while(|node| unit.holders.get_index(node.checked_sub(1)?));
        // A value of no stated size comes from its owner: programs rely on no third rank having a hand in that.
        let relay =
            holders.find(|&(&rank, &stamp)| bytes > 0 && cluster.budgets.keeps(rank, stamp));
        let source = relay.map_or(owner, |(&rank, _)| rank);

        let mut room = None;
        if rank == cluster.rank() {
            let chain = unit.room.get_or_insert_with(Async::empty);
            room = Some(chain.overwrite());
            let lease =
                cluster.budgets.lease((Arc::downgrade(self), part), stamp, bytes, chain.read());
            state.store.renew();
            if let Some(room) = room.take_if(|_| !needs_content) {
                state.store.await_room(part, cluster, room, lease.clone());
            }
            unit.lease = Some(lease);
        }
        if needs_content {
            match cluster.transfer(source, rank, site) {
                Role::Sender(sending) => {
                    state.store.send(part, cluster, Outbound::new(sending, &unit.lease))
                }
                Role::Receiver(receiving) => {
                    state.store.receive(part, cluster, Inbound::new(receiving, &unit.lease, room))
                }
                Role::Bystander => {}
            }
        }
    }

    /// Notes that a task on `rank` has written it, and plays this rank's part in getting that to the owner.
    #[track_caller]
    pub(super) fn written(
        &self,
        (state, part): (&mut State, usize),
        (cluster, site): (&Cluster, Site),
        rank: Rank,
    ) {
        let (owner, unit) = (self.owner(part), &mut state.units[part]);
        if !unit.holders.is_empty() {
            unit.holders.retain(|&holder, _| holder == rank);
            (rank != cluster.rank()).then(|| state.drop_copy(part, cluster, false));
        }
        if rank != owner {
            match cluster.transfer(rank, owner, site) {
                Role::Sender(sending) => state.store.send(
                    part,
                    cluster,
                    Outbound::new(sending, &state.units[part].lease),
                ),
                Role::Receiver(receiving) => {
                    state.store.receive(part, cluster, Inbound::new(receiving, &None, None))
                }
                Role::Bystander => {}
            }
        }
    }

    /// For a whole.
    pub(super) fn drop_copies(&self, cluster: &Cluster) {
        cluster.position.note(Step::DropCopies, self.number(0));
        let mut state = self.lock();
        state.units[0].holders.clear();
        state.drop_copy(0, cluster, true);
    }

    /// Lets go of this rank's copy, if it is the one with that stamp.
    pub(super) fn expire(&self, part: usize, stamp: Stamp, cluster: &Cluster) {
        let mut state = self.lock();
        if state.units[part].lease.as_ref().is_some_and(|lease| lease.stamp == stamp) {
            state.drop_copy(part, cluster, true);
        }
    }
}
