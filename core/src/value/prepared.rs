//! Declaring data that must be moved before its task can use it, such as an array on a device.

use super::declared::{Declare, Inputs, Lend};
use super::input::Input;
use super::{Buffers, View};
use crate::Error;
use core::cell::UnsafeCell;
use core::panic::Location;
use core::task::{Context, Poll, ready};

/// Makes a type something that tasks can declare. Its buffers fix its place in the order of access.
/// Once their turn has come, its state readies the data, and then makes the task's view.
///
/// The state is dropped after the task's body and before the buffers are released, however the task
/// ends. If the task never had its turn, no other method has been called.
pub trait Prepare: Send + 'static {
    /// What orders the access.
    type Buffers: Buffers + 'static;
    /// What the task keeps beside the buffers.
    type State: Send;
    /// What the task's closure gets.
    type View<'a>;

    /// Called once, as the task is made. If it panics, the buffers declared before it are never released.
    fn split(self) -> (Self::Buffers, Self::State);

    /// Readies the data for the task submitted at `location`, which an error fails. It may be
    /// polled again after it has returned `Ok`.
    ///
    /// # Safety
    /// The turn has come of the buffers that were split off `state`, and they are held until it is
    /// dropped.
    unsafe fn poll_ready(
        state: &mut Self::State,
        location: &'static Location<'static>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>>;

    /// Makes the view.
    ///
    /// # Safety
    /// As for `poll_ready`, whose last poll returned `Ok`. It is called once.
    unsafe fn view<'a>(
        state: &'a mut Self::State,
        inner: View<'a, Self::Buffers>,
    ) -> Self::View<'a>;
}

/// Like the body, the state belongs to whoever is running or ending the task.
pub struct Prepared<P: Prepare> {
    inner: Inputs<P::Buffers>,
    state: UnsafeCell<Option<P::State>>,
}

impl<P: Prepare> Prepared<P> {
    /// # Safety
    /// The caller is running the task, and nothing else borrows the state.
    unsafe fn state<'a>(&self) -> &'a mut P::State {
        // SAFETY: passed on from the caller.
        unsafe { &mut *self.state.get() }.as_mut().expect("the task has not ended")
    }
}

#[diagnostic::do_not_recommend]
impl<P: Prepare> Declare for P {
    type Inputs = Prepared<P>;
    const SUSPENDS: bool = true;

    fn home(&self) -> Option<usize> {
        None
    }

    fn into_inputs(self) -> Prepared<P> {
        let (buffers, state) = self.split();
        Prepared { inner: buffers.into_inputs(), state: UnsafeCell::new(Some(state)) }
    }

    #[inline]
    fn each<'a>(inputs: &'a Prepared<P>, f: &mut impl FnMut(Input<'a>)) {
        P::Buffers::each(&inputs.inner, f);
    }

    unsafe fn check(inputs: &Prepared<P>, at: &'static Location<'static>) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { P::Buffers::check(&inputs.inner, at) }
    }

    unsafe fn poll_ready(
        inputs: &Prepared<P>,
        location: &'static Location<'static>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        // SAFETY: passed on from the caller.
        unsafe {
            ready!(P::Buffers::poll_ready(&inputs.inner, location, cx))?;
            P::poll_ready(inputs.state(), location, cx)
                .map_err(|error| error.unseen(crate::scheduler::context::current()))
        }
    }

    unsafe fn finish(inputs: &Prepared<P>) {
        // SAFETY: the views are gone, and the task is the caller's to end.
        unsafe {
            crate::unwind::contain(|| drop((*inputs.state.get()).take()));
            P::Buffers::finish(&inputs.inner);
        }
    }
}

#[diagnostic::do_not_recommend]
impl<'a, P: Prepare> Lend<'a> for P {
    type View = P::View<'a>;

    unsafe fn lend(inputs: &Prepared<P>) -> Self::View {
        // SAFETY: the inputs are ready, and the state stays until the views are gone.
        unsafe { P::view(inputs.state(), <P::Buffers as Lend<'a>>::lend(&inputs.inner)) }
    }
}
