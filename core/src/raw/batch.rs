//! A batch: one closure over a range of indices, with no task per item.
#![forbid(unsafe_code)]

use super::observe::{self, Span};
use super::{Backend, StopToken, context};
use crate::sys::sync::{Relaxed, unmodelled::AtomicBool};
use crate::sys::unwind::{self, Panic};
use crate::sys::{Route, lock::Lock};
use crate::trace::{Event, Observed};
use core::ops::Range;

/// The items of one `execute_batch`, as [`Backend::run_batch`](super::Backend::run_batch) sees them.
pub struct Batch<'a> {
    context: &'a ItemContext<'a>,
    count: usize,
    /// Takes a range, so that the loop over it is compiled together with the user's closure.
    items: &'a (dyn Fn(Range<usize>) + Sync),
    /// Only a hint to skip the rest, so Relaxed.
    panicked: AtomicBool,
    first_panic: Lock<Option<Panic>>,
}

/// What an item takes with it, to whichever thread runs it.
pub(crate) struct ItemContext<'a> {
    pub(crate) route: Route,
    /// What the tasks that it admits are under.
    token: Option<&'a StopToken>,
    /// The task on whose behalf it runs.
    caller: Option<Observed>,
}

impl ItemContext<'_> {
    /// That of an item which the caller starts.
    pub(crate) fn with_current<R>(route: Route, f: impl FnOnce(&ItemContext<'_>) -> R) -> R {
        let caller = observe::is_observed(route).then(context::batch_caller).flatten();
        context::with_token(|token| f(&ItemContext { route, token, caller }))
    }

    #[inline]
    pub(crate) fn run(&self, f: impl FnOnce()) {
        let began = || Event::ItemsBegan(self.route.last_interest(), self.caller);
        let _span =
            observe::is_observed(self.route).then(|| Span::begin(None, began(), Event::ItemsEnded));
        context::in_item(self.route, self.token, &self.caller, f);
    }
}

/// The caller runs the items if the scheduler has gone.
pub(crate) fn run_on(
    backend: Option<&dyn Backend>,
    route: Route,
    count: usize,
    f: impl Fn(usize) + Sync,
) {
    Batch::execute(route, count, f, |batch| match backend {
        Some(backend) => backend.run_batch(batch),
        None => batch.run(0..count),
    });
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
        let _span = observe::is_observed(route)
            .then(|| Span::begin(None, Event::BatchBegan, Event::BatchEnded));
        ItemContext::with_current(route, |context| {
            let (panicked, first_panic) = (AtomicBool::new(false), Lock::new(None));
            let batch = Batch {
                context,
                count,
                items: &|indices| indices.for_each(&f),
                panicked,
                first_panic,
            };
            run(&batch);
            if batch.panicked.into_inner()
                && let Some(panic) = batch.first_panic.with(Option::take)
            {
                panic.resume();
            }
        });
    }

    /// How many items there are; never zero.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Runs these items in order, unless one has panicked. It does not unwind: the panic resumes
    /// in the caller of `execute_batch`.
    pub fn run(&self, indices: Range<usize>) {
        self.run_each([indices]);
    }

    /// Like [`run`](Self::run) for one range after another, at less cost for each. It asks for the next only when
    /// the last has run.
    pub fn run_each(&self, ranges: impl IntoIterator<Item = Range<usize>>) {
        let goes_on = || !self.panicked.load(Relaxed);
        if goes_on() {
            let ranges = ranges.into_iter().take_while(|_| goes_on());
            let items = || ranges.for_each(|it| (self.items)(it.start..it.end.min(self.count)));
            unwind::catch(|| self.context.run(items)).unwrap_or_else(|panic| self.keep(panic));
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
