//! Seeded random programs, against a serial run that also counts what must be sent.
#![forbid(unsafe_code)]

use crate::rig::{Rig, quiet_panic};
use epochal::{Error, ErrorKind};
use epochal_mpi::RemoteError;
use epochal_mpi::prelude::*;
use fastrand::Rng;
use mpi::Rank;
use std::collections::HashSet;

crate::cases![random_programs_match_the_serial_run];

const SEEDS: u64 = 12;
const STEPS: u64 = 250;

/// A number, or the failure's kind, first cause and rank.
type Content = Result<u64, (ErrorKind, String, Rank)>;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Panicking,
    Fallible,
    Overwriting,
    /// Reads the target on this rank.
    Watching(Rank),
    Waiting,
    DroppingCopies,
    /// Replaces the target by a new value with this owner.
    Replacing(Rank),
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

impl Step {
    fn random(rng: &mut Rng, number: u64, values: usize, ranks: Rank, failure_rate: f64) -> Self {
        let target = rng.usize(..values);
        let reads = (0..rng.usize(..4)).map(|_| rng.usize(..values));
        let reads = reads.filter(|&read| read != target).collect();
        let form = match rng.u8(..50) {
            0 => Form::Waiting,
            1 => Form::Replacing(rng.i32(0..ranks)),
            2..5 => Form::DroppingCopies,
            5..15 => Form::Watching(rng.i32(0..ranks)),
            15..27 if failure_rate > 0.0 => Form::Overwriting,
            other if other % 2 == 0 => Form::Fallible,
            _ => Form::Panicking,
        };
        Self { number, reads, target, form, fails: rng.f64() < failure_rate }
    }

    fn compute(&self, old: u64, inputs: Vec<&u64>) -> Result<u64, String> {
        let mix =
            |hash: u64, input: &u64| (hash ^ input).wrapping_mul(0x100_0000_01b3).rotate_left(17);
        let new = inputs.into_iter().fold(mix(old, &self.number), mix);
        if self.fails { Err(format!("step {}", self.number)) } else { Ok(new) }
    }

    fn submit(self, cluster: &Cluster, values: &mut [Distributed<u64>]) {
        let reads = Vec::from_iter(self.reads.iter().map(|&i| values[i].read()));
        let target = &mut values[self.target];
        match self.form {
            Form::Overwriting => {
                cluster.try_submit((target.overwrite(), reads), move |(out, inputs)| {
                    *out = Some(self.compute(0, inputs)?);
                    Ok(())
                })
            }
            Form::Fallible => cluster.try_submit((target.write(), reads), move |(out, inputs)| {
                *out = self.compute(*out, inputs)?;
                Ok(())
            }),
            _ => cluster.submit((target.write(), reads), move |(out, inputs)| {
                *out = self.compute(*out, inputs).unwrap_or_else(|text| quiet_panic(&text));
            }),
        };
    }
}

/// One value of the serial run.
struct Model {
    content: Content,
    owner: Rank,
    holders: HashSet<Rank>,
}

struct Serial {
    values: Vec<Model>,
    /// The sender and receiver of each value that must travel.
    messages: Vec<(Rank, Rank)>,
}

impl Serial {
    fn read(&mut self, value: usize, rank: Rank) -> Content {
        let Model { content, owner, holders } = &mut self.values[value];
        if rank != *owner && holders.insert(rank) && content.is_ok() {
            self.messages.push((*owner, rank));
        }
        content.clone()
    }

    fn write(&mut self, step: &Step) {
        let rank = self.values[step.target].owner;
        let inputs = Vec::from_iter(step.reads.iter().map(|&read| self.read(read, rank)));
        let inputs: Result<Vec<_>, _> = inputs.into_iter().collect();
        let target = &mut self.values[step.target];
        // An overwrite that is skipped heals nothing.
        let heals = step.form == Form::Overwriting && inputs.is_ok();
        let old = if heals { Ok(0) } else { target.content.clone() };
        let kind =
            if step.form == Form::Panicking { ErrorKind::Panicked } else { ErrorKind::Failed };
        target.holders.clear();
        target.content = old.and_then(|old| {
            step.compute(old, inputs?.iter().collect()).map_err(|text| (kind, text, rank))
        });
    }
}

fn random_programs_match_the_serial_run(r: &Rig) {
    let failures: usize = (0..SEEDS).map(|seed| check(r, seed)).sum();
    assert!(failures > 0, "no program showed a failure on this rank");
}

/// Returns how many of the versions that it compared had failed.
fn check(r: &Rig, seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let builder = Cluster::builder().max_requests(rng.usize(1..8));
    let cluster = builder.piece_size(rng.usize(16..128)).build(&r.world, &r.s).unwrap();
    let make = |owner, content| {
        let model = Model { content: Ok(content), owner, holders: HashSet::new() };
        (cluster.value(owner, || content), model)
    };
    let (mut values, models): (Vec<_>, _) =
        (0..rng.u64(2..16)).map(|i| make(rng.i32(0..r.size), i)).unzip();
    let mut serial = Serial { values: models, messages: Vec::new() };
    let wait = |serial: &mut Serial, values: &[Distributed<u64>], i: usize| {
        let expected = (0..r.size).map(|rank| serial.read(i, rank)).last().unwrap();
        assert_eq!(content(cluster.get_wait(&values[i]), r.rank), expected, "in seed {seed}");
    };

    // A third of the programs have no failure, so that every step shows in their results.
    let (failure_rate, mut versions) = ([0.0, 0.01, 0.05][(seed % 3) as usize], Vec::new());
    for number in 0..STEPS {
        let step = Step::random(&mut rng, number, values.len(), r.size, failure_rate);
        let i = step.target;
        match step.form {
            Form::Watching(rank) => {
                let expected = serial.read(i, rank);
                let seen = cluster.at(rank).submit(values[i].read(), |value| *value);
                versions.extend(seen.map(|seen| (number, seen, expected)));
            }
            Form::Waiting => wait(&mut serial, &values, i),
            Form::DroppingCopies => {
                (cluster.drop_copies(&values[i]), serial.values[i].holders.clear()).0
            }
            Form::Replacing(owner) => (values[i], serial.values[i]) = make(owner, number),
            Form::Panicking | Form::Fallible | Form::Overwriting => {
                serial.write(&step);
                step.submit(&cluster, &mut values);
            }
        }
    }
    (0..values.len()).for_each(|i| wait(&mut serial, &values, i));
    drop(values);

    let counters = cluster.finish().unwrap();
    let sent = serial.messages.iter().filter(|(from, _)| *from == r.rank).count() as u64;
    let received = serial.messages.iter().filter(|(_, to)| *to == r.rank).count() as u64;
    let counted = (counters.values_sent, counters.values_received, counters.copies);
    assert_eq!(counted, (sent, received, 0), "in seed {seed}");
    let failures = versions.iter().filter(|(.., expected)| expected.is_err()).count();
    for (number, seen, expected) in versions {
        assert_eq!(
            content(r.s.block_on(seen), r.rank),
            expected,
            "at step {number} of seed {seed}"
        );
    }
    failures
}

fn content(outcome: Result<u64, Error>, here: Rank) -> Content {
    outcome.map_err(|error| match error.cause().downcast_ref::<RemoteError>() {
        Some(remote) => (error.kind(), remote.message().into(), remote.rank()),
        None => (error.kind(), error.cause().to_string(), here),
    })
}
