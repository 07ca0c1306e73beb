//! The small task that moves a value back out of its stand-in, once a parent's children are done with that.

use super::{Place, Turn};
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend};
use crate::epoch::{Claimant, Hold, ValuePtr, Writes};
use crate::raw::{Home, ReadyTasks, contain};
use crate::sys::Error;
use crate::task::{body, heap};
use core::cell::Cell;

pub(super) struct HandBack<T> {
    /// It has its turn.
    write: Hold<T, Writes>,
    /// The stand-in's last.
    last: Hold<T, Writes>,
    moves_content: bool,
    parents_failure: Option<Error>,
}

impl<T: Send + Sync> HandBack<T> {
    /// # Safety
    /// `write` has its turn. The caller is the release of an input of the parent, which declared it.
    pub(super) unsafe fn start(
        write: Hold<T, Writes>,
        last: Hold<T, Writes>,
        moves_content: bool,
        parents_failure: Option<Error>,
        ready: &mut ReadyTasks,
    ) {
        let this = Self { write, last, moves_content, parents_failure };
        if this.last.borrow().has_turn() {
            return this.end(None, ready);
        }
        // The scheduler may hold this admission back.
        ready.dispatch();
        let body = body::infallible::<Self, ()>(|()| ());
        // SAFETY: the parent declared a write of a `T`, so whatever that borrows outlives its scope.
        contain(|| unsafe { heap::start_sequel("hand back", this, body) });
    }

    fn places(&self) -> [Place; 2] {
        [&self.write, &self.last].map(|hold| hold.borrow().into_raw())
    }

    /// It is done as the task is released, so that a cancellation which comes after the children's end loses nothing.
    fn end(self, cancellation: Option<&Error>, ready: &mut ReadyTasks) {
        let mut failure = self.parents_failure.clone();
        if self.last.borrow().has_turn() {
            // SAFETY: both writes have their turn.
            unsafe {
                let [value, stand_in] = self.places().map(|(epoch, _)| ValuePtr::<T>::of(epoch));
                value.swap(&stand_in, self.moves_content);
            }
            cancellation.cloned().map(Error::seen);
        } else {
            failure = Some(
                failure
                    .or(cancellation.cloned())
                    .expect("only a cancellation comes before the turn"),
            );
        }
        // A child's failure stands, as the earlier one.
        self.write.leave_among(failure, ready);
        self.last.leave_among(None, ready);
    }
}

/// Like the body, it belongs to whoever is running or ending the task.
pub(super) struct Pending<T>(Cell<Option<HandBack<T>>>);

impl<T: Send + Sync> Input for Pending<T> {
    unsafe fn release(&self, _: bool, failure: Option<&Error>, ready: &mut ReadyTasks) {
        self.0.take().expect("a task ends once").end(failure, ready);
    }
}

impl<T: Send + Sync> Declare for HandBack<T> {
    type Inputs = ([Turn; 2], Pending<T>);

    fn into_inputs(self, _: &mut Home) -> Self::Inputs {
        let turns = self.places().map(|place| Turn(Dependency::new(place), AccessKind::Write));
        (turns, Pending(Cell::new(Some(self))))
    }
}

impl<T: Send + Sync> Lend<'_> for HandBack<T> {
    type View = ();

    fn lend(_: &Self::Inputs, _: Granted) {}
}
