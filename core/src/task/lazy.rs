//! A task that has not started, and awaiting one from another.

use super::body::{self, Body, FallibleFuture, FreeForm, Site};
use super::{JoinHandle, heap};
use crate::scheduler::{Checkpoint, Domain, Link, Route, context};
use crate::value::{Buffers, Declare, View};
use crate::{BoxError, Error, boxed_if_large};
use alloc::boxed::Box;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

/// A task that has not started.
///
/// Admit it with [`Scheduler::schedule`](crate::Scheduler::schedule), or await it from another
/// task, which nests it, at its own priority, and gets its result or failure. Dropped, it is freed unrun, and the values
/// that it was to write fail.
#[must_use = "a task does nothing until it is scheduled or awaited"]
pub struct Task<T> {
    /// Cancels the task if it is dropped.
    nested: Nested<T>,
}

impl<T: Send + 'static> Task<T> {
    /// A free-form task, as [`Scheduler::spawn`](crate::Scheduler::spawn) would make.
    #[track_caller]
    pub fn new<F: Future<Output = T> + Send + 'static>(future: F) -> Self {
        boxed_if_large!(future: F, Box::pin, Self::with_body((), FreeForm(future)))
    }

    /// Like [`new`](Self::new), but an error that `future` returns fails the task.
    pub(crate) fn fallible(
        future: impl Future<Output = Result<T, BoxError>> + Send + 'static,
    ) -> Self {
        Self::with_body((), FallibleFuture(future))
    }

    /// A declared task, as [`Scheduler::submit`](crate::Scheduler::submit) would make.
    ///
    /// # Panics
    /// If `buffers` names one value twice, other than as reads of the same epoch.
    #[track_caller]
    pub fn declared<B, F>(buffers: B, body: F) -> Self
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) -> T + Send + 'static,
    {
        boxed_if_large!(body: F, Box::new, Self::with_body(buffers, body::infallible(body)))
    }

    /// Like [`declared`](Self::declared), but an error that `body` returns fails the task.
    #[track_caller]
    pub fn try_declared<B, F>(buffers: B, body: F) -> Self
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) -> Result<T, BoxError> + Send + 'static,
    {
        boxed_if_large!(body: F, Box::new, Self::with_body(buffers, body::fallible(body)))
    }

    #[inline(always)]
    #[track_caller]
    fn with_body<B: Body<Output = T> + 'static>(buffers: B::Buffers, body: B) -> Self {
        let home = buffers.home();
        // SAFETY: everything is `'static`.
        Self::from_handle(unsafe { heap::create(buffers, body, None) }, home)
    }
}

impl<T> Task<T> {
    fn from_handle(handle: JoinHandle<T>, home: Option<usize>) -> Self {
        let (handle, checkpoint) = (Some(handle), Checkpoint::default());
        Self { nested: Nested { handle, bound: None, home, admitted: false, checkpoint } }
    }

    /// Makes the task run on `route`, whichever scheduler admits it or task awaits it.
    pub fn bind(mut self, route: Route) -> Self {
        self.nested.bound = Some(route);
        self
    }

    /// Makes the task one that only schedulers which accept `domain` can run.
    pub fn in_domain(mut self, domain: Domain) -> Self {
        self.nested.handle().task.header().domain.set(domain);
        self
    }

    #[track_caller]
    pub(crate) fn schedule(mut self, unless_bound: Link<'_>) -> JoinHandle<T> {
        let handle = self.nested.handle.take().expect("a task is admitted once");
        let link = self.nested.bound.map_or(unless_bound, |route| unless_bound.towards(route));
        let link = link.detour(self.nested.home).unwrap_or(link);
        // SAFETY: a `Task` is the only reference to a task that has not been admitted.
        match unsafe { handle.task.admit_erased(link, &|_| ()) } {
            Ok(()) => handle,
            Err(refusal) => handle.refuse(refusal),
        }
    }

    /// Admits a task that a tool made on behalf of the code at `location`.
    pub(crate) fn start_as_if_at(mut self, location: Site, link: Link<'_>) -> Nested<T> {
        // SAFETY: a `Task` is the only reference to a task that has not been admitted.
        unsafe { (*self.nested.handle().task.0.0.as_ptr()).location = location };
        let mut nested = Self::from_handle(self.schedule(link), None).nested;
        nested.admitted = true;
        nested
    }
}

impl<T> IntoFuture for Task<T> {
    type Output = Result<T, Error>;
    type IntoFuture = Nested<T>;

    fn into_future(self) -> Nested<T> {
        self.nested
    }
}

/// A [`Task`] that is being awaited. Dropping this cancels it.
#[must_use = "a task does nothing until it is scheduled or awaited"]
pub struct Nested<T> {
    /// `None` once the task has been scheduled or refused.
    handle: Option<JoinHandle<T>>,
    bound: Option<Route>,
    home: Option<usize>,
    admitted: bool,
    checkpoint: Checkpoint,
}

impl<T> Nested<T> {
    #[inline]
    pub(crate) fn handle(&mut self) -> &mut JoinHandle<T> {
        self.handle.as_mut().expect("a nested task was polled after it was refused")
    }

    #[inline]
    pub(crate) fn admit_once(&mut self) -> Result<(), Error> {
        if self.admitted { Ok(()) } else { self.admit() }
    }

    fn admit(&mut self) -> Result<(), Error> {
        let handle = self.handle.take().expect("a nested task was polled after it was refused");
        let inherited = || {
            let parent = context::task_domain().unwrap_or(Domain::Host);
            context::current().filter(|_| parent.is_like(handle.task.header().domain.get()))
        };
        let link = |route| Link::from(route).giving(context::task_priority(), None);
        let link = self.bound.or_else(inherited).map(link);
        let outcome = match link.map(|link| link.detour(self.home).unwrap_or(link)) {
            // SAFETY: it has not been admitted, and we are its only reference. If this unwinds,
            // the handle is gone and we cannot come here again.
            Some(link) => unsafe { handle.task.admit_erased(link, &|_| ()) },
            None => Err(handle.task.refusal("it has no route of its domain to inherit; bind it")),
        };
        self.admitted = outcome.is_ok();
        if self.admitted {
            self.handle = Some(handle)
        } else {
            handle.cancel()
        }
        outcome
    }
}

impl<T> Future for Nested<T> {
    type Output = Result<T, Error>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.admitted {
            // A refusal is ready at once.
            core::task::ready!(self.checkpoint.poll(cx));
            self.admit()?;
        }
        Pin::new(self.handle()).poll(cx)
    }
}

impl<T> Drop for Nested<T> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take().filter(|handle| !handle.is_finished()) {
            handle.cancel();
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.nested.handle).finish()
    }
}

impl<T> fmt::Debug for Nested<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Nested").field(&self.handle).finish()
    }
}
