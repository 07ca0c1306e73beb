//! What a task can declare: how that becomes its inputs, and then its views.
#![forbid(unsafe_code)]

use super::{Granted, Input};
use crate::raw::Home;

/// What a task can declare: a buffer, or a tuple (of up to 12), array, `Option` or `Vec` of them, nested at
/// will. Its closure gets a [`View`] of the same shape.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be declared to a task",
    note = "declare a buffer such as `value.read()` or `value.write()`, or a tuple, array or `Vec` of them",
    note = "if it is a buffer, its value's type must be `Send + Sync`"
)]
pub trait Buffers: Declare + for<'a> Lend<'a> {}

impl<B: Declare + for<'a> Lend<'a>> Buffers for B {}

/// What a declared task's closure gets: `&T` for a read, `&mut T` for a write, in the shape of `B`.
pub type View<'a, B> = <B as Lend<'a>>::View;

pub(crate) type Inputs<B> = <B as Declare>::Inputs;

/// What an access does with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AccessKind {
    /// It reads the value.
    Read,
    /// It changes the value.
    Write,
    /// It replaces the value, and needs no earlier content.
    Overwrite,
    /// It changes the value, in any order with the accesses of this kind next to it.
    Commute,
    /// It adds to the value, at once with the accesses of this kind next to it.
    Reduce,
    /// It uses some parts of the value, which have accesses of their own.
    Parts,
}

/// Users cannot name this trait.
pub trait Declare: Send + Sized {
    type Inputs: EachInput;

    /// Whether the task can have to wait for more than its turn.
    const SUSPENDS: bool = false;

    /// It also fills in the task's home, with that of a value which it writes.
    fn into_inputs(self, home: &mut Home) -> Self::Inputs;
}

/// One input, or a container of them. Users cannot name this trait.
pub trait EachInput {
    fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input));

    /// This and `f` are inlined, so that the calls on each input are direct.
    #[inline(always)]
    fn each<'a>(&'a self, mut f: impl FnMut(&'a dyn Input)) {
        self.walk(&mut f);
    }
}

impl<I: Input> EachInput for I {
    #[inline(always)]
    fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input)) {
        f(self);
    }
}

/// Users cannot name this trait. The second parameter limits `'a` to what `Self` outlives, so
/// that `for<'a>` does not demand `'static`.
pub trait Lend<'a, Outlives = &'a Self>: Declare {
    type View;

    fn lend(inputs: &Self::Inputs, granted: Granted) -> Self::View;
}
