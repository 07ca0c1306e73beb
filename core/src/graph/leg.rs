//! A leg: some rounds of one plan, on several workers.
//!
//! Each *lane* has a queue of ready groups, and at most one *runner*, which is an ordinary task. A runner takes
//! from its own lane, or else steals. With nothing to do it spins briefly and ends, and whoever next adds to its lane
//! starts another. Both happen under the lane's lock, so the leg is over when no runner is left.
//!
//! A group has one count of the groups that it waits for. None of those can end its next round before this one has
//! begun, since every edge has a path back (see `order`). So the count is never needed for two rounds at once.

use super::plan::Plan;
use super::program::{Calls, Program};
use super::steps::StopBits;
use crate::raw::reaper::Postponed;
use crate::raw::{Link, Priority, contain};
use crate::sys::sync::{AcqRel, AtomicU32, AtomicUsize, Padded, Relaxed, full_fence};
use crate::sys::{Error, Route, Site, lock::Lock};
use crate::task::body::{Body, Failure};
use crate::task::heap;
use alloc::{boxed::Box, collections::BinaryHeap, sync::Arc, vec::Vec};
use core::cmp::Reverse;
use core::mem;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::time::Instant;

/// How long a graph keeps a worker before other tasks get a turn.
pub(super) const SLICE: Duration = Duration::from_micros(200);
/// How long an idle runner looks for work before it offers its core to other threads, and before it ends.
const BUSY_SPIN: Duration = Duration::from_micros(4);
const LONGEST_SPIN: Duration = Duration::from_micros(50);

/// In `status`: a task has failed or the run is cancelled, so no other starts.
const STOPPED: usize = 1;
/// The leg ends soon, so it is not worth waiting for work.
const DRAINING: usize = 2;
/// In `begun`: no other round begins.
const CLOSED: usize = 1 << (usize::BITS - 1);

pub(super) struct Setting {
    pub(super) plan: Arc<Plan>,
    pub(super) calls: Calls,
    pub(super) first_round: usize,
    /// The tasks before this one have already run in that round.
    pub(super) first_task: u32,
    pub(super) rounds: usize,
    pub(super) deadline: Option<Instant>,
    pub(super) route: Route,
    pub(super) priority: Priority,
}

/// The atomics only steer, and are Relaxed, except where they say otherwise.
pub(super) struct Leg {
    /// Not a counted reference, since the run must be the last to have the bodies.
    program: NonNull<Program>,
    pub(super) setting: Setting,
    /// How many groups each still waits for. The updates pair with each other, and so order the groups' tasks.
    waits: Box<[Padded<AtomicU32>]>,
    lanes: Box<[Padded<Lane>]>,
    status: AtomicUsize,
    /// How many rounds have begun. Each of those is finished, unless the leg is stopped.
    begun: Padded<AtomicUsize>,
    /// The groups that have yet to end the last round.
    unfinished: Padded<AtomicUsize>,
    vacant_lanes: Padded<AtomicUsize>,
    /// The updates pair with each other, so the last runner comes after every task.
    runners: AtomicUsize,
    end: Lock<End>,
}

// SAFETY: a program is `Send + Sync`.
unsafe impl Send for Leg {}
// SAFETY: as above.
unsafe impl Sync for Leg {}

struct Lane {
    queue: Lock<Queue>,
    /// A copy of the queue's length, for looking without the lock.
    length: AtomicUsize,
    /// One while its runner looks for work, which thieves then leave to it.
    searching: AtomicUsize,
    /// One while it has no runner, for looking without the lock.
    vacancy: AtomicUsize,
}

#[derive(Default)]
struct Queue {
    ready: BinaryHeap<Reverse<Ready>>,
    has_runner: bool,
}

/// The least runs first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ready {
    round: usize,
    rank: u32,
    group: u32,
}

#[derive(Default)]
struct End {
    is_over: bool,
    outcome: Outcome,
    waker: Option<Waker>,
    cancellation: Option<Postponed>,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// That of the earliest round.
    pub(super) failure: Option<(usize, Error)>,
    pub(super) condition_holds: bool,
    pub(super) is_stopped: bool,
}

impl Leg {
    /// It does not unwind once it has started a runner.
    ///
    /// # Safety
    /// Until the leg is over: the program stays, the run's holds have their turn and have passed their checks, and
    /// nothing else runs its tasks. The plan is its own, and it is prepared for that many lanes.
    pub(super) unsafe fn start(program: &Program, lanes: usize, mut setting: Setting) -> Arc<Self> {
        setting.rounds = setting.rounds.min(CLOSED - 1);
        let groups = &setting.plan.groups;
        let mut queues = Vec::from_iter((0..lanes).map(|_| Queue::default()));
        for (it, group) in groups.iter().zip(0..).filter(|(it, _)| it.waits_in_round == 0) {
            queues[it.lane as usize].ready.push(Reverse(Ready { round: 0, rank: it.rank, group }));
        }
        let ready: usize = queues.iter().map(|queue| queue.ready.len()).sum();
        let mut by_need = Vec::from_iter(0..lanes);
        by_need.sort_by_key(|&lane| queues[lane].ready.is_empty());
        by_need.truncate(ready);
        by_need.iter().for_each(|&lane| queues[lane].has_runner = true);
        let lane = |queue: Queue| {
            let (length, searching) = (AtomicUsize::new(queue.ready.len()), AtomicUsize::new(0));
            let vacancy = AtomicUsize::new((!queue.has_runner).into());
            Padded(Lane { queue: Lock::new(queue), length, searching, vacancy })
        };
        let waits = groups
            .iter()
            .map(|it| if it.waits_in_round > 0 { it.waits_in_round } else { it.waits });
        let leg = Arc::new(Self {
            program: program.into(),
            waits: waits.map(|waits| Padded(AtomicU32::new(waits))).collect(),
            lanes: queues.into_iter().map(lane).collect(),
            status: AtomicUsize::new(0),
            begun: Padded(AtomicUsize::new(0)),
            unfinished: Padded(AtomicUsize::new(groups.len())),
            vacant_lanes: Padded(AtomicUsize::new(lanes - by_need.len())),
            runners: AtomicUsize::new(1),
            end: Lock::new(End::default()),
            setting,
        });
        by_need.into_iter().for_each(|lane| leg.start_runner(lane));
        leg.count_out();
        leg
    }

    /// Ready once it is over.
    pub(super) fn poll_end(&self, cx: &Context<'_>) -> Poll<Outcome> {
        let (outcome, _old_waker) = self.end.with(|end| match end.is_over {
            true => (Poll::Ready(mem::take(&mut end.outcome)), None),
            false => (Poll::Pending, end.waker.replace(cx.waker().clone())),
        });
        outcome
    }

    pub(super) fn is_over(&self) -> bool {
        self.end.with(|end| end.is_over)
    }

    pub(super) fn rounds_begun(&self) -> usize {
        self.begun.0.load(Relaxed) & !CLOSED
    }

    /// Starts no other task, and lets the cancellation go on once the running ones have ended.
    pub(super) fn cancel(&self, cancellation: Postponed) {
        self.stop(None);
        let _too_late = self.end.with(|end| match end.is_over {
            true => Some(cancellation),
            false => end.cancellation.replace(cancellation),
        });
    }

    #[cold]
    fn stop(&self, mut failure: Option<(usize, Error)>) {
        self.status.fetch_or(STOPPED | DRAINING, Relaxed);
        self.end.with(|End { outcome, .. }| {
            outcome.is_stopped = true;
            let round = |it: &Option<(usize, Error)>| it.as_ref().map_or(usize::MAX, |it| it.0);
            if round(&failure) < round(&outcome.failure) {
                mem::swap(&mut failure, &mut outcome.failure);
            }
        });
    }

    #[inline]
    fn has(&self, flag: usize) -> bool {
        self.status.load(Relaxed) & flag != 0
    }

    /// Lets no other round begin. For a condition, the edges order this before any attempt.
    #[cold]
    fn close(&self) {
        self.begun.0.fetch_or(CLOSED, Relaxed);
        self.status.fetch_or(DRAINING, Relaxed);
    }

    fn may_begin(&self, round: usize) -> bool {
        let begin = |begun| (begun == round).then_some(round + 1);
        round < self.setting.rounds
            && self
                .begun
                .0
                .fetch_update(Relaxed, Relaxed, begin)
                .map_or_else(|begun| round < begun & !CLOSED, |_| true)
    }

    /// Runs a group, and returns one of this lane's that this made ready.
    fn run_group(
        self: &Arc<Self>,
        Ready { round, group, .. }: Ready,
        lane: usize,
    ) -> Option<Ready> {
        let Setting { plan, calls, first_round, first_task, rounds, .. } = &self.setting;
        if plan.groups[group as usize].waits_in_round == 0 && !self.may_begin(round) {
            return None;
        }
        let tasks =
            (&plan.tasks[group as usize], if round == 0 { *first_task } else { 0 }..u32::MAX);
        let stop = StopBits(&self.status, STOPPED);
        // SAFETY: the leg is not over, since we count as a runner, and so what `start` requires holds. Each group
        // that this one waits for has ended, and a lane has one runner.
        let ran =
            unsafe { self.program.as_ref().run(tasks, (first_round + round, lane), calls, stop) };
        match ran {
            Ok(false) => {}
            Ok(true) => {
                self.end.with(|end| end.outcome.condition_holds = true);
                self.close();
            }
            Err(error) => self.stop(Some((round, error))),
        }
        if self.has(STOPPED) {
            return None;
        } else if round + 1 == *rounds && self.unfinished.0.fetch_sub(1, Relaxed) == 1 {
            self.status.fetch_or(DRAINING, Relaxed);
        }
        let mut kept: Option<Ready> = None;
        for &next in &plan.successors[group as usize] {
            let (it, waits) = (&plan.groups[next as usize], &self.waits[next as usize].0);
            let round = round + usize::from(next <= group);
            if round < *rounds && waits.fetch_sub(1, AcqRel) == 1 {
                waits.store(it.waits, Relaxed);
                let ready = Ready { round, rank: it.rank, group: next };
                if it.lane as usize != lane {
                    self.push(it.lane as usize, ready);
                } else if let Some(other) = kept.replace(kept.map_or(ready, |kept| kept.min(ready)))
                {
                    self.push(lane, other.max(ready));
                }
            }
        }
        kept
    }

    fn push(self: &Arc<Self>, number: usize, ready: Ready) {
        let lane = &self.lanes[number].0;
        let is_new = lane.edit(|queue| {
            queue.ready.push(Reverse(ready));
            self.occupy(lane, queue)
        });
        if is_new {
            self.start_runner(number);
        }
        if lane.length.load(Relaxed) > lane.searching.load(Relaxed) + usize::from(is_new) {
            self.call_thief();
        }
    }

    /// Returns whether the lane was vacant. If so, the caller starts its runner.
    fn occupy(&self, lane: &Lane, queue: &mut Queue) -> bool {
        let was_vacant = !mem::replace(&mut queue.has_runner, true);
        was_vacant
            .then(|| (lane.vacancy.store(0, Relaxed), self.vacant_lanes.0.fetch_sub(1, Relaxed)));
        was_vacant
    }

    /// Starts a runner in a vacant lane, for groups that would wait. We have added those and now look for a vacancy,
    /// while a runner that ends does the reverse, so the fences let one of us see the other.
    fn call_thief(self: &Arc<Self>) {
        full_fence();
        if self.vacant_lanes.0.load(Relaxed) > 0
            && let Some(lane) = self.lanes.iter().position(|lane| {
                lane.vacancy.load(Relaxed) != 0 && lane.queue.with(|it| self.occupy(lane, it))
            })
        {
            self.start_runner(lane);
        }
    }

    /// The caller counts as a runner. One that is refused or cancelled stops the leg.
    fn start_runner(self: &Arc<Self>, lane: usize) {
        self.runners.fetch_add(1, AcqRel);
        let runner = Runner { leg: self.clone(), lane, has_left: false };
        let link = Link::from(self.setting.route)
            .with(|it| (it.priority, it.is_hidden) = (self.setting.priority, true));
        contain(|| drop(heap::start(link, (), runner)));
    }

    fn count_out(&self) {
        if self.runners.fetch_sub(1, AcqRel) == 1 {
            let (waker, _cancellation) = self.end.with(|end| {
                end.is_over = true;
                (end.waker.take(), end.cancellation.take())
            });
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl Lane {
    fn edit<R>(&self, edit: impl FnOnce(&mut Queue) -> R) -> R {
        self.queue.with(|queue| (edit(queue), self.length.store(queue.ready.len(), Relaxed)).0)
    }

    /// Takes the first, if it has more than `leave`.
    fn take(&self, leave: usize) -> Option<Ready> {
        (self.length.load(Relaxed) > leave)
            .then(|| Some(self.edit(|queue| queue.ready.pop())?.0))?
    }
}

struct Runner {
    leg: Arc<Leg>,
    lane: usize,
    has_left: bool,
}

impl Runner {
    fn own(&self) -> &Lane {
        &self.leg.lanes[self.lane].0
    }

    /// The first of `kept` and its own lane's.
    fn choose(&self, kept: Option<Ready>) -> Option<Ready> {
        let Some(kept) = kept.filter(|_| self.own().length.load(Relaxed) > 0) else {
            return kept.or_else(|| self.own().take(0));
        };
        let swap = |queue: &mut Queue| {
            Some(mem::replace(&mut queue.ready.peek_mut().filter(|it| it.0 < kept)?.0, kept))
        };
        Some(self.own().queue.with(swap).unwrap_or(kept))
    }

    /// A searcher that is slow to take what is its own may have lost its core.
    fn steal(&self, from_searchers: bool) -> Option<Ready> {
        let (before, after) = self.leg.lanes.split_at(self.lane);
        after.iter().chain(before).find_map(|Padded(lane)| {
            let is_own = core::ptr::eq(lane, self.own());
            let ready =
                lane.take(if from_searchers || is_own { 0 } else { lane.searching.load(Relaxed) })?;
            (lane.length.load(Relaxed) > 0).then(|| self.leg.call_thief());
            Some(ready)
        })
    }

    fn search(&self) -> Option<Ready> {
        let start = Instant::now();
        self.own().searching.store(1, Relaxed);
        let found = loop {
            let spun = if cfg!(loom) { Duration::MAX } else { start.elapsed() };
            let found = self.steal(spun > BUSY_SPIN);
            if found.is_some() || spun > LONGEST_SPIN || self.leg.has(DRAINING) {
                break found;
            }
            if spun > BUSY_SPIN { std::thread::yield_now() } else { core::hint::spin_loop() }
        };
        self.own().searching.store(0, Relaxed);
        found
    }

    /// Fails if its lane has work after all.
    fn try_leave(&mut self) {
        self.has_left = self.own().queue.with(|queue| {
            queue.has_runner = !queue.ready.is_empty();
            self.own().vacancy.store((!queue.has_runner).into(), Relaxed);
            (!queue.has_runner).then(|| self.leg.vacant_lanes.0.fetch_add(1, Relaxed)).is_some()
        });
        full_fence();
        let has_surplus =
            |Padded(it): &Padded<Lane>| it.length.load(Relaxed) > it.searching.load(Relaxed);
        if self.has_left && self.leg.lanes.iter().any(has_surplus) {
            self.leg.call_thief();
        }
    }
}

impl Body for Runner {
    type Buffers = ();
    type Output = ();

    /// It is the run that fails.
    fn cancelled(&self, error: Error) -> Error {
        error.seen()
    }

    unsafe fn poll(
        mut self: Pin<&mut Self>,
        _: &(),
        _: Site,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let (start, mut kept) = (Instant::now(), None);
        while !self.has_left && !self.leg.has(STOPPED) {
            let Some(ready) = self.choose(kept).or_else(|| self.search()) else {
                self.try_leave();
                continue;
            };
            kept = self.leg.run_group(ready, self.lane);
            let now = Instant::now();
            if now - start > SLICE && !cfg!(loom) {
                if self.leg.setting.deadline.is_some_and(|deadline| now > deadline) {
                    self.leg.close();
                }
                kept.inspect(|&kept| self.leg.push(self.lane, kept));
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if !self.has_left {
            self.leg.stop(None);
        }
        self.leg.count_out();
    }
}
