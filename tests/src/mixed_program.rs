//! Seeded random programs that mix every kind of access, to wholes and to parts, submitted and repeated.

use epochal::partition::{PartCommuteBuffer, PartReadBuffer, PartWriteBuffer, Partition};
use epochal::prelude::*;
use epochal::{CommuteBuffer, ReadBuffer, ReduceBuffer, Reduction, Round, View, WriteBuffer};
use fastrand::Rng;
use std::ops::Range;

pub(crate) const LENGTH: usize = 12;
const VALUES: usize = 4;

pub(crate) type Numbers = Vec<u64>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Read,
    Write,
    Commute,
    Reduce,
    ReduceInOrder,
}

pub(crate) fn mix(hash: u64, input: u64) -> u64 {
    (hash ^ input).wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(23)
}

impl Kind {
    /// What a task whose reads hash to `term` makes of an element.
    pub(crate) fn apply(self, old: u64, term: u64) -> u64 {
        match self {
            Self::Read => old,
            Self::Write | Self::ReduceInOrder => mix(old, term),
            Self::Commute | Self::Reduce => old.wrapping_add(term),
        }
    }
}

/// Merging in order mixes, and so shows any change of order.
impl Reduction<Numbers> for Kind {
    fn identity(&self) -> Numbers {
        vec![0; LENGTH]
    }

    fn merge(&self, into: &mut Numbers, from: Numbers) {
        into.iter_mut().zip(from).for_each(|(old, term)| *old = self.apply(*old, term));
    }
}

impl Reduction<u64> for Kind {
    fn identity(&self) -> u64 {
        0
    }

    fn merge(&self, into: &mut u64, from: u64) {
        *into = self.apply(*into, from);
    }
}

enum Value {
    Whole(Async<Numbers>),
    /// With the size of a part.
    Split(Partition<Numbers>, usize),
}

#[derive(Default)]
struct Buffers {
    reads: Vec<ReadBuffer<Numbers>>,
    part_reads: Vec<PartReadBuffer<Numbers>>,
    writes: Vec<WriteBuffer<Numbers>>,
    part_writes: Vec<PartWriteBuffer<Numbers>>,
    commutes: Vec<CommuteBuffer<Numbers>>,
    part_commutes: Vec<PartCommuteBuffer<Numbers>>,
    reductions: Vec<ReduceBuffer<Numbers, Kind>>,
}

type Reads = (Vec<ReadBuffer<Numbers>>, Vec<PartReadBuffer<Numbers>>);
type Changes = (
    (Vec<WriteBuffer<Numbers>>, Vec<PartWriteBuffer<Numbers>>),
    (Vec<CommuteBuffer<Numbers>>, Vec<PartCommuteBuffer<Numbers>>),
    Vec<ReduceBuffer<Numbers, Kind>>,
);

/// The value and the elements of each of a task's accesses.
type Taken = Vec<(Kind, usize, Range<usize>)>;

fn term(step: u64, reads: View<'_, Reads>) -> u64 {
    let read = reads.0.into_iter().flatten().chain(reads.1.into_iter().flatten());
    read.fold(step, |term, it| term.wrapping_add(mix(step, *it)))
}

fn targets((writes, commutes, reductions): View<'_, Changes>) -> Vec<(Kind, &mut [u64])> {
    let mut targets = Vec::new();
    targets.extend(writes.0.into_iter().map(|it| (Kind::Write, &mut it[..])));
    targets.extend(writes.1.into_iter().map(|it| (Kind::Write, it)));
    targets.extend(commutes.0.into_iter().chain(reductions).map(|it| (Kind::Commute, &mut it[..])));
    targets.extend(commutes.1.into_iter().map(|it| (Kind::Commute, it)));
    targets
}

struct Run {
    rng: Rng,
    values: Vec<Option<Value>>,
    /// The serial run. An element that has failed is `None`.
    serial: Vec<Vec<Option<u64>>>,
    can_fail: bool,
}

/// Runs one on `s`, and compares it with the serial run. Returns how many elements ended sound.
///
/// With `most_rounds`, some steps are repeated graphs.
pub(crate) fn check(
    s: &impl Scheduler,
    seed: u64,
    steps: u64,
    most_rounds: Option<usize>,
) -> usize {
    let mut run = Run {
        rng: Rng::with_seed(seed),
        values: (0..VALUES).map(|_| Some(Value::Whole(Async::new(vec![1; LENGTH])))).collect(),
        serial: vec![vec![Some(1); LENGTH]; VALUES],
        can_fail: seed.is_multiple_of(3),
    };
    for step in 0..steps {
        let value = run.rng.usize(..VALUES);
        match (run.rng.u8(..20), most_rounds) {
            (0, _) | (3, Some(_)) => run.split_or_join(value),
            (1, _) if run.can_fail => run.heal(s, value),
            (2, _) if step.is_multiple_of(8) => run.compare(value, seed),
            (4..8, Some(most)) => run.repeat(s, step, most),
            _ => run.submit(s, step),
        }
    }
    (0..VALUES).for_each(|value| run.compare(value, seed));
    run.serial.iter().flatten().flatten().count()
}

impl Run {
    fn split_or_join(&mut self, value: usize) {
        self.values[value] = self.values[value].take().map(|old| match old {
            Value::Whole(whole) => {
                let size = self.rng.usize(1..=LENGTH);
                Value::Split(whole.partition(LENGTH, size), size)
            }
            Value::Split(parts, _) => Value::Whole(parts.into_whole()),
        });
        if self.serial[value].contains(&None) {
            self.serial[value].fill(None);
        }
    }

    fn heal(&mut self, s: &impl Scheduler, value: usize) {
        if let Some(Value::Whole(whole)) = &mut self.values[value] {
            s.submit(whole.overwrite(), |new| *new = Some(vec![7; LENGTH]));
            self.serial[value].fill(Some(7));
        }
    }

    fn compare(&self, value: usize, seed: u64) {
        let expected = |span: &[Option<u64>]| span.iter().copied().collect::<Option<Numbers>>();
        match self.values[value].as_ref().unwrap() {
            Value::Whole(whole) => {
                assert_eq!(
                    whole.get_wait().ok(),
                    expected(&self.serial[value]).as_ref(),
                    "seed {seed}"
                );
            }
            Value::Split(parts, size) => {
                for (index, span) in self.serial[value].chunks(*size).enumerate() {
                    assert_eq!(
                        parts.get_wait(index).ok(),
                        expected(span).as_deref(),
                        "seed {seed}"
                    );
                }
            }
        }
    }

    /// Takes one access that does not clash with `taken`, if it can, and returns its elements.
    fn take(
        &mut self,
        (kind, value): (Kind, usize),
        taken: &[(Kind, usize, Range<usize>)],
        buffers: &mut Buffers,
    ) -> Option<Range<usize>> {
        let target = self.values[value].as_mut()?;
        let (parts, span) = match target {
            Value::Whole(_) => (0..1, 0..LENGTH),
            Value::Split(parts, size) => {
                let (count, first) = (parts.counts(), self.rng.usize(..parts.counts()));
                let parts = match self.rng.u8(..6) {
                    _ if self.can_fail && kind == Kind::Commute => first..first + 1,
                    0 => 0..count,
                    1 => first..self.rng.usize(first + 1..=count),
                    _ => first..first + 1,
                };
                (parts.clone(), parts.start * *size..LENGTH.min(parts.end * *size))
            }
        };
        let clashes = |(other_kind, other, others): &(Kind, usize, Range<usize>)| {
            let overlaps = *other == value && others.start < span.end && span.start < others.end;
            // Once a member of a shared write fails, the others may or may not run, so they write
            // nothing else in a program that can fail.
            let both_write = kind != Kind::Read && *other_kind != Kind::Read;
            let shares = kind != Kind::Write || *other_kind != Kind::Write;
            overlaps && (kind, *other_kind) != (Kind::Read, Kind::Read)
                || self.can_fail && both_write && shares
        };
        if taken.iter().any(clashes) {
            return None;
        }
        match (target, kind) {
            (Value::Whole(it), Kind::Read) => buffers.reads.push(it.read()),
            (Value::Whole(it), Kind::Write) => buffers.writes.push(it.write()),
            (Value::Whole(it), Kind::Commute) => buffers.commutes.push(it.commute()),
            (Value::Whole(it), Kind::Reduce) => buffers.reductions.push(it.reduce(kind)),
            (Value::Whole(it), _) => buffers.reductions.push(it.reduce_in_order(kind)),
            (Value::Split(it, _), Kind::Read) => buffers.part_reads.push(it.read(parts)),
            (Value::Split(it, _), Kind::Write) => buffers.part_writes.push(it.write(parts)),
            (Value::Split(it, _), Kind::Commute) => buffers.part_commutes.push(it.commute(parts)),
            (Value::Split(..), _) => return None,
        }
        Some(span)
    }

    /// Takes the buffers of one task.
    fn draw(&mut self, step: u64) -> (Taken, (Reads, Changes)) {
        use Kind::*;
        let (mut b, mut taken) = (Buffers::default(), Vec::new());
        for _ in 0..self.rng.usize(1..5) {
            // A value tends to be used in one way for a while, which makes groups of some size.
            let value = self.rng.usize(..VALUES);
            let roll =
                if self.rng.bool() { step as usize / 16 + value } else { self.rng.usize(..6) };
            let kind = [Read, Commute, Write, Reduce, Commute, ReduceInOrder][roll % 6];
            let span = self.take((kind, value), &taken, &mut b);
            taken.extend(span.map(|span| (kind, value, span)));
        }
        let changes = ((b.writes, b.part_writes), (b.commutes, b.part_commutes), b.reductions);
        (taken, ((b.reads, b.part_reads), changes))
    }

    /// Does a task's work in the serial run, and returns whether it succeeds.
    fn run_serially(&mut self, taken: &Taken, step: u64, fails: bool) -> bool {
        let mut term = (!fails).then_some(step);
        for (kind, value, span) in taken {
            for element in &self.serial[*value][span.clone()] {
                let add = |(term, it): (u64, u64)| {
                    term.wrapping_add(if *kind == Kind::Read { mix(step, it) } else { 0 })
                };
                term = term.zip(*element).map(add);
            }
        }
        for (kind, value, span) in taken.iter().filter(|access| access.0 != Kind::Read) {
            for element in &mut self.serial[*value][span.clone()] {
                *element = element.zip(term).map(|(old, term)| kind.apply(old, term));
            }
        }
        term.is_some()
    }

    fn submit(&mut self, s: &impl Scheduler, step: u64) {
        let (taken, buffers) = self.draw(step);
        let fails = self.can_fail && self.rng.u8(..50) == 0;
        self.run_serially(&taken, step, fails);
        s.submit_async(buffers, async move |(reads, changes)| {
            if fails {
                return Err(format!("step {step}").into());
            }
            let (term, targets) = (term(step, reads), targets(changes));
            // Anyone who gets in meanwhile loses an update.
            let old: Vec<_> = targets.iter().map(|(_, target)| target.to_vec()).collect();
            if step.is_multiple_of(3) {
                epochal::yield_now().await;
            }
            for ((kind, target), old) in targets.into_iter().zip(old) {
                target.iter_mut().zip(old).for_each(|(new, old)| *new = kind.apply(old, term));
            }
            Ok(())
        });
    }

    fn repeat(&mut self, s: &impl Scheduler, first_step: u64, most_rounds: usize) {
        let (times, mut tasks) = (self.rng.usize(..=most_rounds), Vec::new());
        let last_round = self.rng.usize(..=4 * most_rounds);
        s.repeat(times, |g| {
            for step in first_step..first_step + self.rng.u64(..24) {
                let (taken, buffers) = self.draw(step);
                let fails_in =
                    (self.can_fail && self.rng.u8(..100) == 0).then(|| self.rng.usize(..=times));
                g.try_submit((Round, buffers), move |(round, (reads, changes))| {
                    let term = term(step + round as u64, reads);
                    for (kind, target) in targets(changes) {
                        target.iter_mut().for_each(|it| *it = kind.apply(*it, term));
                    }
                    if fails_in == Some(round) {
                        Err(format!("step {step}").into())
                    } else {
                        Ok(())
                    }
                });
                tasks.push((taken, step, fails_in));
            }
            if last_round < times {
                g.until(Round, move |round| round == last_round);
            }
        });
        let succeeds = (0..times.min(last_round + 1)).all(|round| {
            let run = |(taken, step, fails_in): &(_, u64, _)| {
                self.run_serially(taken, step + round as u64, *fails_in == Some(round))
            };
            tasks.iter().all(run)
        });
        if !succeeds {
            tasks.iter().for_each(|(taken, ..)| _ = self.run_serially(taken, 0, true));
        }
    }
}
