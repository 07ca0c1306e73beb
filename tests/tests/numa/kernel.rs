//! This machine, where the kernel itself says which CPU a task runs on and which node a page is on.

use crate::patient;
use epochal::numa::Placement::{Interleaved, Node};
use epochal::numa::page_nodes;
use epochal::prelude::*;
use epochal_contract::support::{Count, Log, gate, join};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::{env, fs, ptr, slice};

/// The CPU that the caller is on, and its node.
pub fn cpu_and_node() -> (usize, usize) {
    let (mut cpu, mut node) = (0u32, 0u32);
    // SAFETY: the call writes only these two numbers.
    let code = unsafe { libc::syscall(libc::SYS_getcpu, &mut cpu, &mut node, ptr::null::<()>()) };
    assert_eq!(code, 0);
    (cpu as usize, node as usize)
}

/// The CPUs that the calling thread may run on.
pub fn own_mask() -> Vec<usize> {
    // SAFETY: a zeroed set is empty, and the calls stay within its size.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

fn own_memory_policy() -> String {
    let maps = fs::read_to_string("/proc/thread-self/numa_maps").unwrap();
    maps.split_whitespace().nth(1).unwrap().into()
}

fn nodes_under<T>(data: &[T]) -> Vec<usize> {
    let nodes = page_nodes(data).unwrap().into_iter().map(Option::unwrap);
    BTreeSet::from_iter(nodes).into_iter().collect()
}

fn on_this_machine(nodes_needed: usize, test: impl FnOnce(Arc<NumaScheduler>)) {
    let numa = patient(NumaScheduler::builder());
    match numa.status().unbound {
        Some(why) => eprintln!("skipped: {why}"),
        None if numa.nodes().len() < nodes_needed => {
            eprintln!("skipped: it needs {nodes_needed} nodes")
        }
        None => test(numa),
    }
}

const BYTES: usize = 6 << 20;

tests! {

fn a_guest_is_found_as_it_was_booted() {
    let Ok(expected) = env::var("EPOCHAL_GUEST_NODES") else {
        return eprintln!("skipped: this is not one of the test guests");
    };
    let status = NumaScheduler::builder().strict(true).build().unwrap().status();
    let found = status.topology.nodes().iter().map(|node| {
        let arena = status.arenas.iter().find(|arena| arena.node == node.number);
        let arena = arena.map(|arena| (arena.participants, arena.memory_node));
        format!("{}{:?}{arena:?}", node.number, node.cpus)
    });
    assert_eq!(Vec::from_iter(found).join(" "), expected, "{status}");
}

fn tasks_run_on_their_nodes_cpus_before_and_after_a_hop_and_a_blocked_wait() {
    on_this_machine(1, |numa| {
        let (nodes, (gate, key)) = (numa.nodes(), gate());
        let tasks = Vec::from_iter((0..40).map(|index| {
            let [first, second] = [index, index + 1].map(|index| nodes[index % nodes.len()]);
            let (there, read) = (numa.node(second), gate.read());
            numa.node(first).spawn(async move {
                let start = cpu_and_node().1;
                epochal::block_on(read).unwrap();
                let woken = cpu_and_node().1;
                epochal::migrate(there).await.unwrap();
                assert_eq!([start, woken, cpu_and_node().1], [first, first, second]);
            })
        }));
        epochal_contract::support::until(|| numa.counters().blocked_waits >= 40);
        key.skip();
        tasks.into_iter().for_each(|task| join(&numa, task));
    });
}

fn workers_cover_every_cpu_and_are_bound_while_the_caller_is_left_alone() {
    let before = (own_mask(), own_memory_policy());
    on_this_machine(1, |numa| {
        let (status, mut covered) = (numa.status(), Vec::new());
        for arena in &status.arenas {
            let look = numa.node(arena.node).submit((), |()| (own_mask(), own_memory_policy()));
            let (mask, policy) = join(&numa, look);
            assert_eq!(policy, format!("bind:{}", arena.memory_node));
            covered.extend(mask);
        }
        covered.sort_unstable();
        numa.execute_partitioned(100, |_| ());
        assert_eq!((&covered, (own_mask(), own_memory_policy())), (&before.0, before.clone()));
    });
}

fn a_partitioned_batch_runs_on_each_nodes_cpus_and_what_it_touches_first_lands_there() {
    on_this_machine(2, |numa| {
        let (count, seen, all_in) = (numa.participants(), Log::new(), Count::default());
        numa.execute_partitioned(count, |index| {
            all_in.bump();
            all_in.await_reaching(count);
            // Large enough to be a fresh mapping in any allocator. Each end may share a huge page
            // with another thread's mapping.
            let fresh = vec![1u8; 33 << 20];
            seen.push((index, cpu_and_node().1, nodes_under(&fresh[2 << 20..31 << 20])));
        });
        let (partition, arenas) = (numa.batch_ranges(count), numa.status().arenas);
        for (index, node, pages) in seen.take() {
            let arena = &arenas[partition.iter().position(|(_, it)| it.contains(&index)).unwrap()];
            assert_eq!((node, pages), (arena.node, vec![arena.memory_node]));
        }
    });
}

fn a_buffers_pages_are_on_its_node_or_the_nearest_with_memory_wherever_it_moves() {
    on_this_machine(1, |numa| {
        let topology = numa.status().topology;
        let has_memory = |number: &usize| topology.nodes().iter().any(|it| it.number == *number && it.memory > 0);
        let mut moving = numa.buffer(Node(numa.nodes()[0]), BYTES, |_| 1u8).unwrap().into_value();
        for node in topology.nodes().iter().rev() {
            let expected = [node.number].iter().chain(&node.nearest).copied().find(has_memory);
            let buffer = numa.buffer(Node(node.number), BYTES, |_| 1u8).unwrap();
            assert_eq!(nodes_under(&buffer), [expected.unwrap()]);

            numa.move_value(&mut moving, Node(node.number)).unwrap();
            let writer = numa.submit(moving.write(), |it| (nodes_under(it), cpu_and_node().1));
            let (pages, ran_on) = join(&numa, writer);
            assert_eq!(pages, [expected.unwrap()]);
            assert!(ran_on == node.number || !numa.nodes().contains(&node.number));
        }
    });
}

fn interleaving_spreads_pages_evenly_at_first_and_after_a_move() {
    on_this_machine(2, |numa| {
        let all = numa.status().topology.nodes().to_vec();
        let nodes = Vec::from_iter(all.iter().filter(|it| it.memory > 0).map(|it| it.number));
        let bytes = BYTES * nodes.len();
        let mut moved = numa.buffer(Node(nodes[0]), bytes, |_| 1u8).unwrap();
        moved.move_to(Interleaved(nodes.clone())).unwrap();
        for buffer in [moved, numa.buffer(Interleaved(nodes.clone()), bytes, |_| 1).unwrap()] {
            let pages = page_nodes(&buffer).unwrap();
            for &node in &nodes {
                let share = pages.iter().filter(|&&page| page == Some(node)).count() * nodes.len();
                assert!(share >= pages.len() / 2, "node {node} has {share} of its due {}", pages.len());
            }
        }
    });
}

fn an_untouched_page_is_on_no_node_and_an_empty_slice_has_no_pages() {
    on_this_machine(1, |numa| {
        let buffer = numa.buffer(Node(numa.nodes()[0]), BYTES, |_| ()).unwrap();
        assert_eq!((page_nodes(&buffer).unwrap(), page_nodes(&[1u8; 9][3..3]).unwrap()), (vec![], vec![]));
        if !cfg!(epochal_sanitizer) {
            assert!(page_nodes(&vec![0u8; 64 << 20]).unwrap().contains(&None));
        }
    });
}

fn a_workers_tasks_are_in_its_own_nodes_memory_whoever_frees_them() {
    if cfg!(epochal_sanitizer) {
        return eprintln!("skipped: blocks are not pooled under a sanitizer");
    }
    on_this_machine(2, |numa| {
        let arenas = numa.status().arenas;
        for (index, maker) in arenas.iter().cycle().take(4 * arenas.len()).enumerate() {
            let (runner, wrong) = (numa.node(arenas[index / 2 % arenas.len()].node), Count::default());
            let (expected, count) = (maker.memory_node, wrong.clone());
            // What lives across an await is inside the task's block.
            let check = move || {
                let count = count.clone();
                async move {
                    let inside = 1u8;
                    if nodes_under(slice::from_ref(&inside)) != [expected] {
                        count.bump();
                    }
                    epochal::yield_now().await;
                    std::hint::black_box(&inside);
                }
            };
            numa.node(maker.node).submit((), move |()| (0..500).for_each(|_| drop(runner.spawn(check()))));
            numa.run_all();
            assert_eq!(wrong.get(), 0, "in round {index}");
        }
    });
}

}
