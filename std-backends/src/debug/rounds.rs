//! The debug backend: one queue, run in rounds by whichever thread asks.

use super::order::Arranger;
use super::registry::{Registry, is_live};
use super::{DebugBuilder, Order};
use crate::backend::{self, Backend, Batch, Blocking, Help, Runnable, TaskRef, Wait};
use crate::sync::thread::{self, ThreadId};
use crate::sync::{Mutex, MutexGuard, fatal, lock};
use crate::{Error, ErrorKind, FailureHook, Route};
use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

pub(super) struct Rounds {
    route: Route,
    options: DebugBuilder,
    state: Mutex<State>,
}

struct State {
    /// Tasks that wait for the next round, oldest first.
    ready: Vec<Runnable>,
    /// Tasks of rounds that have begun, each with its round.
    arranged: VecDeque<(u64, Runnable)>,
    round: u64,
    arranger: Arranger,
    registry: Registry,
    /// One entry for each activation and batch in progress.
    runs: Vec<Run>,
    started: u64,
    /// Threads to wake when there is a task to run, or an activation has ended.
    sleepers: Vec<(ThreadId, Waker)>,
    closed: bool,
}

struct Run {
    thread: ThreadId,
    is_task: bool,
    asleep: bool,
}

impl State {
    fn begin_round(&mut self) -> u64 {
        self.round += 1;
        self.arranger.arrange(&mut self.ready);
        self.arranged.extend(self.ready.drain(..).map(|task| (self.round, task)));
        self.round
    }

    fn has_tasks(&self) -> bool {
        !self.ready.is_empty() || !self.arranged.is_empty()
    }

    fn next_task(&mut self) -> Option<Runnable> {
        if self.arranged.is_empty() {
            self.begin_round();
        }
        self.arranged.pop_front().map(|(_, task)| task)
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

impl Rounds {
    pub(super) fn new(route: Route, options: DebugBuilder) -> Self {
        let state = State {
            ready: Vec::new(),
            arranged: VecDeque::new(),
            round: 0,
            arranger: Arranger::new(options.order),
            registry: Registry::default(),
            runs: Vec::new(),
            started: 0,
            sleepers: Vec::new(),
            closed: false,
        };
        Self { route, options, state: Mutex::new(state) }
    }

    pub(super) fn order(&self) -> Order {
        self.options.order
    }

    pub(super) fn run_round(&self) -> usize {
        let round = lock(&self.state).begin_round();
        let next = |state: &mut State| {
            state.arranged.pop_front_if(|(of, _)| *of <= round).map(|(_, task)| task)
        };
        (0..).take_while(|_| self.run_one(next)).count()
    }

    /// Cancels every task, and those that come later.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        let queued = (mem::take(&mut state.arranged), mem::take(&mut state.ready));
        let admitted = state.registry.take_all();
        unlock_and_wake(state);
        drop(queued);
        let live = admitted.iter().filter(|task| is_live(task, self.route));
        live.for_each(TaskRef::cancel_for_shutdown);
    }

    /// Returns whether `choose` gave a task.
    fn run_one(&self, choose: impl FnOnce(&mut State) -> Option<Runnable>) -> bool {
        let mut state = lock(&self.state);
        let Some(task) = choose(&mut state) else { return false };
        self.record_run(state, true, || task.run());
        true
    }

    /// Neither tasks nor batches unwind, so the entry is always removed.
    fn record_run(&self, mut state: MutexGuard<'_, State>, is_task: bool, run: impl FnOnce()) {
        let thread = thread::current().id();
        state.runs.push(Run { thread, is_task, asleep: false });
        state.started += 1;
        drop(state);
        backend::help_on_this_thread(self.route);
        run();
        let mut state = lock(&self.state);
        let own = state.runs.iter().rposition(|run| run.thread == thread);
        state.runs.remove(own.expect("this thread added one"));
        unlock_and_wake(state);
    }

    fn set_asleep(&self, asleep: bool) {
        let thread = thread::current().id();
        let mut state = lock(&self.state);
        let own = state.runs.iter_mut().filter(|run| run.thread == thread);
        own.for_each(|run| run.asleep = asleep);
    }

    fn deadlock(&self, state: &State, wait: &Wait<'_>) -> Error {
        let report = state.registry.report(self.route, wait);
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
        state.ready.push(task);
        unlock_and_wake(state);
    }

    fn admitted(&self, task: &TaskRef) {
        let mut state = lock(&self.state);
        if state.closed {
            drop(state);
            return task.cancel_for_shutdown();
        }
        let gone = state.registry.add(task.clone(), self.route);
        drop(state);
        drop(gone);
        backend::help_on_this_thread(self.route);
    }

    fn run_all(&self) {
        let mut done = false;
        while !done {
            while self.run_one(State::next_task) {}
            // Another thread may be in an activation, which can make more tasks ready.
            let _ = backend::wait_until(None, |waker| {
                let mut state = lock(&self.state);
                done = !state.has_tasks() && !state.runs.iter().any(|run| run.is_task);
                let must_sleep = !done && !state.has_tasks();
                if must_sleep {
                    state.add_sleeper(waker.clone());
                }
                !must_sleep
            });
        }
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        let mut state = lock(&self.state);
        let indices = state.arranger.indices(batch.count());
        self.record_run(state, false, || indices.for_each(|index| batch.run(index..index + 1)));
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.set_asleep(true);
        let outcome = wait.block();
        self.set_asleep(false);
        outcome
    }

    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        let limit = self.options.max_nested_waits;
        let mut state = lock(&self.state);
        if state.has_tasks() {
            // A wait that cannot be refused gets a reserve, in which its cancelled tasks can end.
            if wait.depth() <= if wait.can_fail() { limit } else { limit.saturating_mul(2) } {
                let task = state.next_task().expect("there are tasks");
                self.record_run(state, true, || task.run());
                return Ok(Help::Ran);
            }
            let why = format!(
                "a debug scheduler nests at most {limit} waits on one stack; await instead of \
                 blocking, use a pool, or raise max_nested_waits"
            );
            return Err(Error::new(ErrorKind::WaitLimit, wait.location(), why));
        }
        state.add_sleeper(wait.nudge());
        // A wait under another scheduler, or with nothing of ours pending, is not ours to judge.
        let is_ours = match wait.scheduler() {
            Some(current) => current == self.route,
            None => state.registry.has_live_tasks(self.route),
        };
        match (is_ours, wait.has_stalled()) {
            (true, true) => Err(self.deadlock(&state, wait)),
            (true, false) => Ok(Help::Watch(self.options.grace)),
            (false, _) => Ok(Help::Idle),
        }
    }

    fn idle_mark(&self) -> Option<u64> {
        let state = lock(&self.state);
        state.runs.iter().all(|run| run.asleep).then_some(state.started)
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.options.failure_hook.clone()
    }
}
