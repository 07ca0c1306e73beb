//! Delegating values to a task, which submits further tasks on them.
//!
//! The task takes a place in each value's order, and gets a *stand-in*: a handle of its own, with its own order of access.
//! For a read that is an alias (`read.rs`). For a write it is a new value, which has the content until the task's
//! children are done with it (`write.rs`).

mod hand_back;
mod read;
mod write;

use super::partition::{Partition, Split};
use super::{Async, Shared};
use crate::access::{AccessKind, Buffers, Dependency, Input, View};
use crate::epoch::EpochPtr;
use crate::trace::Provenance;
use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use core::borrow::BorrowMut;
use read::DelegatedRead;
use write::DelegatedWrite;

/// Takes a place in the order of each of `values`, for a task that submits further tasks on them.
///
/// Declare the result like any buffer. The task sees `&Async<T>` for each value that was given as shared, and `&mut Async<T>`
/// for each that was given as mutable. It starts when their turn has come, and should return without waiting. Each place lasts
/// until the accesses that it took of that value have ended, so the program equals one that took them here.
///
/// The task runs even if a value is empty or has failed, since its children may mend that. If it fails itself, so do the
/// values that it could change.
///
/// ```
/// # use epochal_core::{Async, Route, Scheduler, delegate};
/// fn add(s: Route, terms: &[Async<u64>], total: &mut Async<u64>) {
///     if let [term] = terms {
///         s.submit((term.read(), total.write()), |(term, total)| *total += term);
///     } else if !terms.is_empty() {
///         for half in terms.chunks(terms.len().div_ceil(2)) {
///             s.submit(delegate((half, &mut *total)), move |(half, total)| add(s, half, total));
///         }
///     }
/// }
/// ```
#[track_caller]
pub fn delegate<V: Delegate>(values: V) -> V::Buffers {
    values.take_places()
}

/// What can be [delegated](delegate): a `&` or `&mut` of an [`Async`], of a slice, array or `Vec` of them, or of a
/// [`Partition`]; and a tuple (of up to 12), `Option` or `Vec` of those, nested at will.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be delegated",
    note = "give `&value` to read an `Async` or a `Partition`, `&mut value` to change it, or a tuple of those",
    note = "a value's type must be `Send + Sync`"
)]
pub trait Delegate: Sized {
    /// What the task declares. Its [`View`] has the same references, with a slice for an array or a `Vec` of values.
    type Buffers: Buffers;

    /// What [`delegate`] calls.
    #[track_caller]
    fn take_places(self) -> Self::Buffers;

    /// The values themselves, for a destination that calls the body at once in place of making a task.
    fn view(&mut self) -> View<'_, Self::Buffers>;

    /// Calls `f` with a number for each value that the body could swap or replace. A recording refuses a body that does.
    fn identify(&self, f: &mut impl FnMut(u64));
}

/// Some values, and how to make a stand-in for them. Users cannot name this trait.
///
/// # Safety
/// A stand-in has what `each` gave for every value, in order. With an identity, no other has the same.
pub unsafe trait Lendable {
    type Content: Send + Sync;
    type StandIn: BorrowMut<Self> + Send;

    fn values(&self) -> &[Async<Self::Content>];

    fn values_mut(&mut self) -> &mut [Async<Self::Content>];

    /// A new value that can take the place of one of these.
    fn vacant(&self, value: &Async<Self::Content>) -> Async<Self::Content> {
        Async::of(value.chain.empty_like()).like(value)
    }

    fn stand_in(
        &self,
        each: impl FnMut(&Async<Self::Content>) -> Async<Self::Content>,
    ) -> Self::StandIn;

    /// The writes that these values hold, and whose turn comes before theirs.
    fn enclosing(&self) -> Vec<Place> {
        Vec::new()
    }

    /// Parts have one. They stand for memory that stays where it is, so no others can take their place.
    fn identity(&self) -> Option<Identity> {
        None
    }
}

pub(super) type Identity = Arc<dyn Any + Send + Sync>;
pub(super) type Place = (EpochPtr, Provenance);

// SAFETY: it is that one value.
unsafe impl<T: Send + Sync> Lendable for Async<T> {
    type Content = T;
    type StandIn = Self;

    fn values(&self) -> &[Self] {
        core::slice::from_ref(self)
    }

    fn values_mut(&mut self) -> &mut [Self] {
        core::slice::from_mut(self)
    }

    fn stand_in(&self, mut each: impl FnMut(&Self) -> Self) -> Self {
        each(self)
    }
}

// SAFETY: it goes through them in order.
unsafe impl<T: Send + Sync> Lendable for [Async<T>] {
    type Content = T;
    type StandIn = Vec<Async<T>>;

    fn values(&self) -> &Self {
        self
    }

    fn values_mut(&mut self) -> &mut Self {
        self
    }

    fn stand_in(&self, each: impl FnMut(&Async<T>) -> Async<T>) -> Vec<Async<T>> {
        self.iter().map(each).collect()
    }
}

/// A wait for a turn that something else of the task's holds. It asks nothing of the value. Users cannot name this type.
pub struct Turn(Dependency, AccessKind);

impl Turn {
    fn of_enclosing(place: Place) -> Self {
        Self(Dependency::new(place), AccessKind::Parts)
    }
}

impl Input for Turn {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.0, self.1))
    }
}

macro_rules! reference {
    ([$($parameters:tt)*] $reference:ty => $buffer:ident<$lent:ty>) => {
        impl<$($parameters)*> Delegate for $reference {
            type Buffers = $buffer<$lent>;

            fn take_places(self) -> Self::Buffers {
                $buffer::<$lent>::take(self)
            }

            fn view(&mut self) -> View<'_, Self::Buffers> {
                *self
            }

            fn identify(&self, f: &mut impl FnMut(u64)) {
                <$lent as Lendable>::values(&**self).iter().for_each(|it| f(it.chain.as_read().describe().value));
            }
        }
    };
}

macro_rules! references {
    ($([$($parameters:tt)*] $owner:ty => $lent:ty),*) => {$(
        reference!([$($parameters)*] &$owner => DelegatedRead<$lent>);
        reference!([$($parameters)*] &mut $owner => DelegatedWrite<$lent>);
    )*};
}

references! {
    [T: Send + Sync] Async<T> => Async<T>,
    [T: Send + Sync] [Async<T>] => [Async<T>],
    [T: Send + Sync] Vec<Async<T>> => [Async<T>],
    [T: Send + Sync, const N: usize] [Async<T>; N] => [Async<T>],
    [T: Split] Partition<T> => Partition<T>
}
reference!([T: Send + Sync] &Shared<T> => DelegatedRead<Async<T>>);
reference!([T: Split] &super::partition::SharedParts<T> => DelegatedRead<Partition<T>>);

// These use no closure to take their places, since that would hide the caller's location.
impl<V: Delegate> Delegate for Option<V> {
    type Buffers = Option<V::Buffers>;

    fn take_places(self) -> Self::Buffers {
        Some(self?.take_places())
    }

    fn view(&mut self) -> View<'_, Self::Buffers> {
        self.as_mut().map(V::view)
    }

    fn identify(&self, f: &mut impl FnMut(u64)) {
        self.iter().for_each(|values| values.identify(f));
    }
}

impl<V: Delegate> Delegate for Vec<V> {
    type Buffers = Vec<V::Buffers>;

    fn take_places(self) -> Self::Buffers {
        let mut buffers = Vec::with_capacity(self.len());
        for values in self {
            buffers.push(values.take_places());
        }
        buffers
    }

    fn view(&mut self) -> View<'_, Self::Buffers> {
        self.iter_mut().map(V::view).collect()
    }

    fn identify(&self, f: &mut impl FnMut(u64)) {
        self.iter().for_each(|values| values.identify(f));
    }
}

macro_rules! tuple {
    ($($V:ident)*) => {
        impl<$($V: Delegate),*> Delegate for ($($V,)*) {
            type Buffers = ($($V::Buffers,)*);

            fn take_places(self) -> Self::Buffers {
                let ($($V,)*) = self;
                ($($V.take_places(),)*)
            }

            fn view(&mut self) -> View<'_, Self::Buffers> {
                let ($($V,)*) = self;
                ($($V.view(),)*)
            }

            fn identify(&self, f: &mut impl FnMut(u64)) {
                let ($($V,)*) = self;
                $($V.identify(f);)*
            }
        }
    };
}
for_each_tuple!(tuple);
