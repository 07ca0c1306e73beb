//! What a task of the program declares, and how that becomes buffers on the rank that runs it.

use super::budget::Lease;
use super::datum::{Datum, State};
use super::reduction::Operation;
use epochal::backend::{AccessKind, Accesses, Destination};
use epochal::mode::Required;
use epochal::{Async, Buffers, ReadBuffer, View, WriteBuffer};
use smallvec::SmallVec;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// What a cluster's task can declare: an access to its values, parts or arrays, or a tuple (of up to 12), array, `Option` or
/// `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a cluster's task",
    note = "declare `value.read()` or `value.write()` of a `Distributed`, or a tuple, array or `Vec` of those",
    note = "the buffers of an `Async` belong to one rank: submit those to the scheduler"
)]
pub trait DistributedBuffers: Accesses<Ranks, Buffers: 'static> {}

#[diagnostic::do_not_recommend]
impl<B: Accesses<Ranks, Buffers: 'static>> DistributedBuffers for B {}

/// What the task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type DistributedView<'a, B> = View<'a, <B as Accesses<Ranks>>::Buffers>;

/// The destination of a cluster's tasks: the `D` of its [`Submit`](epochal::anywhere::Submit), and of its values'
/// [`Value`](epochal::anywhere::Value).
pub struct Ranks {
    /// Those of the copies that the task uses.
    pub(super) leases: SmallVec<[Arc<Lease>; 2]>,
    pub(super) round: usize,
}

impl Destination for Ranks {
    type Value = Named;

    fn round(&self) -> usize {
        self.round
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranks").finish_non_exhaustive()
    }
}

/// What an access names. Users cannot name this type.
#[derive(Clone)]
pub struct Named {
    pub(super) datum: Arc<Datum>,
    pub(super) parts: Range<usize>,
    pub(super) reduction: Option<Arc<dyn Operation>>,
}

/// An access to a cluster's value, parts or array, to declare to a task. On the rank that runs that, it takes the buffer `B` of the
/// `L` that has the content or the copy.
#[must_use = "an access does nothing until it is declared to a task"]
pub struct DistributedAccess<L, B> {
    pub(super) named: Named,
    kind: AccessKind,
    local: fn(&mut State) -> &mut L,
    take: fn(&mut L, &Named) -> B,
}

/// A read of a [`Distributed`](crate::Distributed), to declare to a task.
pub type DistributedRead<T, M = Required> = DistributedAccess<Async<T>, ReadBuffer<T, M>>;

/// A write of a [`Distributed`](crate::Distributed), to declare to a task.
pub type DistributedWrite<T, M = Required> = DistributedAccess<Async<T>, WriteBuffer<T, M>>;

impl<L, B> DistributedAccess<L, B> {
    pub(super) fn new(
        (datum, parts): (&Arc<Datum>, Range<usize>),
        kind: AccessKind,
        local: fn(&mut State) -> &mut L,
        take: fn(&mut L, &Named) -> B,
    ) -> Self {
        Self { named: Named { datum: datum.clone(), parts, reduction: None }, kind, local, take }
    }

    pub(super) fn taking<C>(self, take: fn(&mut L, &Named) -> C) -> DistributedAccess<L, C> {
        DistributedAccess { named: self.named, kind: self.kind, local: self.local, take }
    }
}

// SAFETY: it describes what it names, and takes the buffer of that.
#[allow(unsafe_code)]
unsafe impl<L, B: Buffers> Accesses<Ranks> for DistributedAccess<L, B> {
    type Buffers = B;

    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a Named, AccessKind)) {
        f(&self.named, self.kind);
    }

    fn into_buffers(self, ranks: &mut Ranks) -> B {
        let mut state = self.named.datum.lock();
        if self.kind != AccessKind::Reduce {
            let units = &state.units[self.named.parts.clone()];
            ranks.leases.extend(units.iter().filter_map(|unit| unit.lease.clone()));
        }
        (self.take)((self.local)(&mut state), &self.named)
    }

    fn duplicate(&self) -> Option<Self> {
        Some(Self { named: self.named.clone(), ..*self })
    }
}

impl<L, B> fmt::Debug for DistributedAccess<L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.named.datum.owner(self.named.parts.start);
        f.debug_struct("DistributedAccess")
            .field("kind", &self.kind)
            .field("owner", &owner)
            .finish()
    }
}
