//! Which node a batch's items run on.

use crate::{patient, synthetic};
use epochal::Shutdown;
use epochal::prelude::*;
use epochal_contract::support::{Count, Log, Peak, join, panic_text, quiet_panic, until};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// The node of each index, in the batch that `run` runs.
fn nodes_of(
    numa: &NumaScheduler,
    count: usize,
    run: impl FnOnce(&(dyn Fn(usize) + Sync)),
) -> Vec<usize> {
    let nodes = vec![OnceLock::new(); count];
    run(&|index| nodes[index].set(numa.current_node().unwrap()).unwrap());
    nodes.into_iter().map(|node| node.into_inner().unwrap()).collect()
}

tests! {

fn a_batch_runs_in_one_arena_and_the_arenas_take_turns() {
    let numa = patient(synthetic("node:2 pu:2"));
    for turn in 0..6 {
        assert_eq!(nodes_of(&numa, 500, |f| numa.execute_batch(500, f)), [turn % 2; 500]);
    }
}

fn a_batch_for_a_node_runs_on_its_workers_and_a_tasks_own_stays_with_it() {
    let (numa, caller) = (patient(synthetic("node:2 pu:2")), thread::current().id());
    assert_eq!(nodes_of(&numa, 50, |f| numa.node(1).execute_batch(50, f)), [1; 50]);
    numa.node(1).execute_batch(50, |_| assert_ne!(thread::current().id(), caller));
    numa.node(1).execute_batch(3, |_| {
        assert_eq!(nodes_of(&numa, 50, |f| numa.execute_batch(50, f)), [1; 50]);
    });
}

fn a_partitioned_batch_gives_each_node_the_same_range_every_time() {
    let numa = patient(synthetic("node:3 pu:2").participants(4).steal_across_nodes(true));
    assert_eq!(numa.batch_ranges(100), [(0, 0..50), (1, 50..75), (2, 75..100)]);
    assert_eq!(numa.batch_ranges(usize::MAX)[2].1.end, usize::MAX);
    for count in [0, 1, 2, 3, 7, 1001] {
        let expected = numa.batch_ranges(count).into_iter().flat_map(|(node, range)| range.map(move |_| node));
        let expected = Vec::from_iter(expected);
        let run = || nodes_of(&numa, count, |f| numa.execute_partitioned(count, f));
        (0..20).for_each(|_| assert_eq!(run(), expected));
        numa.execute_batch(4, |_| assert_eq!(run(), expected));
    }
}

fn workers_of_two_nodes_can_run_batches_on_each_others_at_once() {
    let (numa, both) = (patient(synthetic("node:2 pu:1")), Count::default());
    let tasks = [0, 1].map(|node| {
        let (there, both, items) = (numa.node(1 - node), both.clone(), Count::default());
        numa.node(node).submit((), move |()| {
            both.bump();
            both.await_reaching(2);
            (0..100).for_each(|_| there.execute_batch(3, |_| items.bump()));
            items.get()
        })
    });
    assert_eq!((tasks.map(|task| join(&numa, task)), numa.counters().over_budget), ([300; 2], 0));
}

fn a_partitioned_batch_gets_its_turn_among_tasks_that_never_end() {
    let (numa, items) = (patient(synthetic("node:2 pu:1")), Count::default());
    let forever = || async { loop { epochal::yield_now().await } };
    let tasks = [0, 1].map(|node| numa.node(node).spawn(forever()));
    numa.execute_partitioned(10, |_| items.bump());
    assert_eq!(items.get(), 10);
    tasks.iter().for_each(epochal::JoinHandle::<()>::cancel);
}

fn a_partitioned_batch_whose_caller_holds_up_every_node_finishes_over_budget() {
    let (numa, lock) = (synthetic("node:2 pu:1").build().unwrap(), Arc::new(Mutex::new(())));
    let (held, started, items) = (lock.lock(), Count::default(), Count::default());
    for (lock, started) in vec![(lock.clone(), started.clone()); 2] {
        numa.submit((), move |()| (started.bump(), drop(lock.lock())));
    }
    started.await_reaching(2);
    numa.execute_partitioned(10, |_| items.bump());
    assert_eq!((items.get(), numa.counters().over_budget), (10, 2));
    drop(held);
}

fn a_busy_node_does_not_hold_up_the_others_parts() {
    let (numa, steps) = (patient(synthetic("node:2 pu:1")), Count::default());
    let step = steps.clone();
    numa.node(0).submit((), move |()| (step.bump(), step.await_reaching(2)));
    steps.await_reaching(1);
    numa.execute_partitioned(2, |_| steps.bump());
    assert_eq!(steps.get(), 3);
}

fn tasks_that_run_batches_on_another_node_start_a_bounded_number_of_threads() {
    let threads = Count::default();
    let started = threads.clone();
    let builder = synthetic("node:2 pu:1").max_blocked_waits(8).on_thread_start(move |_| started.bump());
    let (numa, steps) = (patient(builder), Count::default());
    let (there, step) = (numa.node(1), steps.clone());
    there.submit((), move |()| (step.bump(), step.await_reaching(6)));
    steps.await_reaching(1);
    for step in vec![steps.clone(); 300] {
        numa.node(0).submit((), move |()| (step.bump(), there.execute_batch(2, |_| thread::yield_now())));
    }
    numa.run_all();
    assert!(threads.get() < 50, "{} threads", threads.get());
}

fn a_panic_on_one_node_resumes_in_the_caller() {
    let numa = patient(synthetic("node:2 pu:2"));
    for bad in [0, 99] {
        let item = |index| if index == bad { quiet_panic("in an item") };
        assert_eq!(panic_text(|| numa.execute_partitioned(100, item)), "in an item");
    }
}

fn the_cap_on_items_counts_all_nodes() {
    let (numa, peak) = (patient(synthetic("node:3 pu:2").max_batch_items(2)), Peak::default());
    (0..20).for_each(|_| numa.execute_partitioned(300, |_| peak.visit()));
    assert!((1..=2).contains(&peak.most()), "{} items ran at once", peak.most());
}

fn a_node_that_waits_for_the_cap_sees_the_progress_of_the_others() {
    let builder = synthetic("node:2 pu:1").max_batch_items(1).patience(Duration::from_secs(1));
    let (numa, peak, start) = (builder.build().unwrap(), Peak::default(), Instant::now());
    // The node that goes first keeps finishing items for longer than the other's patience.
    numa.execute_partitioned(300, |index| {
        peak.enter();
        until(|| start.elapsed() >= Duration::from_millis(10) * (index as u32 % 150));
        peak.leave();
    });
    assert_eq!(peak.most(), 1);
}

fn batches_that_race_with_shutdown_or_follow_it_run_every_index() {
    for _ in 0..100 {
        let (numa, indices) = (patient(synthetic("node:2 pu:1")), Log::new());
        thread::scope(|scope| {
            scope.spawn(|| numa.shutdown(Shutdown::Cancel));
            (0..5).for_each(|_| numa.execute_partitioned(4, |index| indices.push(index)));
        });
        numa.execute_partitioned(4, |index| indices.push(index));
        assert_eq!(indices.take().len(), 24);
    }
}

}
