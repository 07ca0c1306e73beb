//! Reductions: tasks add to private accumulators, which are merged into the value.
//!
//! In any order, a task reuses an accumulator that another has finished with, and the last to leave
//! merges those few. In a fixed order each task has its own, and they are merged one by one by ticket.
//! That is a left fold, so the result does not depend on where one shared write ends and the next begins.

use super::{Async, Member, Pattern, Share, SharedWrite};
use crate::scheduler::context;
use crate::task::Released;
use crate::value::cell::ValueCell;
use crate::value::declared::{Declare, Lend, Readiness, Site};
use crate::value::home::Home;
use crate::value::input::{Input, Role, Slot};
use crate::value::mode::Optional;
use crate::{Error, ErrorKind, unwind};
use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::AddAssign;
use core::panic::Location;
use core::task::{Context, Poll};

/// How the accumulators of [`Async::reduce`] start, and how they are merged.
///
/// For [`Async::reduce`] merging must be associative and commutative, since its order varies.
/// Neighbouring reductions of a value run at once if their operations are equal.
///
/// ```
/// #[derive(PartialEq)]
/// struct Max;
///
/// impl epochal_core::Reduction<f64> for Max {
///     fn identity(&self) -> f64 {
///         f64::NEG_INFINITY
///     }
///
///     fn merge(&self, into: &mut f64, from: f64) {
///         *into = into.max(from);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction of `{T}`",
    note = "use `Sum`, or implement `Reduction<{T}>` for a type of your own that derives `PartialEq`"
)]
pub trait Reduction<T>: PartialEq + Send + Sync + 'static {
    /// A new accumulator, which would change nothing if it were merged.
    fn identity(&self) -> T;

    /// Adds an accumulator to the value. A panic fails the value, but no task or scope.
    fn merge(&self, into: &mut T, from: T);
}

/// The [`Reduction`] that starts from `T::default()` and merges with `+=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum;

impl<T: Default + AddAssign> Reduction<T> for Sum {
    fn identity(&self) -> T {
        T::default()
    }

    fn merge(&self, into: &mut T, from: T) {
        *into += from;
    }
}

impl<T: Send + Sync + 'static> Async<T> {
    /// A place to add to the value, at once with the reductions next to it.
    ///
    /// The task sees a private accumulator, which may already hold other tasks' terms. All are merged
    /// into the value before its next other access. An empty value becomes the first of them.
    ///
    /// ```
    /// # use epochal_core::{Async, Scheduler, Sum};
    /// fn sum(s: &impl Scheduler, rows: &[Async<Vec<f64>>]) -> Async<f64> {
    ///     let mut total = Async::new(0.0);
    ///     for row in rows {
    ///         s.submit((row.read(), total.reduce(Sum)), |(row, sum)| *sum += row.iter().sum::<f64>());
    ///     }
    ///     total
    /// }
    /// ```
    #[track_caller]
    pub fn reduce<R: Reduction<T>>(&mut self, operation: R) -> ReduceBuffer<T, R> {
        self.reduce_as(operation, false)
    }

    /// Like [`reduce`](Self::reduce), but each task has a new accumulator, and they are merged in the
    /// order of these calls. So floating-point results are the same on any number of threads.
    ///
    /// An accumulator is kept until those before it have been merged, so there can be one for each task.
    #[track_caller]
    pub fn reduce_in_order<R: Reduction<T>>(&mut self, operation: R) -> ReduceBuffer<T, R> {
        self.reduce_as(operation, true)
    }

    #[track_caller]
    fn reduce_as<R: Reduction<T>>(&mut self, operation: R, in_order: bool) -> ReduceBuffer<T, R> {
        let is_alike =
            |last: &Reducing<T, R>| last.in_order == in_order && last.operation == operation;
        let share = match self.join_last(is_alike) {
            None => Some(self.share(Reducing { operation, in_order, marker: PhantomData })),
            joined => {
                unwind::contain(|| drop(operation));
                joined
            }
        };
        ReduceBuffer { share, home: self.home, taken_at: Location::caller() }
    }
}

/// A place in a value's order of access, from [`Async::reduce`].
///
/// Declare it to a task, which sees its accumulator as `&mut T`. It cannot be awaited, and dropping it
/// fails the value.
#[must_use = "dropping this buffer fails its value; declare it to a task"]
pub struct ReduceBuffer<T: Send + Sync, R: Reduction<T>> {
    /// `None` once it has been declared.
    share: Option<Share<Reducing<T, R>>>,
    home: Home,
    taken_at: Site,
}

impl<T: Send + Sync, R: Reduction<T>> Drop for ReduceBuffer<T, R> {
    fn drop(&mut self) {
        if let Some(share) = self.share.take() {
            share.abandon(self.taken_at);
        }
    }
}

impl<T: Send + Sync, R: Reduction<T>> fmt::Debug for ReduceBuffer<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReduceBuffer({})", self.taken_at)
    }
}

pub struct Reducing<T, R> {
    operation: R,
    in_order: bool,
    marker: PhantomData<fn(T) -> T>,
}

pub struct Accumulators<T> {
    idle: Vec<T>,
    /// Those that wait for earlier ones, by ticket.
    early: BTreeMap<u64, T>,
    /// Whoever has the accumulator of this ticket may write the value.
    due: u64,
}

impl<T> Default for Accumulators<T> {
    fn default() -> Self {
        Self { idle: Vec::new(), early: BTreeMap::new(), due: 0 }
    }
}

impl<T: Send + Sync, R: Reduction<T>> Pattern for Reducing<T, R> {
    type State = Accumulators<T>;

    unsafe fn conclude(
        write: &SharedWrite<Self>,
        Accumulators { idle, early, .. }: Accumulators<T>,
        mut failure: Option<Error>,
        released: &mut Released,
    ) -> Option<Error> {
        for accumulator in idle.into_iter().chain(early.into_values()) {
            released.dispatch();
            match failure {
                // SAFETY: there is an accumulator, so the turn has come, and no member is left.
                None => failure = unsafe { write.merge(accumulator) }.err(),
                Some(_) => unwind::contain(|| drop(accumulator)),
            }
        }
        failure
    }
}

impl<T: Send + Sync, R: Reduction<T>> SharedWrite<Reducing<T, R>> {
    /// # Safety
    /// The write is held, its turn has come, and nothing else uses the content.
    unsafe fn merge(&self, accumulator: T) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        let (content, taken_at) = unsafe {
            (&mut *ValueCell::<T>::content::<Optional>(self.epoch, true), self.epoch.taken_at())
        };
        let merge = || match content {
            Some(value) => self.pattern.operation.merge(value, accumulator),
            None => *content = Some(accumulator),
        };
        unwind::catch(merge)
            .map_err(|it| it.into_error(ErrorKind::Panicked, taken_at).unseen(context::current()))
    }
}

impl<T: Send + Sync, R: Reduction<T>> Share<Reducing<T, R>> {
    /// Merges the accumulator if it is due, and those that were waiting for it.
    ///
    /// # Safety
    /// The write's turn has come.
    unsafe fn merge_in_order(&self, own: T, released: &mut Released) -> Result<(), Error> {
        let roll = &self.write.roll;
        let mut due = roll.with(|roll| {
            if roll.state.due == self.ticket {
                return Some(own);
            }
            roll.state.early.insert(self.ticket, own)
        });
        while let Some(accumulator) = due {
            released.dispatch();
            // SAFETY: only one accumulator is due at a time.
            unsafe { self.write.merge(accumulator) }?;
            due = roll.with(|roll| {
                roll.state.due += 1;
                roll.state.early.remove(&roll.state.due)
            });
        }
        Ok(())
    }
}

/// Like the body, it belongs to whoever is running or ending the task.
pub struct Term<T: Send + Sync, R: Reduction<T>> {
    share: UnsafeCell<Option<Share<Reducing<T, R>>>>,
    accumulator: UnsafeCell<Option<T>>,
}

impl<T: Send + Sync, R: Reduction<T>> Member for Term<T, R> {
    unsafe fn leave(&self, failure: Option<&Error>, released: &mut Released) {
        // SAFETY: the task is the caller's to end, and one that has an accumulator has had its turn.
        unsafe {
            let share = (*self.share.get()).take().expect("a task ends once");
            let (mut accumulator, mut failure) =
                ((*self.accumulator.get()).take(), failure.cloned());
            if let Some(own) =
                accumulator.take_if(|_| failure.is_none() && share.write.pattern.in_order)
            {
                failure = share.merge_in_order(own, released).err();
            }
            share.leave(failure, released, |state| state.idle.extend(accumulator));
        }
    }
}

impl<T: Send + Sync, R: Reduction<T>> Declare for ReduceBuffer<T, R> {
    type Inputs = (Slot, Term<T, R>);

    fn home(&self) -> Option<usize> {
        self.home.node()
    }

    fn into_inputs(mut self) -> Self::Inputs {
        let share = self.share.take().expect("a buffer is declared once");
        (share.write.slot(), Term { share: Some(share).into(), accumulator: None.into() })
    }

    #[inline]
    fn each<'a>((slot, term): &'a Self::Inputs, f: &mut impl FnMut(Input<'a>)) {
        f(Input::new(slot, Role::Member(term)));
    }

    unsafe fn check((slot, _): &Self::Inputs, location: Site) -> Result<(), Error> {
        // SAFETY: this mode looks only at the failure, which changes only as the write ends.
        unsafe { ValueCell::<T>::check::<Optional>(slot.epoch, location) }
    }

    unsafe fn poll_ready((_, term): &Self::Inputs, _: Site, _: &mut Context<'_>) -> Readiness {
        // SAFETY: the caller is running the task, and nothing has been lent.
        let (share, accumulator) = unsafe { (&*term.share.get(), &mut *term.accumulator.get()) };
        if let (Some(Share { write, ticket }), None) = (share, &accumulator) {
            let Reducing { operation, in_order, .. } = &write.pattern;
            let idle = write.roll.with(|roll| match &roll.failure {
                Some((failed, error)) if failed < ticket => Err(error.clone()),
                // A failed task's accumulator is in no known state.
                failure => Ok(roll.state.idle.pop_if(|_| failure.is_none() && !in_order)),
            })?;
            *accumulator = Some(idle.unwrap_or_else(|| operation.identity()));
        }
        Poll::Ready(Ok(()))
    }
}

impl<'a, T: Send + Sync, R: Reduction<T>> Lend<'a> for ReduceBuffer<T, R> {
    type View = &'a mut T;

    #[inline]
    unsafe fn lend((_, term): &Self::Inputs) -> &'a mut T {
        // SAFETY: it is the task's own, and stays until the views are gone.
        unsafe { &mut *term.accumulator.get() }.as_mut().expect("`poll_ready` gave it one")
    }
}
