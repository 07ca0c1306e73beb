//! Waiting for every one of several tasks.

use super::member::{Joining, Member};
use crate::raw::{Checkpoint, context};
use crate::sys::Error;
use alloc::{collections::VecDeque, vec::Vec};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

/// Waits for all of `members`, even after one has failed, and gives their results in order: a tuple
/// for a tuple, and a `Vec` for a collection or an iterator.
///
/// If any failed, the error has each in [`failures`](Error::failures), and its index in
/// [`positions`](Error::positions). Dropping the future drops the members, which cancels a
/// [`Task`](crate::Task) and detaches a handle.
pub fn when_all<M: Members<Shape>, Shape>(members: M) -> WhenAll<M::Group> {
    WhenAll(Some(members.into_group()), Checkpoint::default())
}

/// What [`when_all`] takes: a tuple of up to 12 [`Member`]s, or a collection or iterator of them.
/// `Shape` is inferred. It cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple or a collection of tasks",
    note = "wrap a future in `Task::new`, or combine plain futures with the `futures` crate"
)]
pub trait Members<Shape>: IntoGroup<Shape> {}

#[diagnostic::do_not_recommend]
impl<Shape, M: IntoGroup<Shape>> Members<Shape> for M {}

/// Users cannot name this trait.
pub trait IntoGroup<Shape> {
    type Group: Group;

    fn into_group(self) -> Self::Group;
}

/// Users cannot name this trait.
pub trait Group {
    type Output;

    /// Starts the members the first time, and is ready once all have ended.
    fn poll_end(&mut self, cx: &Context<'_>) -> Poll<()>;

    fn finish(self) -> Result<Self::Output, Failures>;
}

type Failures = Vec<(usize, Error)>;

/// What [`when_all`] returns.
#[must_use = "futures do nothing unless they are awaited"]
pub struct WhenAll<G>(Option<G>, Checkpoint);

impl<G> Unpin for WhenAll<G> {}

impl<G: Group> Future for WhenAll<G> {
    type Output = Result<G::Output, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const SPENT: &str = "when_all was polled after it gave its result";
        ready!(self.0.as_mut().expect(SPENT).poll_end(cx));
        ready!(self.1.poll(cx));
        let outcome = self.0.take().expect(SPENT).finish();
        Poll::Ready(outcome.map_err(|failures| context::deliver(Error::at_positions(failures))))
    }
}

impl_debug!([G] WhenAll<G>, |_| { .. });

pub enum Collection {}

/// Only the first unfinished member is watched, so each is visited a fixed number of times.
pub struct Queue<M: Member> {
    unfinished: VecDeque<Joining<M>>,
    started: bool,
    results: Vec<M::Output>,
    failures: Failures,
}

impl<M: Member> Queue<M> {
    #[inline]
    fn take_while(&mut self, mut has_ended: impl FnMut(&mut Joining<M>) -> bool) {
        while let Some(member) = self.unfinished.pop_front_if(&mut has_ended) {
            match member.take() {
                Ok(result) => self.results.push(result),
                Err(error) => self.failures.push((self.results.len() + self.failures.len(), error)),
            }
        }
    }
}

impl<I: IntoIterator<Item: Member>> IntoGroup<Collection> for I {
    type Group = Queue<I::Item>;

    fn into_group(self) -> Self::Group {
        let members = self.into_iter();
        let results = Vec::with_capacity(members.size_hint().0);
        let mut queue =
            Queue { unfinished: VecDeque::new(), started: false, results, failures: Vec::new() };
        for member in members {
            queue.unfinished.push_back(Joining::new(member));
            // An iterator that spawns as it goes then reuses the memory of those that have ended.
            queue.take_while(Joining::has_ended);
        }
        queue
    }
}

impl<M: Member> Group for Queue<M> {
    type Output = Vec<M::Output>;

    fn poll_end(&mut self, cx: &Context<'_>) -> Poll<()> {
        if !core::mem::replace(&mut self.started, true) {
            self.unfinished.iter_mut().for_each(Joining::start);
        }
        self.take_while(|member| member.poll_end(cx).is_ready());
        if self.unfinished.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn finish(self) -> Result<Self::Output, Failures> {
        if self.failures.is_empty() { Ok(self.results) } else { Err(self.failures) }
    }
}

pub enum Tuple {}

macro_rules! tuple {
    ($($M:ident)*) => {
        impl<$($M: Member),*> IntoGroup<Tuple> for ($($M,)*) {
            type Group = ($(Joining<$M>,)*);

            fn into_group(self) -> Self::Group {
                let ($($M,)*) = self;
                ($(Joining::new($M),)*)
            }
        }

        impl<$($M: Member),*> Group for ($(Joining<$M>,)*) {
            type Output = ($($M::Output,)*);

            fn poll_end(&mut self, cx: &Context<'_>) -> Poll<()> {
                let ($($M,)*) = self;
                $($M.start();)*
                $(ready!($M.poll_end(cx));)*
                Poll::Ready(())
            }

            fn finish(self) -> Result<Self::Output, Failures> {
                let ($($M,)*) = self;
                match ($($M.take(),)*) {
                    ($(Ok($M),)*) => Ok(($($M,)*)),
                    ($($M,)*) => {
                        let failed = |(at, error): (usize, Option<Error>)| Some((at, error?));
                        Err([$($M.err()),*].into_iter().enumerate().filter_map(failed).collect())
                    }
                }
            }
        }
    };
}
for_each_tuple!(tuple);
