//! Ready tasks, arranged in rounds.

use super::Order;
use super::order::Arranger;
use crate::backend::Runnable;
use std::cmp::Reverse;
use std::collections::VecDeque;

/// After a burst, each list shrinks to room for about this many.
const KEPT: usize = 1024;

pub(super) struct Queue {
    /// Tasks that wait for a later round, oldest first.
    ready: Vec<Entry>,
    /// Tasks of rounds that have begun.
    arranged: VecDeque<Entry>,
    pub(super) arranger: Arranger,
    rounds: u64,
    pushed: u64,
}

struct Entry {
    number: u64,
    round: u64,
    task: Runnable,
}

impl Queue {
    pub(super) fn new(order: Order) -> Self {
        let arranger = Arranger::new(order);
        Self { ready: Vec::new(), arranged: VecDeque::new(), arranger, rounds: 0, pushed: 0 }
    }

    pub(super) fn has_tasks(&self) -> bool {
        !self.ready.is_empty() || !self.arranged.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.arranged.len() + self.ready.len()
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = &Runnable> {
        self.arranged.iter().chain(&self.ready).map(|entry| &entry.task)
    }

    pub(super) fn next_number(&self) -> u64 {
        self.pushed
    }

    pub(super) fn push(&mut self, task: Runnable) {
        let round = self.rounds + 1 + self.arranger.delay();
        self.ready.push(Entry { number: self.pushed, round, task });
        self.pushed += 1;
    }

    pub(super) fn begin_round(&mut self) -> u64 {
        // Rounds that every task sits out are skipped.
        let round = self.ready.iter().map(|entry| entry.round).min().unwrap_or(self.rounds + 1);
        let later = Vec::from_iter(self.ready.extract_if(.., |entry| entry.round > round));
        self.arrange_from(0);
        self.arranged.extend(self.ready.drain(..));
        self.ready.extend(later);
        self.rounds = round;
        round
    }

    /// By priority, and within each by the order.
    fn arrange_from(&mut self, first: usize) {
        self.arranger.arrange(&mut self.ready[first..]);
        self.ready[first..].sort_by_key(|entry| Reverse(entry.task.priority()));
    }

    /// The next task, from a new round if need be.
    pub(super) fn pop(&mut self) -> Option<Runnable> {
        if self.arranged.is_empty() {
            self.begin_round();
        }
        self.pop_up_to(self.rounds)
    }

    pub(super) fn pop_up_to(&mut self, round: u64) -> Option<Runnable> {
        self.pop_if(|entry| entry.round <= round)
    }

    fn pop_if(&mut self, is_wanted: impl FnOnce(&mut Entry) -> bool) -> Option<Runnable> {
        let entry = self.arranged.pop_front_if(is_wanted)?;
        if !self.has_tasks() {
            self.arranged.shrink_to(KEPT);
            self.ready.shrink_to(KEPT);
        }
        Some(entry.task)
    }

    /// The next of the tasks from `number` on, which go ahead as a round of their own.
    pub(super) fn pop_since(&mut self, number: u64) -> Option<Runnable> {
        if self.arranged.front().is_none_or(|entry| entry.number < number) {
            let first = self.ready.partition_point(|entry| entry.number < number);
            self.arrange_from(first);
            for entry in self.ready.drain(first..).rev() {
                self.arranged.push_front(Entry { round: 0, ..entry });
            }
        }
        self.pop_if(|entry| entry.number >= number)
    }
}
