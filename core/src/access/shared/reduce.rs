//! Reductions: tasks add to private accumulators, which are merged into the value.
//!
//! In any order, a task reuses an accumulator that another has finished with, and the last to leave
//! merges those few. In a fixed order each task has its own, and they are merged one by one by ticket.
//! That is a left fold, so the result does not depend on where one shared write ends and the next begins.

use super::spares::Spares;
use super::{LastShared, Part, Pattern, Share, SharedWrite, Undeclared};
use crate::access::input::Readiness;
use crate::access::mode::Optional;
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, check};
use crate::epoch::{Chain, Heap};
use crate::raw::{Home, ReadyTasks, contain};
use crate::sys::sync::Relaxed;
use crate::sys::{Error, ErrorKind, Site, unwind};
use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::UnsafeCell;
use core::ops::AddAssign;
use core::task::{Context, Poll};

/// How the accumulators of [`Async::reduce`](crate::Async::reduce) start, and how they are merged.
///
/// For [`Async::reduce`](crate::Async::reduce) merging must be associative and commutative, since its order varies.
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

/// A place in a value's order of access, from [`Async::reduce`](crate::Async::reduce).
///
/// Declare it to a task, which sees its accumulator as `&mut T`. It cannot be awaited, and dropping it
/// fails the value.
#[must_use = "dropping this buffer fails its value; declare it to a task"]
pub struct ReduceBuffer<T: Send + Sync, R: Reduction<T>>(Undeclared<Reducing<T, R>>);

impl<T: Send + Sync + 'static, R: Reduction<T>> ReduceBuffer<T, R> {
    #[track_caller]
    pub(crate) fn take(
        chain: &mut Chain<T, Heap>,
        last: &mut LastShared,
        home: Home,
        operation: R,
        in_order: bool,
    ) -> Self {
        let is_alike =
            |last: &Reducing<T, R>| last.in_order == in_order && last.operation == operation;
        let share = match last.join(chain, is_alike) {
            Some(share) => (contain(|| drop(operation)), share).1,
            None => last.start(chain, Reducing { operation, in_order, spares: Spares::default() }),
        };
        Self(Undeclared::new(share, home))
    }
}

impl_debug!([T: Send + Sync, R: Reduction<T>] ReduceBuffer<T, R>,
    |it| (format_args!("{}", it.0.taken_at)));

pub struct Reducing<T, R> {
    operation: R,
    in_order: bool,
    spares: Spares<T>,
}

impl<T, R: Reduction<T>> Reducing<T, R> {
    fn merge(&self, content: &mut Option<T>, accumulator: T) {
        match content {
            Some(value) => self.operation.merge(value, accumulator),
            None => *content = Some(accumulator),
        }
    }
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

    fn allows_teams(&self) -> bool {
        cfg!(feature = "std") && !self.in_order
    }

    unsafe fn conclude(
        write: &SharedWrite<Self>,
        Accumulators { idle, early, .. }: Accumulators<T>,
        mut failure: Option<Error>,
        ready: &mut ReadyTasks,
    ) -> Option<Error> {
        for accumulator in
            idle.into_iter().chain(early.into_values()).chain(write.pattern.spares.take_all())
        {
            ready.dispatch();
            match failure {
                // SAFETY: there is an accumulator, so the turn has come, and no member is left.
                None => failure = unsafe { write.merge(accumulator) }.err(),
                Some(_) => contain(|| drop(accumulator)),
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
        let content = unsafe { &mut *self.epoch.content::<T>() };
        unwind::catch(|| self.pattern.merge(content, accumulator))
            .map_err(|it| it.into_error(ErrorKind::Panicked, self.taken_at).unseen_here())
    }
}

impl<T: Send + Sync, R: Reduction<T>> Share<Reducing<T, R>> {
    /// Merges the accumulator if it is due, and those that were waiting for it.
    ///
    /// # Safety
    /// The write's turn has come.
    unsafe fn merge_in_order(&self, own: T, ready: &mut ReadyTasks) -> Result<(), Error> {
        let group = &self.write.group;
        let mut due = group.with(|group| {
            if group.state.due == self.ticket {
                return Some(own);
            }
            group.state.early.insert(self.ticket, own)
        });
        while let Some(accumulator) = due {
            ready.dispatch();
            // SAFETY: only one accumulator is due at a time.
            unsafe { self.write.merge(accumulator) }?;
            due = group.with(|group| {
                group.state.due += 1;
                group.state.early.remove(&group.state.due)
            });
        }
        Ok(())
    }
}

/// Like the body, it belongs to whoever is running or ending the task.
pub struct Term<T: Send + Sync, R: Reduction<T>> {
    dependency: Dependency,
    part: UnsafeCell<Option<Part<Reducing<T, R>>>>,
    accumulator: UnsafeCell<Option<T>>,
}

impl<T: Send + Sync, R: Reduction<T>> Input for Term<T, R> {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.dependency, AccessKind::Reduce))
    }

    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: this mode looks only at the failure, which changes only as the write ends.
        unsafe { check::<T, Optional>(self.dependency.epoch, location) }
    }

    unsafe fn poll_ready(&self, _: Site, _: &mut Context<'_>) -> Readiness {
        // SAFETY: the caller is running the task, and nothing has been lent.
        let (part, accumulator) = unsafe { (&*self.part.get(), &mut *self.accumulator.get()) };
        if let (Some(part), None) = (part, &accumulator) {
            let (write, ticket) = (part.write(), part.ticket());
            let Reducing { operation, in_order, spares } = &write.pattern;
            let is_quick = matches!(part, Part::InTeam(..)) && write.has_failed.load(Relaxed) == 0;
            let idle = match is_quick.then(|| spares.take()).flatten() {
                spare @ Some(_) => spare,
                None => write.group.with(|group| match &group.failure {
                    Some((failed, error)) if *failed < ticket => Err(error.clone()),
                    // A failed task's accumulator is in no known state.
                    failure => Ok(group.state.idle.pop_if(|_| failure.is_none() && !in_order)),
                })?,
            };
            *accumulator = Some(idle.unwrap_or_else(|| operation.identity()));
        }
        Poll::Ready(Ok(()))
    }

    unsafe fn release(&self, _: bool, failure: Option<&Error>, ready: &mut ReadyTasks) {
        // SAFETY: the task is the caller's to end, and one that has an accumulator has had its turn.
        unsafe {
            let part = (*self.part.get()).take().expect("a task ends once");
            let (mut accumulator, mut failure) =
                ((*self.accumulator.get()).take(), failure.cloned());
            if let (Part::InTeam(..), None) = (&part, &failure) {
                accumulator.into_iter().for_each(|it| part.write().pattern.spares.put(it));
                return part.leave(ready);
            }
            let share = part.into_share();
            if let Some(own) =
                accumulator.take_if(|_| failure.is_none() && share.write.pattern.in_order)
            {
                failure = share.merge_in_order(own, ready).err();
            }
            share.leave(failure, ready, |state| state.idle.extend(accumulator));
        }
    }
}

impl<T: Send + Sync, R: Reduction<T>> Declare for ReduceBuffer<T, R> {
    type Inputs = Term<T, R>;

    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        let (dependency, part) = self.0.declare(home);
        Term { dependency, part: Some(part).into(), accumulator: None.into() }
    }
}

impl<'a, T: Send + Sync, R: Reduction<T>> Lend<'a> for ReduceBuffer<T, R> {
    type View = &'a mut T;

    #[inline]
    fn lend(term: &Self::Inputs, _: Granted) -> &'a mut T {
        // SAFETY: it is the task's own, and stays until the views are gone.
        unsafe { &mut *term.accumulator.get() }.as_mut().expect("`poll_ready` gave it one")
    }
}

/// In a graph there is an accumulator for each lane, or in a fixed order for each task. A task of the graph's own
/// merges them.
#[cfg(feature = "std")]
mod recorded {
    use super::*;
    use crate::access::View;
    use crate::access::recorded::{Pass, Places, Record, Terms, record_share};
    use crate::epoch::ValuePtr;
    use alloc::sync::Arc;
    use core::any::Any;

    pub struct RecordedTerms<T: Send + Sync, R: Reduction<T>> {
        write: Arc<SharedWrite<Reducing<T, R>>>,
        value: ValuePtr<T>,
        accumulators: UnsafeCell<Vec<Accumulator<T>>>,
    }

    /// It has a cache line to itself.
    #[repr(align(64))]
    struct Accumulator<T>(UnsafeCell<Option<T>>);

    // SAFETY: a pass gives a task its own accumulator, and the merging task all of them.
    unsafe impl<T: Send + Sync, R: Reduction<T>> Sync for RecordedTerms<T, R> {}

    impl<T: Send + Sync + 'static, R: Reduction<T>> Terms for RecordedTerms<T, R> {
        unsafe fn reset(&self, lanes: usize) {
            let terms = self.write.group.with(|group| group.next_ticket as usize);
            // SAFETY: passed on from the caller.
            let all = unsafe { &mut *self.accumulators.get() };
            all.drain(..).for_each(|it| contain(|| drop(it)));
            let count = if self.write.pattern.in_order { terms } else { lanes };
            all.resize_with(count, || Accumulator(None.into()));
        }

        fn merge(&self, _: Pass) {
            // SAFETY: the pass keeps out the terms' tasks, and every other access to the value.
            let (all, content) =
                unsafe { (&mut *self.accumulators.get(), &mut *self.value.content()) };
            let filled = all.iter_mut().filter_map(|it| it.0.get_mut().take());
            filled.for_each(|accumulator| self.write.pattern.merge(content, accumulator));
        }

        fn taken_at(&self) -> Site {
            self.write.taken_at
        }
    }

    impl<T: Send + Sync + 'static, R: Reduction<T>> Record for ReduceBuffer<T, R> {
        /// With its ticket, if the order is fixed.
        type Recorded = (Arc<RecordedTerms<T, R>>, Option<usize>);

        fn record(self, places: &mut Places) -> Self::Recorded {
            let share = self.0.into_part().into_share();
            let (write, ticket) = (share.write.clone(), share.ticket as usize);
            let ticket = write.pattern.in_order.then_some(ticket);
            // SAFETY: that is the buffer's type.
            let (value, terms) = unsafe { record_share(share, AccessKind::Reduce, places) };
            let new =
                || Arc::new(RecordedTerms { write, value, accumulators: Vec::new().into() }) as _;
            let terms: Arc<dyn Any + Send + Sync> = terms.get_or_insert_with(new).clone();
            (terms.downcast().expect("a write's members are alike"), ticket)
        }

        #[inline]
        fn lend_again<'a>((terms, ticket): &Self::Recorded, pass: Pass) -> View<'a, Self> {
            // SAFETY: the pass keeps out the merge and the lane's other tasks, and a task has one term of a value.
            let own = unsafe {
                &mut *(&*terms.accumulators.get())[ticket.unwrap_or(pass.lane())].0.get()
            };
            own.get_or_insert_with(|| terms.write.pattern.operation.identity())
        }
    }
}
