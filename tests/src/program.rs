//! Seeded random programs, and the serial run that each must equal.

use crate::support::quiet_panic;
use epochal::prelude::*;
use epochal::{BoxError, Error, ErrorKind, ReadBuffer, Task, WriteBuffer, yield_now};
use fastrand::Rng;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number, or the text of the failure's first cause.
type Content = Result<u64, String>;

const CANCELLED: &str = "cancelled";

pub struct Program {
    seed: u64,
    values: usize,
    steps: Vec<Step>,
}

/// Reads some values, and writes one other.
#[derive(Clone)]
struct Step {
    number: u64,
    reads: Vec<usize>,
    target: usize,
    form: Form,
    fails: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Declared,
    Fallible,
    Async,
    Spawned,
    Nested,
    Batched,
    Blocking,
    Overwriting,
    Skipped,
    Dropped,
}

impl Step {
    fn compute(&self, old: u64, inputs: impl IntoIterator<Item = u64>) -> Result<u64, String> {
        let mix = |hash: u64, input: u64| {
            (hash ^ input).wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(23)
        };
        let new = inputs.into_iter().fold(mix(old, self.number), mix);
        if self.fails { Err(format!("step {}", self.number)) } else { Ok(new) }
    }

    fn compute_or_panic(&self, old: u64, inputs: Vec<&u64>) -> u64 {
        self.compute(old, inputs.into_iter().copied()).unwrap_or_else(|text| quiet_panic(&text))
    }

    fn run_serially(&self, values: &mut [Content]) {
        let old = values[self.target].clone();
        let inputs: Result<Vec<_>, _> = self.reads.iter().map(|&i| values[i].clone()).collect();
        let new = match self.form {
            Form::Skipped => old.clone(),
            Form::Dropped => Err(CANCELLED.into()),
            Form::Overwriting => return values[self.target] = self.compute(0, []),
            _ => inputs.and_then(|inputs| self.compute(*old.as_ref().unwrap_or(&0), inputs)),
        };
        // A value keeps its first failure.
        values[self.target] = old.and(new);
    }

    fn submit(self, s: &impl Scheduler, values: &mut [Async<u64>]) {
        if self.form == Form::Overwriting {
            let write = values[self.target].overwrite();
            return drop(s.submit(write, move |out| *out = Some(self.compute_or_panic(0, vec![]))));
        }
        let reads = Vec::from_iter(self.reads.iter().map(|&i| values[i].read()));
        let write = values[self.target].write();
        match self.form {
            Form::Declared => drop(s.submit((reads, write), move |(inputs, out)| {
                *out = self.compute_or_panic(*out, inputs);
            })),
            Form::Fallible => drop(s.try_submit((reads, write), move |(inputs, out)| {
                *out = self.compute(*out, inputs.into_iter().copied())?;
                Ok(())
            })),
            Form::Async => drop(s.submit_async((reads, write), async move |(inputs, out)| {
                yield_now().await;
                *out = self.compute_or_panic(*out, inputs);
                Ok(())
            })),
            Form::Spawned => drop(s.spawn(self.free_form(reads, write))),
            Form::Nested => drop(s.spawn(Task::new(self.free_form(reads, write)).into_future())),
            Form::Batched => drop(s.submit((reads, write), move |(inputs, out)| {
                let new = AtomicU64::new(0);
                epochal::execute_batch(3, |_| {
                    new.store(self.compute_or_panic(*out, inputs.clone()), Relaxed);
                });
                *out = new.into_inner();
            })),
            Form::Blocking => drop(s.try_submit((reads, write), move |(inputs, out)| {
                let (old, inputs) = (*out, Vec::from_iter(inputs.into_iter().copied()));
                let child = epochal::try_submit((), move |()| Ok(self.compute(old, inputs)?));
                *out = epochal::block_on(child)?;
                Ok(())
            })),
            Form::Skipped => write.skip(),
            Form::Dropped => drop(Task::declared((reads, write), |_| ())),
            Form::Overwriting => unreachable!("it was submitted above"),
        }
    }

    async fn free_form(
        self,
        reads: Vec<ReadBuffer<u64>>,
        write: WriteBuffer<u64>,
    ) -> Result<(), Error> {
        let mut inputs = Vec::new();
        for read in reads {
            inputs.push(*read.await?);
        }
        let mut out = write.await?;
        yield_now().await;
        match self.compute(*out, inputs) {
            Ok(new) => (*out = new, out.commit()).1,
            Err(text) if self.number.is_multiple_of(2) => out.fail(BoxError::from(text)),
            Err(text) => quiet_panic(&text),
        }
        Ok(())
    }
}

impl Program {
    pub fn random(seed: u64, steps: u64) -> Self {
        use Form::*;
        let mut rng = Rng::with_seed(seed);
        let values = rng.usize(2..16);
        // A third of the programs have no failure, so that every step shows in their results.
        let failure_rate = [0.0, 0.01, 0.05][(seed % 3) as usize];
        let step = |number| {
            let target = rng.usize(..values);
            let reads = (0..rng.usize(..4)).map(|_| rng.usize(..values));
            let reads = reads.filter(|&read| read != target).collect();
            let fails = rng.f64() < failure_rate;
            let forms = [Declared, Declared, Fallible, Async, Spawned, Nested, Batched, Blocking];
            let form = match rng.u8(..20) {
                0 => Skipped,
                1..4 if failure_rate > 0.0 => Overwriting,
                4..8 if fails => Dropped,
                _ => forms[rng.usize(..forms.len())],
            };
            Step { number, reads, target, form, fails }
        };
        Self { seed, values, steps: (0..steps).map(step).collect() }
    }

    /// Runs it on `s`, and compares the results, and versions along the way, with the serial run.
    pub fn check(&self, s: &impl Scheduler) {
        self.check_with(s, |_, _| ());
    }

    /// After each step, `after` gets its number and its target, whose content or failure it must keep.
    pub fn check_with(&self, s: &impl Scheduler, mut after: impl FnMut(u64, &mut Async<u64>)) {
        let mut serial = Vec::from_iter((0..self.values as u64).map(Ok));
        let mut values = Vec::from_iter((0..self.values as u64).map(Async::new));
        let mut versions = Vec::new();
        for step in &self.steps {
            step.run_serially(&mut serial);
            step.clone().submit(s, &mut values);
            after(step.number, &mut values[step.target]);
            if step.number.is_multiple_of(4) {
                let seen = s.submit(values[step.target].read(), |value| *value);
                versions.push((step.number, seen, serial[step.target].clone()));
            }
        }
        let seed = self.seed;
        for (value, expected) in values.iter().zip(serial) {
            assert_eq!(content(value.get_wait().copied()), expected, "at the end of seed {seed}");
        }
        for (number, seen, expected) in versions {
            assert_eq!(content(s.block_on(seen)), expected, "after step {number} of seed {seed}");
        }
    }
}

fn content(outcome: Result<u64, Error>) -> Content {
    outcome.map_err(|error| match error.kind() {
        ErrorKind::Cancelled => CANCELLED.into(),
        _ => error.cause().to_string(),
    })
}
