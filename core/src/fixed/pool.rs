//! Room for tasks in a static.

use super::Full;
use crate::access::{Buffers, View};
use crate::raw::parking;
use crate::sys::Route;
use crate::sys::sync::{array_of, const_fn};
use crate::task::body::{self, FreeForm};
use crate::task::{Place, Vacancy};
use core::fmt;
use core::future::poll_fn;

/// Room in a static for `COUNT` tasks of up to `BYTES` bytes each, besides their headers.
///
/// A free-form task needs the size of its future: see [`room_for`]. A declared task needs three
/// words for each buffer, and its closure with a tag. One that is too large is an error at build
/// time, which gives the bytes that it needs. With `std`, whose values are larger, it has three times that room. A place is free again once its task has ended.
///
/// These tasks have no handle, and their output is dropped: results travel through values. Their
/// backend is only asked to queue them, so on a `DebugScheduler` they need `run_all` or `block_on`.
/// One that migrates to a `DebugScheduler` keeps its place for as long as that lists it.
pub struct TaskPool<const BYTES: usize, const COUNT: usize>([Place<BYTES>; COUNT]);

impl<const BYTES: usize, const COUNT: usize> TaskPool<BYTES, COUNT> {
    const_fn! {
        /// A pool with no task in it.
        #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
        pub fn new() -> Self {
            Self(array_of!(Place::new()))
        }
    }

    /// Takes a place for a task. Take it before the task's writes, and a full pool loses nothing.
    ///
    /// # Errors
    /// If the pool is full.
    pub fn try_reserve(&'static self) -> Result<Reserved<BYTES>, Full> {
        self.0.iter().find_map(Place::occupy).map(Reserved).ok_or(Full(()))
    }

    /// Waits for a place.
    pub fn reserve(&'static self) -> impl Future<Output = Reserved<BYTES>> {
        poll_fn(|cx| parking::poll(cx.waker(), || self.try_reserve().ok()))
    }

    /// Starts a free-form task on `route`. For a large future, see [`Reserved::spawn_with`].
    ///
    /// # Errors
    /// Gives `future` back if the pool is full.
    #[track_caller]
    #[inline(always)]
    pub fn spawn<F>(&'static self, route: Route, future: F) -> Result<(), Full<F>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let Ok(place) = self.try_reserve() else { return Err(Full(future)) };
        place.spawn_with(route, || future);
        Ok(())
    }

    /// Starts a declared task on `route`, which is queued once all of `buffers` are ready.
    ///
    /// # Errors
    /// Gives `buffers` and `body` back if the pool is full.
    ///
    /// # Panics
    /// If `buffers` names one value twice, other than as reads of the same epoch.
    #[track_caller]
    pub fn submit<B, F>(
        &'static self,
        route: Route,
        buffers: B,
        body: F,
    ) -> Result<(), Full<(B, F)>>
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) + Send + 'static,
    {
        let Ok(place) = self.try_reserve() else { return Err(Full((buffers, body))) };
        place.submit(route, buffers, body);
        Ok(())
    }
}

/// A place in a [`TaskPool`], in which starting a task cannot fail. Dropping it gives the place back.
#[must_use = "it only holds the place until a task is started in it"]
pub struct Reserved<const BYTES: usize>(pub(super) Vacancy<BYTES>);

impl<const BYTES: usize> Reserved<BYTES> {
    /// Starts a free-form task on `route`. An optimised build makes its future in the place, and not on the stack.
    #[track_caller]
    #[inline(always)]
    pub fn spawn_with<F>(self, route: Route, make: impl FnOnce() -> F)
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.0.start(
            (route, false),
            (),
            #[inline(always)]
            || FreeForm(make()),
        );
    }

    /// Like [`TaskPool::submit`].
    #[track_caller]
    pub fn submit<B, F>(self, route: Route, buffers: B, body: F)
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) + Send + 'static,
    {
        self.0.start((route, false), buffers, || body::infallible(body));
    }
}

impl_debug!([const BYTES: usize] Reserved<BYTES>, |_| { .. });

impl<const BYTES: usize, const COUNT: usize> fmt::Debug for TaskPool<BYTES, COUNT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskPool<{BYTES}, {COUNT}>")
    }
}

/// The `BYTES` that a [`TaskPool`] needs for the future of an `async fn`.
///
/// ```
/// # use epochal_core::fixed::{TaskPool, room_for};
/// async fn blink(pin: u8) {}
///
/// static BLINKERS: TaskPool<{ room_for(&blink) }, 3> = TaskPool::new();
/// ```
pub const fn room_for<Arguments, F: AsyncFunction<Arguments>>(_: &F) -> usize {
    size_of::<F::Future>()
}

/// An `async fn` of up to six arguments. Users cannot name this trait.
pub trait AsyncFunction<Arguments> {
    /// What calling it returns.
    type Future;
}

macro_rules! async_functions {
    ($($first:ident $($rest:ident)*)?) => {
        impl<F, Fut: Future, $($first, $($rest),*)?> AsyncFunction<($($first, $($rest,)*)?)> for F
        where
            F: FnOnce($($first, $($rest),*)?) -> Fut,
        {
            type Future = Fut;
        }
        $(async_functions!($($rest)*);)?
    };
}
async_functions!(A B C D E G);
