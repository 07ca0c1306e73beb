//! A vector whose parts have owners.

use super::accesses::Named;
use super::budget::Lease;
use super::datum::{Datum, State, Store};
use super::errands::{Inbound, Outbound, Room, receive_items, send_items};
use super::pages::{self, Pages};
use super::reduction::{AnyOrder, InOrder, Owned, Target, TermAccess, Terms, term};
use super::{DistributedAccess, Ranks};
use crate::{Cluster, Portable};
use bytemuck::Pod;
use epochal::anywhere::{Parts, Reads, Writes};
use epochal::backend::AccessKind;
use epochal::mode::Overwrite;
use epochal::partition::{Cuts, PartCommuteBuffer, PartReadBuffer, PartWriteBuffer, Select};
use epochal::{Async, Partition, Reduction, Scheduler, WriteBuffer};
use mpi::Rank;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem};

/// A vector of plain items in parts, each with an owner. Its methods are a [`Partition`]'s.
///
/// A task that names several parts sees one slice, and only those parts are sent to its rank, straight to their places. Every rank
/// reserves addresses for the whole, but only its own parts and its copies take memory.
pub struct DistributedParts<E> {
    datum: Arc<Datum>,
    /// Where each part starts, and the last ends.
    bounds: Box<[usize]>,
    item: PhantomData<fn(E) -> E>,
}

/// Users cannot name this type.
pub struct LocalParts<E: Pod + Send + Sync>(Partition<Pages<E>>);

fn local<E: Pod + Send + Sync>(state: &mut State) -> &mut Partition<Pages<E>> {
    &mut state.store::<LocalParts<E>>().0
}

impl Cluster {
    /// A vector of `len` zeros, in parts of one length or of the lengths in a list. `owner` gives each part's rank, from its number.
    /// Every rank makes this call alike.
    ///
    /// # Panics
    /// As [`Async::partition_unevenly`] does, if there is no such rank, or if the addresses cannot be reserved.
    #[track_caller]
    pub fn partition<E: Pod + Send + Sync>(
        &self,
        len: usize,
        cuts: impl Cuts<usize>,
        owner: impl Fn(usize) -> Rank,
    ) -> DistributedParts<E> {
        let pages = match Pages::<E>::zeros(len) {
            Ok(pages) => pages,
            Err(why) => {
                panic!("the addresses for a vector of {len} items cannot be reserved: {why}")
            }
        };
        let local = Async::new(pages).partition_unevenly(len, cuts);
        let parts = Vec::from_iter(
            (0..local.counts()).map(|part| (owner(part), local.size(part) * size_of::<E>())),
        );
        let bounds = (0..local.counts()).map(|part| local.start(part)).chain([len]).collect();
        DistributedParts {
            datum: Datum::new(self, &parts, || Box::new(LocalParts(local))),
            bounds,
            item: PhantomData,
        }
    }
}

impl<E: Pod + Send + Sync> DistributedParts<E> {
    /// How many parts there are.
    pub fn counts(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The rank that has that part.
    ///
    /// # Panics
    /// Like every method that is given parts, if they are none or out of range.
    #[track_caller]
    pub fn owner(&self, part: usize) -> Rank {
        self.datum.owner(self.positions(part).start)
    }

    /// Where those parts start in the vector.
    #[track_caller]
    pub fn start(&self, parts: impl Select<usize>) -> usize {
        self.bounds[self.positions(parts).start]
    }

    /// How many items those parts have.
    #[track_caller]
    pub fn size(&self, parts: impl Select<usize>) -> usize {
        let Range { start, end } = self.positions(parts);
        self.bounds[end] - self.bounds[start]
    }

    /// A read of those parts, to declare to a task, which sees `&[E]`.
    #[track_caller]
    pub fn read(
        &self,
        parts: impl Select<usize>,
    ) -> DistributedAccess<Partition<Pages<E>>, PartReadBuffer<Pages<E>>> {
        self.access(parts, AccessKind::Read, |local, named| local.read(named.parts.clone()))
    }

    /// A write of those parts, to declare to a task, which sees `&mut [E]`.
    #[track_caller]
    pub fn write(
        &mut self,
        parts: impl Select<usize>,
    ) -> DistributedAccess<Partition<Pages<E>>, PartWriteBuffer<Pages<E>>> {
        self.access(parts, AccessKind::Write, |local, named| local.write(named.parts.clone()))
    }

    /// A write of those parts, as [`Distributed::commute`](crate::Distributed::commute) gives of a value.
    #[track_caller]
    pub fn commute(
        &mut self,
        parts: impl Select<usize>,
    ) -> DistributedAccess<Partition<Pages<E>>, PartCommuteBuffer<Pages<E>>> {
        self.access(parts, AccessKind::Commute, |local, named| local.commute(named.parts.clone()))
    }

    #[track_caller]
    fn positions(&self, parts: impl Select<usize>) -> Range<usize> {
        local::<E>(&mut self.datum.lock()).positions(parts)
    }

    #[track_caller]
    fn access<B>(
        &self,
        parts: impl Select<usize>,
        kind: AccessKind,
        take: fn(&mut Partition<Pages<E>>, &Named) -> B,
    ) -> DistributedAccess<Partition<Pages<E>>, B> {
        DistributedAccess::new((&self.datum, self.positions(parts)), kind, local, take)
    }
}

impl<E: Pod + Portable> DistributedParts<E> {
    /// An access that adds to one part, as [`Distributed::reduce`](crate::Distributed::reduce) does to a value. `operation` works on
    /// the items.
    #[track_caller]
    pub fn reduce<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> TermAccess<LocalParts<E>, AnyOrder<E>, R> {
        term(&self.datum, (part, self.size(part)), operation)
    }

    /// The same, as [`Distributed::reduce_in_order`](crate::Distributed::reduce_in_order) does.
    #[track_caller]
    pub fn reduce_in_order<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> TermAccess<LocalParts<E>, InOrder<E>, R> {
        term(&self.datum, (part, self.size(part)), operation)
    }
}

impl<E: Pod + Portable> Parts<E, Ranks> for DistributedParts<E> {
    fn counts(&self) -> usize {
        self.counts()
    }

    fn start(&self, parts: impl Select<usize>) -> usize {
        self.start(parts)
    }

    fn size(&self, parts: impl Select<usize>) -> usize {
        self.size(parts)
    }

    fn read<S: Select<usize>>(&self, parts: S) -> impl Reads<[E], Ranks> + use<E, S> {
        self.read(parts)
    }

    fn write<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E], Ranks> + use<E, S> {
        self.write(parts)
    }

    fn commute<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E], Ranks> + use<E, S> {
        self.commute(parts)
    }

    fn reduce<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E], Ranks> + use<E, R> {
        self.reduce(part, operation)
    }

    fn reduce_in_order<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E], Ranks> + use<E, R> {
        self.reduce_in_order(part, operation)
    }
}

/// A copy keeps its pages when it is outdated, since a halo comes again in each step.
impl<E: Pod + Send + Sync> Store for LocalParts<E> {
    fn send(&mut self, part: usize, cluster: &Cluster, outbound: Outbound) {
        send_items!(cluster, self.0.read(part), outbound);
    }

    fn receive(&mut self, part: usize, cluster: &Cluster, inbound: Inbound) {
        receive_items!(cluster, self.0.write(part), inbound);
    }

    fn await_room(&mut self, part: usize, cluster: &Cluster, room: Room, lease: Arc<Lease>) {
        cluster.await_room(self.0.write(part), room, lease);
    }

    fn evict(&mut self, part: usize, cluster: &Cluster, lease: Arc<Lease>) {
        cluster.errand("drop a copy", self.0.write(part), move |items| {
            (pages::release(items), drop(lease)).0
        });
    }
}

impl<E: Pod + Portable> Target for LocalParts<E> {
    type Item = E;
    type View = [E];

    fn view(items: &mut [E]) -> &mut [E] {
        items
    }
}

impl<E: Pod + Portable> Owned for LocalParts<E> {
    fn probe(state: &mut State, part: usize, cluster: &Cluster, word: WriteBuffer<(), Overwrite>) {
        cluster.errand("begin a reduction", (local::<E>(state).read(part), word), |(_, word)| {
            *word = Some(())
        });
    }

    fn deliver<B: Terms<E>>(
        (state, part): (&mut State, usize),
        cluster: &Cluster,
        terms: WriteBuffer<B>,
        merge: impl Fn(&mut E, E) + Send + 'static,
    ) {
        cluster.errand("merge", (local::<E>(state).write(part), terms), move |(items, terms)| {
            for term in mem::take(terms).into_order() {
                items.iter_mut().zip(term).for_each(|(into, from)| merge(into, from));
            }
        });
    }
}

impl<E> fmt::Debug for DistributedParts<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedParts")
            .field("counts", &(self.bounds.len() - 1))
            .finish_non_exhaustive()
    }
}
