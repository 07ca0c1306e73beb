//! Repeating a graph, and waiting for a result, on any destination.

use super::{Recorder, Scheduler, Submit};
use crate::access::recorded::Repeatable;
use crate::access::{Accesses, Destination, Host, View};
use crate::sys::Error;
use crate::task::JoinHandle;

/// A destination that can repeat a graph, and wait for a result: any [`Scheduler`], or a cluster.
///
/// ```
/// # use epochal_core::anywhere::*;
/// # use epochal_core::JoinHandle;
/// fn root<D: Destination>(to: &impl Iterate<D>, of: f64, x: &mut impl Value<f64, D>) -> JoinHandle<usize> {
///     to.iterate(100, |g| {
///         g.task(x.write(), move |x| *x = 0.5 * (*x + of / *x));
///         g.until(x.read(), move |x| (x * x - of).abs() < 1e-12);
///     })
/// }
/// ```
pub trait Iterate<D: Destination = Host>: Submit<'static, D> {
    /// What takes the graph's tasks.
    type Recorder<'a>: Until<D>;

    /// Does what [`Scheduler::repeat`] does.
    #[track_caller]
    fn iterate(&self, times: usize, record: impl FnOnce(&Self::Recorder<'_>)) -> JoinHandle<usize>;

    /// Submits a task that only reads, and blocks until it has run. On a cluster it runs on every rank, so all get its result.
    ///
    /// # Errors
    /// The failure of a value, [`Empty`](crate::ErrorKind::Empty), or a panic of `body`.
    ///
    /// # Panics
    /// As [`Scheduler::block_on`] does. On a cluster, also if any access is not a read.
    #[track_caller]
    fn read_wait<A, F, R>(&self, reads: A, body: F) -> Result<R, Error>
    where
        A: Accesses<D, Buffers: 'static>,
        F: FnOnce(View<'_, A::Buffers>) -> R + Send + 'static,
        R: Send + 'static;
}

/// Takes the tasks of a graph, and the conditions that end it.
pub trait Until<D: Destination = Host>: Submit<'static, D> {
    /// Does what [`Recorder::until`] does.
    #[track_caller]
    fn until<A, F>(&self, accesses: A, condition: F)
    where
        A: Accesses<D, Buffers: Repeatable + 'static> + 'static,
        F: FnMut(View<'_, A::Buffers>) -> bool + Send + 'static;
}

impl<S: Scheduler> Iterate for S {
    type Recorder<'a> = Recorder<'a>;

    fn iterate(&self, times: usize, record: impl FnOnce(&Recorder<'_>)) -> JoinHandle<usize> {
        self.repeat(times, record)
    }

    fn read_wait<A, F, R>(&self, reads: A, body: F) -> Result<R, Error>
    where
        A: Accesses<Host, Buffers: 'static>,
        F: FnOnce(View<'_, A::Buffers>) -> R + Send + 'static,
        R: Send + 'static,
    {
        self.block_on(self.submit(reads.into_buffers(&mut Host), body))
    }
}

impl Until for Recorder<'_> {
    fn until<A, F>(&self, accesses: A, condition: F)
    where
        A: Accesses<Host, Buffers: Repeatable + 'static> + 'static,
        F: FnMut(View<'_, A::Buffers>) -> bool + Send + 'static,
    {
        Recorder::until(self, accesses.into_buffers(&mut Host), condition);
    }
}
