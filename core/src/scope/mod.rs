//! Tasks that borrow from their caller's stack.

mod members;

pub(crate) use members::{Member, Members};

use crate::scheduler::Link;
use crate::scheduler::wait::Terms;
use crate::task::async_body::{AsyncBody, DeclaredAsync};
use crate::task::body::{self, Body, FreeForm};
use crate::task::{JoinHandle, heap};
use crate::value::{Buffers, View};
use crate::{BoxError, Error, ErrorKind, Priority, StopToken, boxed_if_large, unwind};
use alloc::boxed::Box;
use core::fmt;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

/// Starts tasks that may borrow whatever outlives the call of
/// [`Scheduler::scope`](crate::Scheduler::scope). Its tasks can use it to start more.
///
/// Each method is like the [`Scheduler`](crate::Scheduler) method of the same name.
pub struct Scope<'scope, 'env: 'scope> {
    link: Link<'scope>,
    members: &'scope Members,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

#[track_caller]
pub(crate) fn run<'env, F, R>(link: Link<'env>, f: F) -> Result<R, Error>
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
{
    let members = Members::new();
    let scope = Scope { link, members: &members, invariant: PhantomData };
    let output = unwind::catch(|| f(&scope));
    let terms = Terms::user(None);
    let waited = unwind::abort_on_panic("the end of a scope", || members.end(link.route(), terms));
    let failures = scope.members.take_failures();
    match (output, waited) {
        (Err(panic), _) => panic.resume(),
        (_, Err(error)) if error.kind() == ErrorKind::Deadlock => panic!("{error}"),
        (Ok(output), waited) => {
            let all: alloc::vec::Vec<_> = waited.err().into_iter().chain(failures).collect();
            Error::all_of(&all)
                .map_or(Ok(output), |error| Err(crate::scheduler::context::deliver(error)))
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// This scope, giving `name` to the tasks that it admits. The name outlives the scope.
    pub fn named(&self, name: &'scope str) -> Self {
        Self { link: self.link.naming(name), ..*self }
    }

    /// This scope, giving `priority` to the tasks that it admits.
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { link: self.link.giving(priority, self.link.token), ..*self }
    }

    /// This scope, admitting tasks under `token`, which is made outside it. It reports their
    /// cancellation as failures.
    pub fn under(&self, token: &'scope StopToken) -> Self {
        Self { link: self.link.giving(self.link.priority, Some(token)), ..*self }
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
        // SAFETY: `Members::end` destroys the body and the result before `'scope` ends.
        let handle = unsafe { heap::start(self.link, buffers, body, Some(self.members)) };
        ScopedJoinHandle { handle, scope: PhantomData }
    }
}

/// A [`JoinHandle`] that cannot leave its scope.
pub struct ScopedJoinHandle<'scope, T> {
    pub(crate) handle: JoinHandle<T>,
    scope: PhantomData<&'scope ()>,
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

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.link.route()).finish()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}
