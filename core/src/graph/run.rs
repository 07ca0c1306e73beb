//! A run of a graph: one declared task, which holds the values and goes through the rounds.
//!
//! It runs them itself where one worker is fastest, and otherwise waits for one leg after another.

use super::leg::{Leg, Setting};
use super::program::{Calls, Observation, Program};
use super::serial::Serial;
use super::steps::StopBits;
use super::tuner::Orders;
use crate::access::recorded::{Holds, Places};
use crate::access::{EachInput, Inputs};
use crate::raw::reaper::Postponed;
use crate::raw::{Link, Reason, StopToken, TaskRef, context, observe};
use crate::sys::{Error, ErrorKind, Route, Site, unwind};
use crate::task::body::{self, Body, Failure};
use crate::task::{JoinHandle, heap};
use crate::trace::{Access, Event, tell};
use alloc::{boxed::Box, sync::Arc, vec, vec::Vec};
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
    let run = Run {
        program,
        times,
        done: 0,
        next_task: 0,
        accesses,
        observer: None,
        lanes: None,
        current: None,
    };
    heap::start(link, places.take_holds(), run)
}

struct Run {
    program: Arc<Program>,
    times: usize,
    /// The rounds before the current stretch.
    done: usize,
    /// Where that stretch begins in its first round.
    next_task: u32,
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
        if this.lanes.is_none() && this.times > 0 {
            // SAFETY: every input's turn has come, and no task of the graph has run. These only wait for room in a budget.
            ready!(unsafe { crate::access::poll_all_ready(inputs, location, cx) })
                .map_err(Failure::Input)?;
        }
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
            Way::Serial(serial) => serial.rounds_begun().saturating_sub(1),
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
        let (word, bits) = task.header().state.cancellation_bits();
        while self.done < self.times {
            if self.current.is_none() {
                // SAFETY: `begin` has checked the holds and prepared the lanes, and the last stretch is over.
                self.current = Some(unsafe { self.next_stretch(lanes, task, route) });
            }
            let Stretch { way, began } = self.current.as_mut().expect("it has been set");
            let ((rounds, next_task), condition_holds, calls) = match way {
                Way::Serial(serial) => {
                    // SAFETY: as above.
                    let polled = unsafe {
                        serial.poll(&self.program, self.done, lanes > 0, StopBits(word, bits))
                    };
                    if polled?.is_pending() {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                    if serial.is_probe {
                        let tasks = f64::from(serial.next.1) - f64::from(self.next_task);
                        let rounds = serial.next.0 as f64 + tasks / self.program.len() as f64;
                        let took = began.take().expect("the tuner has ordered it").elapsed();
                        self.program.tuner.with(|it| it.probed(rounds, took));
                    }
                    (serial.next, serial.condition_holds, &serial.calls)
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
                    ((leg.rounds_begun(), 0), outcome.condition_holds, &leg.setting.calls)
                }
            };
            if let Some(began) = began {
                self.program.tuner.with(|it| {
                    it.learn(&self.program, rounds, began.elapsed(), calls.times.as_deref())
                });
            }
            (self.done, self.next_task, self.current) = (self.done + rounds, next_task, None);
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
        self.observer = observed.map(|(run, accesses)| {
            Arc::new(Observation { run, route, accesses, addresses: vec![0; self.program.len()] })
        });
        Ok(*self.lanes.insert(lanes))
    }

    /// # Safety
    /// As for `Leg::start`. The caller keeps the result until it is over.
    unsafe fn next_stretch(&self, lanes: usize, task: &TaskRef, route: Route) -> Stretch {
        let left = self.times - self.done;
        let orders = self.program.tuner.with(|tuner| tuner.next(&self.program, lanes, left));
        let plain = |plan, rounds| Orders {
            plan,
            rounds,
            is_timed: false,
            patience: None,
            is_probe: false,
        };
        let (Orders { plan, rounds, is_timed, patience, is_probe }, began) = match orders {
            Some(orders) if orders.is_probe || self.next_task == 0 => {
                (orders, Some(Instant::now()))
            }
            // The rest of a round says nothing about the pace.
            Some(orders) => (plain(orders.plan, 1), None),
            None => (plain(None, left), None),
        };
        let times = is_timed.then(|| (0..self.program.len()).map(|_| Default::default()).collect());
        let calls = Calls { observer: self.observer.clone(), times };
        let rounds = rounds.min(left);
        let deadline =
            began.zip(patience).and_then(|(began, patience)| began.checked_add(patience));
        let Some(plan) = plan else {
            let serial = Serial::new(calls, self.next_task, rounds, deadline, is_probe);
            return Stretch { way: Way::Serial(serial), began };
        };
        let (first_round, first_task, priority) =
            (self.done, self.next_task, task.header().attributes.priority());
        let setting =
            Setting { plan, calls, first_round, first_task, rounds, deadline, route, priority };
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
