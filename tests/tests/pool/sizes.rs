//! Sized values, and the memory budget of the pool and of the debug scheduler.

use crate::patient;
use epochal::diagnostics::Snapshot;
use epochal::prelude::*;
use epochal::{Counters, Error, ErrorKind, Route, Shutdown, StopToken, blocking, sleep, timeout};
use epochal_contract::program::Program;
use epochal_contract::support::{Count, DEADLINE, Log, gate, join, quiet_panic, until};
use std::time::Duration;

const SIZE: usize = 1000;
const ORDERS: [Order; 3] = [Order::Fifo, Order::Reverse, Order::Random { seed: 3 }];

/// Runs `test` on each scheduler with room for that many values, and returns their counters after it.
fn on_each(values: usize, test: impl Fn(Route)) -> Vec<Counters> {
    let on_debug = ORDERS.map(|order| {
        let debug = DebugScheduler::builder().order(order).memory_budget(values * SIZE).build();
        (test(debug.route()), debug.run_all(), debug.counters()).2
    });
    let on_pools = [1, 2, 8].map(|participants| {
        let pool = patient(participants).memory_budget(values * SIZE).build().unwrap();
        (test(pool.route()), pool.run_all(), pool.counters()).2
    });
    [on_debug, on_pools].concat()
}

#[track_caller]
fn assert_peak(values: usize, all: Vec<Counters>) {
    assert!(
        all.iter().all(|it| (1..=values * SIZE).contains(&it.peak_bytes) && it.bytes_alive == 0),
        "{all:?}"
    );
}

fn made(s: Route, content: u64) -> Async<u64> {
    let mut value = Async::sized(SIZE);
    s.submit(value.overwrite(), move |value| *value = Some(content));
    value
}

/// Makes that many temporaries, and adds each to `sum`. No `Async` outlasts its consumer's admission.
fn add_up(s: Route, sum: &mut Async<u64>, count: u64) {
    for term in 0..count {
        let read = made(s, term).read();
        s.submit((read, sum.write()), |(term, sum)| *sum += term);
    }
}

fn sum_of_all(s: Route, values: &[Async<u64>]) -> epochal::JoinHandle<u64> {
    s.submit(Vec::from_iter(values.iter().map(Async::read)), |all| all.into_iter().sum())
}

tests! {

fn temporaries_stay_within_it() {
    for (values, count) in [(32, 4000), (2, 400), (32, if cfg!(epochal_sanitizer) { 1 } else { 40_000 })] {
        assert_peak(values, on_each(values, |s| {
            // Or the budget would give way whenever the workers catch up with this thread.
            let program = s.submit((), move |()| {
                let mut sum = Async::new(0);
                add_up(s, &mut sum, count);
                sum
            });
            assert_eq!(*join(&s, program).get_wait().unwrap(), count * (count - 1) / 2);
        }));
    }
}

fn awaited_writes_get_room_in_the_order_that_they_were_taken() {
    assert_peak(9, on_each(8, |s| {
        let program = s.submit((), move |()| {
            let (mut sum, (gate, key)) = (Async::new(0), gate());
            for term in 0..200 {
                let mut value = Async::sized(SIZE);
                let (write, late) = (value.overwrite(), (term == 0).then(|| gate.read()));
                s.spawn(async move {
                    if let Some(gate) = late {
                        drop(gate.await);
                    }
                    write.await.map(|mut guard| (*guard = Some(term), guard.commit()))
                });
                s.submit((value.read(), sum.write()), |(term, sum)| *sum += term);
            }
            key.skip();
            sum
        });
        assert_eq!(*join(&s, program).get_wait().unwrap(), 19_900);
    }));
}

fn as_many_makers_run_at_once_as_fit() {
    let (pool, inside) = (patient(4).memory_budget(4 * SIZE).build().unwrap(), Count::default());
    for inside in vec![inside; 4] {
        pool.submit(Async::<()>::sized(SIZE).overwrite(), move |_| (inside.bump(), inside.await_reaching(4)));
    }
    pool.run_all();
    assert_eq!(pool.counters().peak_bytes, 4 * SIZE);
}

fn it_gives_way_one_task_at_a_time_and_oldest_first() {
    on_each(0, |s| {
        let (starts, (gate, key)) = (Log::new(), gate());
        // Made in another order than they are written in.
        let mut values = Vec::from_iter((0..50).map(|_| Async::sized(SIZE)));
        values.reverse();
        for (number, value) in values.iter_mut().enumerate() {
            let log = starts.clone();
            s.submit((gate.read(), value.overwrite()), move |(_, value)| {
                log.push(number);
                std::thread::yield_now();
                log.push(number);
                *value = Some(1);
            });
        }
        s.submit(key, |_| ());
        assert_eq!(join(&s, sum_of_all(s, &values)), 50);
        assert_eq!(starts.take(), Vec::from_iter((0..50).flat_map(|it| [it, it])));
    });
}

fn run_all_and_rounds_reach_the_tasks_that_it_holds() {
    let all = on_each(1, |s| {
        let values = Vec::from_iter((0..20).map(|it| made(s, it)));
        s.run_all();
        assert!(values.iter().all(|it| it.read().is_ready()));
    });
    assert!(all.iter().all(|it| (it.peak_bytes, it.bytes_alive, it.tasks) == (20 * SIZE, 0, 20)), "{all:?}");

    let debug = DebugScheduler::builder().memory_budget(SIZE).build();
    let values = Vec::from_iter((0..20).map(|it| made(debug.route(), it)));
    until(|| debug.run() == 0 && values.iter().all(|it| it.read().is_ready()));
    assert_eq!(debug.counters().tasks, 20);
}

fn it_holds_while_a_consumer_sleeps_or_blocks() {
    const NAP: Duration = Duration::from_millis(40);
    for form in 0..4 {
        assert_peak(2, on_each(2, |s| {
            let mut sum = Async::new(0);
            match form {
                0 => drop(s.submit_async(sum.write(), async |_| Ok((sleep(NAP).await, 0)))),
                1 => drop(s.submit(sum.write(), |_| blocking(|| std::thread::sleep(NAP)))),
                2 => drop(s.submit(sum.write(), |_| epochal::block_on(sleep(NAP)))),
                _ => {
                    let write = sum.write();
                    s.spawn(async move { (sleep(NAP).await, write.skip()) });
                }
            }
            let program = s.submit((), move |()| (add_up(s, &mut sum, 100), sum).1);
            assert_eq!(*join(&s, program).get_wait().unwrap(), 4950);
        }));
    }
}

fn a_timeout_does_not_keep_it_from_giving_way() {
    on_each(1, |s| {
        let values = Vec::from_iter((0..20).map(|it| made(s, it)));
        assert_eq!(s.block_on(timeout(DEADLINE, sum_of_all(s, &values))).unwrap().unwrap(), 190);
    });
}

fn a_heartbeat_only_slows_its_giving_way() {
    let (debug, pool) = (DebugScheduler::builder().memory_budget(SIZE).build(), patient(2).memory_budget(SIZE));
    let pool = pool.build().unwrap();
    for (s, count) in [(debug.route(), 100), (pool.route(), 2)] {
        let stop = StopToken::new();
        let period = Async::new(20).read();
        s.under(&stop).spawn(async { let period = *period.await.unwrap(); loop { sleep(Duration::from_millis(period)).await } });
        let values = Vec::from_iter((0..count).map(|_| made(s, 1)));
        assert_eq!(join(&s, sum_of_all(s, &values)), count);
        stop.stop();
    }
}

fn bytes_count_until_the_value_is_dropped_or_emptied() {
    let debug = DebugScheduler::builder().failure_hook(|_| ()).build();
    let alive = || (debug.run_all(), debug.counters().bytes_alive).1;
    let mut value = Async::sized(SIZE);
    assert_eq!(alive(), 0);
    for _ in 0..2 {
        debug.submit(value.overwrite(), |value| *value = Some(1));
        assert_eq!(alive(), SIZE);
    }
    debug.submit(value.write().optional(), |value| value.take());
    assert_eq!(alive(), 0);
    debug.submit(value.write().optional(), |value| *value = Some(2));
    assert_eq!((value.take_wait().unwrap(), alive()), (2, 0));
    debug.submit(value.overwrite(), |_| -> () { quiet_panic("no content") });
    assert_eq!(alive(), 0);

    let write = value.overwrite();
    debug.spawn(async { drop(write.await) });
    assert_eq!(alive(), 0);
    let write = value.overwrite();
    debug.spawn(async { write.await.map(|mut guard| (*guard = Some(3), guard.commit())) });
    assert_eq!(alive(), SIZE);
    let read = value.read();
    drop(value);
    assert_eq!(alive(), SIZE);
    drop(read);
    assert_eq!((alive(), debug.counters().peak_bytes), (0, SIZE));
}

fn absurd_sizes_and_a_task_larger_than_the_budget_are_made() {
    let all = on_each(1, |s| {
        let mut values = [usize::MAX, 0, usize::MAX].map(Async::sized);
        s.submit(values.each_mut().map(|it| it.overwrite()), |all| all.map(|it| *it = Some(2)));
        assert_eq!(join(&s, sum_of_all(s, &values)), 6);
    });
    assert!(all.iter().all(|it| (it.peak_bytes, it.bytes_alive) == (usize::MAX, 0)), "{all:?}");
}

fn a_held_task_shows_in_a_report_and_can_be_cancelled_or_shut_down() {
    let pool = patient(2).memory_budget(SIZE).registry(true).failure_hook(|_| ()).build().unwrap();
    let (mut first, release) = (made(pool.route(), 1), Count::default());
    let busy = release.clone();
    pool.submit(first.write(), move |_| blocking(|| (busy.bump(), busy.await_reaching(2))));
    release.await_reaching(1);
    let mut values = [(); 2].map(|()| Async::<()>::sized(SIZE));
    let [cancelled, shut_down] = values.each_mut().map(|it| pool.submit(it.overwrite(), |_| ()));
    until(|| pool.counters().activations == 3);
    let report = Snapshot::take().to_string();
    assert!(report.contains("the memory budget is full"), "{report}");

    cancelled.cancel();
    assert_eq!(pool.block_on(cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
    pool.shutdown(Shutdown::Cancel);
    assert_eq!(pool.block_on(shut_down).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(pool.counters().peak_bytes, SIZE);
    release.bump();
}

fn graphs_wait_for_room_whatever_their_values_hold() {
    assert_peak(3, on_each(3, |s| {
        let program = s.submit((), move |()| {
            let mut sum = Async::new(0);
            for capacity in 200..300 {
                let mut scratch = Async::<Vec<u8>>::sized(SIZE);
                s.repeat(2, |g| g.submit(scratch.overwrite(), move |it| *it = Some(Vec::with_capacity(capacity))));
                s.submit((scratch.read(), sum.write()), |(_, sum)| *sum += 1);
            }
            sum
        });
        assert_eq!(*join(&s, program).get_wait().unwrap(), 100);
    }));
    let (debug, mut value) = (DebugScheduler::new(), Async::<Vec<u8>>::sized(SIZE));
    for capacity in 254..258 {
        debug.submit(value.overwrite(), move |it| *it = Some(Vec::with_capacity(capacity)));
        join(&debug, debug.repeat(1, |g| g.submit(value.write(), |_| ())));
        assert_eq!(debug.counters().bytes_alive, SIZE);
    }
}

fn a_graph_and_a_scope_make_sized_values() {
    assert_peak(3, on_each(1, |s| {
        let (mut scratch, mut sum) = (Async::sized(SIZE), Async::new(0));
        s.repeat(10, |g| {
            g.submit(scratch.overwrite(), |scratch| *scratch = Some(2));
            g.submit((scratch.read(), sum.write()), |(scratch, sum)| *sum += scratch);
        });
        let (mut other, term) = (Async::sized(SIZE), 1);
        s.scope(|scope| drop(scope.submit(other.overwrite(), |other| *other = Some(term)))).unwrap();
        assert_eq!(sum.get_wait().unwrap() + other.get_wait().unwrap(), 21);
    }));
}

fn sizes_change_no_debug_order_without_a_budget() {
    for order in ORDERS {
        let [plain, sized] = [Async::empty as fn() -> Async<()>, || Async::sized(SIZE)].map(|new| {
            let (debug, starts) = (DebugScheduler::with_order(order), Log::new());
            for number in 0..50 {
                let (mut value, maker, reader) = (new(), starts.clone(), starts.clone());
                debug.submit(value.overwrite(), move |value| *value = (maker.push(number), Some(())).1);
                debug.submit(value.read(), move |_| reader.push(100 + number));
            }
            (debug.run_all(), starts.take()).1
        });
        assert_eq!(plain, sized);
    }
}

fn random_programs_under_tiny_budgets_and_windows_equal_their_serial_run() {
    /// Moves the content to a new sized value, in each way that can make one.
    fn move_on(s: Route, step: u64, value: &mut Async<u64>) {
        let old = std::mem::replace(value, Async::sized(step as usize % 7 * 100)).read();
        match step % 3 {
            0 => drop(s.submit((old, value.overwrite()), |(old, new)| *new = Some(*old))),
            1 => drop(s.submit((value.write().optional(), old), |(new, old)| *new = Some(*old))),
            _ => {
                let new = value.overwrite();
                s.spawn(async move {
                    let mut new = new.await?;
                    *new = Some(*old.await?);
                    new.commit();
                    Ok::<_, Error>(())
                });
            }
        }
    }
    for seed in 0..if cfg!(epochal_sanitizer) { 12 } else { 60 } {
        let (program, bytes) = (Program::random(seed, 150), [0, 300, 1000, 3000][seed as usize % 4]);
        let check = |s: Route| (program.check_with(&s, |step, value| move_on(s, step, value)), s.run_all());
        let debug = DebugScheduler::builder().order(Order::Random { seed }).failure_hook(|_| ());
        let debug = debug.memory_budget(bytes).build();
        check(debug.route());
        let (pool, tasks) = (patient([1, 2, 8][seed as usize / 4 % 3]), 1 + seed as usize % 5);
        let pool = if seed % 2 == 0 { pool.window(Some(tasks)) } else { pool.strict_window(tasks) };
        let pool = pool.memory_budget(bytes).failure_hook(|_| ()).build().unwrap();
        check(pool.route());
        assert_eq!((debug.counters().bytes_alive, pool.counters().bytes_alive), (0, 0), "seed {seed}");
    }
}

}
