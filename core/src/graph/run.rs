//! A run of a graph: one declared task, which holds the values and goes through the rounds.
//!
//! It runs them itself where one worker is fastest, and otherwise waits for one leg after another.

use super::leg::{Leg, SLICE, Setting};
use super::program::{Calls, Observation, Program};
use super::tuner::Orders;
use crate::access::recorded::{Holds, Places};
use crate::access::{EachInput, Inputs};
use crate::raw::reaper::Postponed;
use crate::raw::{Link, Reason, StopToken, TaskRef, context, observe};
use crate::sys::{Error, ErrorKind, Route, Site, unwind};
use crate::task::body::{self, Body, Failure};
use crate::task::{JoinHandle, heap};
use crate::trace::{Access, Event, tell};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use std::time::Instant;

/// Admits a run of at most `times` rounds. The places are the program's own, or cover its values and keep out its
/// other runs. They have no shared write.
#[track_caller]
pub(crate) fn start(
    link: Link<'_>,
    times: usize,
    recorded: Result<(Arc<Program>, Places), Error>,
) -> JoinHandle<usize> {
    let (program, mut places) = match recorded {
        Ok(recorded) => recorded,
        Err(error) => return heap::start(link, (), body::fallible(|()| Err(error.into()))),
    };
    let accesses = observe::is_observed(link.route()).then(|| places.describe(&program.values));
    let run = Run { program, times, done: 0, accesses, observer: None, lanes: None, current: None };
    heap::start(link, places.take_holds(), run)
}

struct Run {
    program: Arc<Program>,
    times: usize,
    /// The rounds before the current stretch.
    done: usize,
    /// They go to `observer` in the first activation, which also sets `lanes`.
    accesses: Option<Vec<Access>>,
    observer: Option<Arc<Observation>>,
    lanes: Option<usize>,
    current: Option<Stretch>,
}

/// Some rounds that run in one way.
struct Stretch {
    way: Way,
    /// Unless the tuner has no part in it.
    began: Option<Instant>,
}

enum Way {
    Serial(Serial),
    Parallel(Arc<Leg>),
}

struct Serial {
    calls: Calls,
    rounds: usize,
    deadline: Option<Instant>,
    /// What runs next.
    round: usize,
    task: usize,
    /// How many tasks run between two looks at the clock.
    batch: usize,
    condition_holds: bool,
}

impl Body for Run {
    type Buffers = Holds;
    type Output = usize;

    unsafe fn poll(
        self: Pin<&mut Self>,
        inputs: &Inputs<Holds>,
        location: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<usize, Failure>> {
        let this = self.get_mut();
        let running = context::with_running_task(|task, route| Some((task.clone(), route?)));
        let (task, route) = running.flatten().expect("a task runs on a route");
        // SAFETY: every input's turn has come, and they are held until we are dropped.
        let outcome = ready!(unsafe { this.poll_rounds(inputs, (&task, route, location), cx) });
        // In a trace, whatever comes after the run then follows its tasks.
        if let Some(observer) = &this.observer {
            observer.accesses.iter().for_each(|it| tell(Some(observer.run), Event::Acquired(it)));
        }
        Poll::Ready(outcome.map(|()| this.done).map_err(Failure::Input))
    }

    fn stop_other_threads(&self) -> Option<Box<dyn FnOnce(Postponed)>> {
        let leg = self.leg_in_progress()?.clone();
        Some(Box::new(move |cancellation| leg.cancel(cancellation)))
    }

    fn cancelled(&self, error: Error) -> Error {
        error.in_round(self.round())
    }
}

impl Run {
    fn round(&self) -> Option<usize> {
        let within = self.current.as_ref().map_or(0, |current| match &current.way {
            Way::Serial(serial) => serial.round - usize::from(serial.task == 0 && serial.round > 0),
            Way::Parallel(leg) => leg.rounds_begun().saturating_sub(1),
        });
        Some(self.done + within)
    }

    fn leg_in_progress(&self) -> Option<&Arc<Leg>> {
        match &self.current.as_ref()?.way {
            Way::Parallel(leg) if !leg.is_over() => Some(leg),
            _ => None,
        }
    }

    /// # Safety
    /// As for `Body::poll`.
    unsafe fn poll_rounds(
        &mut self,
        inputs: &Inputs<Holds>,
        (task, route, location): (&TaskRef, Route, Site),
        cx: &Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if self.times == 0 || self.program.len() == 0 {
            self.done = self.times;
            return Poll::Ready(Ok(()));
        }
        let lanes = match self.lanes {
            Some(lanes) => lanes,
            // SAFETY: passed on from the caller.
            None => unsafe { self.begin(inputs, route, location) }?,
        };
        let is_cancelled = || task.header().state.load().cancelled().is_some();
        while self.done < self.times {
            if self.current.is_none() {
                // SAFETY: `begin` has checked the holds and prepared the lanes, and the last stretch is over.
                self.current = Some(unsafe { self.next_stretch(lanes, task, route) });
            }
            let Stretch { way, began } = self.current.as_mut().expect("it has been set");
            let (rounds, condition_holds, calls) = match way {
                Way::Serial(serial) => {
                    // SAFETY: as above.
                    let polled =
                        unsafe { serial.poll(&self.program, self.done, lanes > 0, is_cancelled) };
                    if polled?.is_pending() {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                    (serial.round, serial.condition_holds, &serial.calls)
                }
                Way::Parallel(leg) => {
                    let outcome = ready!(leg.poll_end(cx));
                    outcome.failure.map_or(Ok(()), |(_, error)| Err(error))?;
                    if outcome.is_stopped
                        && context::with_token(|it| it.is_some_and(StopToken::is_stopped))
                    {
                        // The stop has reached a runner first.
                        task.cancel(Reason::Requested);
                        return Poll::Pending;
                    } else if outcome.is_stopped {
                        let why = "its scheduler has dropped a task that was running it";
                        let error = Error::new(ErrorKind::Cancelled, location, why);
                        return Poll::Ready(Err(error.in_round(self.round()).unseen_here()));
                    }
                    (leg.rounds_begun(), outcome.condition_holds, &leg.setting.calls)
                }
            };
            if let Some(began) = began {
                self.program
                    .tuner
                    .with(|it| it.learn(rounds, began.elapsed(), calls.times.as_deref()));
            }
            (self.done, self.current) = (self.done + rounds, None);
            if condition_holds {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// # Safety
    /// As for `Body::poll`. No task of the program is running.
    unsafe fn begin(
        &mut self,
        inputs: &Inputs<Holds>,
        route: Route,
        location: Site,
    ) -> Result<usize, Error> {
        let mut checked = Ok(());
        inputs.each(|input| {
            // SAFETY: passed on from the caller.
            checked =
                mem::replace(&mut checked, Ok(())).and_then(|()| unsafe { input.check(location) });
        });
        checked?;
        let lanes = route.with_backend(|backend| backend.map_or(0, |it| it.parallelism()));
        let lanes = lanes.min(self.program.len());
        // SAFETY: passed on from the caller.
        unsafe { self.program.prepare(lanes.max(1)) };
        let observed = context::observed_task().flatten().zip(self.accesses.take());
        self.observer =
            observed.map(|(run, accesses)| Arc::new(Observation { run, route, accesses }));
        Ok(*self.lanes.insert(lanes))
    }

    /// # Safety
    /// As for `Leg::start`. The caller keeps the result until it is over.
    unsafe fn next_stretch(&self, lanes: usize, task: &TaskRef, route: Route) -> Stretch {
        let orders = self.program.tuner.with(|tuner| tuner.next(lanes));
        let began = orders.as_ref().map(|_| Instant::now());
        let serial = Orders { plan: None, rounds: usize::MAX, is_timed: false, patience: None };
        let Orders { plan, rounds, is_timed, patience } = orders.unwrap_or(serial);
        let times = is_timed.then(|| (0..self.program.len()).map(|_| 0.into()).collect());
        let calls = Calls { observer: self.observer.clone(), times };
        let rounds = rounds.min(self.times - self.done);
        let deadline =
            began.zip(patience).and_then(|(began, patience)| began.checked_add(patience));
        let Some(plan) = plan else {
            let (round, task, batch, condition_holds) = (0, 0, 1, false);
            let serial = Serial { calls, rounds, deadline, round, task, batch, condition_holds };
            return Stretch { way: Way::Serial(serial), began };
        };
        let (first_round, priority) = (self.done, task.header().attributes.priority());
        let setting = Setting { plan, calls, first_round, rounds, deadline, route, priority };
        // SAFETY: passed on from the caller.
        Stretch { way: Way::Parallel(unsafe { Leg::start(&self.program, lanes, setting) }), began }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.leg_in_progress().is_some() {
            unwind::abort(format_args!("a graph's task ended while other threads were running it"));
        }
    }
}

impl Serial {
    /// Runs for one slice, or with no clock one task. The caller wakes itself if that is not the end.
    ///
    /// # Safety
    /// As for `Program::run`, with lane 0. The earlier rounds have ended.
    unsafe fn poll(
        &mut self,
        program: &Program,
        first_round: usize,
        has_clock: bool,
        is_cancelled: impl Fn() -> bool,
    ) -> Poll<Result<(), Error>> {
        let start = has_clock.then(Instant::now);
        let mut last = start;
        loop {
            let (mut left, count) = (self.batch, program.len());
            while left > 0 {
                let tasks = self.task..count.min(self.task + left);
                let turn = (first_round + self.round, 0);
                // SAFETY: passed on from the caller, and the tasks run in order.
                self.condition_holds |=
                    unsafe { program.run(tasks.clone(), turn, &self.calls, || !is_cancelled()) }?;
                (left, self.task) = (left - tasks.len(), tasks.end);
                if is_cancelled() {
                    return Poll::Pending;
                } else if self.task == count {
                    (self.round, self.task) = (self.round + 1, 0);
                    if self.round == self.rounds || self.condition_holds {
                        return Poll::Ready(Ok(()));
                    }
                }
            }
            let Some((start, before)) = start.zip(last) else { return Poll::Pending };
            let now = *last.insert(Instant::now());
            self.batch =
                if now - before < SLICE / 16 { self.batch * 2 } else { self.batch.div_ceil(2) };
            if self.deadline.is_some_and(|deadline| now > deadline) {
                self.rounds = self.round + 1;
            }
            if now - start > SLICE {
                return Poll::Pending;
            }
        }
    }
}
