//! Values that are delegated to be changed.
//!
//! The task moves each value's content and failure into a stand-in. When its body has returned, it takes one last write of
//! each stand-in. `hand_back` waits for that write, moves both back, and ends the value's.
//!
//! So the body may swap or replace a stand-in like any `&mut`. Whatever it leaves there is handed back, and what it keeps
//! is an ordinary value that shares nothing with the delegated one.

use super::hand_back::HandBack;
use super::{Identity, Lendable, Place, Turn};
use crate::access::{
    AccessKind, Declare, Dependency, EachInput, Granted, Input, Lend, plain_buffer,
};
use crate::epoch::{Hold, ValuePtr, Writes};
use crate::raw::{Home, ReadyTasks, contain, context};
use crate::sys::{Error, ErrorKind, Site, block::BlockSlice};
use alloc::{sync::Arc, vec::Vec};
use core::borrow::BorrowMut;
use core::cell::{Cell, UnsafeCell};
use core::panic::Location;
use core::task::{Context, Poll};

/// Users cannot name this type.
#[must_use = "dropping this buffer fails its values; declare it to a task"]
pub struct DelegatedWrite<V: Lendable + ?Sized> {
    writes: Vec<Hold<V::Content, Writes>>,
    stand_in: V::StandIn,
}

impl<V: Lendable + ?Sized> DelegatedWrite<V> {
    #[track_caller]
    pub(super) fn take(values: &mut V) -> Self {
        let stand_in = values.stand_in(|value| values.vacant(value));
        let mut writes = Vec::with_capacity(values.values().len());
        for value in values.values_mut() {
            let write = value.chain.write().expect("the heap has room");
            write.begin_fill();
            writes.push(write);
        }
        Self { writes, stand_in }
    }
}

impl<V: Lendable + ?Sized> Declare for DelegatedWrite<V> {
    type Inputs = LoanInputs<V>;

    fn into_inputs(mut self, home: &mut Home) -> LoanInputs<V> {
        let stand_in: &V = self.stand_in.borrow_mut();
        stand_in.values().iter().for_each(|value| home.fill(value.home));
        LoanInputs(Loan {
            enclosing: BlockSlice::collect(
                stand_in.enclosing().into_iter().map(Turn::of_enclosing),
            ),
            writes: BlockSlice::collect(self.writes.into_iter().map(WriteInput::new)),
            identity: Cell::new(stand_in.identity()),
            stand_in: UnsafeCell::new(Some(self.stand_in)),
            is_lent: Cell::new(false),
        })
    }
}

plain_buffer!([V: Lendable + ?Sized] DelegatedWrite<V>);

impl<'a, V: Lendable + ?Sized> Lend<'a> for DelegatedWrite<V> {
    type View = &'a mut V;

    fn lend(LoanInputs(loan): &LoanInputs<V>, _: Granted) -> &'a mut V {
        // SAFETY: it is lent once, and stays until the view is gone.
        let stand_in =
            unsafe { &mut *loan.stand_in.get() }.as_mut().expect("the task has not ended");
        let stand_in: &mut V = stand_in.borrow_mut();
        let moves_content = stand_in.identity().is_none();
        for (write, vacant) in loan.writes.iter().zip(stand_in.values()) {
            // SAFETY: the write has its turn, and nothing has accessed the stand-in.
            unsafe {
                ValuePtr::<V::Content>::of(write.place.0)
                    .swap(&ValuePtr::of(vacant.chain.as_read().into_raw().0), moves_content)
            };
        }
        loan.is_lent.set(true);
        stand_in
    }
}

impl_debug!([V: Lendable + ?Sized] DelegatedWrite<V>, |_| { .. });

/// Users cannot name this type.
pub struct LoanInputs<V: Lendable + ?Sized>(Loan<V>);

/// Like the body, its cells belong to whoever is running or ending the task.
struct Loan<V: Lendable + ?Sized> {
    enclosing: BlockSlice<Turn>,
    writes: BlockSlice<WriteInput<V::Content>>,
    stand_in: UnsafeCell<Option<V::StandIn>>,
    identity: Cell<Option<Identity>>,
    is_lent: Cell<bool>,
}

impl<V: Lendable + ?Sized> EachInput for LoanInputs<V> {
    fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input)) {
        f(&self.0);
        self.0.enclosing.walk(f);
        self.0.writes.walk(f);
    }
}

impl<V: Lendable + ?Sized> Input for Loan<V> {
    /// The children may fill a sized value, and their stand-in has no size.
    unsafe fn poll_ready(&self, _: Site, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        // SAFETY: passed on from the caller.
        let has_room = |write: &WriteInput<_>| unsafe { write.place.0.poll_room(Some(cx.waker())) };
        if self.writes.iter().all(has_room) { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    unsafe fn finish(&self) {
        // SAFETY: the view is gone, and the task is the caller's to end.
        let mut stand_in = unsafe { &mut *self.stand_in.get() }.take().expect("a task ends once");
        let (left, identity): (&mut V, _) = (stand_in.borrow_mut(), self.identity.take());
        let address = |identity: Option<&Identity>| identity.map(|it| Arc::as_ptr(it).addr());
        if address(left.identity().as_ref()) != address(identity.as_ref()) {
            let why = "it replaced a partition that was delegated to it, and parts cannot move";
            let location = context::task_location().unwrap_or(Location::caller());
            let error = Error::new(ErrorKind::Refused, location, why).unseen_here();
            context::with_running_task(|task, _| {
                // SAFETY: the innermost task is the one that is ending.
                unsafe { task.header().extension.scope() }.map(|it| it.record(&error))
            });
            self.writes.iter().for_each(|write| write.sequel.set(Sequel::Fail(error.clone())));
        } else if self.is_lent.get() {
            for (write, value) in self.writes.iter().zip(left.values_mut()) {
                let last = value.chain.write().expect("the heap has room");
                write.sequel.set(Sequel::HandBack { last, moves_content: identity.is_none() });
            }
        }
        contain(|| drop(stand_in));
    }
}

/// A write that asks nothing of its value. Users cannot name this type.
pub struct WriteInput<T> {
    dependency: Dependency,
    place: Place,
    sequel: Cell<Sequel<T>>,
}

/// What becomes of a write when its task ends.
enum Sequel<T> {
    End,
    Fail(Error),
    /// With the last write of its stand-in.
    HandBack {
        last: Hold<T, Writes>,
        moves_content: bool,
    },
}

impl<T> WriteInput<T> {
    fn new(write: Hold<T, Writes>) -> Self {
        let place = write.into_raw();
        Self { dependency: Dependency::new(place), place, sequel: Cell::new(Sequel::End) }
    }
}

impl<T: Send + Sync> Input for WriteInput<T> {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.dependency, AccessKind::Write))
    }

    unsafe fn release(&self, _: bool, failure: Option<&Error>, ready: &mut ReadyTasks) {
        // SAFETY: this is our hold, and it is released once.
        let write = unsafe { Hold::<T, Writes>::from_raw(self.place) };
        match self.sequel.replace(Sequel::End) {
            Sequel::End => write.leave_among(failure.cloned(), ready),
            Sequel::Fail(error) => write.leave_among(Some(error), ready),
            Sequel::HandBack { last, moves_content } => {
                // SAFETY: the write has its turn, since it was lent, and the caller is its task's release.
                unsafe { HandBack::start(write, last, moves_content, failure.cloned(), ready) }
            }
        }
    }
}
