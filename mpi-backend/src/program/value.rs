//! A value with an owner.

use super::accesses::Named;
use super::budget::Lease;
use super::datum::{Datum, State, Store};
use super::errands::{Inbound, Outbound, Room};
use super::reduction::{AnyOrder, InOrder, Owned, Target, TermAccess, Terms, term};
use super::{DistributedAccess, DistributedRead, DistributedWrite, Ranks};
use crate::{Cluster, Portable};
use epochal::anywhere::{Reads, Value, Writes};
use epochal::backend::AccessKind;
use epochal::mode::{Optional, Overwrite};
use epochal::{Async, CommuteBuffer, Reduction, WriteBuffer};
use mpi::Rank;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, mem};

/// One value of a [`Cluster`]. Every rank has this handle, and only the owner has the content.
///
/// Another rank gets a copy when a task there reads the value. It keeps the copy until the value is
/// written again or dropped, until [`Cluster::drop_copies`], or if it is [sized](Cluster::sized) until the room is needed.
///
/// Unlike an [`Async`]'s, its order of access is that in which the tasks are submitted.
pub struct Distributed<T>(pub(super) Arc<Datum>, PhantomData<fn(T) -> T>);

/// The content on the owner, and a copy on a holder. Users cannot name this type.
pub struct Local<T>(Option<Async<T>>);

fn local<T: 'static>(state: &mut State) -> &mut Async<T> {
    state.store::<Local<T>>().get()
}

impl<T> Local<T> {
    fn get(&mut self) -> &mut Async<T> {
        self.0.as_mut().expect("the value was brought here")
    }
}

/// Every rank makes these calls, in the same order.
impl Cluster {
    /// A value that lives on rank `owner`. Only that rank calls `content`.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn value<T: Portable>(&self, owner: Rank, content: impl FnOnce() -> T) -> Distributed<T> {
        self.distribute(owner, 0, || Async::new(content()))
    }

    /// Like [`value`](Self::value), with no content yet.
    #[track_caller]
    pub fn empty<T: Portable>(&self, owner: Rank) -> Distributed<T> {
        self.distribute(owner, 0, Async::empty)
    }

    /// Like [`empty`](Self::empty), for a value that will take about this many bytes. Its copies count in each rank's
    /// [budget](crate::ClusterBuilder::memory_budget), and go by themselves. The ranks that have one pass it on, so it spreads through a tree.
    /// On its owner it counts in no budget.
    #[track_caller]
    pub fn sized<T: Portable>(&self, owner: Rank, bytes: usize) -> Distributed<T> {
        self.distribute(owner, bytes, Async::empty)
    }

    #[track_caller]
    fn distribute<T: Portable>(
        &self,
        owner: Rank,
        bytes: usize,
        content: impl FnOnce() -> Async<T>,
    ) -> Distributed<T> {
        let store = || Box::new(Local((owner == self.rank()).then(content))) as _;
        Distributed(Datum::new(self, &[(owner, bytes)], store), PhantomData)
    }
}

impl<T: Portable> Distributed<T> {
    /// The rank that has the content, and mostly runs the tasks that write it.
    pub fn owner(&self) -> Rank {
        self.0.owner(0)
    }

    /// A read, to declare to a task, which sees `&T`.
    pub fn read(&self) -> DistributedRead<T> {
        self.access(AccessKind::Read, |local, _| local.read())
    }

    /// A write, to declare to a task, which sees `&mut T`.
    pub fn write(&mut self) -> DistributedWrite<T> {
        self.access(AccessKind::Write, |local, _| local.write())
    }

    /// A write that needs no earlier content, so it fills an empty value and heals a failed one. The
    /// task sees `None`, and sets it.
    pub fn overwrite(&mut self) -> DistributedWrite<T, Overwrite> {
        self.access(AccessKind::Overwrite, |local, _| local.overwrite())
    }

    /// A write in any order with the commutative writes next to it, as [`Async::commute`] gives. One whose task runs on another
    /// rank than the owner keeps its place.
    pub fn commute(&mut self) -> DistributedAccess<Async<T>, CommuteBuffer<T>> {
        self.access(AccessKind::Commute, |local, _| local.commute())
    }

    /// An access that adds to the value, as [`Async::reduce`] gives. The task sees an accumulator on whichever rank it runs.
    /// The value's next other access merges those on their way up a tree.
    pub fn reduce<R: Reduction<T>>(
        &mut self,
        operation: R,
    ) -> TermAccess<Local<T>, AnyOrder<T>, R> {
        term(&self.0, (0, 1), operation)
    }

    /// Like [`reduce`](Self::reduce), but each task's accumulator goes to the owner, which merges them in the order of their
    /// tasks. So the result has the bits of [`Async::reduce_in_order`].
    pub fn reduce_in_order<R: Reduction<T>>(
        &mut self,
        operation: R,
    ) -> TermAccess<Local<T>, InOrder<T>, R> {
        term(&self.0, (0, 1), operation)
    }

    fn access<B>(
        &self,
        kind: AccessKind,
        take: fn(&mut Async<T>, &Named) -> B,
    ) -> DistributedAccess<Async<T>, B> {
        DistributedAccess::new((&self.0, 0..1), kind, local, take)
    }
}

impl<T> DistributedRead<T> {
    /// Makes the task see an `Option<T>`, so that an empty value is no error.
    pub fn optional(self) -> DistributedRead<T, Optional> {
        self.taking(|local, _| local.read().optional())
    }
}

impl<T> DistributedWrite<T> {
    /// Makes the task see an `Option<T>`, to fill an empty value or to take the content out.
    pub fn optional(self) -> DistributedWrite<T, Optional> {
        self.taking(|local, _| local.write().optional())
    }
}

impl<T: Portable> Value<T, Ranks> for Distributed<T> {
    fn read(&self) -> impl Reads<T, Ranks> + use<T> {
        self.read()
    }

    fn write(&mut self) -> impl Writes<T, Ranks> + use<T> {
        self.write()
    }

    fn overwrite(&mut self) -> impl Writes<Option<T>, Ranks> + use<T> {
        self.overwrite()
    }

    fn commute(&mut self) -> impl Writes<T, Ranks> + use<T> {
        self.commute()
    }

    fn reduce<R: Reduction<T>>(&mut self, operation: R) -> impl Writes<T, Ranks> + use<T, R> {
        self.reduce(operation)
    }

    fn reduce_in_order<R: Reduction<T>>(
        &mut self,
        operation: R,
    ) -> impl Writes<T, Ranks> + use<T, R> {
        self.reduce_in_order(operation)
    }
}

impl<T: Portable> Store for Local<T> {
    fn send(&mut self, _: usize, cluster: &Cluster, outbound: Outbound) {
        cluster.send_value(self.get(), outbound);
    }

    fn receive(&mut self, _: usize, cluster: &Cluster, inbound: Inbound) {
        cluster.receive_value(self.get(), inbound);
    }

    fn renew(&mut self) {
        self.0 = Some(Async::empty());
    }

    fn await_room(&mut self, _: usize, cluster: &Cluster, room: Room, lease: Arc<Lease>) {
        cluster.await_room(self.get().overwrite(), room, lease);
    }

    fn outdate(&mut self) -> bool {
        self.0.take().is_some()
    }
}

impl<T: Portable> Target for Local<T> {
    type Item = T;
    type View = T;

    fn view(items: &mut [T]) -> &mut T {
        &mut items[0]
    }
}

impl<T: Portable> Owned for Local<T> {
    fn probe(state: &mut State, _: usize, cluster: &Cluster, word: WriteBuffer<(), Overwrite>) {
        cluster.errand(
            "begin a reduction",
            (local::<T>(state).read().optional(), word),
            |(_, word)| *word = Some(()),
        );
    }

    fn deliver<B: Terms<T>>(
        (state, _): (&mut State, usize),
        cluster: &Cluster,
        terms: WriteBuffer<B>,
        merge: impl Fn(&mut T, T) + Send + 'static,
    ) {
        cluster.errand("merge", (local(state).write().optional(), terms), move |(value, terms)| {
            for term in mem::take(terms).into_order().flatten() {
                match value {
                    Some(value) => merge(value, term),
                    None => *value = Some(term),
                }
            }
        });
    }
}

impl<T> fmt::Debug for Distributed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Distributed").field("owner", &self.0.owner(0)).finish()
    }
}
