//! Works out from a recording's accesses which task comes after which.
//!
//! Two accesses that conflict do so in every round, so each edge within a round has a path back across rounds, and
//! the other way round. `leg` relies on that.
#![forbid(unsafe_code)]

use super::adjacency::Adjacency;
use super::steps::Steps;
use crate::access::AccessKind::{Parts, Read, Reduce};
use crate::access::recorded::Use;
use alloc::{vec, vec::Vec};

/// Why some accesses cannot be repeated, and a task that has one.
pub(super) type Refusal = (&'static str, u32);

/// Pairs of an earlier task and a later one.
#[derive(Default)]
pub(super) struct Edges {
    within: Vec<(u32, u32)>,
    /// From one round to the next.
    across: Vec<(u32, u32)>,
}

impl Edges {
    /// `merger` gives the task that merges the reduction of a value and an epoch.
    pub(super) fn of(
        uses: &[Use],
        values: usize,
        merger: impl Fn(u32, u32) -> u32,
    ) -> Result<Self, Refusal> {
        let by_value =
            Adjacency::new(values, uses.iter().zip(0..).map(|(it, index)| (it.value, index)));
        let (mut edges, mut sorted, mut accesses) = (Self::default(), Vec::new(), Vec::new());
        for indices in by_value.lists().filter(|it| uses[it[0] as usize].kind != Parts) {
            sorted.clear();
            sorted.extend(indices.iter().map(|&index| uses[index as usize]));
            let origin = sorted[0].epoch;
            sorted.sort_by_key(|it| Use::position(it.epoch, it.kind, origin));
            if let Some([_, after]) = sorted.array_windows().find(|[a, b]| !b.follows(a)) {
                return Err((
                    "a write that is not recorded comes between two accesses that are",
                    after.task,
                ));
            }
            accesses.clear();
            for alike in sorted.chunk_by(|a, b| (a.epoch, a.kind) == (b.epoch, b.kind)) {
                let Use { value, epoch, kind, .. } = alike[0];
                if kind == Reduce && alike.iter().any(|it| it.is_prepared) {
                    // These need the value's turn. The first waits for it as a writer would, and the others follow that.
                    accesses.extend(alike.iter().zip(0..).map(|(it, index)| (it.task, index == 0)));
                    accesses.push((merger(value, epoch), true));
                } else if kind == Reduce {
                    // To the accumulators, the terms are as readers are to a value.
                    let (terms, merge) =
                        (alike.iter().map(|it| (it.task, false)), (merger(value, epoch), true));
                    edges.link(&Vec::from_iter(terms.chain([merge])));
                    accesses.push(merge);
                } else {
                    accesses.extend(alike.iter().map(|it| (it.task, kind != Read)));
                }
            }
            edges.link(&accesses);
        }
        Ok(edges)
    }

    /// Orders the accesses to one value. Each is a task, and whether it writes.
    fn link(&mut self, accesses: &[(u32, bool)]) {
        let Some(last) = accesses.iter().rposition(|&(_, writes)| writes) else { return };
        // Each writer with the readers before it. Those before the first also follow the last of the round before.
        let (mut writer, mut late_readers) = (accesses[last].0, &accesses[last + 1..]);
        for (number, phase) in accesses.split_inclusive(|&(_, writes)| writes).enumerate() {
            let from_writer = if number == 0 { &mut self.across } else { &mut self.within };
            let (&(next, writes), readers) = phase.split_last().expect("it is not empty");
            from_writer.extend(readers.iter().map(|&(reader, _)| (writer, reader)));
            if readers.is_empty() && late_readers.is_empty() || !writes {
                from_writer.push((writer, next));
            }
            if writes {
                self.within.extend(readers.iter().map(|&(reader, _)| (reader, next)));
                self.across.extend(late_readers.iter().map(|&(reader, _)| (reader, next)));
                (writer, late_readers) = (next, &[]);
            }
        }
    }

    /// An order in which the tasks can run. It is as near to the one which they have as may be,
    /// and tasks from `mergers` on come as early as they can. The edges then have the new numbers.
    pub(super) fn sort(&mut self, tasks: usize, mergers: usize) -> Result<Vec<u32>, Refusal> {
        let successors = Adjacency::new(tasks, self.within.iter().copied());
        let (mut waits, mut order) = (vec![0u32; tasks], Vec::with_capacity(tasks));
        self.within.iter().for_each(|&(_, to)| waits[to as usize] += 1);
        for reached in 0..mergers as u32 {
            let mut next = order.len();
            order.extend((waits[reached as usize] == 0).then_some(reached));
            while let Some(&task) = order.get(next) {
                for &later in &successors[task as usize] {
                    waits[later as usize] -= 1;
                    let is_passed = later < reached || later as usize >= mergers;
                    order.extend((waits[later as usize] == 0 && is_passed).then_some(later));
                }
                next += 1;
            }
        }
        if let Some(task) = waits.iter().position(|&waits| waits > 0) {
            let why = "it waits for recorded tasks that wait for each other; take buffers in an order in \
                       which the tasks can run";
            return Err((why, task as u32));
        }
        let mut number = waits;
        order.iter().zip(0..).for_each(|(&task, new)| number[task as usize] = new);
        for (from, to) in self.within.iter_mut().chain(&mut self.across) {
            (*from, *to) = (number[*from as usize], number[*to as usize]);
        }
        Ok(order)
    }

    /// Lets no task begin a round before the conditions of the last have been tested. The tasks are sorted.
    fn add_conditions(&mut self, is_condition: &[bool]) {
        let mut is_first = vec![true; is_condition.len()];
        self.within.iter().for_each(|&(_, to)| is_first[to as usize] = false);
        let all = (0..).zip(is_condition.iter().copied());
        self.link(&Vec::from_iter(all.filter(|&(task, is)| is || is_first[task as usize])));
    }

    /// The tasks are sorted, so the edges within a round are those that lead to a higher number.
    pub(super) fn into_successors(mut self, steps: &Steps) -> Adjacency {
        let mut is_condition = vec![false; steps.len()];
        for span in steps.spans().iter().filter(|&&span| steps.kind(span).is_condition) {
            is_condition[span.start as usize..span.end as usize].fill(true);
        }
        if is_condition.contains(&true) {
            self.add_conditions(&is_condition);
        }
        let edges = self.within.iter().chain(&self.across).copied();
        Adjacency::new(steps.len(), edges).without_repeats()
    }
}
