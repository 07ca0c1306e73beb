//! The debug backend: its queue is run by whichever thread asks, or waits.

use super::admitted::{Admitted, is_live};
use super::queue::Queue;
use super::undriven::{self, Backlog};
use super::{DebugBuilder, Order};
use crate::backend::{
    self, Activation, Backend, Batch, Blocking, Budget, Domain, Help, InFlight, Runnable, TaskRef,
    Wait,
};
use crate::diagnostics::Snapshot;
use crate::sync::thread::{self, ThreadId};
use crate::sync::{Mutex, MutexGuard, fatal, lock};
use crate::time::{self, RECHECK_PERIOD, VirtualClock};
use crate::{Counters, Error, ErrorKind, FailureHook, Route};
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

/// Virtual time passes while tasks run, or one that polls for a timer's effect would never see it.
const STEPS_PER_MILLISECOND: u64 = 1000;

pub(super) struct Rounds {
    route: Route,
    options: DebugBuilder,
    state: Mutex<State>,
    clock: Option<VirtualClock>,
    budget: Budget,
}

struct State {
    queue: Queue,
    admitted: Admitted,
    /// One entry for each activation and batch in progress.
    runs: Vec<Run>,
    started: u64,
    counters: Counters,
    /// Those, and the turns of waits that found no task.
    steps: u64,
    /// Threads to wake when there is a task to run, or an activation has ended.
    sleepers: Vec<(ThreadId, Waker)>,
    closed: bool,
    /// Whether nothing has run since a deadlock was reported.
    is_stuck: bool,
    /// Whether `undriven` will look at it again.
    is_watched: bool,
}

struct Run {
    thread: ThreadId,
    is_task: bool,
    asleep: bool,
    /// The number of the first task that was queued after it began.
    first_own: u64,
    /// How many tasks its waits have run.
    helped: usize,
}

impl State {
    /// A wait inside a task starts with what that task made ready. Otherwise it would run its
    /// siblings first, and all their waits would pile up on the stack. The preference runs out,
    /// the later the deeper the stack, since those tasks may be polling for an older one.
    fn next_for_wait(&mut self, depth: usize) -> Option<Runnable> {
        let thread = thread::current().id();
        let own = self.runs.iter_mut().rfind(|run| run.thread == thread).and_then(|run| {
            run.helped += 1;
            (run.helped / 64 / depth < depth).then(|| self.queue.pop_since(run.first_own))?
        });
        own.or_else(|| self.queue.pop())
    }

    fn add_sleeper(&mut self, waker: Waker) {
        let thread = thread::current().id();
        self.sleepers.retain(|(other, _)| *other != thread);
        self.sleepers.push((thread, waker));
    }
}

fn unlock_and_wake(mut state: MutexGuard<'_, State>) {
    let sleepers = mem::take(&mut state.sleepers);
    drop(state);
    sleepers.into_iter().for_each(|(_, waker)| waker.wake());
}

fn print_unless_cancelled(error: &Error) {
    if error.kind() != ErrorKind::Cancelled {
        let _ = writeln!(io::stderr(), "epochal: unhandled failure: {error}");
    }
}

impl Rounds {
    pub(super) fn new(route: Route, options: DebugBuilder) -> Self {
        let state = State {
            queue: Queue::new(options.order),
            admitted: Admitted::default(),
            runs: Vec::new(),
            started: 0,
            counters: Counters::default(),
            steps: 0,
            sleepers: Vec::new(),
            closed: false,
            is_stuck: false,
            is_watched: false,
        };
        let clock = (!options.real_time).then(|| VirtualClock::new(route));
        let budget = Budget::new(route, options.memory_budget, None);
        Self { route, options, state: Mutex::new(state), clock, budget }
    }

    pub(super) fn order(&self) -> Order {
        self.options.order
    }

    pub(super) fn counters(&self) -> Counters {
        let (bytes_alive, peak_bytes) = self.budget.bytes_alive_and_peak();
        Counters { bytes_alive, peak_bytes, ..lock(&self.state).counters }
    }

    /// Whether nothing can run, and no other thread is in a task.
    fn is_idle(&self) -> bool {
        let (state, thread) = (lock(&self.state), thread::current().id());
        !state.queue.has_tasks() && state.runs.iter().all(|run| run.asleep || run.thread == thread)
    }

    /// Returns whether it gave way.
    fn relieve_budget(&self) -> bool {
        let now =
            || self.clock.as_ref().map_or_else(Instant::now, VirtualClock::now_with_real_time);
        self.budget.holds_tasks() && self.budget.give_way(now(), || self.is_idle())
    }

    /// Outside work can end with no wake, and the budget must then give way.
    fn recheck_budget(&self, sleeper: &Waker) {
        self.budget.holds_tasks().then(|| time::wake_at(Instant::now() + RECHECK_PERIOD, sleeper));
    }

    /// Counts the end of a task, or its departure.
    fn count_gone(&self, mut state: MutexGuard<'_, State>) {
        let gone = state.admitted.count_change(self.route);
        drop((state, gone));
    }

    pub(super) fn run_round(&self) -> usize {
        self.relieve_budget();
        let round = lock(&self.state).queue.begin_round();
        (0..).take_while(|_| self.run_one(|queue| queue.pop_up_to(round))).count()
    }

    /// The ready tasks of a thread's default scheduler, if it has any.
    pub(super) fn backlog(&self) -> Option<Backlog> {
        let mut state = lock(&self.state);
        state.is_watched = state.queue.has_tasks();
        Some(Backlog {
            thread: self.options.default_of.clone()?,
            first: state.queue.tasks().next()?.location(),
            tasks: state.queue.len(),
            idle_mark: state.runs.is_empty().then_some(state.started),
        })
    }

    /// Cancels every task, and those that come later.
    pub(super) fn cancel_all(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        let queued = mem::replace(&mut state.queue, Queue::new(self.options.order));
        let admitted = state.admitted.take_all();
        unlock_and_wake(state);
        drop(queued);
        let live = admitted.iter().filter(|task| is_live(task, self.route));
        live.for_each(TaskRef::cancel_for_shutdown);
    }

    /// Returns whether `choose` gave a task.
    fn run_one(&self, choose: impl FnOnce(&mut Queue) -> Option<Runnable>) -> bool {
        let mut state = lock(&self.state);
        let Some(task) = choose(&mut state.queue) else { return false };
        self.record_run(state, true, || self.activate(task));
        true
    }

    fn activate(&self, task: Runnable) {
        let device = self.options.devices.iter().find(|device| device.accepts(task.domain()));
        let run = || {
            let (next, has_ended) = match task.activate() {
                Activation::Finished(next) => (next, true),
                Activation::Yielded(task) => (Some(task), false),
                Activation::Suspended => (None, false),
            };
            next.into_iter().for_each(|task| self.queue(task));
            let mut state = lock(&self.state);
            state.counters.activations += 1;
            state.counters.tasks += u64::from(has_ended);
            has_ended.then(|| self.count_gone(state));
        };
        match device {
            Some(device) => device.enter(Box::new(run)),
            None => run(),
        }
    }

    /// Neither tasks nor batches unwind, so the entry is always removed.
    fn record_run(&self, mut state: MutexGuard<'_, State>, is_task: bool, run: impl FnOnce()) {
        let thread = thread::current().id();
        let first_own = state.queue.next_number();
        state.runs.push(Run { thread, is_task, asleep: false, first_own, helped: 0 });
        state.started += 1;
        state.is_stuck = false;
        self.unlock_and_count_step(state);
        backend::help_on_this_thread(self.route);
        run();
        let mut state = lock(&self.state);
        let own = state.runs.iter().rposition(|run| run.thread == thread);
        state.runs.remove(own.expect("this thread added one"));
        unlock_and_wake(state);
    }

    fn unlock_and_count_step(&self, mut state: MutexGuard<'_, State>) {
        state.steps += 1;
        let ticks = state.steps.is_multiple_of(STEPS_PER_MILLISECOND);
        drop(state);
        if let Some(clock) = self.clock.as_ref().filter(|_| ticks) {
            clock.advance(Duration::from_millis(1));
        }
    }

    fn set_asleep(&self, asleep: bool) {
        let thread = thread::current().id();
        let mut state = lock(&self.state);
        let own = state.runs.iter_mut().filter(|run| run.thread == thread);
        own.for_each(|run| run.asleep = asleep);
    }

    fn deadlock(&self, wait: &Wait<'_>) -> Error {
        lock(&self.state).is_stuck = true;
        let buried = wait.buried().map(|buried| {
            format!(
                "\n- the wait at {buried} could go on, but is buried under this one, since a debug \
                 scheduler's waits share one stack\n  hint: await instead of blocking, or use a pool"
            )
        });
        let report = format!(
            "nothing is ready, running or announced{}{}\n\
             if a thread of your own will end this wait, keep an `OutsideWake` until it has",
            buried.unwrap_or_default(),
            Snapshot::explain_deadlock(self.route)
        );
        let error = Error::new(ErrorKind::Deadlock, wait.location(), report);
        if self.options.abort_on_deadlock {
            fatal(format_args!("{error}"));
        }
        error
    }
}

impl Backend for Rounds {
    fn queue(&self, task: Runnable) {
        let mut state = lock(&self.state);
        if state.closed {
            drop(state);
            return drop(task);
        }
        state.queue.push(task);
        let needs_watch =
            self.options.default_of.is_some() && !mem::replace(&mut state.is_watched, true);
        unlock_and_wake(state);
        if needs_watch {
            undriven::rouse();
        }
    }

    fn accepts(&self, domain: Domain) -> bool {
        domain == Domain::Host || self.options.devices.iter().any(|device| device.accepts(domain))
    }

    fn parallelism(&self) -> usize {
        0
    }

    fn route_to_slot(&self, _: usize) -> Option<Route> {
        Some(self.route)
    }

    fn admitted(&self, task: &TaskRef) {
        let mut state = lock(&self.state);
        if state.closed {
            drop(state);
            return task.cancel_for_shutdown();
        }
        let gone = state.admitted.add(task.clone(), self.route);
        drop(state);
        drop(gone);
        backend::help_on_this_thread(self.route);
    }

    fn departed(&self) {
        let mut state = lock(&self.state);
        state.admitted.any_departed = true;
        self.count_gone(state);
    }

    fn cancelled(&self) {
        self.count_gone(lock(&self.state));
    }

    fn budget(&self) -> Option<&Budget> {
        Some(&self.budget)
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        let mut done = false;
        while !done {
            while self.run_one(Queue::pop) || self.budget.holds_tasks() && self.skip_idle_time() {}
            let mut has_slept = false;
            // Another thread may be in an activation, which can make more tasks ready.
            let _ = backend::wait_until(None, |waker| {
                let (is_held, mut state) = (self.budget.holds_tasks(), lock(&self.state));
                done = !is_held
                    && !state.queue.has_tasks()
                    && !state.runs.iter().any(|run| run.is_task);
                let must_sleep =
                    !done && !state.queue.has_tasks() && !mem::replace(&mut has_slept, true);
                if must_sleep {
                    state.add_sleeper(waker.clone());
                    self.recheck_budget(waker);
                }
                !must_sleep
            });
        }
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        let mut state = lock(&self.state);
        let indices = state.queue.arranger.indices(batch.count());
        self.record_run(state, false, || indices.for_each(|index| batch.run(index..index + 1)));
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.set_asleep(true);
        let outcome = wait.block();
        self.set_asleep(false);
        outcome
    }

    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        if self.options.only_for.is_some_and(|owner| owner != thread::current().id()) {
            return Ok(Help::Idle);
        }
        let limit = self.options.max_blocked_waits;
        let mut state = lock(&self.state);
        if state.queue.has_tasks() {
            // A wait that cannot be refused gets a reserve, in which its cancelled tasks can end.
            if wait.depth() <= if wait.can_fail() { limit } else { limit.saturating_mul(2) } {
                let task = state.next_for_wait(wait.depth()).expect("there are tasks");
                self.record_run(state, true, || self.activate(task));
                return Ok(Help::Ran);
            }
            let why = format!(
                "a debug scheduler nests at most {limit} waits on one stack; await instead of \
                 blocking, use a pool, or raise max_blocked_waits"
            );
            return Err(Error::new(ErrorKind::WaitLimit, wait.location(), why));
        }
        let nudge = wait.nudge();
        let is_held = self.budget.holds_tasks();
        (is_held && self.route.has_pending_work()).then(|| self.recheck_budget(&nudge));
        state.add_sleeper(nudge);
        // A wait under another scheduler is not ours to judge.
        let is_ours = wait.scheduler().is_none_or(|current| current == self.route);
        self.unlock_and_count_step(state);
        match (is_ours && self.options.only_for.is_none(), wait.has_stalled()) {
            _ if is_held => Ok(Help::Watch(RECHECK_PERIOD)),
            (true, true) => Err(self.deadlock(wait)),
            (true, false) => Ok(Help::Watch(self.options.grace)),
            (false, _) => Ok(Help::Idle),
        }
    }

    fn skip_idle_time(&self) -> bool {
        // A timeout must not run out only because the budget waits for real work.
        let skip = |clock: &VirtualClock| {
            (!self.budget.holds_tasks() || clock.has_sleepers()) && clock.skip_to_next_timer()
        };
        self.is_idle() && (self.relieve_budget() || self.clock.as_ref().is_some_and(skip))
    }

    fn idle_mark(&self) -> Option<u64> {
        let state = lock(&self.state);
        state.runs.iter().all(|run| run.asleep).then_some(state.started)
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        match self.options.only_for {
            Some(_) => crate::local::failure_hook(),
            None => self.options.failure_hook.clone().or_else(|| {
                // A line for each stuck task that is cancelled would bury the report on them.
                let state = lock(&self.state);
                (state.closed && state.is_stuck).then(|| Arc::new(print_unless_cancelled) as _)
            }),
        }
    }
}
