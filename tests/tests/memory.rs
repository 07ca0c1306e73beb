//! Memory follows live work.
#![cfg(not(loom))]

use epochal::prelude::*;
use epochal::{Route, StopToken, channel, sleep, yield_now};
use epochal_contract::cases::forks::fib;
use epochal_contract::heap::CountingHeap;
use epochal_contract::support::{DEADLINE, gate, join, within_deadline};
use futures_util::future::select;
use std::hint::black_box;
use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Waker};

#[global_allocator]
static HEAP: CountingHeap = CountingHeap::new();

const MIB: usize = 1 << 20;
/// Sanitizers are here for faults of memory, which fewer tasks show as well.
const FEWER: usize = if cfg!(epochal_sanitizer) { 10 } else { 1 };

/// The counts are for the whole process, so the tests take turns.
fn alone(test: impl FnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    within_deadline(test);
}

fn on_each_pool(test: fn(&PoolScheduler)) {
    alone(move || {
        for participants in [1, 2, 8] {
            let builder = PoolScheduler::builder().participants(participants);
            test(&builder.patience(DEADLINE).build().unwrap());
        }
    });
}

fn on_each_scheduler(test: fn(Route)) {
    alone(move || {
        for order in [Order::Fifo, Order::Reverse, Order::RANDOM] {
            test(DebugScheduler::with_order(order).route());
        }
        [1, 2, 8].into_iter().for_each(|n| test(PoolScheduler::new(n).unwrap().route()));
    });
}

#[test]
fn finished_readers_of_an_epoch_that_stays_current_are_not_retained() {
    on_each_scheduler(|s| {
        let value = Async::new(1);
        let usage = HEAP.measure(|| {
            for _ in 0..1000 / FEWER {
                (0..100).for_each(|_| drop(s.submit(value.read(), |_| ())));
                s.run_all();
            }
        });
        assert!(usage.peak < MIB, "{usage:?}");
    });
}

#[test]
fn abandoned_waits_do_not_pile_up_on_a_closed_epoch() {
    alone(|| {
        let (gate, key) = gate();
        let usage = HEAP.measure(|| {
            for _ in 0..100_000 {
                let wait = pin!(gate.read().into_future());
                assert!(wait.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            }
        });
        assert!(usage.peak < MIB / 16, "{usage:?}");
        key.skip();
    });
}

#[test]
fn a_million_lost_races_leave_nothing_in_a_channel_a_token_or_the_clock() {
    on_each_scheduler(|s| {
        let (root, (sender, mut receiver)) = (StopToken::new(), channel::bounded(1));
        let races = |thousands| {
            for _ in 0..thousands {
                for _ in 0..1000 {
                    let (child, mut receiver) = (root.child(), receiver.clone());
                    s.under(&root).spawn(async move {
                        let message = pin!(receiver.recv());
                        let losers = select(message, select(child.stopped(), sleep(DEADLINE)));
                        select(losers, std::future::ready(())).await;
                    });
                }
                s.run_all();
            }
        };
        races(5);
        let usage = HEAP.measure(|| races(if cfg!(epochal_sanitizer) { 30 } else { 1000 }));
        // What the caches of blocks may take up.
        assert!(usage.kept < MIB && usage.peak < 2 * MIB, "{usage:?}");
        sender.try_send(1).unwrap();
        assert_eq!(receiver.try_recv(), Ok(1));
    });
}

#[test]
fn a_long_scope_does_not_retain_its_finished_tasks() {
    on_each_scheduler(|s| {
        let usage = HEAP.measure(|| {
            let all = s.scope(|scope| {
                for _ in 0..1000 / FEWER {
                    (0..100).for_each(|_| drop(scope.spawn(yield_now())));
                    s.run_all();
                }
            });
            all.unwrap();
        });
        assert!(usage.peak < MIB, "{usage:?}");
    });
}

#[test]
fn a_batch_allocates_nothing_for_each_item() {
    on_each_scheduler(|s| {
        let usage = HEAP.measure(|| s.execute_batch(100_000, |index| _ = black_box(index)));
        assert!(usage.calls < 200, "{usage:?}");
    });
}

#[test]
fn the_window_bounds_a_long_chain_from_outside_and_from_a_task() {
    fn chain(s: Route) {
        let mut value = Async::new(0);
        let tasks = 1_000_000 / FEWER.pow(2);
        (0..tasks).for_each(|_| drop(s.submit(value.write(), |value| *value += 1)));
        assert_eq!(*value.get_wait().unwrap(), tasks);
    }
    on_each_pool(|pool| {
        let route = pool.route();
        let outside = HEAP.measure(|| chain(route));
        let inside = HEAP.measure(|| join(pool, pool.submit((), move |()| chain(route))));
        // The window at its largest. All of the tasks would take 190 MiB.
        assert!(outside.peak.max(inside.peak) < 32 * MIB, "{outside:?}, {inside:?}");
    });
}

#[test]
fn a_steady_stream_of_tasks_does_not_call_the_allocator() {
    on_each_pool(|pool| {
        let mut value = Async::new(0);
        let mut stream = || {
            for _ in 0..200 / FEWER {
                (0..1000).for_each(|_| drop(pool.submit(value.write(), |value| *value += 1)));
                pool.run_all();
            }
        };
        stream();
        let usage = HEAP.measure(stream);
        if cfg!(epochal_sanitizer) {
            return eprintln!("skipped: blocks are not pooled under a sanitizer");
        }
        assert!(usage.calls < 200_000 / 50, "{usage:?}");
    });
}

#[test]
fn pooled_memory_goes_back_after_a_burst() {
    on_each_pool(|pool| {
        let usage = HEAP.measure(|| {
            let (gate, key) = gate();
            (0..300_000).for_each(|_| drop(pool.submit(gate.read(), |_| ())));
            key.skip();
            pool.run_all();
            while pool.counters().sleeps < pool.counters().wakes {
                std::thread::yield_now();
            }
        });
        assert!(usage.peak > 24 * MIB && usage.kept < 3 * MIB, "{usage:?}");
    });
}

#[test]
fn independent_chains_keep_only_a_few_large_values_alive() {
    on_each_pool(|pool| {
        // Ten times as many show that the count does not grow with each time the window holds.
        let chains = |s: Route| {
            for _ in 0..20_000 / FEWER.pow(2) {
                let mut value = Async::<Vec<u8>>::empty();
                s.submit(value.overwrite(), |value| *value = Some(Vec::with_capacity(8 * MIB)));
                s.submit(value.write(), |value| value.push(1));
                s.submit(value.read(), |value| assert_eq!(value[..], [1]));
            }
        };
        let route = pool.route();
        let outside = HEAP.measure(|| (chains(route), pool.run_all()).1);
        let inside = HEAP.measure(|| (pool.submit((), move |()| chains(route)), pool.run_all()).1);
        let alive = outside.peak.max(inside.peak) / (8 * MIB);
        assert!(alive <= 4 * pool.participants(), "{alive} values were alive at once");
    });
}

#[test]
fn a_graphs_memory_does_not_grow_with_its_rounds() {
    on_each_scheduler(|s| {
        let (mut cells, mut sum) = ([0u64; 8].map(Async::new), Async::new(0));
        let mut peak = |rounds| {
            let usage = HEAP.measure(|| {
                let run = s.repeat(rounds, |g| {
                    for cell in &mut cells {
                        g.submit(
                            (cell.write(), sum.reduce_in_order(epochal::Sum)),
                            |(cell, sum)| {
                                (*cell, *sum) = (*cell + 1, *cell);
                            },
                        );
                    }
                });
                assert_eq!(join(&s, run), rounds);
            });
            usage.peak
        };
        let (few, many) = (peak(3000), peak(3000 + 27_000 / FEWER));
        assert!(many < few + MIB / 16, "{few} bytes, and then {many}");
    });
}

#[test]
fn joins_and_loops_do_not_allocate() {
    on_each_scheduler(|s| {
        let work = || {
            assert_eq!(s.join(|| fib(12), || fib(10)), (144, 55));
            assert_eq!(s.parallel_reduce(0..100, |i| i, |a, b| a + b), Some(4950));
        };
        (0..100).for_each(|_| work());
        let usage = HEAP.measure(|| (0..2000 / FEWER).for_each(|_| work()));
        if cfg!(epochal_sanitizer) {
            return eprintln!("skipped: helpers are not pooled under a sanitizer");
        }
        // Threads may still start, and fill their caches.
        assert!(usage.calls < 1000, "{usage:?}");
    });
}

#[test]
fn an_idle_debug_scheduler_keeps_nothing_of_a_burst() {
    alone(|| {
        let debug = DebugScheduler::new();
        let usage = HEAP.measure(|| {
            (0..300_000 / FEWER).for_each(|_| drop(debug.submit((), |()| ())));
            debug.run_all();
        });
        assert!(usage.kept < 2 * MIB, "{usage:?}");
    });
}

#[test]
fn an_open_scope_keeps_nothing_of_a_burst_or_of_repeated_failures() {
    alone(|| {
        let (pool, tasks) = (PoolScheduler::new(2).unwrap(), 300_000 / FEWER);
        let mut failed = [Async::new(()), Async::new(())];
        failed.iter_mut().for_each(|it| it.write().fail("on purpose"));
        let all = pool.scope(|scope| {
            let burst = || {
                (
                    Vec::from_iter((0..tasks).map(|_| scope.submit((), |()| String::new()))),
                    pool.run_all(),
                )
                    .0
            };
            let dropped = HEAP.measure(|| drop(burst()));
            let joined = HEAP.measure(|| drop(pool.block_on(epochal::when_all(burst()))));
            let failing = HEAP.measure(|| {
                failed
                    .iter()
                    .cycle()
                    .take(tasks)
                    .for_each(|it| drop(scope.submit(it.read(), |_| ())));
                pool.run_all();
            });
            // The caches of blocks, and a deque that its worker has yet to trim.
            assert!(
                [&dropped, &joined, &failing].iter().all(|it| it.kept < 4 * MIB),
                "{dropped:?}, {joined:?}, {failing:?}"
            );
        });
        assert_eq!(all.unwrap_err().failures().len(), 2);
    });
}

#[test]
fn a_drained_channel_keeps_nothing_of_a_burst() {
    alone(|| {
        let (sender, mut receiver) = channel::bounded(1_000_000);
        let usage = HEAP.measure(|| {
            (0..1_000_000 / FEWER).for_each(|it| sender.try_send([it; 8]).unwrap());
            assert_eq!(std::iter::from_fn(|| receiver.try_recv().ok()).count(), 1_000_000 / FEWER);
        });
        assert!(usage.kept < MIB, "{usage:?}");
    });
}

#[test]
fn large_temporaries_stay_within_the_budget() {
    alone(|| {
        for participants in [1, 2, 8] {
            let pool = PoolScheduler::builder().participants(participants).memory_budget(32 * MIB);
            let (pool, mut sum) = (pool.build().unwrap(), Async::new(0));
            let usage = HEAP.measure(|| {
                for _ in 0..4000 / FEWER.pow(2) {
                    let mut temporary = Async::<Vec<u8>>::sized(MIB);
                    pool.submit(temporary.overwrite(), |it| *it = Some(Vec::with_capacity(MIB)));
                    pool.submit((temporary.read(), sum.write()), |(it, sum)| {
                        *sum += it.capacity() / MIB
                    });
                }
                assert_eq!(*sum.get_wait().unwrap(), 4000 / FEWER.pow(2));
            });
            assert!(usage.peak < 40 * MIB, "{usage:?}");
        }
    });
}

#[test]
fn a_long_wait_under_a_budget_takes_no_more_memory_as_it_goes_on() {
    alone(|| {
        let pool = PoolScheduler::builder().participants(1).memory_budget(MIB).build().unwrap();
        let nap = |millis| std::thread::sleep(std::time::Duration::from_millis(millis));
        let task = pool.submit((), move |()| (nap(50), HEAP.measure(|| nap(1000))).1);
        pool.run_all();
        let usage = join(&pool, task);
        assert!(usage.kept < 8192, "{usage:?}");
    });
}
