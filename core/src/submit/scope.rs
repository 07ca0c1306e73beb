//! Submitting tasks that borrow from their caller's stack.

use crate::access::{Buffers, View};
use crate::boxed_if_large;
use crate::raw::{Priority, ScopeState, StopToken};
use crate::sys::{Error, error::BoxError};
use crate::task::body::{self, AsyncBody, Body, DeclaredAsync, FreeForm};
use crate::task::{JoinHandle, Scope};
use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};

impl<'scope> Scope<'scope, '_> {
    /// This scope, giving `name` to the tasks that it admits. The name outlives the scope.
    pub fn named(&self, name: &'scope str) -> Self {
        self.with(|it| it.name = Some(name))
    }

    /// This scope, giving `priority` to the tasks that it admits.
    pub fn with_priority(&self, priority: Priority) -> Self {
        self.with(|it| it.priority = priority)
    }

    /// This scope, admitting tasks under `token`, which is made outside it. It reports their
    /// cancellation as failures.
    pub fn under(&self, token: &'scope StopToken) -> Self {
        self.with(|it| it.token = Some(token))
    }

    /// Admits a declared task.
    #[track_caller]
    pub fn submit<B, F, R>(&self, buffers: B, body: F) -> ScopedJoinHandle<'scope, R>
    where
        B: Buffers + 'scope,
        F: FnOnce(View<'_, B>) -> R + Send + 'scope,
        R: Send + 'scope,
    {
        boxed_if_large!(body: F, Box::new, self.start(buffers, body::infallible(body)))
    }

    /// Admits a declared task that can return an error.
    #[track_caller]
    pub fn try_submit<B, F, R>(&self, buffers: B, body: F) -> ScopedJoinHandle<'scope, R>
    where
        B: Buffers + 'scope,
        F: FnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'scope,
        R: Send + 'scope,
    {
        boxed_if_large!(body: F, Box::new, self.start(buffers, body::fallible(body)))
    }

    /// Admits a declared task with an async body that can return an error.
    #[track_caller]
    pub fn submit_async<B, F, R>(&self, buffers: B, body: F) -> ScopedJoinHandle<'scope, R>
    where
        B: Buffers + 'scope,
        F: AsyncFnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'scope,
        F: for<'a> AsyncBody<View<'a, B>, R>,
        R: Send + 'scope,
    {
        let body = DeclaredAsync::<'scope, B, F, R>::Waiting(Some(body));
        boxed_if_large!(body: DeclaredAsync<'scope, B, F, R>, Box::pin, self.start(buffers, body))
    }

    /// Admits a free-form task.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> ScopedJoinHandle<'scope, F::Output>
    where
        F: Future<Output: Send + 'scope> + Send + 'scope,
    {
        boxed_if_large!(future: F, Box::pin, self.start((), FreeForm(future)))
    }

    #[inline]
    #[track_caller]
    fn start<B: Body + 'scope>(
        &self,
        buffers: B::Buffers,
        body: B,
    ) -> ScopedJoinHandle<'scope, B::Output> {
        ScopedJoinHandle { handle: self.admit(buffers, body), sweeper: Sweeper(self.state) }
    }
}

/// A [`JoinHandle`] that cannot leave its scope.
pub struct ScopedJoinHandle<'scope, T> {
    pub(crate) handle: JoinHandle<T>,
    pub(crate) sweeper: Sweeper<'scope>,
}

/// Goes after a handle, whose task its scope may then let go of. Users cannot name this type.
pub struct Sweeper<'scope>(&'scope ScopeState);

impl Drop for Sweeper<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.results.is_empty() {
            self.0.count_towards_sweep();
        }
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// See [`JoinHandle::cancel`]. The scope reports the cancellation among its failures.
    pub fn cancel(&self) {
        self.handle.cancel();
    }

    /// See [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }
}

impl<T> Future for ScopedJoinHandle<'_, T> {
    type Output = Result<T, Error>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.handle).poll(cx)
    }
}

impl_debug!([] Scope<'_, '_>, |it| (it.link.route()));
impl_debug!([T] ScopedJoinHandle<'_, T>, |it| [format_args!("{:?}", it.handle)]);
