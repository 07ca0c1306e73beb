//! Fuses a graph's tasks into groups, and gives each group a lane and a rank.
//!
//! Chains of tasks become *units*, and units are sorted into levels by the longest path to them. A level with
//! enough work is cut into even groups in the order of recording, where neighbours tend to share data. Thin levels
//! share a group. So groups are numbered in an order in which they can run.
#![forbid(unsafe_code)]

use super::adjacency::Adjacency;
use super::program::Program;
use super::steps::Span;
use alloc::{vec, vec::Vec};
use core::{cmp::Reverse, mem::replace};

pub(super) struct Plan {
    pub(super) groups: Vec<Group>,
    /// Each group's tasks.
    pub(super) tasks: Adjacency<Span>,
    /// A higher number is of the same round, and any other of the next.
    pub(super) successors: Adjacency,
}

#[derive(Clone, Default)]
pub(super) struct Group {
    pub(super) lane: u32,
    /// Of the ready groups of one round, the lowest goes first.
    pub(super) rank: u32,
    /// How many groups it comes after, and how many of those are of its own round.
    pub(super) waits: u32,
    pub(super) waits_in_round: u32,
    cost: u64,
}

/// How much work a group should have, in the unit of the costs.
#[derive(Clone, Copy)]
pub(super) struct Grain {
    pub(super) most: u64,
    /// A level is not cut into groups with less, even if lanes are then idle.
    pub(super) least: u64,
}

impl Plan {
    /// No cost is zero.
    pub(super) fn new(program: &Program, costs: &[u64], grain: Grain, lanes: usize) -> Self {
        let units = Units::new(program.successors(), costs, grain.most);
        let (mut groups, mut group_of) = (Vec::new(), vec![0; costs.len()]);
        let mut is_thin = false;
        for level in units.by_level().lists() {
            let cost = |&unit: &u32| units.costs[unit as usize];
            let total: u64 = level.iter().map(cost).sum();
            let even = total.div_ceil(grain.most).next_multiple_of(lanes as u64);
            let count = even.min(total / grain.least).clamp(1, level.len() as u64);
            let has_room = |last: &Group| last.cost + total <= grain.most;
            let continues = is_thin && count == 1 && groups.last().is_some_and(has_room);
            let (mut share, mut before) = (continues.then_some(0), 0);
            let shares_per_cost = count as f64 / total as f64;
            for unit in level {
                // The shares are cut nearest to even, so a large unit has one to itself.
                let own =
                    (((before + cost(unit) / 2) as f64 * shares_per_cost) as u64).min(count - 1);
                let is_full = count > 1 && groups.last().is_some_and(|it| it.cost >= grain.most);
                if share.replace(own) != Some(own) || is_full {
                    let lane = (own * count.min(lanes as u64) / count) as u32;
                    groups.push(Group { lane, ..Group::default() });
                }
                let number = groups.len() - 1;
                groups[number].cost += cost(unit);
                (group_of[*unit as usize], before) = (number as u32, before + cost(unit));
            }
            is_thin = count == 1;
        }
        (0..costs.len()).for_each(|task| group_of[task] = group_of[units.first[task] as usize]);
        let mut plan = Self::link(groups, &group_of, program);
        plan.rank(lanes);
        plan
    }

    /// Whether each group waits for the one before it, and the first for the last.
    pub(super) fn is_ring(&self) -> bool {
        let count = self.groups.len();
        (0..count).all(|group| self.successors[group].contains(&(((group + 1) % count) as u32)))
    }

    fn link(mut groups: Vec<Group>, group_of: &[u32], program: &Program) -> Self {
        let (mut edges, mut last_from) = (Vec::new(), vec![u32::MAX; groups.len()]);
        for (&from, successors) in group_of.iter().zip(program.successors().lists()) {
            let groups = successors.iter().map(|&task| group_of[task as usize]);
            // Neighbours have many of the same edges.
            let is_new =
                |&to: &u32| replace(&mut last_from[to as usize], from) != from && from != to;
            groups.filter(is_new).for_each(|to| edges.push((from, to)));
        }
        let mut is_alone = vec![true; groups.len()];
        edges.iter().for_each(|&(_, to)| is_alone[to as usize] = false);
        // Any other edge has a path back, which keeps a group's rounds in order.
        edges.extend((0..).zip(is_alone).filter_map(|(group, is)| is.then_some((group, group))));
        let successors = Adjacency::new(groups.len(), edges.iter().copied()).without_repeats();
        for (from, to) in successors.pairs() {
            groups[to as usize].waits += 1;
            groups[to as usize].waits_in_round += u32::from(from < to);
        }
        let mut pieces = Vec::new();
        for span in program.steps.spans() {
            let mut start = span.start;
            for alike in group_of[start as usize..span.end as usize].chunk_by(u32::eq) {
                let end = start + alike.len() as u32;
                pieces.push((alike[0], span.within(replace(&mut start, end)..end)));
            }
        }
        let tasks = Adjacency::new(groups.len(), pieces.iter().copied());
        Self { groups, tasks, successors }
    }

    /// If the critical path can leave lanes idle, it goes first. Otherwise a group follows closely on those that it
    /// waits for, while their data is in the cache.
    fn rank(&mut self, lanes: usize) {
        let Self { groups, successors, .. } = self;
        let later = |group: usize| in_round(successors, group);
        let mut path_from = vec![0; groups.len()];
        for group in (0..groups.len()).rev() {
            path_from[group] =
                groups[group].cost + later(group).map(|it| path_from[it]).max().unwrap_or(0);
        }
        let (work, span) = (groups.iter().map(|it| it.cost).sum::<u64>(), path_from.iter().max());
        let mut order = Vec::with_capacity(groups.len());
        if span.is_some_and(|&span| span >= work / (2 * lanes as u64)) {
            order.extend(0..groups.len());
            order.sort_by_key(|&group| Reverse(path_from[group]));
        } else {
            let mut waits = Vec::from_iter(groups.iter().map(|it| it.waits_in_round));
            let mut ready = Vec::from_iter((0..groups.len()).rev().filter(|&it| waits[it] == 0));
            while let Some(group) = ready.pop() {
                order.push(group);
                ready.extend(later(group).filter(|&it| (waits[it] -= 1, waits[it]).1 == 0));
            }
        }
        order.into_iter().zip(0..).for_each(|(group, rank)| groups[group].rank = rank);
    }
}

/// The successors that are of the same round.
fn in_round(successors: &Adjacency, of: usize) -> impl Iterator<Item = usize> {
    successors[of].iter().map(|&it| it as usize).filter(move |&it| it > of)
}

/// A unit goes by the number of its first task. In a round, only that comes after other tasks, and only its last
/// before any.
struct Units {
    /// For each task.
    first: Vec<u32>,
    costs: Vec<u64>,
    levels: Vec<u32>,
}

impl Units {
    fn new(successors: &Adjacency, costs: &[u64], most: u64) -> Self {
        let (count, later) = (costs.len(), |task| in_round(successors, task));
        let mut waits = vec![0u32; count];
        (0..count).flat_map(later).for_each(|task| waits[task] += 1);
        let (mut first, mut levels) = (Vec::from_iter(0..count as u32), vec![0; count]);
        let mut costs = costs.to_vec();
        for task in 0..count {
            let (unit, mut next) = (first[task] as usize, later(task));
            match (next.next(), next.next()) {
                (Some(only), None) if waits[only] == 1 && costs[unit] + costs[only] <= most => {
                    (first[only], costs[unit]) = (unit as u32, costs[unit] + costs[only]);
                }
                _ => later(task).for_each(|it| levels[it] = levels[it].max(levels[unit] + 1)),
            }
        }
        Self { first, costs, levels }
    }

    fn by_level(&self) -> Adjacency {
        let units = (0..self.first.len() as u32).filter(|&task| self.first[task as usize] == task);
        let count = self.levels.iter().max().map_or(0, |&last| last as usize + 1);
        Adjacency::new(count, units.map(|unit| (self.levels[unit as usize], unit)))
    }
}
