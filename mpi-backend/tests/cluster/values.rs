//! Distributed values: where tasks run, what is sent, and what is kept.
#![forbid(unsafe_code)]

use crate::rig::{Rig, assert_fails, assert_panics, quiet_panic};
use epochal::ErrorKind::{Cancelled, Empty, Panicked};
use epochal::anywhere::Iterate;
use epochal::{StopToken, Sum};
use epochal_mpi::RemoteError;
use epochal_mpi::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

crate::cases![
    a_task_runs_on_the_owner_of_what_it_writes,
    a_version_is_sent_once_to_each_rank,
    a_copy_goes_when_its_value_is_written_or_dropped,
    a_slow_reader_holds_one_copy_at_a_time,
    empty_values_stay_empty,
    a_failure_keeps_its_origin_across_ranks,
    a_failure_that_nobody_reads_reaches_a_hook,
    a_cancelled_task_fails_its_readers,
    impossible_tasks_are_refused_on_every_rank,
];

/// Counts those that came in a message and are alive, whatever the cluster's counters say.
#[derive(Serialize, Default)]
struct Counted(u64, #[serde(skip)] bool);

static ALIVE: AtomicU64 = AtomicU64::new(0);

impl<'de> Deserialize<'de> for Counted {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ALIVE.fetch_add(1, SeqCst);
        Ok(Self(u64::deserialize(from)?, true))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ALIVE.fetch_sub(self.1.into(), SeqCst);
    }
}

fn a_task_runs_on_the_owner_of_what_it_writes(r: &Rig) {
    let (cluster, rank, mut made) = (r.cluster(), r.rank, Vec::new());
    let mut values = Vec::from_iter((0..r.size).map(|owner| {
        cluster.value(owner, || {
            made.push(owner);
            -1
        })
    }));
    assert_eq!(made, [rank]);
    for value in &mut values {
        let handle = cluster.submit(value.write(), move |value| *value = rank);
        assert_eq!(handle.is_some(), value.owner() == rank);
    }
    let all = || Vec::from_iter(values.iter().map(Distributed::read));
    let copied = |all: Vec<&i32>| Vec::from_iter(all.into_iter().copied());
    let handles = [cluster.submit(all(), copied), cluster.at(r.last()).submit(all(), copied)];
    for (handle, place) in handles.into_iter().zip([0, r.last()]) {
        let seen = handle.map(|handle| r.s.block_on(handle).unwrap());
        assert_eq!(seen, (rank == place).then(|| Vec::from_iter(0..r.size)));
    }
    cluster.finish().unwrap();
}

fn a_version_is_sent_once_to_each_rank(r: &Rig) {
    let cluster = r.cluster();
    let mut source = cluster.value(0, || 0u8);
    let mut sums = Vec::from_iter((0..r.size).map(|owner| cluster.value(owner, || 0u8)));
    for _ in 0..5 {
        cluster.submit(source.write(), |source| *source += 1);
        for sum in &mut sums {
            cluster.submit((source.read(), sum.write()), |(x, sum)| *sum += x);
            cluster.submit(([source.read(), source.read()], sum.write()), |([x, y], sum)| {
                *sum += x + y
            });
        }
        cluster.get_wait(&source).unwrap();
    }
    let own = sums.iter().filter_map(|sum| cluster.submit(sum.read(), |sum| *sum)).last();
    assert_eq!(r.s.block_on(own.unwrap()).unwrap(), 3 * 15);
    let counters = cluster.finish().unwrap();
    let expected = if r.rank == 0 { (5 * r.last() as u64, 0) } else { (0, 5) };
    assert_eq!((counters.values_sent, counters.values_received), expected);
}

fn a_copy_goes_when_its_value_is_written_or_dropped(r: &Rig) {
    let cluster = r.cluster();
    let mut value = cluster.value(0, Counted::default);
    let copies = || (r.s.run_all(), (cluster.counters().copies, ALIVE.load(SeqCst))).1;
    let read_everywhere = |value: &Distributed<Counted>| {
        let handles = (0..r.size).filter_map(|rank| cluster.at(rank).submit(value.read(), |_| ()));
        r.s.block_on(handles.last().unwrap()).unwrap();
        assert_eq!(copies(), if r.rank == 0 { (0, 0) } else { (1, 1) });
    };
    read_everywhere(&value);
    cluster.submit(value.write(), |value| value.0 += 1);
    assert_eq!(copies(), (0, 0));
    read_everywhere(&value);
    cluster.drop_copies(&value);
    assert_eq!(copies(), (0, 0));
    read_everywhere(&value);
    drop(value);
    assert_eq!(copies(), (0, 0));
    assert_eq!(cluster.finish().unwrap().values_received, if r.rank == 0 { 0 } else { 3 });
}

fn a_slow_reader_holds_one_copy_at_a_time(r: &Rig) {
    let cluster = r.cluster();
    let (mut source, mut sum) = (cluster.value(0, || 0), cluster.value(r.last(), || 0));
    // The readers start only once every version is on offer.
    let (open, gate) = std::sync::mpsc::channel::<()>();
    cluster.submit(sum.write(), move |_| epochal::blocking(|| gate.recv()).is_err());
    for _ in 0..100 {
        cluster.submit(source.write(), |source| *source += 1);
        cluster.submit((source.read(), sum.write()), |(source, sum)| *sum += source);
    }
    let total = cluster.submit(sum.read(), |sum| *sum);
    drop((source, sum, open));
    let counters = cluster.finish().unwrap();
    assert!(counters.copies == 0 && counters.peak_copies <= 1, "{counters:?}");
    assert_eq!(total.map(|it| r.s.block_on(it).unwrap()), (r.rank == r.last()).then_some(5050));
}

fn empty_values_stay_empty(r: &Rig) {
    let cluster = r.cluster();
    let (mut a, mut b) = (cluster.empty::<u8>(0), cluster.empty(r.last()));
    assert_fails(cluster.get_wait(&a), Empty, file!());
    cluster.submit((a.read().optional(), b.overwrite()), |(a, b)| *b = Some(a.is_none()));
    cluster.submit((b.read(), a.write().optional()), |(b, a)| *a.get_or_insert(6) += u8::from(*b));
    assert_eq!(cluster.get_wait(&a).unwrap(), 7);
    cluster.finish().unwrap();
}

fn a_failure_keeps_its_origin_across_ranks(r: &Rig) {
    let cluster = r.cluster();
    let mut chain = Vec::from_iter((0..r.size).rev().map(|owner| cluster.value(owner, || 0)));
    let line = (cluster.submit(chain[0].write(), |_| quiet_panic("no input")), line!()).1;
    let pass_on = |chain: &mut [Distributed<i32>]| {
        for i in 1..chain.len() {
            cluster.submit((chain[i - 1].read(), chain[i].overwrite()), |(x, y)| *y = Some(*x));
        }
        cluster.get_wait(chain.last().unwrap())
    };
    let error = assert_fails(pass_on(&mut chain), Panicked, "no input");
    assert_eq!((error.location().file(), error.location().line()), (file!(), line));
    let origin = error.cause().downcast_ref::<RemoteError>().map(|it| (it.rank(), it.message()));
    assert_eq!(origin, (r.size > 1).then_some((r.last(), "no input")));

    cluster.submit(chain[0].overwrite(), |x| *x = Some(9));
    assert_eq!(pass_on(&mut chain).unwrap(), 9);
    cluster.finish().unwrap();
}

fn a_failure_that_nobody_reads_reaches_a_hook(r: &Rig) {
    let cluster = r.cluster();
    let (mut a, mut b) = (cluster.value(0, || 0), cluster.value(r.last(), || 0));
    cluster.try_submit(a.write(), |_| Err::<(), _>("no input".into()));
    cluster.submit((a.read(), b.write()), |(a, b)| *b = *a);
    cluster.finish().unwrap();
    r.s.run_all();
    drop((a, b));
    let reports = r.unhandled.lock().unwrap().iter().filter(|it| it.contains("no input")).count();
    assert_eq!(reports, usize::from(r.rank == r.last()));
}

fn a_cancelled_task_fails_its_readers(r: &Rig) {
    let (cluster, token) = (r.cluster(), StopToken::new());
    let mut value = cluster.value(0, || 0);
    token.stop();
    cluster.on(&r.s.under(&token)).submit(value.write(), |value| *value = 1);
    assert_fails(cluster.get_wait(&value), Cancelled, file!());
    cluster.finish().unwrap();
}

fn impossible_tasks_are_refused_on_every_rank(r: &Rig) {
    let (cluster, other) = (r.cluster(), r.cluster());
    let (mut a, mut b) = (cluster.value(0, || 1), cluster.value(r.last(), || 2));
    assert_panics("names one value twice", || cluster.submit((a.read(), a.write()), |_| ()));
    assert_panics("names one value twice", || cluster.submit([b.write(), b.write()], |_| ()));
    assert_panics("names no value", || cluster.submit((), |()| ()));
    assert_panics("another cluster", || other.submit(a.read(), |_| ()));
    assert_panics("another cluster", || other.get_wait(&a));
    assert_panics("another cluster", || other.drop_copies(&a));
    assert_panics(file!(), || cluster.submit((a.reduce(Sum), a.read()), |_| ()));
    assert_panics("can only read", || cluster.read_wait(a.write(), |_| ()));
    let mut parts = cluster.partition::<u8>(4, 1, |_| 0);
    assert_panics("names one value twice", || {
        cluster.submit((parts.read(..2), parts.write(1..)), |_| ())
    });
    assert_panics("out of range", || parts.read(4));
    assert_panics("there is no rank", || cluster.partition::<u8>(4, 1, |_| r.size));
    assert_panics("cannot be reserved", || cluster.partition::<u64>(usize::MAX, usize::MAX, |_| 0));
    // Nothing has changed.
    cluster.submit((a.read(), b.write()), |(a, b)| *b += a);
    assert_eq!(cluster.get_wait(&b).unwrap(), 3);
    cluster.finish().unwrap();
    other.finish().unwrap();
}
