//! A task that has not started, and awaiting one from another.

use crate::access::{Buffers, View};
use crate::boxed_if_large;
use crate::raw::{Checkpoint, Link, context};
use crate::sys::{Domain, Error, ErrorKind, Route, Site, error::BoxError};
use crate::task::body::{self, Body, DeclaredAsync, FreeForm};
use crate::task::{JoinHandle, Unadmitted, heap};
use alloc::boxed::Box;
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
        Self::with_body((), DeclaredAsync::Waiting(Some(|()| future)))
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
        Self { nested: Nested::new(Some(heap::create(buffers, body)), None) }
    }
}

impl<T> Task<T> {
    /// Makes the task run on `route`, whichever scheduler admits it or task awaits it.
    pub fn bind(mut self, route: Route) -> Self {
        self.nested.bound = Some(route);
        self
    }

    /// Makes the task one that only schedulers which accept `domain` can run.
    pub fn in_domain(self, domain: Domain) -> Self {
        self.nested.unadmitted.iter().for_each(|it| it.header().attributes.set_domain(domain));
        self
    }

    /// Makes errors and reports say that the task was submitted at `location`, for a tool that makes it on another's behalf.
    pub fn submitted_at(mut self, location: &'static core::panic::Location<'static>) -> Self {
        self.nested.unadmitted.iter_mut().for_each(|task| task.set_location(location));
        self
    }

    #[track_caller]
    pub(crate) fn schedule(mut self, unless_bound: Link<'_>) -> JoinHandle<T> {
        let task = self.nested.unadmitted.take().expect("a task is admitted once");
        match task
            .admit(self.nested.bound.map_or(unless_bound, |route| unless_bound.towards(route)))
        {
            Ok(handle) => handle,
            Err(refusal) => panic!("{refusal}"),
        }
    }

    /// Admits a task that a tool made on behalf of the code at `location`.
    pub(crate) fn start_as_if_at(self, location: Site, link: Link<'_>) -> Nested<T> {
        Nested::new(None, Some(self.submitted_at(location).schedule(link)))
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
    /// It has one of these two, unless the task has been scheduled or refused.
    unadmitted: Option<Unadmitted<T>>,
    handle: Option<JoinHandle<T>>,
    bound: Option<Route>,
    checkpoint: Checkpoint,
}

impl<T> Nested<T> {
    fn new(unadmitted: Option<Unadmitted<T>>, handle: Option<JoinHandle<T>>) -> Self {
        Self { unadmitted, handle, bound: None, checkpoint: Checkpoint::default() }
    }

    pub(crate) fn is_unadmitted(&self) -> bool {
        self.unadmitted.is_some()
    }

    /// After this, a task that has not been admitted can only be cancelled.
    #[inline]
    pub(crate) fn handle(&mut self) -> &mut JoinHandle<T> {
        let task = &mut self.unadmitted;
        let refused = "a nested task was polled after it was refused";
        self.handle.get_or_insert_with(|| task.take().expect(refused).into_handle())
    }

    pub(crate) fn admit_once(&mut self) -> Result<(), Error> {
        let Some(task) = self.unadmitted.take() else { return Ok(()) };
        let parent = context::with_running_task(|parent, _| {
            (parent.header().attributes.domain(), parent.header().attributes.priority())
        });
        let (domain, priority) = parent.unwrap_or_default();
        let inherited =
            || context::current().filter(|_| domain.is_like(task.header().attributes.domain()));
        let Some(route) = self.bound.or_else(inherited) else {
            let (location, why) =
                (task.header().location, "it has no route of its domain to inherit; bind it");
            task.into_handle().cancel();
            return Err(Error::new(ErrorKind::Refused, location, why));
        };
        self.handle = Some(task.admit(Link::from(route).with(|it| it.priority = priority))?);
        Ok(())
    }
}

impl<T> Future for Nested<T> {
    type Output = Result<T, Error>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.is_unadmitted() {
            // A refusal is ready at once.
            core::task::ready!(self.checkpoint.poll(cx));
            self.admit_once()?;
        }
        Pin::new(self.handle()).poll(cx)
    }
}

impl<T> Drop for Nested<T> {
    fn drop(&mut self) {
        let handle = self.unadmitted.take().map(Unadmitted::into_handle).or(self.handle.take());
        handle.filter(|handle| !handle.is_finished()).inspect(JoinHandle::cancel);
    }
}

impl_debug!([T] Task<T>, |it| (it.nested.unadmitted.as_ref().map(|it| it.header().location)));
impl_debug!([T] Nested<T>, |it| (it.handle));
