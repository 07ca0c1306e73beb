//! What a task of the program declares, and how that becomes buffers on the rank that runs it.

use super::copies::{Tracked, Whereabouts};
use crate::Portable;
use epochal::backend::{AccessKind, Accesses, Destination};
use epochal::mode::{Mode, Optional, Required};
use epochal::{Async, ReadBuffer, View, WriteBuffer};
use std::fmt;
use std::rc::Rc;

/// What a cluster's task can declare: a read or write of a [`Distributed`](crate::Distributed), or a
/// tuple (of up to 12), array, `Option` or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a cluster's task",
    note = "declare `value.read()` or `value.write()` of a `Distributed`, or a tuple, array or `Vec` of those",
    note = "the buffers of an `Async` belong to one rank: submit those to the scheduler"
)]
pub trait DistributedBuffers: Accesses<ThisRank, Buffers: 'static> {}

#[diagnostic::do_not_recommend]
impl<B: Accesses<ThisRank, Buffers: 'static>> DistributedBuffers for B {}

/// What the task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type DistributedView<'a, B> = View<'a, <B as Accesses<ThisRank>>::Buffers>;

/// Where a task goes once every value that it names is here. Users cannot name this type.
pub struct ThisRank;

impl Destination for ThisRank {
    type Value = dyn Tracked;
}

/// A read of a [`Distributed`](crate::Distributed), to declare to a task.
#[must_use = "a read does nothing until it is declared to a task"]
pub struct DistributedRead<T, M: Mode = Required> {
    pub(super) value: Rc<Whereabouts<T>>,
    pub(super) mode: fn(ReadBuffer<T>) -> ReadBuffer<T, M>,
}

/// A write of a [`Distributed`](crate::Distributed), to declare to a task.
#[must_use = "a write does nothing until it is declared to a task"]
pub struct DistributedWrite<T, M: Mode = Required> {
    pub(super) value: Rc<Whereabouts<T>>,
    pub(super) kind: AccessKind,
    pub(super) buffer: fn(&mut Async<T>) -> WriteBuffer<T, M>,
}

impl<T> DistributedRead<T> {
    /// Makes the task see an `Option<T>`, so that an empty value is no error.
    pub fn optional(self) -> DistributedRead<T, Optional> {
        DistributedRead { value: self.value, mode: ReadBuffer::optional }
    }
}

impl<T> DistributedWrite<T> {
    /// Makes the task see an `Option<T>`, to fill an empty value or to take the content out.
    pub fn optional(self) -> DistributedWrite<T, Optional> {
        DistributedWrite {
            value: self.value,
            kind: self.kind,
            buffer: |value| value.write().optional(),
        }
    }
}

// SAFETY: it describes its one value, and takes that one's buffer.
#[allow(unsafe_code)]
unsafe impl<T: Portable, M: Mode> Accesses<ThisRank> for DistributedRead<T, M> {
    type Buffers = ReadBuffer<T, M>;

    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a (dyn Tracked + 'static), AccessKind)) {
        f(&*self.value, AccessKind::Read);
    }

    fn into_buffers(self, _: &mut ThisRank) -> Self::Buffers {
        (self.mode)(self.value.take(|value| value.read()))
    }
}

// SAFETY: it describes its one value, and takes that one's buffer.
#[allow(unsafe_code)]
unsafe impl<T: Portable, M: Mode> Accesses<ThisRank> for DistributedWrite<T, M> {
    type Buffers = WriteBuffer<T, M>;

    fn describe<'a>(&'a self, f: &mut impl FnMut(&'a (dyn Tracked + 'static), AccessKind)) {
        f(&*self.value, self.kind);
    }

    fn into_buffers(self, _: &mut ThisRank) -> Self::Buffers {
        self.value.take(self.buffer)
    }
}

impl<T, M: Mode> fmt::Debug for DistributedRead<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedRead").field("owner", &self.value.owner).finish()
    }
}

impl<T, M: Mode> fmt::Debug for DistributedWrite<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedWrite").field("owner", &self.value.owner).finish()
    }
}
