//! Reductions. Each rank keeps the terms of its own tasks, and the value's next other access brings them to its owner.
//!
//! The ranks that take part form a tree. Down it goes word that the value's turn has come and it has not failed, so that their tasks
//! are skipped as in one process. Up it go the terms, merged on the way unless their order is fixed.

use super::accesses::{DistributedAccess, Named};
use super::datum::{Datum, State, parent};
use super::errands::{Inbound, Outbound};
use super::position::Role;
use crate::{Cluster, Portable, Site};
use epochal::backend::{AccessKind, Accesses, OnHost, Prepare, PrepareAgain, TakesPlainBuffers};
use epochal::mode::Overwrite;
use epochal::{Async, Error, ReadBuffer, ReduceBuffer, Reduction, View, WriteBuffer};
use indexmap::IndexSet;
use mpi::Rank;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};

/// A long group is merged after this many tasks for each of its ranks, so that its terms do not pile up.
const TASKS_PER_MERGE: u64 = 256;

/// The reductions of one value, with no other access between them.
pub(super) struct Group {
    operation: Arc<dyn Operation>,
    /// The tree's nodes, from the owner on.
    ranks: IndexSet<Rank, FxBuildHasher>,
    /// Since the terms were last merged.
    tasks: u64,
    /// On those ranks: the word from the owner, and an `Async` with the terms.
    here: Option<(Async<()>, Box<dyn Any + Send>)>,
}

/// A reduction, whatever its types. `terms` is always what `no_terms` has made.
pub(super) trait Operation: Any + Send + Sync {
    fn is_like(&self, other: &dyn Any) -> bool;

    fn no_terms(&self) -> Box<dyn Any + Send>;

    /// On the owner, it fills `word` once the value could be added to.
    fn probe(
        &self,
        target: (&mut State, usize),
        cluster: &Cluster,
        word: WriteBuffer<(), Overwrite>,
    );

    /// Sends them to the parent, or adds a child's.
    #[track_caller]
    fn pass(self: Arc<Self>, terms: &mut dyn Any, cluster: &Cluster, role: Role);

    /// On the owner.
    #[track_caller]
    fn deliver(
        self: Arc<Self>,
        terms: &mut dyn Any,
        target: (&mut State, usize),
        cluster: &Cluster,
    );
}

impl Datum {
    /// Plays this rank's part in readying `rank` for a task that adds a term.
    #[track_caller]
    pub(super) fn add_term(
        &self,
        (state, part): (&mut State, usize),
        at @ (cluster, site): (&Cluster, Site),
        rank: Rank,
        operation: &Arc<dyn Operation>,
    ) {
        if state.units[part]
            .group
            .as_ref()
            .is_some_and(|group| !group.operation.is_like(&**operation))
        {
            self.end_group((state, part), at);
        }
        let mut group = state.units[part].group.take().unwrap_or_else(|| {
            let owner = self.owner(part);
            let here = (owner == cluster.rank()).then(|| {
                let mut word = Async::empty();
                operation.probe((state, part), cluster, word.overwrite());
                (word, operation.no_terms())
            });
            Box::new(Group {
                operation: operation.clone(),
                ranks: [owner].into_iter().collect(),
                tasks: 0,
                here,
            })
        });
        if group.tasks >= TASKS_PER_MERGE * group.ranks.len() as u64 {
            group.merge((state, part), at);
        }
        if let (node, true) = group.ranks.insert_full(rank) {
            match cluster.transfer(group.ranks[parent(node)], rank, site) {
                Role::Sender(sending) => {
                    cluster.send_value(
                        &group.here.as_ref().expect("it is a node").0,
                        Outbound::new(sending, &None),
                    );
                }
                Role::Receiver(receiving) => {
                    let (word, _) = group.here.insert((Async::empty(), operation.no_terms()));
                    cluster.receive_value(word, Inbound::new(receiving, &None, None));
                }
                Role::Bystander => {}
            }
        }
        group.tasks += 1;
        state.units[part].group = Some(group);
    }

    /// Plays this rank's part in ending the group, if there is one.
    #[track_caller]
    pub(super) fn end_group(&self, (state, part): (&mut State, usize), at: (&Cluster, Site)) {
        if let Some(mut group) = state.units[part].group.take() {
            group.merge((state, part), at);
            self.written((state, part), at, group.ranks[0]);
        }
    }
}

impl Group {
    /// Plays this rank's part in merging the terms so far into the value. Later tasks do not wait for that.
    #[track_caller]
    fn merge(&mut self, target: (&mut State, usize), (cluster, site): (&Cluster, Site)) {
        let Self { operation, ranks, tasks, here } = self;
        let mut terms = here.as_mut().map(|(_, terms)| mem::replace(terms, operation.no_terms()));
        *tasks = 0;
        // A node's children come after it.
        for node in (1..ranks.len()).rev() {
            let role = cluster.transfer(ranks[node], ranks[parent(node)], site);
            if let Some(terms) = &mut terms {
                operation.clone().pass(&mut **terms, cluster, role);
            }
        }
        if let Some(mut terms) = terms.filter(|_| ranks[0] == cluster.rank()) {
            operation.clone().deliver(&mut *terms, target, cluster);
        }
    }
}

/// A kind of data that can be reduced, as so many items. Users cannot name this trait.
pub trait Target: 'static {
    type Item: Portable;
    /// What a task sees of its accumulator.
    type View: ?Sized;

    fn view(items: &mut [Self::Item]) -> &mut Self::View;
}

/// What the owner does for that kind.
pub(super) trait Owned: Target {
    fn probe(state: &mut State, part: usize, cluster: &Cluster, word: WriteBuffer<(), Overwrite>);

    /// Admits a task that merges the accumulators in `terms` into the value, in their order.
    #[track_caller]
    fn deliver<B: Terms<Self::Item>>(
        target: (&mut State, usize),
        cluster: &Cluster,
        terms: WriteBuffer<B>,
        merge: impl Fn(&mut Self::Item, Self::Item) + Send + 'static,
    );
}

/// Some tasks' accumulators. Users cannot name this trait.
pub trait Terms<E>: Portable + Default {
    /// The accumulator for the task that has that place in its group.
    fn lend(&mut self, place: u64, identity: impl FnOnce() -> Vec<E>) -> &mut [E];

    fn absorb(&mut self, other: Self, merge: impl Fn(&mut E, E));

    fn into_order(self) -> impl Iterator<Item = Vec<E>>;
}

/// One accumulator for all, or none.
pub(super) type AnyOrder<E> = Vec<E>;

/// One for each task, with its place. Users cannot name this type.
#[derive(Serialize, Deserialize)]
pub struct InOrder<E>(Vec<(u64, Vec<E>)>);

impl<E: Portable> Terms<E> for AnyOrder<E> {
    fn lend(&mut self, _: u64, identity: impl FnOnce() -> Self) -> &mut [E] {
        self.is_empty().then(|| *self = identity());
        self
    }

    fn absorb(&mut self, other: Self, merge: impl Fn(&mut E, E)) {
        match self.is_empty() {
            true => *self = other,
            false => self.iter_mut().zip(other).for_each(|(into, from)| merge(into, from)),
        }
    }

    fn into_order(self) -> impl Iterator<Item = Self> {
        std::iter::once(self)
    }
}

impl<E> Default for InOrder<E> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<E: Portable> Terms<E> for InOrder<E> {
    fn lend(&mut self, place: u64, identity: impl FnOnce() -> Vec<E>) -> &mut [E] {
        &mut self.0.push_mut((place, identity())).1
    }

    fn absorb(&mut self, other: Self, _: impl Fn(&mut E, E)) {
        self.0.extend(other.0);
    }

    fn into_order(mut self) -> impl Iterator<Item = Vec<E>> {
        self.0.sort_by_key(|&(place, _)| place);
        self.0.into_iter().map(|(_, items)| items)
    }
}

/// The user's `R`, on that many items of a `K`, whose terms are kept in a `B`.
struct Typed<K, B, R> {
    operation: R,
    len: usize,
    types: PhantomData<fn(K, B)>,
}

/// How a rank's own tasks' accumulators become one `B`. Users cannot name this type.
pub struct Collect<K, B, R>(Arc<Typed<K, B, R>>);

impl<K, B, R> PartialEq for Collect<K, B, R> {
    /// Each group has a value of its own.
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> Reduction<B> for Collect<K, B, R> {
    fn identity(&self) -> B {
        B::default()
    }

    fn merge(&self, into: &mut B, from: B) {
        into.absorb(from, |into, from| self.0.operation.merge(into, from));
    }
}

fn typed<B: 'static>(terms: &mut dyn Any) -> &mut Async<B> {
    terms.downcast_mut().expect("its group's operation has made it")
}

impl<K: Owned, B: Terms<K::Item>, R: Reduction<K::Item>> Operation for Typed<K, B, R> {
    fn is_like(&self, other: &dyn Any) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.operation == other.operation)
    }

    fn no_terms(&self) -> Box<dyn Any + Send> {
        Box::new(Async::new(B::default()))
    }

    fn probe(
        &self,
        (state, part): (&mut State, usize),
        cluster: &Cluster,
        word: WriteBuffer<(), Overwrite>,
    ) {
        K::probe(state, part, cluster, word);
    }

    fn pass(self: Arc<Self>, terms: &mut dyn Any, cluster: &Cluster, role: Role) {
        match role {
            Role::Sender(sending) => {
                cluster.send_value(typed::<B>(terms), Outbound::new(sending, &None))
            }
            Role::Receiver(receiving) => {
                let mut childs = Async::<B>::empty();
                cluster.receive_value(&mut childs, Inbound::new(receiving, &None, None));
                let buffers = (childs.write(), typed::<B>(terms).reduce(Collect(self.clone())));
                cluster.errand("merge", buffers, |(childs, own)| {
                    Collect(self).merge(own, mem::take(childs))
                });
            }
            Role::Bystander => {}
        }
    }

    fn deliver(
        self: Arc<Self>,
        terms: &mut dyn Any,
        target: (&mut State, usize),
        cluster: &Cluster,
    ) {
        K::deliver(target, cluster, typed::<B>(terms).write(), move |into, from| {
            self.operation.merge(into, from)
        });
    }
}

/// The word from the owner, and this rank's terms.
type TermBuffers<K, B, R> = (ReadBuffer<()>, ReduceBuffer<B, Collect<K, B, R>>);

/// The buffer of a task that adds a term. Users cannot name this type.
pub struct Term<K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> {
    buffers: TermBuffers<K, B, R>,
    collect: Collect<K, B, R>,
    place: u64,
}

pub(super) type TermAccess<K, B, R> = DistributedAccess<State, Term<K, B, R>>;

/// An access that adds to that part, which has `len` items.
pub(super) fn term<K: Owned, B: Terms<K::Item>, R: Reduction<K::Item>>(
    datum: &Arc<Datum>,
    (part, len): (usize, usize),
    operation: R,
) -> TermAccess<K, B, R> {
    let take = |state: &mut State, named: &Named| {
        let group = state.units[named.parts.start].group.as_mut().expect("the task has joined it");
        let operation: Arc<dyn Any + Send + Sync> = group.operation.clone();
        let operation = operation.downcast().expect("the group's operation is like ours");
        let (word, terms) = group.here.as_mut().expect("this rank is a node");
        let buffers = (word.read(), typed(&mut **terms).reduce(Collect(Arc::clone(&operation))));
        Term { buffers, collect: Collect(operation), place: group.tasks }
    };
    let mut access =
        DistributedAccess::new((datum, part..part + 1), AccessKind::Reduce, |state| state, take);
    access.named.reduction =
        Some(Arc::new(Typed::<K, B, R> { operation, len, types: PhantomData }));
    access
}

#[allow(unsafe_code, reason = "its methods are unsafe only for their callers")]
impl<K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> Prepare for Term<K, B, R> {
    type Buffers = TermBuffers<K, B, R>;
    type State = (Collect<K, B, R>, u64);
    type View<'a> = &'a mut K::View;

    fn split(self) -> (Self::Buffers, Self::State) {
        (self.buffers, (self.collect, self.place))
    }

    unsafe fn poll_ready(
        _: &mut Self::State,
        _: Site,
        _: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    unsafe fn view<'a>(
        (Collect(typed), place): &'a mut Self::State,
        ((), terms): View<'a, Self::Buffers>,
    ) -> Self::View<'a> {
        K::view(terms.lend(*place, || (0..typed.len).map(|_| typed.operation.identity()).collect()))
    }
}

impl<K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> PrepareAgain for Term<K, B, R> {
    fn rewind(_: &mut Self::State) {}
}

// These two let a hybrid task declare it.
// SAFETY: it is no access to a value of that destination's own.
#[allow(unsafe_code)]
unsafe impl<D: TakesPlainBuffers, K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> Accesses<D>
    for Term<K, B, R>
{
    type Buffers = Self;

    fn describe<'a>(&'a self, _: &mut impl FnMut(&'a D::Value, AccessKind)) {}

    fn into_buffers(self, _: &mut D) -> Self {
        self
    }
}

#[allow(unsafe_code, reason = "its method is unsafe only for its callers")]
impl<D: TakesPlainBuffers, K: Target, B: Terms<K::Item>, R: Reduction<K::Item>> OnHost<D>
    for Term<K, B, R>
{
    unsafe fn host_view<'a>(view: View<'a, Self>) -> View<'a, Self> {
        view
    }
}
