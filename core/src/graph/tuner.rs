//! Chooses how a graph's next rounds run, from the times of the earlier ones.
//!
//! It goes in cycles. It times each task for a few rounds, makes plans from that, briefly tries those that could be
//! faster, and keeps the fastest for many times as long as all that took. A change of pace begins the next cycle early.
#![forbid(unsafe_code)]

use super::adjacency::Adjacency;
use super::order::Edges;
use super::plan::{Grain, Plan};
use alloc::{sync::Arc, vec, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;
use std::time::Instant;

/// All of these are in nanoseconds.
const FUSED: Grain = Grain { most: 4000, least: 1000 };
const UNFUSED: Grain = Grain { most: 1, least: 1 };
/// The least that it costs to run a group apart from the others.
const GROUP_COST: f64 = 100.0;
/// The most that a task is taken to lose by having its data in another core's cache.
const MISS_COST: f64 = 500.0;
/// Long enough for sleeping workers to join in.
const TRIAL: f64 = 400_000.0;

/// About how many tasks are timed in a cycle, unless a round has more.
const TIMED_TASKS: usize = 2048;
/// A plan is kept for this many times as long as it took to choose, and longer while the pace is steady.
const SHORTEST_KEEP: f64 = 8.0;
const LONGEST_KEEP: f64 = 128.0;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Serial,
    Fused,
    Unfused,
}

enum Phase {
    Timing,
    Trying(Way),
    /// For this many more rounds.
    Keeping(usize),
}

pub(super) struct Tuner {
    edges: Edges,
    tasks: usize,
    /// Made when there are first several lanes.
    successors: Option<Adjacency>,
    lanes: usize,
    /// Empty until the tasks have been timed.
    costs: Vec<u64>,
    phase: Phase,
    best: Choice,
    /// The plan that is being tried.
    trial: Option<Arc<Plan>>,
    /// How long this cycle's timing, planning and trials have taken.
    spent: f64,
    keep: f64,
}

struct Choice {
    way: Way,
    plan: Option<Arc<Plan>>,
    /// The time of a round.
    pace: f64,
}

/// How some rounds are to run.
pub(super) struct Orders {
    /// With none, the run's own task runs them in order.
    pub(super) plan: Option<Arc<Plan>>,
    pub(super) rounds: usize,
    pub(super) is_timed: bool,
    /// No round begins after this long.
    pub(super) patience: Option<Duration>,
}

impl Tuner {
    pub(super) fn new(tasks: usize, edges: Edges) -> Self {
        let (best, phase) = (Choice { way: Way::Serial, plan: None, pace: 0.0 }, Phase::Timing);
        let (successors, costs, trial) = Default::default();
        Self {
            edges,
            tasks,
            successors,
            lanes: 1,
            costs,
            phase,
            best,
            trial,
            spent: 0.0,
            keep: SHORTEST_KEEP,
        }
    }

    /// `None` if only one task can ever run at a time.
    pub(super) fn next(&mut self, lanes: usize) -> Option<Orders> {
        if lanes < 2 {
            return None;
        }
        let successors = self
            .successors
            .get_or_insert_with(|| core::mem::take(&mut self.edges).successors(self.tasks));
        if core::mem::replace(&mut self.lanes, lanes) != lanes {
            let follows =
                |task: usize| successors[task].contains(&(((task + 1) % self.tasks) as u32));
            if self.tasks == 1 || (0..self.tasks).all(follows) {
                self.lanes = 1;
                return None;
            }
            // Any task may be a long one, so there is little fusing until they have been timed.
            let grain = Grain { most: (self.tasks as u64 / 512).clamp(1, 16), least: 1 };
            let plan = Some(Arc::new(Plan::new(successors, &vec![1; self.tasks], grain, lanes)));
            self.best = Choice { way: Way::Unfused, plan, pace: 0.0 };
            (self.phase, self.costs) = (Phase::Timing, Vec::new());
        }
        let (plan, pace, timed) =
            (self.best.plan.clone(), self.best.pace, TIMED_TASKS.div_ceil(self.tasks));
        let trial = (TRIAL / pace).ceil().max(2.0) as usize;
        let (plan, rounds, is_timed) = match self.phase {
            Phase::Timing if self.costs.is_empty() => {
                return Some(Orders { plan, rounds: timed, is_timed: true, patience: None });
            }
            Phase::Timing => (plan, timed.min(trial), true),
            Phase::Trying(_) => (self.trial.clone(), trial, false),
            Phase::Keeping(rounds) => (plan, rounds, false),
        };
        let patience = Duration::try_from_secs_f64(2e-9 * pace * rounds as f64).ok();
        Some(Orders { plan, rounds, is_timed, patience })
    }

    /// The last orders have run for that many rounds, which is at least one.
    pub(super) fn learn(&mut self, rounds: usize, took: Duration, times: Option<&[AtomicU64]>) {
        let (took, planning) = (took.as_nanos() as f64, Instant::now());
        let pace = took.max(1.0) / rounds as f64;
        match self.phase {
            Phase::Timing => {
                if self.costs.is_empty() {
                    self.best.pace = pace;
                }
                self.spent = 0.0;
                self.learn_costs(times.expect("they were timed"), rounds as u64);
                self.try_after(None);
            }
            Phase::Trying(way) => {
                let plan = self.trial.take();
                // A new plan for the same way stands in for the old one, whose pace may be out of date.
                if pace < self.best.pace || way == self.best.way {
                    self.best = Choice { way, plan, pace };
                }
                self.try_after(Some(way));
            }
            Phase::Keeping(planned) => {
                let has_changed = !(0.5..2.0).contains(&(pace / self.best.pace));
                self.best.pace = pace;
                self.phase = match planned.saturating_sub(rounds) {
                    left if left > 0 && !has_changed => Phase::Keeping(left),
                    _ => Phase::Timing,
                };
                if let Phase::Timing = self.phase {
                    self.keep = if has_changed { self.keep / 2.0 } else { self.keep * 4.0 };
                    self.keep = self.keep.clamp(SHORTEST_KEEP, LONGEST_KEEP);
                }
                return;
            }
        }
        self.spent += took + planning.elapsed().as_nanos() as f64;
        if let Phase::Keeping(rounds) = &mut self.phase {
            *rounds = (self.keep * self.spent / self.best.pace).ceil() as usize;
        }
    }

    fn learn_costs(&mut self, times: &[AtomicU64], rounds: u64) {
        let reading = (0..8).map(|_| Instant::now().elapsed().as_nanos() as u64).min().unwrap_or(0);
        let new =
            times.iter().map(|time| (time.load(Relaxed) / rounds).saturating_sub(reading).max(1));
        self.costs = new.collect();
    }

    /// Goes on to the next way that could be faster than the best so far. The best's own comes first.
    fn try_after(&mut self, last: Option<Way>) {
        let ways = [Way::Fused, Way::Serial, Way::Unfused];
        let (work, tasks) = (self.costs.iter().sum::<u64>() as f64, self.tasks as f64);
        let successors = self.successors.as_ref().expect("there are several lanes");
        self.phase = Phase::Keeping(0);
        for way in ways
            .into_iter()
            .skip(last.map_or(0, |last| 1 + ways.iter().position(|&it| it == last).unwrap_or(0)))
        {
            let plan =
                |grain| Some(Arc::new(Plan::new(successors, &self.costs, grain, self.lanes)));
            let could_win = |bound: f64| bound < 0.9 * self.best.pace;
            self.trial = match way {
                Way::Fused => plan(FUSED).filter(|plan| plan.groups.len() > 1),
                Way::Serial if self.best.way != way && could_win(work - tasks * MISS_COST) => {
                    return self.phase = Phase::Trying(way);
                }
                Way::Unfused if could_win((work + tasks * GROUP_COST) / self.lanes as f64) => {
                    plan(UNFUSED)
                }
                _ => None,
            };
            if self.trial.is_some() {
                return self.phase = Phase::Trying(way);
            }
        }
    }
}
