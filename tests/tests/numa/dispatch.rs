//! Which node a task goes to.

use crate::{patient, synthetic, whereabouts};
use epochal::prelude::*;
use epochal::{Task, participant_index, yield_now};
use epochal_contract::support::{Count, Log, gate, join};
use std::sync::Arc;

fn homed(node: usize) -> Async<u32> {
    let mut value = Async::new(0);
    value.set_home(Some(node));
    value
}

fn counts<const NODES: usize>(numa: &NumaScheduler) -> [u64; NODES] {
    std::array::from_fn(|node| numa.scheduled_count_for(node))
}

/// Keeps one slot of `node` at work until `release` is bumped.
fn occupy(numa: &Arc<NumaScheduler>, node: usize, release: &Count) {
    let (started, release) = (Count::default(), release.clone());
    let start = started.clone();
    numa.node(node).submit((), move |()| (start.bump(), release.await_reaching(1)));
    started.await_reaching(1);
}

tests! {

fn the_child_of_a_task_that_followed_a_home_follows_its_own() {
    let (numa, mut parents, mut childs) = (patient(synthetic("node:2 pu:1")), homed(0), homed(1));
    let (write, node) = (childs.write(), whereabouts(&numa));
    let parent = numa.submit(parents.write(), move |_| {
        let homeless = node.clone();
        [epochal::submit(write, move |_| node()), epochal::submit((), move |()| homeless())]
    });
    assert_eq!(join(&numa, parent).map(|child| join(&numa, child)), [1, 0]);
}

fn a_task_that_prefers_a_node_starts_and_resumes_there_and_so_do_its_children() {
    let numa = patient(synthetic("node:3 pu:2"));
    for node in numa.nodes() {
        let (here, (gate, key)) = (whereabouts(&numa), gate());
        let read = gate.read();
        let task = Task::new(async move {
            let first = here();
            read.await.unwrap();
            let woken = here();
            yield_now().await;
            let child = here.clone();
            [first, woken, epochal::spawn(async move { child() }).await.unwrap(), here()]
        });
        let task = numa.schedule(task.bind(numa.node(node)));
        numa.run_all();
        numa.node((node + 1) % 3).submit((), |()| key.skip());
        assert_eq!(join(&numa, task), [node; 4]);
    }
}

fn without_a_usable_preference_the_nodes_take_turns_from_outside_and_from_a_task() {
    let numa = patient(synthetic("node:3 pu:1"));
    let (ran_on, here) = (Log::new(), whereabouts(&numa));
    let submit_30 = {
        let ran_on = ran_on.clone();
        move |route: epochal::Route| {
            for (ran_on, here) in vec![(ran_on.clone(), here.clone()); 30] {
                route.submit((), move |()| ran_on.push(here()));
            }
        }
    };
    submit_30(numa.route());
    submit_30(numa.node(99));
    let route = numa.route();
    numa.node(1).submit((), move |()| submit_30(route));
    numa.run_all();
    assert_eq!(counts(&numa), [30, 31, 30, 0]);
    let ran_on = ran_on.take();
    assert_eq!([0, 1, 2].map(|node| ran_on.iter().filter(|&&it| it == node).count()), [30; 3]);
}

fn each_dispatch_is_counted_once_even_before_it_runs() {
    let numa = patient(synthetic("node:2 pu:1"));
    numa.pause();
    let mut value = Async::new(0);
    (0..100).for_each(|_| drop(numa.node(1).submit(value.write(), |value| *value += 1)));
    numa.node(0).spawn(async { (yield_now().await, yield_now().await) });
    assert_eq!(counts(&numa), [1, 1]);
    numa.run_all();
    assert_eq!(counts(&numa), [3, 100]);
}

fn every_kind_of_declared_task_follows_the_first_value_that_it_writes_and_that_has_a_home() {
    let numa = patient(synthetic("node:3 pu:1"));
    let (mut homeless, mut on_1, mut on_2) = (Async::new(0), homed(1), homed(2));
    let here = || whereabouts(&numa);
    for _ in 0..3 {
        let [a, b, c, d, e] = [(); 5].map(|()| here());
        let tasks = [
            numa.submit((on_1.read(), homeless.write(), on_2.write()), move |_| a()),
            numa.try_submit(vec![on_2.write().optional(), on_1.write().optional()], move |_| Ok(b())),
            numa.submit_async(on_2.write(), async move |_| Ok((yield_now().await, c()).1)),
            numa.schedule(Task::declared(on_2.write(), move |_| d())),
        ];
        assert_eq!(tasks.map(|task| join(&numa, task)), [2; 4]);
        assert_eq!(numa.block_on(Task::declared(on_2.write(), move |_| e())).unwrap(), 2);
        let scoped = numa.scope(|scope| {
            numa.block_on(scope.submit(on_2.overwrite(), |it| (it.insert(0), numa.current_node()).1))
        });
        assert_eq!(scoped.unwrap().unwrap(), Some(2));
    }
    assert_eq!(counts(&numa), [0, 0, 21]);
}

fn a_tasks_own_preference_beats_the_home_and_a_new_home_counts_from_the_next_write() {
    let (numa, mut value) = (patient(synthetic("node:2 pu:1")), homed(1));
    let [a, b, c] = [(); 3].map(|()| whereabouts(&numa));
    let (preferring, before) = (numa.node(0).submit(value.write(), move |_| a()), value.write());
    value.set_home(Some(0));
    let tasks = [preferring, numa.submit(before, move |_| b()), numa.submit(value.write(), move |_| c())];
    assert_eq!((tasks.map(|task| join(&numa, task)), value.home()), ([0, 1, 0], Some(0)));
}

fn other_schedulers_ignore_a_home() {
    let (pool, debug, mut value) = (PoolScheduler::new(1).unwrap(), DebugScheduler::new(), homed(0));
    for route in [pool.route(), debug.route()] {
        assert_eq!(join(&route, route.submit(value.write(), |_| epochal::current_scheduler())), route);
    }
}

fn participants_are_numbered_across_the_nodes() {
    let (numa, all_in, indices) = (patient(synthetic("node:2 pu:2")), Count::default(), Log::new());
    numa.execute_partitioned(4, |_| {
        indices.push((numa.current_node().unwrap(), participant_index().unwrap()));
        all_in.bump();
        all_in.await_reaching(4);
    });
    let mut indices = indices.take();
    indices.sort_unstable();
    assert_eq!((indices, numa.current_node()), (vec![(0, 0), (0, 1), (1, 2), (1, 3)], None));
}

fn by_default_an_idle_node_leaves_a_busy_ones_tasks_alone() {
    let (numa, release) = (patient(synthetic("node:2 pu:1")), Count::default());
    occupy(&numa, 0, &release);
    let here = whereabouts(&numa);
    let waiting = numa.node(0).submit((), move |()| here());
    (0..100).for_each(|_| join(&numa, numa.node(1).spawn(async {})));
    assert!(!waiting.is_finished());
    release.bump();
    assert_eq!(join(&numa, waiting), 0);
}

fn a_thief_takes_from_the_nearest_busy_node_first() {
    // Nodes 2 and 3 share a package.
    let numa = patient(synthetic("package:2 node:2 pu:1").steal_across_nodes(true));
    let (others, thief, order) = (Count::default(), Count::default(), Log::new());
    (0..3).for_each(|node| occupy(&numa, node, &others));
    occupy(&numa, 3, &thief);
    let tasks = [0, 1, 2].map(|node| {
        let (order, here) = (order.clone(), whereabouts(&numa));
        numa.node(node).submit((), move |()| order.push((node, here())))
    });
    thief.bump();
    tasks.into_iter().for_each(|task| join(&numa, task));
    others.bump();
    assert_eq!(order.take(), [(2, 3), (0, 3), (1, 3)]);
}

fn a_busy_node_wakes_its_nearest_idle_neighbour_and_an_idle_one_keeps_its_tasks() {
    for _ in 0..20 {
        let numa = patient(synthetic("package:2 node:2 pu:1").steal_across_nodes(true));
        let (release, here) = (Count::default(), whereabouts(&numa));
        occupy(&numa, 3, &release);
        assert_eq!(join(&numa, numa.node(3).submit((), move |()| here())), 2);
        release.bump();
    }
}

fn a_stolen_task_resumes_at_home_once_that_has_room() {
    let (numa, release) = (patient(synthetic("node:2 pu:1").steal_across_nodes(true)), Count::default());
    occupy(&numa, 0, &release);
    let here = whereabouts(&numa);
    let task = numa.node(0).spawn(async move {
        let first = here();
        release.bump();
        while here() != 0 {
            yield_now().await;
        }
        first
    });
    assert_eq!(join(&numa, task), 1);
}

}
