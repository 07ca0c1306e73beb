//! What could grow with the square of a graph's size grows in proportion to it.
#![cfg(not(loom))]

use epochal::Sum;
use epochal::diagnostics::{Recording, Snapshot};
use epochal::prelude::*;
use epochal_contract::heap::CountingHeap;
use epochal_contract::support::{gate, within_deadline};
use std::sync::Mutex;

#[global_allocator]
static HEAP: CountingHeap = CountingHeap::new();

/// `bytes` gives the peak for a size. Tables that double can make ten times the size take twenty.
fn is_linear(size: usize, bytes: fn(usize) -> usize) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    within_deadline(move || {
        let (small, large) = (bytes(size), bytes(10 * size));
        println!("{size}: {small} bytes; {}: {large} bytes", 10 * size);
        assert!(large < 25 * small, "{small} bytes, and {large} at ten times the size");
    });
}

fn reduce_and_read(s: &DebugScheduler, after: &Async<()>, count: usize) {
    let mut total = Async::new(0).named("total");
    (0..count)
        .for_each(|_| drop(s.submit((after.read(), total.reduce(Sum)), |(_, sum)| *sum += 1)));
    (0..count).for_each(|_| drop(s.submit(total.read(), move |total| assert_eq!(*total, count))));
}

fn finishing(program: impl FnOnce(&DebugScheduler)) -> usize {
    let s = DebugScheduler::new();
    let recording = Recording::start(&s).unwrap();
    program(&s);
    s.run_all();
    HEAP.measure(|| assert!(recording.finish().summary().critical_tasks.len() >= 2)).peak
}

#[test]
fn a_snapshot_of_many_readers_behind_many_reductions() {
    is_linear(300, |count| {
        let (s, (gate, key)) = (DebugScheduler::new(), gate());
        reduce_and_read(&s, &gate, count);
        let usage = HEAP.measure(|| {
            for snapshot in [Snapshot::take(), Snapshot::of(&s)] {
                assert!(snapshot.to_string().contains("is still held"));
                snapshot.write_dot(std::io::sink()).unwrap();
            }
        });
        key.skip();
        s.run_all();
        usage.peak
    });
}

#[test]
fn a_snapshot_of_many_commutative_writes_behind_many_readers() {
    is_linear(300, |count| {
        let (s, (gate, key), mut value) = (DebugScheduler::new(), gate(), Async::new(0));
        (0..count).for_each(|_| drop(s.submit((gate.read(), value.read()), |_| ())));
        (0..count).for_each(|_| drop(s.submit(value.commute(), |_| ())));
        let usage =
            HEAP.measure(|| assert!(Snapshot::take().to_string().contains("is still held")));
        key.skip();
        s.run_all();
        usage.peak
    });
}

#[test]
fn a_trace_of_many_readers_behind_many_reductions() {
    is_linear(300, |count| finishing(|s| reduce_and_read(s, &Async::new(()), count)));
}

#[test]
fn a_trace_of_rounds_that_write_many_parts_and_read_the_whole_many_times() {
    is_linear(30, |count| {
        finishing(|s| {
            let mut whole = Async::new(vec![0; count]);
            for _ in 0..20 {
                let mut parts = whole.partition(count, 1);
                (0..count)
                    .for_each(|index| drop(s.submit(parts.write(index), |part| part[0] += 1)));
                whole = parts.into_whole();
                (0..count).for_each(|_| drop(s.submit(whole.read(), |_| ())));
            }
        })
    });
}
