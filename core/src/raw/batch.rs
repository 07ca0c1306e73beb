//! A batch: one closure over a range of indices, with no task per item.
#![forbid(unsafe_code)]

use super::observe::{self, Span};
use super::{StopToken, context};
use crate::sys::unwind::{self, Panic};
use crate::sys::{Route, lock::Lock};
use crate::trace::{Event, Observed};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The items of one `execute_batch`, as [`Backend::run_batch`](super::Backend::run_batch) sees them.
pub struct Batch<'a> {
    route: Route,
    /// What tasks that the items admit are under, on whichever thread they run.
    token: Option<&'a StopToken>,
    /// The task on whose behalf it runs.
    caller: Option<Observed>,
    count: usize,
    /// Takes a range, so that the loop over it is compiled together with the user's closure.
    items: &'a (dyn Fn(Range<usize>) + Sync),
    /// Only a hint to skip the rest, so Relaxed.
    panicked: AtomicBool,
    first_panic: Lock<Option<Panic>>,
}

impl Batch<'_> {
    /// For a backend's own kinds of batch: makes one whose items have `route` as their current
    /// scheduler, and has `run` run it, unless `count` is zero.
    ///
    /// # Panics
    /// If an item panicked, once `run` has returned.
    pub fn execute(
        route: Route,
        count: usize,
        f: impl Fn(usize) + Sync,
        run: impl FnOnce(&Batch<'_>),
    ) {
        if count == 0 {
            return;
        }
        let token = context::with_token(|token| token.cloned());
        let span = observe::is_observed(route)
            .then(|| Span::begin(None, Event::BatchBegan, Event::BatchEnded));
        let batch = Batch {
            route,
            token: token.as_ref(),
            caller: span.as_ref().and_then(|_| context::batch_caller()),
            count,
            items: &|indices| indices.for_each(&f),
            panicked: AtomicBool::new(false),
            first_panic: Lock::new(None),
        };
        run(&batch);
        if batch.panicked.into_inner()
            && let Some(panic) = batch.first_panic.with(Option::take)
        {
            panic.resume();
        }
    }

    /// How many items there are; never zero.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Runs these items in order, unless one has panicked. It does not unwind: the panic resumes
    /// in the caller of `execute_batch`.
    pub fn run(&self, indices: Range<usize>) {
        if !self.panicked.load(Relaxed) {
            let indices = indices.start..indices.end.min(self.count);
            let began = || Event::ItemsBegan(self.route.last_interest(), self.caller);
            let _span = observe::is_observed(self.route)
                .then(|| Span::begin(None, began(), Event::ItemsEnded));
            let items = || (self.items)(indices);
            let run = || context::in_item(self.route, self.token, &self.caller, items);
            unwind::catch(run).unwrap_or_else(|panic| self.keep(panic));
        }
    }

    #[cold]
    fn keep(&self, panic: Panic) {
        self.panicked.store(true, Relaxed);
        let mut later = Some(panic);
        self.first_panic.with(|first| *first = first.take().or_else(|| later.take()));
        later.into_iter().for_each(Panic::discard);
    }
}

impl_debug!([] Batch<'_>, |it| { count: it.count, .. });
