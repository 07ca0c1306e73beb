//! The `Scheduler` trait: what a program does with any scheduler.

use super::Task;
use crate::access::{Buffers, View};
use crate::raw::wait::{self, WaitOptions};
use crate::raw::{Backend, Checkpoint, InFlight, Link, Port, Priority, StopToken, batch, context};
use crate::sys::{Error, ErrorKind, Route, error::BoxError};
use crate::task::body::{self, AsyncBody, DeclaredAsync, FreeForm};
use crate::task::{JoinHandle, Scope, heap::start, scope};
use crate::{boxed_if_large, fork};
use alloc::{boxed::Box, sync::Arc};
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

/// Runs tasks. Epochs decide when a task may run; a scheduler decides when and where it does.
///
/// Every method that admits a task returns its [`JoinHandle`], which can simply be dropped. They
/// panic if the scheduler cannot run tasks of that domain.
pub trait Scheduler {
    /// The way to the backend. A type that wraps a scheduler or a
    /// [`Port`](crate::backend::Port) forwards this, and gets every other method. Override none of
    /// those: a route or a pointer to the scheduler would not call yours.
    fn link(&self) -> Link<'_>;

    /// The route that leads here.
    fn route(&self) -> Route {
        self.link().route()
    }

    /// This scheduler, giving `name` to the tasks that it admits, for reports and traces. It is copied
    /// only while those are on. Other tasks go by the place where they were submitted.
    #[inline]
    fn named<'a>(&'a self, name: &'a str) -> Link<'a> {
        self.link().with(|it| it.name = Some(name))
    }

    /// This scheduler, giving `priority` to the tasks that it admits. Tasks that those spawn do not
    /// inherit it.
    #[inline]
    fn with_priority(&self, priority: Priority) -> Link<'_> {
        self.link().with(|it| it.priority = priority)
    }

    /// This scheduler, admitting tasks under `token`: stopping it cancels them, and fails the values
    /// that they were to write.
    ///
    /// With `std`, the tasks that they admit inherit the token, on any scheduler, unless they are
    /// given another. So do those admitted inside its `block_on` and `execute_batch`.
    #[inline]
    fn under<'a>(&'a self, token: &'a StopToken) -> Link<'a> {
        self.link().with(|it| it.token = Some(token))
    }

    /// This scheduler, pinning the tasks that it admits to that slot. Its route is their current
    /// scheduler, so what they spawn through it stays there too. A debug scheduler runs every slot's tasks on its one thread.
    ///
    /// # Errors
    /// [`Refused`](ErrorKind::Refused) if the scheduler has no such slot.
    #[track_caller]
    fn slot(&self, index: usize) -> Result<Link<'_>, Error> {
        let (link, location) = (self.link(), core::panic::Location::caller());
        let route = link.with_backend(|backend| backend?.route_to_slot(index));
        route.map(|route| link.towards(route)).ok_or_else(|| {
            let why = alloc::format!("its scheduler has no slot {index} for host tasks");
            Error::new(ErrorKind::Refused, location, why)
        })
    }

    /// Admits a declared task, which is queued once all of `buffers` are ready. `body` gets `&T`
    /// for each read and `&mut T` for each write, and they are released when it returns.
    ///
    /// If it panics, the values that it writes fail. If a value that it needs has failed, it is
    /// skipped and passes that failure on.
    ///
    /// What `body` returns is only the handle's result: an `Err` fails nothing, and a future is never
    /// polled. For those, use [`try_submit`](Self::try_submit) and [`submit_async`](Self::submit_async).
    /// An async closure here can also give the error "one type is more general than the other".
    ///
    /// # Panics
    /// If `buffers` names one value twice, other than as reads of the same epoch.
    #[inline]
    #[track_caller]
    fn submit<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) -> R + Send + 'static,
        R: Send + 'static,
    {
        boxed_if_large!(body: F, Box::new, start(self.link(), buffers, body::infallible(body)))
    }

    /// Like [`submit`](Self::submit), but an error that `body` returns fails the task.
    #[inline]
    #[track_caller]
    fn try_submit<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: Buffers + 'static,
        F: FnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'static,
        R: Send + 'static,
    {
        boxed_if_large!(body: F, Box::new, start(self.link(), buffers, body::fallible(body)))
    }

    /// Like [`try_submit`](Self::try_submit), for an `async |views| { .. }` closure. The buffers
    /// are held until its future ends.
    ///
    /// It must end with a `Result`, such as `Ok(())`. The form `|views| async move { .. }` cannot borrow the
    /// views, and gives "type annotations needed" or "lifetime may not live long enough".
    #[track_caller]
    fn submit_async<B, F, R>(&self, buffers: B, body: F) -> JoinHandle<R>
    where
        B: Buffers + 'static,
        F: AsyncFnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'static,
        F: for<'a> AsyncBody<View<'a, B>, R>,
        R: Send + 'static,
    {
        let body = DeclaredAsync::<'static, B, F, R>::Waiting(Some(body));
        boxed_if_large!(body: DeclaredAsync<'static, B, F, R>, Box::pin, start(self.link(), buffers, body))
    }

    /// Admits a free-form task: any future, which awaits buffers as it goes.
    ///
    /// Its output is only a result, even if that is an `Err`. For an error that must not go
    /// unnoticed, use `submit_async((), async |()| { .. })`.
    #[inline]
    #[track_caller]
    fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        boxed_if_large!(future: F, Box::pin, start(self.link(), (), FreeForm(future)))
    }

    /// Waits until the scheduler's window has room, so that the next submission is not held back. An async producer awaits
    /// it before each, and is then suspended where it would have blocked its thread. Without a window it only yields now and then.
    ///
    /// ```
    /// # use epochal_core::{Async, Route, Scheduler};
    /// async fn produce(s: Route, total: &mut Async<u64>) {
    ///     for term in 0..1_000_000 {
    ///         s.await_room().await;
    ///         s.submit(total.write(), move |total| *total += term);
    ///     }
    /// }
    /// ```
    fn await_room(&self) -> impl Future<Output = ()> + Send + Unpin {
        let (link, mut checkpoint) = (self.link(), Checkpoint::default());
        poll_fn(move |cx| {
            match link.with_backend(|it| it.is_none_or(|it| it.has_room(cx.waker()))) {
                true => checkpoint.poll(cx),
                false => Poll::Pending,
            }
        })
    }

    /// Admits a task that has not started: here, or on the route that it is bound to.
    #[track_caller]
    fn schedule<T>(&self, task: Task<T>) -> JoinHandle<T> {
        task.schedule(self.link())
    }

    /// Calls `record` once, and runs the tasks that it submits `times` over, at a few nanoseconds a task.
    ///
    /// The values end as they would after that many rounds of the same `submit`s, and rounds overlap as they would.
    /// Only the tasks repeat: a swap or an `Async::new` in `record` happens once, so record a double buffer as two
    /// steps. A body learns its round by declaring [`Round`](crate::Round), and
    /// [`until`](crate::Recorder::until) ends the run early.
    ///
    /// It returns at once, and takes its place in each value's order like one task. Its result is the number of rounds
    /// that ran. A failure or a cancellation ends it, and fails every value that it writes.
    ///
    /// It fails with [`Refused`](ErrorKind::Refused) if `record` accesses one of the graph's values in any other way,
    /// or blocks while it keeps such a buffer. A body must not wait for another task of its graph.
    ///
    /// ```
    /// # use epochal_core::{Async, Error, Scheduler};
    /// fn root(s: &impl Scheduler, of: f64) -> Result<f64, Error> {
    ///     let mut x = Async::new(1.0);
    ///     s.repeat(100, |g| {
    ///         g.submit(x.write(), move |x| *x = 0.5 * (*x + of / *x));
    ///         g.until(x.read(), move |x| (x * x - of).abs() < 1e-12);
    ///     });
    ///     x.take_wait()
    /// }
    /// ```
    #[cfg(feature = "std")]
    #[track_caller]
    fn repeat(&self, times: usize, record: impl FnOnce(&super::Recorder<'_>)) -> JoinHandle<usize> {
        super::repeat::repeat(self.link(), times, record)
    }

    /// Lets `f` start tasks that borrow from the caller's stack, and blocks until their bodies,
    /// captures and unclaimed results are destroyed.
    ///
    /// # Errors
    /// If any of its tasks failed; [`Error::failures`] lists each distinct failure.
    ///
    /// # Panics
    /// If `f` panics, once the tasks have ended. If the wait is a deadlock, once the tasks have
    /// been cancelled; if they cannot be, the process aborts.
    #[track_caller]
    fn scope<'env, F, R>(&'env self, f: F) -> Result<R, Error>
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    {
        scope::run(self.link(), f)
    }

    /// Calls `f` once for each index below `count`, in parallel if the scheduler can, and blocks
    /// until all calls have returned. `f` may borrow.
    ///
    /// # Panics
    /// If an item panics, once the running ones have ended. Those not yet started may be skipped.
    fn execute_batch(&self, count: usize, f: impl Fn(usize) + Sync) {
        let link = self.link();
        let run = || link.with_backend(|backend| batch::run_on(backend, link.route(), count, f));
        context::under(link.attributes.token, run);
    }

    /// Runs `a` and `b`, in parallel if a worker is idle, and returns both results. They may borrow.
    ///
    /// Inside them this is the current scheduler, and a further join costs a few nanoseconds. They occupy slots as batch
    /// items do. A caller that waits for `b` runs only what `b` has forked, so it can hold a lock meanwhile.
    ///
    /// # Panics
    /// If either panics, once the other has ended. If `a` panics, `b` may be skipped.
    #[inline]
    fn join<A, B>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B)
    where
        A: Send,
        B: Send,
    {
        fork::join(self.link(), a, b)
    }

    /// Calls `body` for each of `items`, and returns when all calls have. It splits them as workers become idle, and
    /// nests as [`join`](Self::join) does.
    ///
    /// ```
    /// # use epochal_core::{Scheduler, chunks};
    /// fn scale_and_add(s: &impl Scheduler, a: f64, x: &[f64], y: &mut [f64]) {
    ///     s.parallel_for(&mut *y, |(i, y)| *y += a * x[i]);
    ///     s.parallel_for(chunks(y, 64), |(_, row)| row.reverse());
    /// }
    /// ```
    ///
    /// # Panics
    /// If a call panics, once the running ones have ended. The others may be skipped.
    #[cfg(feature = "std")]
    fn parallel_for<I: fork::Items>(&self, items: I, body: impl Fn(I::Item) + Sync) {
        fork::reduce(self.link(), items, body, |(), ()| ());
    }

    /// Like [`parallel_for`](Self::parallel_for), and combines what `map` returns. It is `None` if there are no items.
    ///
    /// `reduce` gets neighbours, the earlier first. How they are grouped depends on the workers' timing, so it must be
    /// associative.
    #[cfg(feature = "std")]
    fn parallel_reduce<I: fork::Items, T: Send>(
        &self,
        items: I,
        map: impl Fn(I::Item) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> Option<T> {
        fork::reduce(self.link(), items, map, reduce)
    }

    /// Like [`parallel_reduce`](Self::parallel_reduce), but the grouping depends only on the number of items. So a
    /// floating-point sum has the same bits on every scheduler.
    #[cfg(feature = "std")]
    fn parallel_reduce_in_order<I: fork::Items, T: Send>(
        &self,
        items: I,
        map: impl Fn(I::Item) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> Option<T> {
        fork::reduce_in_order(self.link(), items, map, reduce)
    }

    /// Polls `future` on this thread until it is ready, with this as the current scheduler. It
    /// waits for nothing else, and may be called from a task.
    ///
    /// # Panics
    /// If the scheduler allows no more blocked waits, or finds that this one can never end.
    #[track_caller]
    fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let (link, options, mut output) = (self.link(), WaitOptions::user(None), None);
        let future = future.into_future();
        let waited = boxed_if_large!(future: F::IntoFuture, Box::pin, block_on(link, options, future, &mut output));
        if let Err(error) = waited {
            panic!("{error}");
        }
        output.expect("the wait ended with the future")
    }

    /// Like [`block_on`](Self::block_on), but drops `future` after `timeout`. Pass `&mut future`
    /// to keep it.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) or [`WaitLimit`](crate::ErrorKind::WaitLimit).
    #[cfg(feature = "std")]
    #[track_caller]
    fn block_on_timeout<F: IntoFuture>(
        &self,
        timeout: core::time::Duration,
        future: F,
    ) -> Result<F::Output, Error> {
        let (link, options, mut output) = (self.link(), WaitOptions::user(Some(timeout)), None);
        let future = future.into_future();
        boxed_if_large!(future: F::IntoFuture, Box::pin, block_on(link, options, future, &mut output))?;
        Ok(output.expect("the wait ended with the future"))
    }

    /// Blocks until this scheduler has nothing queued or running. It does not wait for batches, or
    /// for tasks that are suspended on something outside.
    ///
    /// # Panics
    /// If it is called from one of this scheduler's own tasks or batch items.
    #[track_caller]
    fn run_all(&self) {
        assert!(
            !context::is_inside(self.route()),
            "run_all() was called from one of its scheduler's own tasks or batch items, so it \
             would wait for itself; wait for a value or a handle instead"
        );
        self.link()
            .with_backend(|backend| backend.map(|backend| backend.run_all(InFlight(self.route()))));
    }
}

/// The output may be large, so it is not returned through each call.
fn block_on<F: Future>(
    link: Link<'_>,
    options: WaitOptions,
    future: F,
    output: &mut Option<F::Output>,
) -> Result<(), Error> {
    let store = async {
        let mut future = pin!(future);
        poll_fn(|cx| future.as_mut().poll(cx).map(|it| *output = Some(it))).await;
    };
    context::under(link.attributes.token, || wait::block_on(link.route(), options, store))
}

impl Scheduler for Route {
    #[inline]
    fn link(&self) -> Link<'_> {
        Link::from(*self)
    }
}

impl Scheduler for Link<'_> {
    #[inline]
    fn link(&self) -> Link<'_> {
        *self
    }
}

impl<B: Backend> Scheduler for Port<B> {
    #[inline]
    fn link(&self) -> Link<'_> {
        self.direct_link()
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<S: Scheduler + ?Sized> Scheduler for $pointer {
            #[inline]
            fn link(&self) -> Link<'_> {
                S::link(self)
            }
        }
    )*};
}
forward!(&S, Box<S>, Arc<S>);
