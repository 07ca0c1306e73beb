//! A recording that is finished: its tasks in an order in which they can run, and how they are called.

use super::adjacency::Adjacency;
use super::order::Edges;
use super::steps::{Halt, Span, Steps, StopBits};
use super::tuner::Tuner;
use crate::access::recorded::{Pass, Terms, Use, Value};
use crate::access::{AccessKind, mode};
use crate::raw::{contain, context};
use crate::sys::sync::{Relaxed, unmodelled::AtomicU64};
use crate::sys::{Domain, Error, ErrorKind, Route, Site, TaskState};
use crate::sys::{lock::Lock, unwind};
use crate::trace::{Access, Admission, Event, Name, Observed, TaskTrace, tell};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::ops::Range;
use std::{sync::OnceLock, time::Instant};

/// A task has two numbers: that of its recording, and its place in the order in which they run.
pub(crate) struct Program {
    pub(super) steps: Steps,
    /// Each task's number in the recording, or nothing if those are the same. A reduction's merge has one past the end.
    pub(super) recorded_as: Vec<u32>,
    /// Each holds from that number in the recording on.
    pub(super) names: Vec<(u32, Option<Name>)>,
    /// In the order of recording.
    pub(super) uses: Vec<Use>,
    pub(crate) values: Vec<Value>,
    pub(super) reductions: Vec<Arc<dyn Terms>>,
    /// If the tasks run as they were recorded, one worker needs no edges.
    pub(super) successors: OnceLock<Adjacency>,
    pub(super) tuner: Lock<Tuner>,
}

/// How the tasks of some rounds are called.
pub(super) struct Calls {
    pub(super) observer: Option<Arc<Observation>>,
    /// If they are timed, the nanoseconds that each has taken. Whoever has its turn adds to them, so Relaxed.
    pub(super) times: Option<Box<[AtomicU64]>>,
}

/// What an observer is told of a run's tasks.
pub(super) struct Observation {
    pub(super) run: Observed,
    pub(super) route: Route,
    /// One for each of the program's values.
    pub(super) accesses: Vec<Access>,
    /// A byte for each task, since a body may have no size.
    pub(super) addresses: Vec<u8>,
}

impl Program {
    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    /// Where a task was recorded that uses `value`.
    pub(crate) fn user_of(&self, value: &Value) -> Site {
        let number = value.last_use.task;
        let task = self.recorded_as.iter().position(|&it| it == number);
        self.steps.location(task.map_or(number, |task| task as u32))
    }

    pub(super) fn successors(&self) -> &Adjacency {
        self.successors.get_or_init(|| {
            let edges = Edges::of(&self.uses, self.values.len(), |_, _| unreachable!("no merges"));
            edges.expect("the accesses follow each other").into_successors(&self.steps)
        })
    }

    /// # Safety
    /// None of its tasks is running.
    pub(super) unsafe fn prepare(&self, lanes: usize) {
        // SAFETY: passed on from the caller.
        self.reductions.iter().for_each(|terms| unsafe { terms.reset(lanes) });
    }

    /// Runs those tasks of `spans` that are in `tasks`, in order. Returns whether one was a condition that holds.
    ///
    /// # Safety
    /// The run's holds have their turn and have passed their checks. Every task that these come after has ended,
    /// unless it is one of them. `lane` is the caller's alone, and has been prepared.
    #[inline(always)]
    pub(super) unsafe fn run(
        &self,
        (spans, tasks): (&[Span], Range<u32>),
        (round, lane): (usize, usize),
        calls: &Calls,
        stop: StopBits,
    ) -> Result<bool, Error> {
        // SAFETY: passed on from the caller. No task that conflicts with one of these can be running.
        let pass = unsafe { Pass::new(round, lane) };
        // SAFETY: as above, and a task's rounds come one after another.
        let call = |span| unwind::catch(|| unsafe { self.steps.run(span, pass, stop) });
        let judge = |span, outcome| match outcome {
            Ok(Ok(holds)) => Ok(holds),
            Ok(Err(halt)) => Err(self.failure(Ok(halt), span, round)),
            Err(panic) => Err(self.failure(Err(panic), span, round)),
        };
        let passed =
            if tasks.start == 0 { 0 } else { spans.partition_point(|it| it.end <= tasks.start) };
        let spans = spans[passed..].iter().take_while(|span| span.start < tasks.end);
        let mut spans = spans.map(|span| span.within(tasks.clone()));
        if calls.observer.is_none() && calls.times.is_none() {
            return spans.try_fold(false, |holds, span| Ok(holds | judge(span, call(span))?));
        }
        let (mut holds, mut clock) = (false, calls.times.as_ref().map(|it| (it, Instant::now())));
        for span in spans.flat_map(Span::each_alone).take_while(|_| !stop.is_set()) {
            let outcome = match &calls.observer {
                Some(observer) => self.observe(span, round, observer, || call(span)),
                None => call(span),
            };
            holds |= judge(span, outcome)?;
            if let Some((times, since)) = &mut clock {
                let (time, start) =
                    (&times[span.start as usize], core::mem::replace(since, Instant::now()));
                time.store(time.load(Relaxed) + (*since - start).as_nanos() as u64, Relaxed);
            }
        }
        Ok(holds)
    }

    #[cold]
    fn failure(&self, halt: Result<Halt, unwind::Panic>, span: Span, round: usize) -> Error {
        let location = self.steps.kind(span).location;
        let error = match halt {
            Ok(Halt::Empty) => mode::empty(location),
            Ok(Halt::Returned(cause)) => Error::returned(cause, location),
            Err(panic) => panic.into_error(ErrorKind::Panicked, location),
        };
        error.in_round(Some(round)).unseen_here()
    }

    /// To an observer, each round's task is admitted, runs and ends.
    fn observe<R>(
        &self,
        span: Span,
        round: usize,
        observer: &Observation,
        call: impl FnOnce() -> R,
    ) -> R {
        let (task, route) = (span.start as usize, observer.route);
        let number = self.recorded_as.get(task).map_or(span.start, |&number| number);
        if number as usize >= self.len() - self.reductions.len() {
            return call();
        }
        let names = &self.names[..self.names.partition_point(|&(from, _)| from <= number)];
        let uses = &self.uses[self.uses.partition_point(|it| it.task < number)..];
        let admission = Admission {
            name: names.last().and_then(|(_, name)| name.as_deref()).map(|name| &**name),
            location: self.steps.kind(span).location,
            interest: observer.run.interest,
            parent: Some(observer.run),
            round: Some(round),
            address: observer.addresses.as_ptr().addr() + task,
            scope: None,
            probe: None,
            may_own_resources: false,
            accesses: &|f| {
                for &Use { value, kind, .. } in uses.iter().take_while(|it| it.task == number) {
                    let is_shared = matches!(kind, AccessKind::Reduce | AccessKind::Parts);
                    let writes = kind != AccessKind::Read;
                    f(Access { writes, is_shared, ..observer.accesses[value as usize].clone() });
                }
            },
        };
        let trace = TaskTrace::begin(admission, move |_| Some((TaskState::Running, route)));
        let task = trace.as_ref().map(TaskTrace::observed);
        task.inspect(|_| tell(task, Event::Resumed(Domain::Host)));
        context::in_repeated_task(task, call)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        drop(core::mem::take(&mut self.steps));
        self.reductions.drain(..).for_each(|terms| contain(|| drop(terms)));
    }
}
