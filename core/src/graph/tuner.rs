//! Chooses how a graph's next rounds run, from the times of the earlier ones.
//!
//! A large graph starts on one worker, and stays there unless it has enough work to pay for plans.
//!
//! Then it goes in cycles. It times each task for a few rounds, makes plans from that, briefly tries those that could be
//! faster, and keeps the fastest for many times as long as all that took. A change of pace begins the next cycle early.
#![forbid(unsafe_code)]

use super::plan::{Grain, Plan};
use super::program::Program;
use crate::sys::sync::{Relaxed, unmodelled::AtomicU64};
use alloc::{sync::Arc, vec, vec::Vec};
use core::time::Duration;
use std::time::Instant;

/// All of these are in nanoseconds.
const FUSED: Grain = Grain { most: 4000, least: 1000 };
const UNFUSED: Grain = Grain { most: 1, least: 1 };
/// The least that it costs to run a group apart from the others.
const GROUP_COST: f64 = 100.0;
/// The most that a task is taken to lose by having its data in another core's cache.
const MISS_COST: f64 = 500.0;
/// About what the edges and the first plans cost for each task.
const PLANNING: f64 = 200.0;
/// Long enough for sleeping workers to join in.
const TRIAL: f64 = 400_000.0;

/// A graph with no more tasks is planned at once.
const SMALL_GRAPH: usize = 512;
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
    /// On one worker, with no plan yet.
    Probing,
    Timing,
    Trying(Way),
    /// For this many more rounds.
    Keeping(usize),
}

pub(super) struct Tuner {
    lanes: usize,
    /// Empty until the tasks have been timed.
    costs: Vec<u64>,
    phase: Phase,
    best: Choice,
    /// The plan that is being tried.
    trial: Option<Arc<Plan>>,
    /// The time of a round on one worker, as the probe found it. It holds for the first cycle.
    probed_pace: Option<f64>,
    /// How long the probe has taken, or this cycle's timing, planning and trials.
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
    /// Whether to stop then even within a round, and report to `probed`.
    pub(super) is_probe: bool,
}

impl Tuner {
    pub(super) fn new() -> Self {
        let best = Choice { way: Way::Serial, plan: None, pace: 0.0 };
        let (costs, trial, probed_pace, spent) = Default::default();
        let (phase, keep) = (Phase::Probing, SHORTEST_KEEP);
        Self { lanes: 1, costs, phase, best, trial, probed_pace, spent, keep }
    }

    /// `None` if only one task can ever run at a time.
    pub(super) fn next(&mut self, program: &Program, lanes: usize, left: usize) -> Option<Orders> {
        let (tasks, planning) = (program.len(), PLANNING * program.len() as f64);
        let expected = self.spent + self.probed_pace.unwrap_or(0.0) * left as f64;
        if lanes < 2 {
            return None;
        } else if matches!(self.phase, Phase::Probing)
            && tasks > SMALL_GRAPH
            && expected < 4.0 * planning
        {
            let patience = Some(Duration::from_nanos((planning / 8.0) as u64));
            return Some(Orders {
                plan: None,
                rounds: left,
                is_timed: false,
                patience,
                is_probe: true,
            });
        }
        if core::mem::replace(&mut self.lanes, lanes) != lanes {
            // Any task may be a long one, so there is little fusing until they have been timed.
            let grain = Grain { most: (tasks as u64 / 512).clamp(1, 16), least: 1 };
            let plan = Plan::new(program, &vec![1; tasks], grain, lanes);
            let plan = (!plan.is_ring()).then(|| Arc::new(plan));
            self.best = Choice { way: Way::Unfused, plan, pace: 0.0 };
            (self.phase, self.costs) = (Phase::Timing, Vec::new());
        }
        let (plan, pace, timed) =
            (self.best.plan.clone(), self.best.pace, TIMED_TASKS.div_ceil(tasks));
        let trial = (TRIAL / pace).ceil().max(2.0) as usize;
        let (plan, rounds, is_timed) = match self.phase {
            Phase::Probing => unreachable!("the first plan ends it"),
            Phase::Timing if self.costs.is_empty() => {
                let (plan, is_timed, is_probe) = (Some(plan?), true, false);
                return Some(Orders { plan, rounds: timed, is_timed, patience: None, is_probe });
            }
            Phase::Timing => (plan, timed.min(trial), true),
            Phase::Trying(_) => (self.trial.clone(), trial, false),
            Phase::Keeping(rounds) => (plan, rounds, false),
        };
        let patience = Duration::try_from_secs_f64(2e-9 * pace * rounds as f64).ok();
        Some(Orders { plan, rounds, is_timed, patience, is_probe: false })
    }

    /// A probe has run for that many rounds, or part of one.
    pub(super) fn probed(&mut self, rounds: f64, took: Duration) {
        self.spent += took.as_nanos() as f64;
        self.probed_pace = Some(took.as_nanos() as f64 / rounds);
    }

    /// The last orders have run for that many rounds, which is at least one.
    pub(super) fn learn(
        &mut self,
        program: &Program,
        rounds: usize,
        took: Duration,
        times: Option<&[AtomicU64]>,
    ) {
        let (took, planning) = (took.as_nanos() as f64, Instant::now());
        let pace = took.max(1.0) / rounds as f64;
        match self.phase {
            Phase::Probing => unreachable!("its orders are probes"),
            Phase::Timing => {
                if self.costs.is_empty() {
                    self.best.pace = pace;
                }
                self.spent = 0.0;
                self.learn_costs(times.expect("they were timed"), rounds as u64);
                self.try_after(program, None);
            }
            Phase::Trying(way) => {
                let plan = self.trial.take();
                // A new plan for the same way stands in for the old one, whose pace may be out of date.
                if pace < self.best.pace || way == self.best.way {
                    self.best = Choice { way, plan, pace };
                }
                self.try_after(program, Some(way));
            }
            Phase::Keeping(planned) => {
                let has_changed = !(0.5..2.0).contains(&(pace / self.best.pace));
                (self.best.pace, self.probed_pace) = (pace, None);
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
    fn try_after(&mut self, program: &Program, last: Option<Way>) {
        let ways = [Way::Fused, Way::Serial, Way::Unfused];
        let (work, tasks) = (self.costs.iter().sum::<u64>() as f64, program.len() as f64);
        let serial = self.probed_pace.unwrap_or(work - tasks * MISS_COST);
        self.phase = Phase::Keeping(0);
        for way in ways
            .into_iter()
            .skip(last.map_or(0, |last| 1 + ways.iter().position(|&it| it == last).unwrap_or(0)))
        {
            let plan = |grain| Some(Arc::new(Plan::new(program, &self.costs, grain, self.lanes)));
            let could_win = |bound: f64| bound < 0.9 * self.best.pace;
            self.trial = match way {
                Way::Fused => plan(FUSED).filter(|plan| plan.groups.len() > 1),
                Way::Serial if self.best.way != way && could_win(serial) => {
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
