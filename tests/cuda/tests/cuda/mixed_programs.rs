//! Seeded random programs with every kind of access, to arrays and to their parts: placed, pinned, nested and repeated.

use crate::rig::*;
use epochal::ScopedScheduler;
use epochal::anywhere::Submit;
use epochal_cuda::prelude::*;
use epochal_cuda::{ArrayParts, Place, SubmitHybrid};
use fastrand::Rng;
use std::mem;
use std::ops::Range;

const ARRAYS: usize = 4;
const LEN: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Write,
    Overwrite,
    Commute,
    Reduce,
    ReduceInOrder,
}

#[derive(Clone)]
enum Step {
    /// It reads the whole of `input`, and changes those parts of `out`, which are those items.
    Task {
        out: usize,
        parts: Range<usize>,
        items: Range<usize>,
        input: usize,
        mode: Mode,
        place: Place,
        salt: u32,
    },
    Split {
        array: usize,
        lengths: Vec<usize>,
        steps: Vec<Step>,
    },
    /// That array is delegated only to be read.
    Nest {
        shared: usize,
        steps: Vec<Step>,
    },
    Repeat(usize, Vec<Step>),
}

impl Mode {
    fn apply(self, old: u32, input: u32, salt: u32) -> u32 {
        match self {
            Self::Write | Self::ReduceInOrder => mixed(old, input, salt),
            Self::Overwrite => input.wrapping_add(salt),
            Self::Commute | Self::Reduce => old.wrapping_add(input).wrapping_add(salt),
        }
    }
}

/// What the steps that are being drawn can do.
#[derive(Clone)]
struct Context {
    lengths: [Option<Vec<usize>>; ARRAYS],
    is_mutable: [bool; ARRAYS],
    is_recorded: bool,
    depth: usize,
}

fn draw(rng: &mut Rng, places: &[Place], context: &Context, count: usize) -> Vec<Step> {
    let step = |_| {
        let (array, mut inner, count) = (
            rng.usize(..ARRAYS),
            Context { depth: context.depth + 1, ..context.clone() },
            rng.usize(2..12),
        );
        context.is_mutable[array].then_some(())?;
        let roll = if context.depth < 3 { rng.u8(..12) } else { u8::MAX };
        Some(match (roll, &context.lengths[array]) {
            (0 | 1, None) if !context.is_recorded => {
                let mut bounds =
                    Vec::from_iter((0..rng.usize(..4)).map(|_| rng.usize(..=LEN)).chain([0, LEN]));
                bounds.sort_unstable();
                let lengths = Vec::from_iter(bounds.windows(2).map(|pair| pair[1] - pair[0]));
                inner.lengths[array] = Some(lengths.clone());
                Step::Split { array, lengths, steps: draw(rng, places, &inner, count) }
            }
            (2, _) => {
                inner.is_mutable[array] = false;
                Step::Nest { shared: array, steps: draw(rng, places, &inner, count) }
            }
            (3, _) if !context.is_recorded => {
                inner.is_recorded = true;
                Step::Repeat(rng.usize(..4), draw(rng, places, &inner, count))
            }
            (_, lengths) => {
                use Mode::*;
                let mode = [
                    Write,
                    Write,
                    Overwrite,
                    Commute,
                    Commute,
                    Reduce,
                    Reduce,
                    Reduce,
                    ReduceInOrder,
                ][rng.usize(..9)];
                let lengths = lengths.clone().unwrap_or(vec![LEN]);
                let first = rng.usize(..lengths.len());
                let last = if matches!(mode, Reduce | ReduceInOrder) {
                    first
                } else {
                    rng.usize(first..lengths.len())
                };
                let items = lengths[..first].iter().sum()..lengths[..=last].iter().sum();
                let (input, place) =
                    ((array + rng.usize(1..ARRAYS)) % ARRAYS, places[rng.usize(..places.len())]);
                Step::Task {
                    out: array,
                    parts: first..last + 1,
                    items,
                    input,
                    mode,
                    place,
                    salt: rng.u32(..),
                }
            }
        })
    };
    (0..count).filter_map(step).collect()
}

fn run_serially(arrays: &mut [Vec<u32>], steps: &[Step]) {
    for step in steps {
        match step {
            Step::Task { out, items, input, mode, salt, .. } => {
                items.clone().for_each(|at| {
                    arrays[*out][at] = mode.apply(arrays[*out][at], arrays[*input][at], *salt)
                });
            }
            Step::Split { steps, .. } | Step::Nest { steps, .. } => run_serially(arrays, steps),
            Step::Repeat(times, steps) => (0..*times).for_each(|_| run_serially(arrays, steps)),
        }
    }
}

/// It has one of these.
type Handle<'a> = (
    Option<&'a Array>,
    Option<&'a mut Array>,
    Option<&'a ArrayParts<u32>>,
    Option<&'a mut ArrayParts<u32>>,
);

fn lend<'a>(handle: &'a mut Handle<'_>, is_mutable: bool) -> Handle<'a> {
    match is_mutable {
        true => (handle.0, handle.1.as_deref_mut(), handle.2, handle.3.as_deref_mut()),
        false => (handle.0.or(handle.1.as_deref()), None, handle.2.or(handle.3.as_deref()), None),
    }
}

fn submit(to: &impl Submit<'static>, handles: &mut [Handle<'_>], steps: Vec<Step>) {
    for step in steps {
        match step {
            Step::Task { out, parts, items, input, mode, place, salt } => {
                let (whole, _, split, _) = lend(&mut handles[input], false);
                let input = (whole.map(Array::read), split.map(|it| it.read(..)));
                let mut changes = (None, None, None, None, None, None, None);
                match (lend(&mut handles[out], true), mode) {
                    ((_, Some(it), ..), Mode::Write) => changes.0 = Some(it.write()),
                    ((_, Some(it), ..), Mode::Overwrite) => changes.1 = Some(it.overwrite()),
                    ((_, Some(it), ..), Mode::Commute) => changes.2 = Some(it.commute()),
                    ((_, Some(it), ..), Mode::Reduce) => changes.3 = Some(it.reduce(Merge::Add)),
                    ((_, Some(it), ..), Mode::ReduceInOrder) => {
                        changes.3 = Some(it.reduce_in_order(Merge::Mix))
                    }
                    ((.., it), Mode::Write) => changes.4 = it.map(|it| it.write(parts)),
                    ((.., it), Mode::Overwrite) => changes.4 = it.map(|it| it.overwrite(parts)),
                    ((.., it), Mode::Commute) => changes.5 = it.map(|it| it.commute(parts)),
                    ((.., it), Mode::Reduce) => {
                        changes.6 = it.map(|it| it.reduce(parts.start, Merge::Add))
                    }
                    ((.., it), Mode::ReduceInOrder) => {
                        changes.6 = it.map(|it| it.reduce_in_order(parts.start, Merge::Mix))
                    }
                }
                let (mode, start) =
                    (if mode == Mode::ReduceInOrder { Mode::Reduce } else { mode }, items.start);
                to.hybrid_task(
                    place,
                    "step",
                    (input, changes),
                    move |(input, it)| {
                        let out =
                            it.0.or(it.1).or(it.2).or(it.3).or(it.4).or(it.5).or(it.6).unwrap();
                        let pairs = out.iter_mut().zip(&input.0.or(input.1).unwrap()[start..]);
                        pairs.for_each(|(out, input)| *out = mode.apply(*out, *input, salt));
                        Ok(())
                    },
                    move |stream, (input, it)| {
                        let mut out =
                            it.0.or(it.1).or(it.2).or(it.3).or(it.4).or(it.5).or(it.6).unwrap();
                        if mode == Mode::Overwrite {
                            stream.memset_zeros(&mut out)?;
                        }
                        let input = input.0.or(input.1).unwrap().as_ptr().wrapping_add(start);
                        launch(
                            if mode == Mode::Write { &MIX } else { &ADD },
                            stream,
                            &out,
                            input,
                            salt,
                        )
                    },
                );
            }
            Step::Split { array, lengths, steps } => {
                let whole = handles[array].1.take().unwrap();
                let mut parts = mem::replace(whole, Array::zeros(0)).partition(lengths);
                let mut inner = Vec::from_iter(handles.iter_mut().map(|it| lend(it, true)));
                inner[array].3 = Some(&mut parts);
                submit(to, &mut inner, steps);
                *whole = parts.into_whole();
                handles[array].1 = Some(whole);
            }
            Step::Nest { shared, steps } => {
                let lent = Vec::from_iter(
                    handles.iter_mut().enumerate().map(|(index, it)| lend(it, index != shared)),
                );
                to.nest(lent, |to, mut handles| submit(to, &mut handles, steps));
            }
            Step::Repeat(times, steps) => _ = epochal::repeat(times, |g| submit(g, handles, steps)),
        }
    }
}

fn check(s: &impl Scheduler, devices: &[usize], seed: u64) {
    let pinned = devices.iter().take(2).map(|&device| Place::Device(device));
    let places =
        Vec::from_iter([Place::Anywhere, Place::AnyDevice, Place::Host].into_iter().chain(pinned));
    let context = Context {
        lengths: Default::default(),
        is_mutable: [true; ARRAYS],
        is_recorded: false,
        depth: 0,
    };
    let steps = draw(&mut Rng::with_seed(seed), &places, &context, 20);
    let mut serial: [Vec<u32>; ARRAYS] =
        std::array::from_fn(|i| (0..LEN).map(|j| (i * j) as u32).collect());
    let (mut arrays, _current) = (serial.clone().map(Array::from), ScopedScheduler::new(s));
    arrays[0] = Array::zeros(LEN);
    run_serially(&mut serial, &steps);
    submit(&s.route(), &mut arrays.each_mut().map(|it| (None, Some(it), None, None)), steps);
    for (array, serial) in arrays.iter().zip(serial) {
        assert_eq!(array.get_wait().unwrap(), serial, "seed {seed}");
    }
}

/// From just what one task needs, to enough for all.
fn budget(seed: u64) -> usize {
    4 * LEN * (4 + seed as usize % 8)
}

epochal_contract::tests! {
    fn they_equal_their_serial_run_on_the_pool() {
        for seed in 0..100 {
            let builder = CudaScheduler::builder().participants_per_device(1 + seed as usize % 2);
            let cuda = builder.memory_budget(budget(seed)).streams_per_device(1 + seed as usize % 3).build().unwrap();
            check(&cuda, &cuda.devices(), seed);
            assert!(cuda.status().iter().all(|it| it.memory_peak <= it.memory_budget), "seed {seed}");
        }
    }

    fn they_equal_their_serial_run_on_the_debug_scheduler() {
        for seed in 100..150 {
            let builder = DebugCudaScheduler::builder().host(DebugScheduler::builder().order(Order::Random { seed }));
            let cuda = builder.memory_budget(budget(seed)).build().unwrap();
            check(&cuda, &cuda.devices(), seed);
        }
    }

    fn they_equal_their_serial_run_with_no_device() {
        (150..170).for_each(|seed| check(&PoolScheduler::new(2).unwrap(), &[0], seed));
    }
}
