//! Declaring data that must be moved before its task can use it, such as an array on a device.

use super::input::{Readiness, poll_all_ready};
use super::{Buffers, Declare, Granted, Input, Inputs, Lend, View};
use crate::raw::{Home, contain};
use crate::sys::{Error, Site};
use core::cell::UnsafeCell;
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

    /// Whether a host task that declares it starts on the default device, if its scheduler has one. From there it can
    /// [move](crate::backend::move_to_domain), without having waited for a host worker.
    const STARTS_ON_DEVICE: bool = false;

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
        location: Site,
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

/// The state and its buffers' inputs. Users cannot name this type.
pub struct Prepared<P: Prepare>(Preparation<P>);

/// Like the body, the state belongs to whoever is running or ending the task.
struct Preparation<P: Prepare> {
    inner: Inputs<P::Buffers>,
    state: UnsafeCell<Option<P::State>>,
}

impl<P: Prepare> Preparation<P> {
    /// # Safety
    /// The caller is running the task, and nothing else borrows the state.
    unsafe fn state<'a>(&self) -> &'a mut P::State {
        // SAFETY: passed on from the caller.
        unsafe { &mut *self.state.get() }.as_mut().expect("the task has not ended")
    }
}

impl<P: Prepare> super::EachInput for Prepared<P> {
    #[inline]
    fn walk<'a>(&'a self, f: &mut impl FnMut(&'a dyn Input)) {
        f(&self.0);
        self.0.inner.walk(f);
    }
}

impl<P: Prepare> Input for Preparation<P> {
    unsafe fn poll_ready(&self, location: Site, cx: &mut Context<'_>) -> Readiness {
        // SAFETY: passed on from the caller.
        unsafe {
            ready!(poll_all_ready(&self.inner, location, cx))?;
            P::poll_ready(self.state(), location, cx).map_err(Error::unseen_here)
        }
    }

    unsafe fn finish(&self) {
        // SAFETY: the views are gone, and the task is the caller's to end.
        contain(|| drop(unsafe { &mut *self.state.get() }.take()));
    }
}

#[diagnostic::do_not_recommend]
impl<P: Prepare> Declare for P {
    type Inputs = Prepared<P>;
    const SUSPENDS: bool = true;

    fn into_inputs(self, home: &mut Home) -> Prepared<P> {
        P::STARTS_ON_DEVICE.then(|| *home = Home::on_device());
        let (buffers, state) = self.split();
        let inner = buffers.into_inputs(&mut Home::default());
        Prepared(Preparation { inner, state: UnsafeCell::new(Some(state)) })
    }
}

#[diagnostic::do_not_recommend]
impl<'a, P: Prepare> Lend<'a> for P {
    type View = P::View<'a>;

    fn lend(Prepared(it): &Prepared<P>, granted: Granted) -> Self::View {
        // SAFETY: the inputs are ready, and the state stays until the views are gone.
        unsafe { P::view(it.state(), <P::Buffers as Lend<'a>>::lend(&it.inner, granted)) }
    }
}
