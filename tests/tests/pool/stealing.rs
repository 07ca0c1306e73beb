//! Which task runs next, and workers going to sleep.

use crate::{pool, until};
use epochal::prelude::*;
use epochal::yield_now;
use epochal_contract::support::{Count, Log, gate, join, on_drop};
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;

fn all_asleep(pool: &PoolScheduler) -> bool {
    let counters = pool.counters();
    counters.sleeps == counters.wakes
}

/// Checks that `hog` lets an older task of its slot, and a later one from outside, run.
fn cannot_starve_the_rest(hog: fn(Arc<AtomicBool>)) {
    let (pool, stop, older_ran) = (pool(1), Arc::new(AtomicBool::new(false)), Count::default());
    let (count, flag) = (older_ran.clone(), stop.clone());
    pool.submit((), move |()| {
        epochal::submit((), move |()| count.bump());
        hog(flag.clone());
        hog(flag);
    });
    older_ran.await_reaching(1);
    pool.submit((), move |()| stop.store(true, SeqCst));
    pool.run_all();
}

tests! {

fn a_worker_runs_its_newest_task_first() {
    let (pool, order) = (pool(1), Log::new());
    let log = order.clone();
    pool.submit((), move |()| {
        for (number, log) in vec![log; 5].into_iter().enumerate() {
            epochal::submit((), move |()| log.push(number));
        }
    });
    pool.run_all();
    assert_eq!(order.take(), [4, 3, 2, 1, 0]);
}

fn a_thief_takes_the_oldest_while_their_maker_still_runs() {
    let (pool, order, steps) = (pool(2), Log::new(), Count::default());
    let thief = steps.clone();
    pool.submit((), move |()| (thief.bump(), thief.await_reaching(2)));
    steps.await_reaching(1);
    let log = order.clone();
    pool.submit((), move |()| {
        for (number, log) in vec![log; 5].into_iter().enumerate() {
            let steps = steps.clone();
            epochal::submit((), move |()| (log.push(number), steps.bump()));
        }
        steps.bump();
        steps.await_reaching(7);
    });
    pool.run_all();
    assert_eq!(order.take(), [0, 1, 2, 3, 4]);
    assert!(pool.counters().steals > 0);
}

fn a_task_released_by_a_long_running_one_starts_on_a_sleeping_worker() {
    let pool = pool(2);
    for _ in 0..200 {
        let (mut value, started) = (Async::new(()), Count::default());
        let (write, count) = (value.write(), started.clone());
        pool.submit(value.read(), move |_| count.bump());
        until(|| all_asleep(&pool));
        join(&pool, pool.submit((), move |()| (write.skip(), started.await_reaching(1))));
    }
}

fn a_task_that_wakes_itself_cannot_starve_the_rest() {
    cannot_starve_the_rest(|stop| {
        epochal::spawn(async move {
            while !stop.load(SeqCst) {
                yield_now().await;
            }
        });
    });
}

fn tasks_that_wake_each_other_cannot_starve_the_rest() {
    cannot_starve_the_rest(|stop| {
        for (other, stop) in vec![(Arc::new(Mutex::new(None::<Waker>)), stop); 2] {
            epochal::spawn(poll_fn(move |cx| {
                let sleeper = other.lock().unwrap().replace(cx.waker().clone());
                sleeper.into_iter().for_each(Waker::wake);
                if stop.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
            }));
        }
    });
}

fn a_task_that_awaits_child_after_child_cannot_starve_the_rest() {
    cannot_starve_the_rest(|stop| {
        epochal::spawn(async move {
            while !stop.load(SeqCst) {
                epochal::spawn(async {}).await.unwrap();
            }
        });
    });
}

fn a_task_that_wakes_itself_cannot_starve_the_queue_of_a_busy_slot() {
    let (pool, child_ran) = (pool(2), Count::default());
    let count = child_ran.clone();
    pool.spawn(async move {
        while count.get() == 0 {
            yield_now().await;
        }
    });
    pool.submit((), move |()| {
        let count = child_ran.clone();
        epochal::submit((), move |()| count.bump());
        child_ran.await_reaching(1);
    });
    pool.run_all();
    assert!(pool.counters().activations >= 3);
}

fn admission_and_wakes_neither_wait_for_a_slot_nor_run_the_task() {
    let (pool, release, threads) = (pool(1), Count::default(), Log::new());
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    let mut value = Async::new(());
    let write = value.write();
    for log in vec![threads.clone(); 100] {
        pool.submit(value.read(), move |_| log.push(thread::current().id()));
    }
    write.skip();
    pool.spawn(async {});
    assert!(threads.take().is_empty());
    release.bump();
    pool.run_all();
    let threads = threads.take();
    assert!(threads.len() == 100 && !threads.contains(&thread::current().id()));
}

fn idle_workers_go_to_sleep() {
    let pool = pool(8);
    pool.execute_batch(1000, |_| drop(epochal::spawn(async {})));
    pool.run_all();
    until(|| all_asleep(&pool));
    assert!(pool.counters().sleeps > 0);
}

fn bursts_around_the_queues_capacity_and_the_time_of_sleep_run_each_task_once() {
    let mut rng = fastrand::Rng::with_seed(1);
    for pool in [1, 2, 8].map(pool) {
        for size in [1, 127, 128, 129, 383, 384, 385, 511, 512, 513, 895, 896, 897, 5000].repeat(6) {
            let runs: Arc<[_]> = (0..size).map(|_| AtomicUsize::new(0)).collect();
            let (route, shared) = (pool.route(), runs.clone());
            let burst = move || {
                for (index, runs) in vec![shared; size].into_iter().enumerate() {
                    route.submit((), move |()| runs[index].fetch_add(1, SeqCst));
                }
            };
            if rng.bool() { burst() } else { drop(pool.submit((), |()| burst())) }
            pool.run_all();
            assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
            // The next burst meets workers that are searching, dozing off or asleep.
            (0..rng.u32(..200)).for_each(|_| thread::yield_now());
        }
    }
}

fn a_values_long_destructor_does_not_hold_up_what_its_last_task_released() {
    let (pool, started, (gate, key)) = (pool(2), Count::default(), gate());
    let (awaited, count, mut result) = (started.clone(), started.clone(), Async::new(()));
    let input = Async::new(on_drop(move || awaited.await_reaching(1)));
    pool.submit((gate.read(), result.write(), input.read()), |_| ());
    pool.submit(result.read(), move |_| count.bump());
    drop(input);
    key.skip();
    pool.run_all();
    assert_eq!(started.get(), 1);
}

}
