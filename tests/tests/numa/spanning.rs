//! `run_all`, pause, waits, limits and shutdown span all nodes.

use crate::{patient, synthetic, whereabouts};
use epochal::prelude::*;
use epochal::{ErrorKind, Route, Shutdown, migrate};
use epochal_contract::support::{Count, Drops, gate, join, panic_text, until};

fn routes(numa: &NumaScheduler) -> Vec<Route> {
    numa.nodes().into_iter().map(|node| numa.node(node)).collect()
}

async fn hop(routes: Vec<Route>, times: usize, hops: Count) {
    for &route in routes.iter().cycle().take(times) {
        migrate(route).await.unwrap();
        hops.bump();
    }
}

tests! {

fn a_pause_that_races_with_a_resume_leaves_the_nodes_alike() {
    let numa = patient(synthetic("node:8 pu:1"));
    for _ in 0..1000 {
        std::thread::scope(|threads| (threads.spawn(|| numa.pause()), numa.resume()).1);
        numa.resume();
        let tasks = numa.nodes().into_iter().map(|node| numa.node(node).spawn(async {}));
        assert_eq!(numa.block_on(epochal::when_all(tasks)).unwrap().len(), 8);
    }
}

fn a_task_hops_between_nodes() {
    let numa = patient(synthetic("node:3 pu:1"));
    let (routes, here) = (routes(&numa), whereabouts(&numa));
    let task = numa.spawn(async move {
        let mut visited = Vec::new();
        for node in [2, 0, 0, 1] {
            migrate(routes[node]).await.unwrap();
            visited.push(here());
        }
        visited
    });
    assert_eq!(join(&numa, task), [2, 0, 0, 1]);
}

fn run_all_and_a_drain_never_miss_a_task_in_mid_hop() {
    let (numa, hops) = (patient(synthetic("node:3 pu:1")), Count::default());
    for round in 1..=300 {
        numa.spawn(hop(routes(&numa), 20, hops.clone()));
        match round {
            300 => assert_eq!(numa.shutdown(Shutdown::Drain).cancelled, 0),
            _ => numa.node(round % 4).run_all(),
        }
        assert_eq!(hops.get(), 20 * round);
    }
}

fn run_all_on_any_route_panics_in_a_task_of_any_node() {
    let numa = patient(synthetic("node:2 pu:1"));
    for route in [numa.route(), numa.node(0)] {
        let text = numa.node(1).submit((), move |()| panic_text(|| route.run_all()));
        assert!(join(&numa, text).contains("would wait for itself"));
    }
}

fn a_pause_holds_back_every_node_and_a_hop() {
    let (numa, hops) = (patient(synthetic("node:2 pu:1").steal_across_nodes(true)), Count::default());
    let (own, there, count) = (numa.clone(), numa.node(1), hops.clone());
    numa.node(0).spawn(async move {
        own.pause();
        drop(own);
        hop(vec![there], 1, count).await;
    });
    until(|| numa.scheduled_count_for(1) == 1);
    routes(&numa).iter().for_each(|route| drop(route.spawn(hop(vec![*route], 1, hops.clone()))));
    numa.execute_partitioned(100, |_| ());
    assert_eq!(hops.get(), 0);
    numa.resume();
    hops.await_reaching(3);
}

fn shutdown_cancels_on_every_node_and_in_mid_hop() {
    for _ in 0..50 {
        let (numa, hops, drops) = (patient(synthetic("node:3 pu:1")), Count::default(), Drops::default());
        let tasks = Vec::from_iter((0..6).map(|_| {
            let (hopping, capture) = (hop(routes(&numa), usize::MAX, hops.clone()), drops.token());
            numa.spawn(async move { (hopping.await, drop(capture)) })
        }));
        hops.await_reaching(30);
        assert_eq!(numa.shutdown(Shutdown::Cancel).running, 0);
        assert_eq!(drops.count(), 6);
        for task in tasks {
            assert_eq!(numa.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
        }
    }
}

fn waits_nest_back_and_forth_between_nodes_of_one_participant() {
    fn descend(routes: [Route; 2], depth: usize) -> usize {
        let child = move |()| if depth == 0 { 0 } else { descend(routes, depth - 1) + 1 };
        epochal::block_on(routes[depth % 2].submit((), child)).unwrap()
    }
    let numa = patient(synthetic("node:2 pu:1"));
    assert_eq!(descend([numa.node(0), numa.node(1)], 50), 50);
}

fn the_limit_on_blocked_waits_counts_all_nodes() {
    let (numa, (gate, key)) = (patient(synthetic("node:2 pu:1").max_blocked_waits(2)), gate());
    let gate = std::sync::Arc::new(gate);
    let wait_on = |node| {
        let gate = gate.clone();
        numa.node(node).submit((), move |()| gate.get_wait().map(drop).map_err(|it| it.kind()))
    };
    let blocked = [0, 1].map(wait_on);
    until(|| numa.counters().blocked_waits >= 2);
    assert_eq!(join(&numa, wait_on(0)), Err(ErrorKind::WaitLimit));
    key.skip();
    assert_eq!(blocked.map(|task| join(&numa, task)), [Ok(()); 2]);
}

fn the_window_bounds_a_chain_that_alternates_between_nodes() {
    let (numa, done) = (patient(synthetic("node:2 pu:1").window(Some(64))), Count::default());
    let (mut value, mut leads) = (Async::new(()), Vec::new());
    for submitted in 0..20_000 {
        let count = done.clone();
        value.set_home(Some(submitted % 2));
        numa.submit(value.write(), move |()| count.bump());
        leads.push(submitted + 1 - done.get());
    }
    numa.run_all();
    assert!(leads.into_iter().max() < Some(4 * 64));
}

fn tasks_that_hop_do_not_fill_the_window() {
    let (numa, release) = (patient(synthetic("node:2 pu:2").window(Some(64))), Count::default());
    // While this one runs, a full window would never give way.
    let held = release.clone();
    numa.submit((), move |()| held.await_reaching(1));
    (0..200).for_each(|_| join(&numa, numa.spawn(hop(routes(&numa), 4, Count::default()))));
    release.bump();
}

}
