//! A recording that is finished: its tasks in an order in which they can run, and how they are called.

use super::order::Edges;
use super::tuner::Tuner;
use crate::access::recorded::{Pass, Record, Terms, Use, Value};
use crate::access::{AccessKind, View, mode};
use crate::raw::{contain, context};
use crate::sys::{Domain, Error, ErrorKind, Route, Site, TaskState, error::BoxError};
use crate::sys::{lock::Lock, unwind};
use crate::trace::{Access, Admission, Event, Name, Observed, TaskTrace, tell};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// A recorded task.
pub(crate) trait Step: Send {
    /// Returns `None` as a rule, which is one word and one test.
    fn run(&mut self, pass: Pass) -> Option<Box<Halt>>;

    fn is_condition(&self) -> bool {
        false
    }
}

pub(crate) enum Halt {
    Empty,
    Returned(BoxError),
    ConditionHolds,
}

struct Declared<B: Record, F, const IS_CONDITION: bool>(B::Recorded, F);

impl<B: Record, F, const IS_CONDITION: bool> Step for Declared<B, F, IS_CONDITION>
where
    F: FnMut(View<'_, B>) -> Result<bool, BoxError> + Send,
{
    fn run(&mut self, pass: Pass) -> Option<Box<Halt>> {
        if !B::is_filled(&self.0, pass) {
            return Some(halt(Halt::Empty));
        }
        match (self.1)(B::lend_again(&self.0, pass)) {
            Ok(holds) => holds.then(|| halt(Halt::ConditionHolds)),
            Err(cause) => Some(halt(Halt::Returned(cause))),
        }
    }

    fn is_condition(&self) -> bool {
        IS_CONDITION
    }
}

#[cold]
fn halt(why: Halt) -> Box<Halt> {
    Box::new(why)
}

impl Step for Arc<dyn Terms> {
    fn run(&mut self, pass: Pass) -> Option<Box<Halt>> {
        self.merge(pass);
        None
    }
}

impl dyn Step {
    /// Only a condition's body returns true.
    #[inline]
    pub(crate) fn declared<B: Record, const IS_CONDITION: bool>(
        recorded: B::Recorded,
        body: impl FnMut(View<'_, B>) -> Result<bool, BoxError> + Send + 'static,
    ) -> Box<Self> {
        Box::new(Declared::<B, _, IS_CONDITION>(recorded, body))
    }

    pub(super) fn merging(terms: Arc<dyn Terms>) -> Box<Self> {
        Box::new(terms)
    }
}

pub(super) struct Label {
    pub(super) name: Option<Name>,
    pub(super) location: Site,
    /// The number that its accesses have. A reduction's merge has none.
    pub(super) recorded_as: Option<u32>,
}

pub(crate) struct Program {
    steps: Vec<UnsafeCell<Box<dyn Step>>>,
    labels: Vec<Label>,
    /// In the order of recording.
    uses: Vec<Use>,
    pub(crate) values: Vec<Value>,
    reductions: Vec<Arc<dyn Terms>>,
    pub(super) tuner: Lock<Tuner>,
}

// SAFETY: a step is `Send`, and is used only by whoever has its turn.
unsafe impl Sync for Program {}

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
}

impl Program {
    pub(super) fn new(
        steps: Vec<Box<dyn Step>>,
        labels: Vec<Label>,
        edges: Edges,
        (uses, values): (Vec<Use>, Vec<Value>),
        reductions: Vec<Arc<dyn Terms>>,
    ) -> Self {
        let tuner = Lock::new(Tuner::new(steps.len(), edges));
        let steps = steps.into_iter().map(UnsafeCell::new).collect();
        Self { steps, labels, uses, values, reductions, tuner }
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    /// Where a task was recorded that uses `value`.
    pub(crate) fn user_of(&self, value: &Value) -> Site {
        let user = self.labels.iter().find(|it| it.recorded_as == Some(value.last_use.task));
        user.expect("each use has its task").location
    }

    /// # Safety
    /// None of its tasks is running.
    pub(super) unsafe fn prepare(&self, lanes: usize) {
        // SAFETY: passed on from the caller.
        self.reductions.iter().for_each(|terms| unsafe { terms.reset(lanes) });
    }

    /// Runs these tasks of a round in order, while `goes_on`. Returns whether one was a condition that holds.
    ///
    /// # Safety
    /// The run's holds have their turn and have passed their checks. Every task that these come after has ended,
    /// unless it is one of them. `lane` is the caller's alone, and has been prepared.
    #[inline(always)]
    pub(super) unsafe fn run(
        &self,
        tasks: impl Iterator<Item = usize>,
        (round, lane): (usize, usize),
        calls: &Calls,
        goes_on: impl Fn() -> bool,
    ) -> Result<bool, Error> {
        // SAFETY: passed on from the caller. No task that conflicts with one of these can be running.
        let pass = unsafe { Pass::new(round, lane) };
        // SAFETY: as above, and a task's rounds come one after another.
        let call = |task: usize| unsafe { &mut *self.steps[task].get() }.run(pass);
        let (mut tasks, mut holds) = (tasks.take_while(|_| goes_on()), false);
        if calls.observer.is_none() && calls.times.is_none() {
            let mut last = 0;
            while let Some(halt) =
                unwind::catch(|| tasks.find_map(|task| call((last = task, task).1))).transpose()
            {
                holds |= self.judge(halt, last, round)?;
            }
            return Ok(holds);
        }
        let mut clock = calls.times.as_ref().map(|times| (times, Instant::now()));
        for task in tasks {
            let call = || unwind::catch(|| call(task)).transpose();
            let halt = match &calls.observer {
                Some(observer) => self.observe(task, round, observer, call),
                None => call(),
            };
            holds |= halt.map_or(Ok(false), |halt| self.judge(halt, task, round))?;
            if let Some((times, since)) = &mut clock {
                let start = core::mem::replace(since, Instant::now());
                times[task]
                    .store(times[task].load(Relaxed) + (*since - start).as_nanos() as u64, Relaxed);
            }
        }
        Ok(holds)
    }

    #[cold]
    fn judge(
        &self,
        halt: Result<Box<Halt>, unwind::Panic>,
        task: usize,
        round: usize,
    ) -> Result<bool, Error> {
        let location = self.labels[task].location;
        let error = match halt.map(|halt| *halt) {
            Ok(Halt::ConditionHolds) => return Ok(true),
            Ok(Halt::Empty) => mode::empty(location),
            Ok(Halt::Returned(cause)) => Error::returned(cause, location),
            Err(panic) => panic.into_error(ErrorKind::Panicked, location),
        };
        Err(error.in_round(Some(round)).unseen_here())
    }

    /// To an observer, each round's task is admitted, runs and ends.
    fn observe<R>(
        &self,
        task: usize,
        round: usize,
        observer: &Observation,
        call: impl FnOnce() -> R,
    ) -> R {
        let (Label { name, location, recorded_as }, route) = (&self.labels[task], observer.route);
        let Some(number) = *recorded_as else { return call() };
        let uses = &self.uses[self.uses.partition_point(|it| it.task < number)..];
        let admission = Admission {
            name: name.as_deref().map(|name| &**name),
            location,
            interest: observer.run.interest,
            parent: Some(observer.run),
            round: Some(round),
            address: self.steps[task].get().addr(),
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
        self.steps.drain(..).for_each(|step| contain(|| drop(step)));
        self.reductions.drain(..).for_each(|terms| contain(|| drop(terms)));
    }
}
