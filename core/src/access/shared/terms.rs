//! The terms of a reduction: tasks add to private accumulators, which are merged into the value.
//!
//! In any order, a task reuses an accumulator that another has finished with, and the last to leave
//! merges those few. In a fixed order each task has its own, and they are merged one by one by ticket.
//! That is a left fold, so the result does not depend on where one shared write ends and the next begins.

use super::spares::Spares;
use super::{LastShared, Part, Pattern, Share, SharedWrite, Undeclared};
use crate::access::input::Readiness;
use crate::access::mode::Optional;
use crate::access::{AccessKind, Declare, Dependency, Granted, Input, Lend, check};
use crate::epoch::{Chain, Heap, ValuePtr};
use crate::raw::{Home, ReadyTasks, contain};
use crate::sys::sync::Relaxed;
use crate::sys::{Error, ErrorKind, Site, unwind};
use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::UnsafeCell;
use core::task::{Context, Poll};

/// How a reduction's accumulators start, and how they get into its value. Users cannot name this trait.
pub trait Fold: Send + Sync {
    type Accumulator: Send + Sync;

    /// Whether their terms can share one write.
    fn is_like(&self, other: &Self) -> bool;

    fn identity(&self) -> Self::Accumulator;

    /// # Safety
    /// The value is the one that this was made for. Its write is held, a term of it has passed its task's checks, and nothing
    /// else uses the content.
    unsafe fn merge(&self, value: ValuePtr<()>, accumulator: Self::Accumulator);
}

/// One task's place in a reduction. Users cannot name this type.
pub struct TermBuffer<F: Fold>(Undeclared<Reducing<F>>);

impl<F: Fold> TermBuffer<F> {
    #[track_caller]
    pub(crate) fn take<T>(
        chain: &mut Chain<T, Heap>,
        last: &mut LastShared,
        home: Home,
        fold: F,
        in_order: bool,
    ) -> Self
    where
        F: 'static,
    {
        let is_alike = |last: &Reducing<F>| last.in_order == in_order && last.fold.is_like(&fold);
        let share = match last.join(chain, is_alike) {
            Some(share) => (contain(|| drop(fold)), share).1,
            None => last.start(chain, Reducing { fold, in_order, spares: Spares::default() }),
        };
        Self(Undeclared::new(share, home))
    }

    pub(super) fn taken_at(&self) -> Site {
        self.0.taken_at
    }
}

pub struct Reducing<F: Fold> {
    fold: F,
    in_order: bool,
    spares: Spares<F::Accumulator>,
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

impl<F: Fold> Pattern for Reducing<F> {
    type State = Accumulators<F::Accumulator>;

    fn allows_teams(&self) -> bool {
        cfg!(feature = "std") && !self.in_order
    }

    unsafe fn conclude(
        write: &SharedWrite<Self>,
        Accumulators { idle, early, .. }: Accumulators<F::Accumulator>,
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

impl<F: Fold> SharedWrite<Reducing<F>> {
    /// # Safety
    /// The write is held, its turn has come, and nothing else uses the content.
    unsafe fn merge(&self, accumulator: F::Accumulator) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unwind::catch(|| unsafe { self.pattern.fold.merge(ValuePtr::of(self.epoch), accumulator) })
            .map_err(|it| it.into_error(ErrorKind::Panicked, self.taken_at).unseen_here())
    }
}

impl<F: Fold> Share<Reducing<F>> {
    /// Merges the accumulator if it is due, and those that were waiting for it.
    ///
    /// # Safety
    /// The write's turn has come.
    unsafe fn merge_in_order(
        &self,
        own: F::Accumulator,
        ready: &mut ReadyTasks,
    ) -> Result<(), Error> {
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
pub struct Term<F: Fold> {
    dependency: Dependency,
    part: UnsafeCell<Option<Part<Reducing<F>>>>,
    accumulator: UnsafeCell<Option<F::Accumulator>>,
}

impl<F: Fold> Input for Term<F> {
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        Some((&self.dependency, AccessKind::Reduce))
    }

    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: this mode looks only at the failure, which changes only as the write ends.
        unsafe { check::<(), Optional>(self.dependency.epoch, location) }
    }

    unsafe fn poll_ready(&self, _: Site, _: &mut Context<'_>) -> Readiness {
        // SAFETY: the caller is running the task, and nothing has been lent.
        let (part, accumulator) = unsafe { (&*self.part.get(), &mut *self.accumulator.get()) };
        if let (Some(part), None) = (part, &accumulator) {
            let (write, ticket) = (part.write(), part.ticket());
            let Reducing { fold, in_order, spares } = &write.pattern;
            let is_quick = matches!(part, Part::InTeam(..)) && write.has_failed.load(Relaxed) == 0;
            let idle = match is_quick.then(|| spares.take()).flatten() {
                spare @ Some(_) => spare,
                None => write.group.with(|group| match &group.failure {
                    Some((failed, error)) if *failed < ticket => Err(error.clone()),
                    // A failed task's accumulator is in no known state.
                    failure => Ok(group.state.idle.pop_if(|_| failure.is_none() && !in_order)),
                })?,
            };
            *accumulator = Some(idle.unwrap_or_else(|| fold.identity()));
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

impl<F: Fold> Declare for TermBuffer<F> {
    type Inputs = Term<F>;

    fn into_inputs(self, home: &mut Home) -> Self::Inputs {
        let (dependency, part) = self.0.declare(home);
        Term { dependency, part: Some(part).into(), accumulator: None.into() }
    }
}

impl<'a, F: Fold> Lend<'a> for TermBuffer<F> {
    type View = &'a mut F::Accumulator;

    #[inline]
    fn lend(term: &Self::Inputs, _: Granted) -> &'a mut F::Accumulator {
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
    use alloc::sync::Arc;
    use core::any::Any;

    pub struct RecordedTerms<F: Fold> {
        write: Arc<SharedWrite<Reducing<F>>>,
        value: ValuePtr<()>,
        accumulators: UnsafeCell<Vec<Accumulator<F::Accumulator>>>,
    }

    /// It has a cache line to itself.
    #[repr(align(64))]
    struct Accumulator<T>(UnsafeCell<Option<T>>);

    // SAFETY: a pass gives a task its own accumulator, and the merging task all of them.
    unsafe impl<F: Fold> Sync for RecordedTerms<F> {}

    impl<F: Fold + 'static> Terms for RecordedTerms<F> {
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
            unsafe {
                let filled =
                    (*self.accumulators.get()).iter_mut().filter_map(|it| it.0.get_mut().take());
                filled.for_each(|accumulator| {
                    self.write.pattern.fold.merge(self.value.cast(), accumulator)
                });
            }
        }

        fn taken_at(&self) -> Site {
            self.write.taken_at
        }
    }

    impl<F: Fold> Record for TermBuffer<F> {
        /// With its ticket, if the order is fixed.
        type Recorded = (Arc<RecordedTerms<F>>, Option<usize>);

        fn record(self, places: &mut Places) -> Self::Recorded
        where
            Self: 'static,
        {
            let share = self.0.into_part().into_share();
            let (write, ticket) = (share.write.clone(), share.ticket as usize);
            let ticket = write.pattern.in_order.then_some(ticket);
            // SAFETY: only the fold uses the content, and it knows the type.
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
            own.get_or_insert_with(|| terms.write.pattern.fold.identity())
        }
    }
}
