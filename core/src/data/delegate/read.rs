//! Values that are delegated to be read. The task's aliases hold their epochs, and each child's read adds a hold of its own.

use super::{Lendable, Turn};
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, plain_buffer};
use crate::raw::{Home, ReadyTasks, contain};
use crate::sys::{Error, block::BlockSlice};
use core::borrow::Borrow;
use core::cell::UnsafeCell;
use core::panic::Location;

/// Users cannot name this type.
#[must_use = "a buffer does nothing until it is declared to a task"]
pub struct DelegatedRead<V: Lendable + ?Sized>(V::StandIn);

impl<V: Lendable + ?Sized> DelegatedRead<V> {
    #[track_caller]
    pub(super) fn take(values: &V) -> Self {
        let location = Location::caller();
        Self(values.stand_in(|value| {
            value.chain.as_read().tell_recordings(false, location);
            // SAFETY: the stand-in is lent only as shared.
            unsafe { value.alias() }
        }))
    }
}

/// Like the body, it belongs to whoever is running or ending the task.
pub struct Aliases<V: Lendable + ?Sized>(UnsafeCell<Option<V::StandIn>>);

impl<V: Lendable + ?Sized> Input for Aliases<V> {
    unsafe fn release(&self, _: bool, _: Option<&Error>, _: &mut ReadyTasks) {
        // SAFETY: the view is gone, and the task is the caller's to end.
        contain(|| drop(unsafe { &mut *self.0.get() }.take()));
    }
}

impl<V: Lendable + ?Sized> Declare for DelegatedRead<V> {
    type Inputs = (BlockSlice<Turn>, BlockSlice<Turn>, Aliases<V>);

    fn into_inputs(self, _: &mut Home) -> Self::Inputs {
        let aliases: &V = self.0.borrow();
        let turn = |place| Turn(Dependency::new(place), AccessKind::Read);
        let reads = aliases.values().iter().map(|alias| turn(alias.chain.as_read().into_raw()));
        let enclosing = aliases.enclosing().into_iter().map(Turn::of_enclosing);
        (BlockSlice::collect(enclosing), BlockSlice::collect(reads), Aliases(Some(self.0).into()))
    }
}

plain_buffer!([V: Lendable + ?Sized] DelegatedRead<V>);

impl<'a, V: Lendable + ?Sized> Lend<'a> for DelegatedRead<V> {
    type View = &'a V;

    fn lend((.., aliases): &Self::Inputs, _: Granted) -> &'a V {
        // SAFETY: they stay until the view is gone.
        unsafe { &*aliases.0.get() }.as_ref().expect("the task has not ended").borrow()
    }
}

impl_debug!([V: Lendable + ?Sized] DelegatedRead<V>, |_| { .. });
