//! Mixes everything that the schedulers do, for a while, and checks every result.
//!
//! `cargo run --release --example stress -- SECONDS [FIRST_SEED]`
//!
//! Each round has one seed. It makes two pools, and several application threads that use both.

use epochal::prelude::*;
use epochal::{ErrorKind, Route, Shutdown, migrate, yield_now};
use epochal_contract::heap::CountingHeap;
use epochal_contract::program::Program;
use epochal_contract::support::{
    Drops, gate, join, on_drop, panic_text, quiet_panic, within_deadline,
};
use fastrand::Rng;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

#[global_allocator]
static HEAP: CountingHeap = CountingHeap::new();

/// Between rounds no pool exists, so this is mostly what the depot of free blocks may hold.
const MOST_KEPT: usize = 8 << 20;

fn main() {
    let number = |index| std::env::args().nth(index).map(|text| text.parse().expect("a number"));
    let (seconds, first_seed) = (number(1).unwrap_or(10), number(2).unwrap_or(0));
    let (start, mut rounds, mut kept) = (Instant::now(), 0, [0; 2]);
    while start.elapsed().as_secs() < seconds {
        let seed = first_seed + rounds;
        let _blame = on_drop(|| name_if_failed(seed));
        within_deadline(move || round(seed));
        let half = usize::from(2 * start.elapsed().as_secs() >= seconds);
        kept[half] = kept[half].max(HEAP.live());
        assert!(HEAP.live() < MOST_KEPT, "{} bytes are still allocated", HEAP.live());
        rounds += 1;
    }
    let [first, second] = kept.map(|bytes| bytes >> 10);
    println!(
        "{rounds} rounds; most KiB kept between rounds: {first} in the first half, then {second}"
    );
}

fn name_if_failed(seed: u64) {
    if thread::panicking() {
        eprintln!("the round with seed {seed} failed");
    }
}

fn random_pool(rng: &mut Rng) -> PoolScheduler {
    let most = rng.choice([2, 4, 8, 64]).unwrap();
    let builder = PoolScheduler::builder().participants(rng.usize(1..=most)).failure_hook(|_| ());
    let builder = match rng.u8(..6) {
        0 => builder.window(Some(rng.usize(1..200))),
        1 => builder.window(None),
        2 => builder.max_batch_items(rng.usize(1..4)),
        _ => builder,
    };
    // Half of the pools never give up on a slot, so that a lost hand-over shows as a hang.
    let patience = if rng.bool() { Duration::MAX } else { Duration::from_micros(rng.u64(..2000)) };
    builder.patience(patience).build().unwrap()
}

fn round(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let pools = [random_pool(&mut rng), random_pool(&mut rng)];
    thread::scope(|scope| {
        for _ in 0..rng.usize(1..5) {
            let (mut rng, pools) = (rng.fork(), &pools);
            scope.spawn(move || (0..12).for_each(|_| act(&mut rng, pools)));
        }
    });
    for pool in pools {
        shut_down_under_load(&mut rng, pool);
    }
}

fn act(rng: &mut Rng, pools: &[PoolScheduler; 2]) {
    let first = rng.usize(..2);
    let (pool, here, there) = (&pools[first], pools[first].route(), pools[1 - first].route());
    let program = Program::random(rng.u64(..), rng.u64(1..300));
    let size = rng.usize(1..40);
    match rng.u8(..11) {
        0 => program.check(pool),
        1 => join(pool, pool.submit((), move |()| program.check(&there))),
        2 => program.check(&DebugScheduler::builder().failure_hook(|_| ()).build()),
        3 => assert_eq!(join(pool, pool.submit((), move |()| descend(size, [here, there]))), size),
        4 => nested_batches(size, here, there),
        5 => join(pool, pool.submit((), move |()| nested_batches(size, here, here))),
        6 => {
            let item = |index| assert!(index != size / 2 || quiet_panic("in an item"));
            assert_eq!(panic_text(|| pool.execute_batch(size, item)), "in an item");
        }
        7 => {
            pool.pause();
            let task = pool.spawn(yield_now());
            if rng.bool() {
                pool.resume()
            } else {
                pool.run_all()
            }
            join(pool, task);
        }
        8 => {
            let hops = AtomicUsize::new(0);
            let hop = || async {
                for route in [there, here, there] {
                    migrate(route).await.unwrap();
                    hops.fetch_add(1, Relaxed);
                }
            };
            pool.scope(|scope| (0..size).for_each(|_| drop(scope.spawn(hop())))).unwrap();
            assert_eq!(hops.into_inner(), 3 * size);
        }
        9 => cancel_some(rng, here, 10 * size),
        _ => {
            let mut value = Async::new(0);
            (0..200 * size).for_each(|_| drop(pool.submit(value.write(), |value| *value += 1)));
            assert_eq!(value.take_wait().unwrap(), 200 * size);
        }
    }
}

/// Blocks on a child, on each pool in turn.
fn descend(depth: usize, [here, there]: [Route; 2]) -> usize {
    let child = move |()| descend(depth - 1, [there, here]);
    if depth == 0 { 0 } else { join(&here, there.submit((), child)) + 1 }
}

fn nested_batches(size: usize, outer: Route, inner: Route) {
    let sum = AtomicUsize::new(0);
    outer.execute_batch(size, |i| {
        let i = if i % 8 == 0 { join(&outer, inner.spawn(async move { i })) } else { i };
        outer.execute_batch(size, |j| _ = sum.fetch_add(i * size + j, Relaxed));
    });
    assert_eq!(sum.into_inner(), (0..size * size).sum::<usize>());
}

fn cancel_some(rng: &mut Rng, s: Route, count: usize) {
    let ((gate, key), drops) = (gate(), Drops::default());
    let spawn = |_| {
        let (read, capture) = (gate.read(), drops.token());
        s.spawn(async move { (read.await.is_ok(), yield_now().await, drop(capture)) })
    };
    let tasks = Vec::from_iter((0..count).map(spawn));
    s.submit((), |()| key.skip());
    let cancelled = Vec::from_iter(tasks.iter().map(|task| rng.bool().then(|| task.cancel())));
    for (task, cancelled) in tasks.into_iter().zip(cancelled) {
        if let Err(error) = s.block_on(task) {
            assert!(cancelled.is_some() && error.kind() == ErrorKind::Cancelled, "{error}");
        }
    }
    assert_eq!(drops.count(), count);
}

fn shut_down_under_load(rng: &mut Rng, pool: PoolScheduler) {
    let ((gate, key), drops, route) = (gate(), Drops::default(), pool.route());
    let submit = |_| {
        let capture = drops.token();
        route.submit(gate.read(), move |_| drop(epochal::spawn(async { drop(capture) })));
    };
    (0..100).for_each(submit);
    thread::scope(|scope| {
        scope.spawn(|| (key.skip(), (0..100).for_each(submit)));
        pool.shutdown(if rng.bool() { Shutdown::Drain } else { Shutdown::Cancel });
    });
    assert_eq!(drops.count(), 200);
}
