//! What a task of the program declares, and how that becomes buffers on the rank that runs it.

use super::copies::{Tracked, Whereabouts};
use crate::Portable;
use epochal::mode::{Mode, Optional, Required};
use epochal::{Async, Buffers, ReadBuffer, View, WriteBuffer};
use std::fmt;
use std::rc::Rc;

/// What a cluster's task can declare: a read or write of a [`Distributed`](crate::Distributed), or a
/// tuple (of up to 12), array or `Vec` of them, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a cluster's task",
    note = "declare `value.read()` or `value.write()` of a `Distributed`, or a tuple, array or `Vec` of those",
    note = "the buffers of an `Async` belong to one rank: submit those to the scheduler"
)]
pub trait DistributedBuffers: Declare {}

#[diagnostic::do_not_recommend]
impl<B: Declare> DistributedBuffers for B {}

/// What the task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type DistributedView<'a, B> = View<'a, <B as Declare>::Local>;

/// Users cannot name this type.
pub struct Access<'a> {
    pub(super) value: &'a dyn Tracked,
    pub(super) writes: bool,
}

/// Users cannot name this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a cluster's task",
    note = "declare `value.read()` or `value.write()` of a `Distributed`, or a tuple, array or `Vec` of those"
)]
pub trait Declare {
    type Local: Buffers + 'static;

    fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>);

    /// Every value must be on this rank.
    fn local(&self) -> Self::Local;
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
        DistributedWrite { value: self.value, buffer: |value| value.write().optional() }
    }
}

impl<T: Portable, M: Mode> Declare for DistributedRead<T, M> {
    type Local = ReadBuffer<T, M>;

    fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>) {
        accesses.push(Access { value: &*self.value, writes: false });
    }

    fn local(&self) -> Self::Local {
        (self.mode)(self.value.take(|value| value.read()))
    }
}

impl<T: Portable, M: Mode> Declare for DistributedWrite<T, M> {
    type Local = WriteBuffer<T, M>;

    fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>) {
        accesses.push(Access { value: &*self.value, writes: true });
    }

    fn local(&self) -> Self::Local {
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

impl<B: Declare, const N: usize> Declare for [B; N] {
    type Local = [B::Local; N];

    fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>) {
        self.iter().for_each(|part| part.list(accesses));
    }

    fn local(&self) -> Self::Local {
        self.each_ref().map(B::local)
    }
}

impl<B: Declare> Declare for Vec<B> {
    type Local = Vec<B::Local>;

    fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>) {
        self.iter().for_each(|part| part.list(accesses));
    }

    fn local(&self) -> Self::Local {
        self.iter().map(B::local).collect()
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        tuple!($($first $($rest)*)?);
        $(tuples!($($rest)*);)?
    };
}

macro_rules! tuple {
    ($($B:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any length")]
        impl<$($B: Declare),*> Declare for ($($B,)*) {
            type Local = ($($B::Local,)*);

            fn list<'a>(&'a self, accesses: &mut Vec<Access<'a>>) {
                let ($($B,)*) = self;
                $($B.list(accesses);)*
            }

            fn local(&self) -> Self::Local {
                let ($($B,)*) = self;
                ($($B.local(),)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
