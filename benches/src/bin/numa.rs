//! What the NUMA scheduler costs and gains on this machine. `docs/numa.md` explains the tables.

use epochal::numa::{NodeBuffer, Placement};
use epochal::prelude::*;
use epochal_benches::declared::submit_graph;
use epochal_benches::{Run, graphs, medians, with_graph};
use std::time::Instant;

const ROUNDS: usize = 15;
const TASKS: usize = 500_000;
/// 1 GiB, to be far larger than any cache.
const WORDS: usize = 1 << 27;
const CHUNKS: usize = 1024;

fn seconds(case: impl Fn()) -> f64 {
    (Instant::now(), case()).0.elapsed().as_secs_f64()
}

fn checksum_of_graph(s: &impl Scheduler, workload: &'static str) -> u64 {
    let run = Run { workload, threads: 0, size: TASKS, grain: 0, period: TASKS };
    let cells = with_graph!(workload, |rule| submit_graph(s, run, rule)).unwrap();
    s.run_all();
    graphs::checksum(cells.iter().map(|cell| *cell.get_wait().unwrap()))
}

fn cost_per_task(pool: &PoolScheduler, numa: &NumaScheduler) {
    println!("\n| Nanoseconds per task | pool | NUMA | ratio |\n|---|--:|--:|--:|");
    for workload in ["chain", "stencil", "fanout"] {
        let expected = checksum_of_graph(pool, workload);
        let on_pool = || seconds(|| assert_eq!(checksum_of_graph(pool, workload), expected));
        let on_numa = || seconds(|| assert_eq!(checksum_of_graph(numa, workload), expected));
        let [pool, numa] =
            medians(ROUNDS, [&on_pool, &on_numa]).map(|time| time * 1e9 / TASKS as f64);
        println!("| {workload} | {pool:.1} | {numa:.1} | {:.2} |", numa / pool);
    }
}

fn read_chunk(words: &[u64], index: usize) {
    let chunk = words.chunks(WORDS / CHUNKS).nth(index).unwrap();
    assert_eq!(chunk.iter().sum::<u64>(), chunk.len() as u64);
}

fn print_bandwidth(name: &str, case: impl Fn()) {
    let [time] = medians(ROUNDS, [&|| seconds(&case)]);
    println!("| {name} | {:.1} |", (8 * WORDS) as f64 / time / 1e9);
}

fn bandwidth(pool: &PoolScheduler, numa: &NumaScheduler) {
    println!("\n| Reading 1 GiB | GB/s |\n|---|--:|");
    let ones = |placement, len| -> NodeBuffer<u64> { numa.buffer(placement, len, |_| 1).unwrap() };
    for memory in numa.nodes() {
        let words = ones(Placement::Node(memory), WORDS);
        for workers in numa.nodes() {
            print_bandwidth(&format!("on node {memory}, by node {workers}"), || {
                numa.node(workers).execute_batch(CHUNKS, |index| read_chunk(&words, index))
            });
        }
    }

    let parts = Vec::from_iter(numa.batch_ranges(CHUNKS).into_iter().map(|(node, chunks)| {
        (ones(Placement::Node(node), chunks.len() * (WORDS / CHUNKS)), chunks)
    }));
    print_bandwidth("partitioned, each node reading its own", || {
        numa.execute_partitioned(CHUNKS, |index| {
            let (words, chunks) = parts.iter().find(|(_, it)| it.contains(&index)).unwrap();
            read_chunk(words, index - chunks.start);
        })
    });
    drop(parts);

    let words = ones(Placement::Interleaved(numa.nodes()), WORDS);
    print_bandwidth("interleaved, by all nodes", || {
        numa.execute_partitioned(CHUNKS, |index| read_chunk(&words, index))
    });
    drop(words);

    let words = vec![1; WORDS];
    print_bandwidth("a plain `Vec`, by the pool", || {
        pool.execute_batch(CHUNKS, |index| read_chunk(&words, index))
    });
}

fn main() -> Result<(), epochal::Error> {
    let numa = NumaScheduler::builder().strict(true).build()?;
    let pool = PoolScheduler::new(numa.participants())?;
    println!("{}", numa.status());
    cost_per_task(&pool, &numa);
    bandwidth(&pool, &numa);
    Ok(())
}
