//! The kinds of task body: a future, and a closure over views, which may be async.

use crate::access::{Buffers, Inputs, View, poll_views};
use crate::sys::{Error, Site, detail, error::Cause};
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

/// Why a body gave no result.
pub(crate) enum Failure {
    /// An input had failed before, is empty, or could not be readied.
    Input(Error),
    Returned(Cause),
}

pub(crate) trait Body: Send {
    type Buffers: Buffers;
    type Output: Send;

    /// # Safety
    /// Every input's turn has come. They are the same each time, and stay held until the body is
    /// dropped. The body is not polled again once it is ready or has panicked.
    unsafe fn poll(
        self: Pin<&mut Self>,
        inputs: &Inputs<Self::Buffers>,
        location: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Self::Output, Failure>>;

    /// If other threads are using its inputs, what stops them, and then lets a cancellation go on.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    fn stop_other_threads(
        &self,
    ) -> Option<alloc::boxed::Box<dyn FnOnce(crate::raw::reaper::Postponed)>> {
        None
    }

    /// Amends the error of its cancellation.
    #[inline(always)]
    fn cancelled(&self, error: Error) -> Error {
        error
    }
}

/// A future that awaits its buffers as it goes.
pub(crate) struct FreeForm<F>(pub(crate) F);

impl<F: Future<Output: Send> + Send> Body for FreeForm<F> {
    type Buffers = ();
    type Output = F::Output;

    #[inline]
    unsafe fn poll(
        self: Pin<&mut Self>,
        _: &(),
        _: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Failure>> {
        // SAFETY: the future is pinned whenever its wrapper is.
        unsafe { self.map_unchecked_mut(|body| &mut body.0) }.poll(cx).map(Ok)
    }
}

/// A closure that is called once all of its buffers are ready.
pub(crate) struct Declared<B, F>(Option<F>, PhantomData<fn(B)>);

/// The closure is never pinned.
impl<B, F> Unpin for Declared<B, F> {}

pub(crate) fn fallible<B, F, R>(body: F) -> Declared<B, F>
where
    B: Buffers,
    F: FnOnce(View<'_, B>) -> Result<R, Cause>,
{
    Declared(Some(body), PhantomData)
}

pub(crate) fn infallible<B: Buffers, R: Send>(
    body: impl FnOnce(View<'_, B>) -> R + Send,
) -> impl Body<Buffers = B, Output = R> {
    fallible::<B, _, R>(move |views| Ok(body(views)))
}

impl<B, F, R> Body for Declared<B, F>
where
    B: Buffers,
    F: FnOnce(View<'_, B>) -> Result<R, Cause> + Send,
    R: Send,
{
    type Buffers = B;
    type Output = R;

    #[inline]
    unsafe fn poll(
        mut self: Pin<&mut Self>,
        inputs: &Inputs<B>,
        location: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<R, Failure>> {
        // SAFETY: the views end this body, and the closure cannot keep them.
        let views = unsafe { poll_views::<B>(inputs, location, cx) };
        let views = ready!(views).map_err(Failure::Input)?;
        let body = self.0.take().expect(const { detail("a declared task runs once") });
        Poll::Ready(body(views).map_err(Failure::Returned))
    }
}

/// An async closure whose future is `Send`, which `AsyncFnOnce + Send` alone does not promise.
///
/// Every such closure implements this.
pub trait AsyncBody<Views, R>: FnOnce(Views) -> Self::Future {
    /// What calling the closure returns.
    type Future: Future<Output = Result<R, Cause>> + Send;
}

impl<F, Views, Fut, R> AsyncBody<Views, R> for F
where
    F: FnOnce(Views) -> Fut,
    Fut: Future<Output = Result<R, Cause>> + Send,
{
    type Future = Fut;
}

/// An async closure that is called once all of its buffers are ready, and keeps them to its end.
///
/// The future's views claim to live for `'a`. They do not, but a closure that works for every
/// lifetime cannot tell.
pub(crate) enum DeclaredAsync<'a, B, F, R>
where
    B: Buffers + 'a,
    F: AsyncBody<View<'a, B>, R>,
{
    Waiting(Option<F>),
    Started(F::Future),
}

impl<'a, B, F, R> Body for DeclaredAsync<'a, B, F, R>
where
    B: Buffers + 'a,
    F: for<'any> AsyncBody<View<'any, B>, R> + Send,
    R: Send,
{
    type Buffers = B;
    type Output = R;

    unsafe fn poll(
        self: Pin<&mut Self>,
        inputs: &Inputs<B>,
        location: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<R, Failure>> {
        // SAFETY: only the future is pinned, and it is never moved.
        let this = unsafe { self.get_unchecked_mut() };
        if let Self::Waiting(body) = this {
            // SAFETY: the inputs are ready, and are held until the future is dropped.
            let views = unsafe { poll_views::<B>(inputs, location, cx) };
            let views: View<'a, B> = ready!(views).map_err(Failure::Input)?;
            *this = Self::Started(body.take().expect("a declared task starts once")(views));
        }
        let Self::Started(future) = this else { unreachable!("it was started above") };
        // SAFETY: as above.
        unsafe { Pin::new_unchecked(future) }.poll(cx).map_err(Failure::Returned)
    }
}

/// A large body, which is only moved as a pointer.
#[cfg(feature = "alloc")]
impl<B: Body> Body for Pin<alloc::boxed::Box<B>> {
    type Buffers = B::Buffers;
    type Output = B::Output;

    unsafe fn poll(
        self: Pin<&mut Self>,
        inputs: &Inputs<B::Buffers>,
        location: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<B::Output, Failure>> {
        // SAFETY: passed on from the caller.
        unsafe { self.as_deref_mut().poll(inputs, location, cx) }
    }
}
