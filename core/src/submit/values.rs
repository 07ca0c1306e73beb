//! The values of an algorithm that is written for any destination.

use crate::access::recorded::Repeatable;
use crate::access::{Accesses, Destination, Host, Lend, Reduction};
use crate::data::Async;
use crate::data::partition::{Partition, Select};
use alloc::vec::Vec;

/// An access for the destination `D`, whose task sees `&T`.
pub trait Reads<T: ?Sized + 'static, D: Destination = Host>:
    Accesses<D, Buffers: Repeatable + for<'a> Lend<'a, View = &'a T> + 'static> + 'static
{
}

impl<T: ?Sized + 'static, D: Destination, A> Reads<T, D> for A where
    A: Accesses<D, Buffers: Repeatable + for<'a> Lend<'a, View = &'a T> + 'static> + 'static
{
}

/// An access for the destination `D`, whose task sees `&mut T`.
pub trait Writes<T: ?Sized + 'static, D: Destination = Host>:
    Accesses<D, Buffers: Repeatable + for<'a> Lend<'a, View = &'a mut T> + 'static> + 'static
{
}

impl<T: ?Sized + 'static, D: Destination, A> Writes<T, D> for A where
    A: Accesses<D, Buffers: Repeatable + for<'a> Lend<'a, View = &'a mut T> + 'static> + 'static
{
}

/// A value that holds a `T`, for tasks that go to `D`: an [`Async`], or a cluster's value. Its methods are an `Async`'s.
///
/// Declare each access to the next task that you submit. Some destinations order accesses by their tasks, and others as they are
/// taken.
///
/// ```
/// # use epochal_core::anywhere::*;
/// # use epochal_core::Sum;
/// fn norm<D: Destination>(to: &impl Submit<'static, D>, x: &impl Parts<f64, D>, norm: &mut impl Value<f64, D>) {
///     to.task(norm.overwrite(), |norm| *norm = Some(0.0));
///     for i in 0..x.counts() {
///         to.task((x.read(i), norm.reduce_in_order(Sum)), |(x, sum)| *sum += x.iter().map(|x| x * x).sum::<f64>());
///     }
///     to.task(norm.write(), |norm| *norm = norm.sqrt());
/// }
/// ```
pub trait Value<T: 'static, D: Destination = Host> {
    /// As [`Async::read`].
    #[track_caller]
    fn read(&self) -> impl Reads<T, D> + use<Self, T, D>;

    /// As [`Async::write`].
    #[track_caller]
    fn write(&mut self) -> impl Writes<T, D> + use<Self, T, D>;

    /// As [`Async::overwrite`].
    #[track_caller]
    fn overwrite(&mut self) -> impl Writes<Option<T>, D> + use<Self, T, D>;

    /// As [`Async::commute`].
    #[track_caller]
    fn commute(&mut self) -> impl Writes<T, D> + use<Self, T, D>;

    /// As [`Async::reduce`].
    #[track_caller]
    fn reduce<R: Reduction<T>>(&mut self, operation: R) -> impl Writes<T, D> + use<Self, T, D, R>;

    /// As [`Async::reduce_in_order`].
    #[track_caller]
    fn reduce_in_order<R: Reduction<T>>(
        &mut self,
        operation: R,
    ) -> impl Writes<T, D> + use<Self, T, D, R>;
}

/// A vector of `E`s in parts, for tasks that go to `D`: a [`Partition`] of a `Vec`, or a cluster's. Its methods are a
/// `Partition`'s. Declare each access at once, as for a [`Value`].
pub trait Parts<E: 'static, D: Destination = Host> {
    /// As [`Partition::counts`].
    fn counts(&self) -> usize;

    /// As [`Partition::start`].
    #[track_caller]
    fn start(&self, parts: impl Select<usize>) -> usize;

    /// As [`Partition::size`].
    #[track_caller]
    fn size(&self, parts: impl Select<usize>) -> usize;

    /// As [`Partition::read`].
    #[track_caller]
    fn read<S: Select<usize>>(&self, parts: S) -> impl Reads<[E], D> + use<Self, E, D, S>;

    /// As [`Partition::write`].
    #[track_caller]
    fn write<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E], D> + use<Self, E, D, S>;

    /// As [`Partition::commute`].
    #[track_caller]
    fn commute<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E], D> + use<Self, E, D, S>;

    /// As [`Partition::reduce`].
    #[track_caller]
    fn reduce<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E], D> + use<Self, E, D, R>;

    /// As [`Partition::reduce_in_order`].
    #[track_caller]
    fn reduce_in_order<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E], D> + use<Self, E, D, R>;
}

impl<T: Send + Sync + 'static> Value<T> for Async<T> {
    fn read(&self) -> impl Reads<T> + use<T> {
        self.read()
    }

    fn write(&mut self) -> impl Writes<T> + use<T> {
        self.write()
    }

    fn overwrite(&mut self) -> impl Writes<Option<T>> + use<T> {
        self.overwrite()
    }

    fn commute(&mut self) -> impl Writes<T> + use<T> {
        self.commute()
    }

    fn reduce<R: Reduction<T>>(&mut self, operation: R) -> impl Writes<T> + use<T, R> {
        self.reduce(operation)
    }

    fn reduce_in_order<R: Reduction<T>>(&mut self, operation: R) -> impl Writes<T> + use<T, R> {
        self.reduce_in_order(operation)
    }
}

impl<E: Send + Sync + 'static> Parts<E> for Partition<Vec<E>> {
    fn counts(&self) -> usize {
        self.counts()
    }

    fn start(&self, parts: impl Select<usize>) -> usize {
        self.start(parts)
    }

    fn size(&self, parts: impl Select<usize>) -> usize {
        self.size(parts)
    }

    fn read<S: Select<usize>>(&self, parts: S) -> impl Reads<[E]> + use<E, S> {
        self.read(parts)
    }

    fn write<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E]> + use<E, S> {
        self.write(parts)
    }

    fn commute<S: Select<usize>>(&mut self, parts: S) -> impl Writes<[E]> + use<E, S> {
        self.commute(parts)
    }

    fn reduce<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E]> + use<E, R> {
        self.reduce(part, operation)
    }

    fn reduce_in_order<R: Reduction<E>>(
        &mut self,
        part: usize,
        operation: R,
    ) -> impl Writes<[E]> + use<E, R> {
        self.reduce_in_order(part, operation)
    }
}
