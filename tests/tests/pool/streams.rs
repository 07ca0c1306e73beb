//! Long runs of submissions, which go through backlogs.

use crate::{patient, pool};
use epochal::backend::Backlog;
use epochal::prelude::*;
use epochal::{ErrorKind, Priority, Shutdown, StopToken, Sum};
use epochal_contract::support::{
    Count, Drops, Log, Peak, gate, join, on_drop, panic_text, quiet_panic,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// More than a backlog has room for.
const MANY: usize = 10_000;
const SIZES: [usize; 4] = [1, 2, 8, 20];

fn without_window(participants: usize) -> PoolScheduler {
    patient(participants).window(None).build().unwrap()
}

/// Each task updates one of 64 values from up to 20 others.
fn random_graph(seed: u64, mut submit: impl FnMut(Vec<usize>, usize)) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..MANY {
        let (cell, most) = (random.usize(..64), if random.u8(..16) == 0 { 20 } else { 3 });
        submit(
            (0..random.usize(..=most)).map(|_| (cell + random.usize(1..64)) % 64).collect(),
            cell,
        );
    }
}

fn mix(own: u64, others: impl IntoIterator<Item = u64>) -> u64 {
    others.into_iter().fold(own + 1, |x, y| (x ^ y).wrapping_mul(0x9e37_79b9) >> 1)
}

/// Some tasks have a priority or a token, and some keep their handles.
fn equals_its_serial_run(s: &impl Scheduler, seed: u64) {
    let (mut serial, mut values) = (Vec::from_iter(0..64), Vec::from_iter((0..64).map(Async::new)));
    let (token, mut handles) = (StopToken::new(), Vec::new());
    random_graph(seed, |from, cell| {
        serial[cell] = mix(serial[cell], from.iter().map(|&it| serial[it]));
        let priority = [Priority::High, Priority::Low].get(cell % 16).copied().unwrap_or_default();
        let s = s.with_priority(priority);
        let s = if cell % 3 == 0 { s.under(&token) } else { s };
        let reads = Vec::from_iter(from.iter().map(|&it| values[it].read()));
        let task = s.submit((reads, values[cell].write()), |(from, x)| {
            *x = mix(*x, from.into_iter().copied())
        });
        handles.extend((cell % 5 == 0).then_some(task));
    });
    assert_eq!(Vec::from_iter(values.iter().map(|it| *it.get_wait().unwrap())), serial);
}

fn tiny_tasks(s: &impl Scheduler, count: usize) {
    (0..count).for_each(|_| drop(s.submit((), |()| ())));
}

tests! {

fn random_graphs_from_several_threads_and_tasks_equal_their_serial_runs() {
    for pool in SIZES.map(pool) {
        let tasks = [1, 2].map(|seed| pool.submit((), move |()| equals_its_serial_run(&epochal::current_scheduler(), seed)));
        std::thread::scope(|threads| {
            threads.spawn(|| equals_its_serial_run(&pool, 3));
            equals_its_serial_run(&pool, 4);
        });
        tasks.into_iter().for_each(|task| join(&pool, task));
    }
}

fn a_long_run_from_a_task_starts_in_its_order() {
    let (pool, order) = (pool(1), Log::new());
    let log = order.clone();
    pool.submit((), move |()| {
        for (number, log) in vec![log; 1000].into_iter().enumerate() {
            epochal::submit((), move |()| log.push(number));
        }
    });
    pool.run_all();
    assert!(order.take().into_iter().filter(|&number| number >= 64).eq(64..1000));
}

fn long_runs_inside_a_long_run_go_depth_first() {
    let (pool, waiting) = (without_window(1), Arc::new(Peak::default()));
    let outer = waiting.clone();
    pool.submit((), move |()| {
        for waiting in vec![outer; 300] {
            epochal::submit((), move |()| {
                for waiting in vec![waiting; 200] {
                    waiting.enter();
                    epochal::submit((), move |()| waiting.leave());
                }
            });
        }
    });
    pool.run_all();
    assert!(waiting.most() < 4000, "{} of 60,000 leaves waited at once", waiting.most());
}

fn long_tasks_behind_tiny_ones_reach_every_worker() {
    for participants in SIZES {
        let pool = pool(participants);
        for _ in 0..5 {
            tiny_tasks(&pool, MANY);
            for started in vec![Count::default(); participants] {
                pool.submit((), move |()| (started.bump(), started.await_reaching(participants)));
            }
            pool.run_all();
        }
    }
}

fn an_endless_stream_starves_neither_another_thread_nor_a_woken_task() {
    let (pool, stop, (gate, key)) = (pool(1), Arc::new(AtomicBool::new(false)), gate());
    let (woken, flag) = (pool.submit(gate.read(), |_| ()), stop.clone());
    let streaming = Count::default();
    let rounds = streaming.clone();
    pool.submit((), move |()| {
        while !flag.load(SeqCst) {
            tiny_tasks(&epochal::current_scheduler(), MANY);
            rounds.bump();
        }
    });
    streaming.await_reaching(1);
    key.skip();
    join(&pool, woken);
    pool.submit((), move |()| stop.store(true, SeqCst));
    pool.run_all();
}

fn a_task_in_a_backlog_is_cancelled_at_once_only_if_it_is_not_ready() {
    let (pool, mut value) = (pool(2), Async::new(1));
    pool.pause();
    let [ready, waiting] = [(); 2].map(|()| pool.submit(value.write(), |x| *x += 1));
    waiting.cancel();
    ready.cancel();
    assert_eq!((ready.is_finished(), waiting.is_finished()), (false, true));
    pool.resume();
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_stream_does_not_starve_the_tasks_behind_a_long_one() {
    for participants in [2, 3, 20] {
        let (pool, ran) = (pool(participants), Count::default());
        pool.pause();
        tiny_tasks(&pool, 200);
        let (awaited, bumped) = (ran.clone(), ran.clone());
        pool.submit((), move |()| awaited.await_reaching(1));
        pool.submit((), move |()| bumped.bump());
        tiny_tasks(&pool, 1000);
        pool.resume();
        while ran.get() == 0 {
            pool.submit((), |()| (0..20).for_each(|_| std::thread::yield_now()));
        }
        pool.run_all();
    }
}

fn a_task_that_respawns_does_not_starve_its_own_chunk() {
    fn respawn(priority: Priority, done: StopToken) {
        if !done.is_stopped() {
            epochal::current_scheduler().with_priority(priority).submit((), move |()| respawn(priority, done));
        }
    }
    for priority in [Priority::Low, Priority::Normal, Priority::High] {
        let (pool, done) = (pool(1), StopToken::new());
        let (s, watched) = (pool.with_priority(priority), done.clone());
        pool.pause();
        pool.with_priority(Priority::Low).submit((), |()| ());
        s.submit((), move |()| respawn(priority, watched));
        s.submit((), move |()| done.stop());
        tiny_tasks(&s, 10);
        pool.run_all();
    }
}

fn the_oldest_tasks_start_first_when_a_backlog_overflows() {
    let (pool, order) = (without_window(1), Log::new());
    pool.pause();
    for (number, log) in vec![order.clone(); MANY].into_iter().enumerate() {
        pool.submit((), move |()| log.push(number));
    }
    pool.run_all();
    assert!(order.take().into_iter().take(100).eq(0..100));
}

fn what_a_stopped_tasks_value_and_result_start_as_they_are_dropped_is_not_cancelled() {
    let (pool, token, cleaned) = (pool(1), StopToken::new(), Count::default());
    let [in_value, in_result] = [cleaned.clone(), cleaned.clone()]
        .map(|cleaned| on_drop(|| drop(epochal::submit((), move |()| cleaned.bump()))));
    pool.pause();
    let own = token.clone();
    pool.under(&token).submit({ Async::new(in_value) }.read(), move |_| (own.stop(), in_result).1);
    pool.run_all();
    assert_eq!(cleaned.get(), 2);
}

fn a_task_that_is_rerouted_from_a_backlog_does_not_need_its_old_pool() {
    let (first, second) = (pool(1), patient(1).thread_name("second").build().unwrap());
    first.pause();
    let (gate, key) = gate();
    let task = first.submit(gate.read(), |_| std::thread::current().name().map(String::from));
    task.reroute(second.route()).unwrap();
    key.skip();
    assert_eq!(join(&second, task).unwrap(), "second-0");
}

fn shutdown_cancels_the_ready_tasks_of_a_backlog_and_leaves_the_others_waiting() {
    let (pool, (gate, key)) = (patient(2).failure_hook(|_| ()).build().unwrap(), gate());
    pool.pause();
    let waiting = pool.submit(gate.read(), |_| ());
    (0..100).for_each(|_| drop(pool.submit((), |()| ())));
    assert_eq!(pool.shutdown(Shutdown::Cancel).cancelled, 100);
    assert!(!waiting.is_finished());
    key.skip();
    assert!(waiting.is_finished());
}

fn a_stop_reaches_the_tasks_of_many_pages_and_threads() {
    let (pool, token, drops, (gate, key)) = (without_window(8), StopToken::new(), Drops::default(), gate());
    let submit = || {
        for capture in (0..MANY).map(|_| drops.token()) {
            pool.under(&token).submit(gate.read(), move |_| drop(capture));
            pool.under(&token).submit((), |()| ());
        }
    };
    std::thread::scope(|threads| (threads.spawn(submit), submit()).1);
    pool.run_all();
    token.stop();
    assert_eq!(drops.count(), 2 * MANY);
    key.skip();
}

fn a_scope_waits_for_long_runs_from_its_owner_its_tasks_and_other_threads() {
    for pool in SIZES.map(pool) {
        let drops = Drops::default();
        let all_ended = pool.scope(|scope| {
            let submit = || (0..MANY).for_each(|_| drop(scope.submit((), |()| drops.token())));
            scope.submit((), |()| (0..MANY).for_each(|_| drop(scope.submit((), |()| drops.token()))));
            std::thread::scope(|threads| (threads.spawn(submit), submit()).1);
        });
        assert_eq!(all_ended.map(|()| drops.count()).unwrap(), 3 * MANY);
    }
}

fn a_large_reduction_has_every_term_and_its_first_failure() {
    for pool in SIZES.map(without_window) {
        let (mut sum, (gate, key)) = (Async::new(0), gate());
        for term in 0..MANY {
            pool.submit((gate.read(), sum.reduce(Sum)), move |(_, sum)| *sum += term);
        }
        let total = pool.submit(sum.read(), |sum| *sum);
        for term in 0..1000 {
            let fails = [300, 301, 900].contains(&term);
            pool.submit(sum.reduce(Sum), move |_| fails.then(|| quiet_panic(&format!("term {term}"))));
        }
        key.skip();
        assert_eq!(join(&pool, total), MANY * (MANY - 1) / 2);
        let error = sum.get_wait().unwrap_err().to_string();
        assert!(error.contains("term 300"), "{error}");
    }
}

fn a_backlog_refuses_a_capacity_that_is_no_power_of_two() {
    assert!(panic_text(|| Backlog::new(1000)).contains("not 1000"));
}

}
