//! The body that is an async closure over views.

use super::body::{Body, Failure, Site};
use crate::BoxError;
use crate::value::{Buffers, Inputs, View};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

/// An async closure whose future is `Send`, which `AsyncFnOnce + Send` alone does not promise.
///
/// Every such closure implements this.
pub trait AsyncBody<Views, R>: FnOnce(Views) -> Self::Future {
    /// What calling the closure returns.
    type Future: Future<Output = Result<R, BoxError>> + Send;
}

impl<F, Views, Fut, R> AsyncBody<Views, R> for F
where
    F: FnOnce(Views) -> Fut,
    Fut: Future<Output = Result<R, BoxError>> + Send,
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
            let views = unsafe { crate::value::poll_views::<B>(inputs, location, cx) };
            let views: View<'a, B> = ready!(views).map_err(Failure::Input)?;
            *this = Self::Started(body.take().expect("a declared task starts once")(views));
        }
        let Self::Started(future) = this else { unreachable!("it was started above") };
        // SAFETY: as above.
        unsafe { Pin::new_unchecked(future) }.poll(cx).map_err(Failure::Returned)
    }
}
