//! Free functions, for code that runs on whichever scheduler its caller chose.
#![forbid(unsafe_code)]

use crate::{Async, AsyncBody, BoxError, Buffers, Items, JoinHandle, Route, Scheduler, Task, View};
use epochal_core::boxed_if_large;

/// The scheduler of the innermost running task, batch item, `block_on` or
/// [`ScopedScheduler`](crate::ScopedScheduler) on this thread, or else the
/// [global](crate::global_scheduler) one. It has every [`Scheduler`] method.
///
/// ```
/// use epochal::prelude::*;
///
/// let mut words = vec!["borrowed"];
/// epochal::current_scheduler().scope(|scope| {
///     scope.submit((), |()| words.push("by a task"));
/// })?;
/// assert_eq!(words.len(), 2);
/// # Ok::<(), epochal::Error>(())
/// ```
#[inline]
pub fn current_scheduler() -> Route {
    Route::current().unwrap_or_else(crate::global_scheduler)
}

/// [`Scheduler::submit`] on the [current](current_scheduler) scheduler.
#[inline]
#[track_caller]
pub fn submit<B, F, R>(buffers: B, body: F) -> JoinHandle<R>
where
    B: Buffers + 'static,
    F: FnOnce(View<'_, B>) -> R + Send + 'static,
    R: Send + 'static,
{
    boxed_if_large!(body: F, Box::new, current_scheduler().submit(buffers, body))
}

/// [`Scheduler::try_submit`] on the [current](current_scheduler) scheduler.
#[inline]
#[track_caller]
pub fn try_submit<B, F, R>(buffers: B, body: F) -> JoinHandle<R>
where
    B: Buffers + 'static,
    F: FnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'static,
    R: Send + 'static,
{
    boxed_if_large!(body: F, Box::new, current_scheduler().try_submit(buffers, body))
}

/// [`Submit::compute`](crate::anywhere::Submit::compute) on the [current](current_scheduler) scheduler. It runs once, so `body` may
/// use up its captures.
///
/// ```
/// use epochal::Async;
///
/// fn add(a: &Async<u32>, b: &Async<u32>) -> Async<u32> {
///     epochal::compute((a.read(), b.read()), |(a, b)| a + b)
/// }
///
/// let two = add(&Async::new(1), &Async::new(1));
/// assert_eq!(*add(&two, &two).get_wait()?, 4);
/// # Ok::<(), epochal::Error>(())
/// ```
#[track_caller]
pub fn compute<B, F, R>(buffers: B, body: F) -> Async<R>
where
    B: Buffers + 'static,
    F: FnOnce(View<'_, B>) -> R + Send + 'static,
    R: Send + Sync + 'static,
{
    try_compute(buffers, move |views| Ok(body(views)))
}

/// Like [`compute`], but an error that `body` returns fails the task and its result.
#[track_caller]
pub fn try_compute<B, F, R>(buffers: B, body: F) -> Async<R>
where
    B: Buffers + 'static,
    F: FnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'static,
    R: Send + Sync + 'static,
{
    let mut result = Async::empty();
    try_submit((buffers, result.overwrite()), move |(views, result)| {
        body(views).map(|output| *result = Some(output))
    });
    result
}

/// [`Scheduler::submit_async`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn submit_async<B, F, R>(buffers: B, body: F) -> JoinHandle<R>
where
    B: Buffers + 'static,
    F: AsyncFnOnce(View<'_, B>) -> Result<R, BoxError> + Send + 'static,
    F: for<'a> AsyncBody<View<'a, B>, R>,
    R: Send + 'static,
{
    current_scheduler().submit_async(buffers, body)
}

/// [`Scheduler::spawn`] on the [current](current_scheduler) scheduler.
#[inline]
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    boxed_if_large!(future: F, Box::pin, current_scheduler().spawn(future))
}

/// [`Scheduler::schedule`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn schedule<T>(task: Task<T>) -> JoinHandle<T> {
    current_scheduler().schedule(task)
}

/// [`Scheduler::execute_batch`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn execute_batch(count: usize, f: impl Fn(usize) + Sync) {
    current_scheduler().execute_batch(count, f);
}

/// [`Scheduler::block_on`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    current_scheduler().block_on(future)
}

/// [`Scheduler::run_all`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn run_all() {
    current_scheduler().run_all();
}

/// [`Scheduler::repeat`] on the [current](current_scheduler) scheduler.
#[track_caller]
pub fn repeat(times: usize, record: impl FnOnce(&crate::Recorder<'_>)) -> JoinHandle<usize> {
    current_scheduler().repeat(times, record)
}

/// [`Scheduler::join`] on the [current](current_scheduler) scheduler.
///
/// ```
/// fn fib(n: u64) -> u64 {
///     if n < 2 {
///         return n;
///     }
///     let (a, b) = epochal::join(|| fib(n - 1), || fib(n - 2));
///     a + b
/// }
/// assert_eq!(fib(20), 6765);
/// ```
#[inline(always)]
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    epochal_core::join_on(current_scheduler, a, b)
}

/// [`Scheduler::parallel_for`] on the [current](current_scheduler) scheduler.
pub fn parallel_for<I: Items>(items: I, body: impl Fn(I::Item) + Sync) {
    current_scheduler().parallel_for(items, body);
}

/// [`Scheduler::parallel_reduce`] on the [current](current_scheduler) scheduler.
pub fn parallel_reduce<I: Items, T: Send>(
    items: I,
    map: impl Fn(I::Item) -> T + Sync,
    reduce: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    current_scheduler().parallel_reduce(items, map, reduce)
}

/// [`Scheduler::parallel_reduce_in_order`] on the [current](current_scheduler) scheduler.
pub fn parallel_reduce_in_order<I: Items, T: Send>(
    items: I,
    map: impl Fn(I::Item) -> T + Sync,
    reduce: impl Fn(T, T) -> T + Sync,
) -> Option<T> {
    current_scheduler().parallel_reduce_in_order(items, map, reduce)
}
