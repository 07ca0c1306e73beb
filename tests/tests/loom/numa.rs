//! Two arenas in one group: what passes between them.

use crate::{Checked, model};
use epochal::numa::Topology;
use epochal::prelude::*;
use loom::sync::mpsc;
use std::sync::Arc;
use std::time::Duration;

fn on_two_nodes(preemptions: usize, steals: bool, test: fn(&NumaScheduler)) {
    let topology = Topology::synthetic("node:2 pu:1").unwrap();
    let builder = NumaScheduler::builder().topology(topology).steal_across_nodes(steals);
    model(preemptions, move || {
        // The pool's models cover starting and shutting down.
        loom::stop_exploring();
        let numa = builder.clone().patience(Duration::MAX).build().unwrap();
        loom::explore();
        test(&numa);
        loom::stop_exploring();
    });
}

#[test]
fn run_all_does_not_miss_a_task_that_hops_between_nodes() {
    on_two_nodes(1, false, |numa| {
        let (number, first) = (Arc::new(Checked::new()), numa.node(0));
        let shared = number.clone();
        numa.node(1).spawn(async move {
            epochal::migrate(first).await.unwrap();
            shared.add(1);
        });
        numa.run_all();
        assert_eq!(number.get(), 1);
    });
}

#[test]
fn a_partitioned_batch_returns_after_both_nodes_items() {
    on_two_nodes(1, false, |numa| {
        let numbers = [Checked::new(), Checked::new()];
        numa.execute_partitioned(2, |index| numbers[index].add(1));
        assert_eq!(numbers.each_ref().map(Checked::get), [1, 1]);
    });
}

#[test]
fn a_batch_for_another_node_survives_a_shutdown() {
    on_two_nodes(1, false, |numa| {
        let (there, number, (send, receive)) = (numa.node(1), Checked::new(), mpsc::channel());
        loom::thread::spawn(move || {
            there.execute_batch(1, |_| number.add(1));
            send.send(number.get()).unwrap();
        });
        numa.shutdown(epochal::Shutdown::Cancel);
        assert_eq!(receive.recv().unwrap(), 1);
    });
}

#[test]
fn a_busy_node_wakes_its_neighbour() {
    on_two_nodes(1, true, |numa| {
        let (send, receive) = mpsc::channel();
        let (second, (report, reports)) = (numa.node(0), mpsc::channel());
        numa.node(0).submit((), move |()| {
            second.submit((), move |()| send.send(()).unwrap());
            receive.recv().unwrap();
            report.send(()).unwrap();
        });
        reports.recv().unwrap();
    });
}
