//! Some rounds on one worker, in the order of the tasks' numbers.

use super::leg::SLICE;
use super::program::{Calls, Program};
use super::steps::StopBits;
use crate::sys::Error;
use core::task::Poll;
use std::time::Instant;

/// It bounds how late the clock is read when tasks turn slow.
const LARGEST_BATCH: u32 = 256;

pub(super) struct Serial {
    pub(super) calls: Calls,
    rounds: usize,
    deadline: Option<Instant>,
    /// If so, the deadline can end it within a round.
    pub(super) is_probe: bool,
    /// The round, counted from its first, and the task that run next.
    pub(super) next: (usize, u32),
    /// How many tasks run between two looks at the clock.
    batch: u32,
    pub(super) condition_holds: bool,
}

impl Serial {
    pub(super) fn new(
        calls: Calls,
        first_task: u32,
        rounds: usize,
        deadline: Option<Instant>,
        is_probe: bool,
    ) -> Self {
        let next = (0, first_task);
        Self { calls, rounds, deadline, is_probe, next, batch: 1, condition_holds: false }
    }

    pub(super) fn rounds_begun(&self) -> usize {
        self.next.0 + usize::from(self.next.1 > 0)
    }

    /// Runs for one slice, or with no clock one task. The caller wakes itself if that is not the end.
    ///
    /// # Safety
    /// As for `Program::run`, with lane 0. The tasks before its first have ended.
    pub(super) unsafe fn poll(
        &mut self,
        program: &Program,
        first_round: usize,
        has_clock: bool,
        stop: StopBits,
    ) -> Poll<Result<(), Error>> {
        let (start, count) = (has_clock.then(Instant::now), program.len() as u32);
        let mut last = start;
        loop {
            let mut left = self.batch;
            while left > 0 {
                let (round, task) = self.next;
                let end = count.min(task + left);
                let (tasks, turn) = ((program.steps.spans(), task..end), (first_round + round, 0));
                // SAFETY: passed on from the caller, and the tasks run in order.
                self.condition_holds |= unsafe { program.run(tasks, turn, &self.calls, stop) }?;
                (left, self.next) = (left - (end - task), (round, end));
                if stop.is_set() {
                    return Poll::Pending;
                } else if end == count {
                    self.next = (round + 1, 0);
                    if round + 1 == self.rounds || self.condition_holds {
                        return Poll::Ready(Ok(()));
                    }
                }
            }
            let Some((start, before)) = start.zip(last) else { return Poll::Pending };
            let now = *last.insert(Instant::now());
            let room = (SLICE / 16).div_duration_f32(now - before).min(2.0);
            self.batch = ((self.batch as f32 * room) as u32).clamp(1, LARGEST_BATCH);
            if self.deadline.is_some_and(|deadline| now > deadline) {
                if self.is_probe && !self.condition_holds {
                    return Poll::Ready(Ok(()));
                }
                self.rounds = self.next.0 + 1;
            }
            if now - start > SLICE {
                return Poll::Pending;
            }
        }
    }
}
