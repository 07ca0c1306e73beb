//! Seeded random programs with every mode, written once, and run on the cluster and one task at a time.
#![forbid(unsafe_code)]

use crate::rig::{Rig, quiet_panic};
use epochal::anywhere::{Iterate, Parts, Submit, Value};
use epochal::backend::Destination;
use epochal::{Reduction, Round};
use epochal_mpi::prelude::*;
use fastrand::Rng;
use std::ops::Range;

crate::cases![random_programs_with_every_mode_match_the_serial_run];

const SEEDS: u64 = 9;
const STEPS: usize = 120;
const VALUES: usize = 6;
/// The longer ones travel apart from their frames.
const LENGTHS: [usize; 6] = [3, 300, 1, 0, 400, 2];

#[derive(PartialEq)]
enum Merge {
    Add,
    /// It shows any change of order.
    Mix,
}

impl Reduction<u64> for Merge {
    fn identity(&self) -> u64 {
        0
    }

    fn merge(&self, into: &mut u64, from: u64) {
        *into = if *self == Self::Add { into.wrapping_add(from) } else { mix(*into, &from) };
    }
}

fn mix(hash: u64, input: &u64) -> u64 {
    (hash ^ input).wrapping_mul(0x100_0000_01b3).rotate_left(17)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Write,
    Overwrite,
    Commute,
    Reduce,
    ReduceInOrder,
}

/// It changes `target` or else the parts `changed`, in its mode.
#[derive(Clone)]
struct Step {
    salt: u64,
    mode: Mode,
    target: Option<usize>,
    changed: Range<usize>,
    also_writes: Option<usize>,
    reads: Vec<usize>,
    read_parts: Option<Range<usize>>,
    fails: bool,
}

impl Step {
    fn random(rng: &mut Rng, failure_rate: f64) -> Self {
        let mode = rng
            .choice([
                Mode::Write,
                Mode::Overwrite,
                Mode::Commute,
                Mode::Reduce,
                Mode::ReduceInOrder,
            ])
            .unwrap();
        let range = |rng: &mut Rng, longest| {
            let start = rng.usize(..LENGTHS.len());
            start..rng.usize(start + 1..=LENGTHS.len().min(start + longest))
        };
        // Few targets for the shared writes, so that they form groups.
        let is_shared = !matches!(mode, Mode::Write | Mode::Overwrite);
        let target = (rng.u8(..3) > 0 || mode == Mode::Overwrite)
            .then(|| rng.usize(..if is_shared { 2 } else { VALUES }));
        let changed = range(rng, if matches!(mode, Mode::Write | Mode::Commute) { 3 } else { 1 });
        // Whether a failure skips the tasks beside it in a group depends on their timing.
        let also_writes = (rng.bool() && !(is_shared && failure_rate > 0.0))
            .then(|| rng.usize(..VALUES))
            .filter(|&it| Some(it) != target);
        let reads = Vec::from_iter(
            (0..rng.usize(..3)).map(|_| rng.usize(2..VALUES) - 2 * usize::from(rng.u8(..4) == 0)),
        );
        let reads =
            reads.into_iter().filter(|&it| ![target, also_writes].contains(&Some(it))).collect();
        let is_apart = |it: &Range<usize>| {
            target.is_some() || it.end <= changed.start || changed.end <= it.start
        };
        let read_parts = (rng.u8(..3) == 0).then(|| range(rng, 3)).filter(is_apart);
        Self {
            salt: rng.u64(..),
            mode,
            target,
            changed,
            also_writes,
            reads,
            read_parts,
            fails: rng.f64() < failure_rate,
        }
    }

    fn submit<D: Destination>(
        &self,
        to: &impl Submit<'static, D>,
        values: &mut [impl Value<u64, D>],
        parts: &mut impl Parts<u64, D>,
    ) {
        let (&Self { salt, mode, target, fails, .. }, changed) = (self, self.changed.clone());
        let inputs = (
            Round,
            Vec::from_iter(self.reads.iter().map(|&it| values[it].read())),
            self.read_parts.clone().map(|it| parts.read(it)),
        );
        let also = self.also_writes.map(|it| values[it].write());
        let change = move |item: &mut u64, hash| {
            *item = if mode == Mode::Write { mix(*item, &hash) } else { item.wrapping_add(hash) }
        };
        macro_rules! task {
            ($access:expr, |$view:ident, $hash:ident| $change:expr) => {
                to.task((inputs, also, $access), move |((round, reads, parts), also, $view)| {
                    fails.then(|| quiet_panic("on purpose"));
                    let $hash = reads
                        .into_iter()
                        .chain(parts.into_iter().flatten())
                        .fold(salt ^ round as u64, mix);
                    also.into_iter().for_each(|also| *also = mix(*also, &$hash));
                    $change
                })
            };
            (value $access:expr) => {
                task!($access, |value, hash| change(value, hash))
            };
            (parts $access:expr) => {
                task!($access, |items, hash| items
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(item, at)| change(item, hash ^ at)))
            };
        }
        match (target.map(|it| &mut values[it]), mode) {
            (Some(value), Mode::Write) => task!(value value.write()),
            (Some(value), Mode::Overwrite) => {
                task!(value.overwrite(), |value, hash| *value = Some(hash))
            }
            (Some(value), Mode::Commute) => task!(value value.commute()),
            (Some(value), Mode::Reduce) => task!(value value.reduce(Merge::Add)),
            (Some(value), Mode::ReduceInOrder) => task!(value value.reduce_in_order(Merge::Mix)),
            (None, Mode::Write | Mode::Overwrite) => task!(parts parts.write(changed)),
            (None, Mode::Commute) => task!(parts parts.commute(changed)),
            (None, Mode::Reduce) => task!(parts parts.reduce(changed.start, Merge::Add)),
            (None, Mode::ReduceInOrder) => {
                task!(parts parts.reduce_in_order(changed.start, Merge::Mix))
            }
        }
    }
}

fn random_programs_with_every_mode_match_the_serial_run(r: &Rig) {
    let seeds = std::env::var("EPOCHAL_TEST_SEEDS").map_or(SEEDS, |text| text.parse().unwrap());
    let outcomes =
        Vec::from_iter((0..seeds).filter(|seed| seed % 3 > 0).flat_map(|seed| check(r, seed)));
    assert!(
        outcomes.contains(&true) && outcomes.contains(&false),
        "the programs with failures showed only one outcome"
    );
    (0..seeds).step_by(3).for_each(|seed| assert!(!check(r, seed).contains(&false)));
}

/// Returns whether each version that it compared was sound.
fn check(r: &Rig, seed: u64) -> Vec<bool> {
    let (mut rng, failure_rate) = (Rng::with_seed(seed), [0.0, 0.005, 0.03][(seed % 3) as usize]);
    let budgets = Vec::from_iter((0..r.size).map(|_| rng.choice([0, 40, 4000, 1 << 20]).unwrap()));
    let builder = Cluster::builder().max_requests(rng.usize(1..8)).piece_size(rng.usize(500..4000));
    let cluster = builder.memory_budget(budgets[r.rank as usize]).build(&r.world, &r.s).unwrap();
    let serial = DebugScheduler::builder().failure_hook(|_| ()).build();

    let (len, owners) = (LENGTHS.iter().sum(), LENGTHS.map(|_| rng.i32(0..r.size)));
    let mut spread = (
        [0, 8, 0, 8, 16, 0].map(|bytes| cluster.sized(rng.i32(0..r.size), bytes)),
        cluster.partition(len, LENGTHS, |it| owners[it]),
    );
    spread.0.iter_mut().for_each(|value| cluster.task(value.overwrite(), |value| *value = Some(1)));
    let mut whole =
        ([1; VALUES].map(Async::new), Async::new(vec![0; len]).partition_unevenly(len, LENGTHS));

    let mut outcomes = Vec::new();
    for number in 0..STEPS {
        match (Step::random(&mut rng, failure_rate), rng.u8(..20)) {
            // A failure ends a graph in one process, and only spreads in a cluster's.
            (first, 0) if failure_rate == 0.0 => {
                let (steps, times) = (
                    [first, Step::random(&mut rng, 0.0), Step::random(&mut rng, 0.0)],
                    rng.usize(..4),
                );
                cluster.iterate(times, |g| {
                    steps.iter().for_each(|it| it.submit(g, &mut spread.0, &mut spread.1))
                });
                serial.iterate(times, |g| {
                    steps.iter().for_each(|it| it.submit(g, &mut whole.0, &mut whole.1))
                });
            }
            (step, place) => {
                match place {
                    ..8 => {
                        step.submit(&cluster.at(rng.i32(0..r.size)), &mut spread.0, &mut spread.1)
                    }
                    _ => step.submit(&cluster, &mut spread.0, &mut spread.1),
                }
                step.submit(&serial, &mut whole.0, &mut whole.1);
            }
        }
        serial.run_all();
        for it in (0..VALUES).filter(|_| rng.u8(..60) == 0 || number + 1 == STEPS) {
            let found = (
                cluster.get_wait(&spread.0[it]).ok(),
                cluster.read_wait(spread.1.read(it), <[u64]>::to_vec).ok(),
            );
            let expected = (
                whole.0[it].get_wait().ok().copied(),
                whole.1.get_wait(it).ok().map(<[u64]>::to_vec),
            );
            assert!(
                found == expected,
                "value or part {it} differs after step {number} of seed {seed}"
            );
            outcomes.extend([found.0.is_some(), found.1.is_some()]);
        }
    }
    drop(spread);
    assert_eq!(cluster.finish().unwrap().copies, 0);
    outcomes
}
