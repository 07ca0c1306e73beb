//! Tasks that block, and pausing.

use crate::{patient, pool, until};
use epochal::ErrorKind;
use epochal::prelude::*;
use epochal_contract::support::{Count, gate, join, panic_text};
use std::sync::Arc;
use std::thread;

tests! {

fn a_wait_is_never_buried_under_a_later_one() {
    let pool = pool(1);
    let ((for_a, wake_a), (for_b, wake_b)) = (gate(), gate());
    let a = pool.submit((), move |()| (for_a.get_wait().is_ok(), wake_b.skip()).0);
    let b = pool.submit((), move |()| for_b.get_wait().is_ok());
    until(|| pool.counters().blocked_waits == 2);
    wake_a.skip();
    assert!(join(&pool, a) && join(&pool, b));
}

fn the_application_threads_wait_is_never_buried() {
    let pool = pool(1);
    let ((for_main, wake_main), (for_task, wake_task)) = (gate(), gate());
    let task = pool.submit((), move |()| (wake_main.skip(), for_task.get_wait().is_ok()).1);
    pool.block_on(for_main.read()).unwrap();
    wake_task.skip();
    assert!(join(&pool, task));
}

fn two_thousand_tasks_block_on_a_value_that_is_written_afterwards() {
    let pool = patient(2).stack_size(256 << 10).build().unwrap();
    let mut value = Async::new(0);
    let write = value.write();
    let value = Arc::new(value);
    let read = |value: Arc<Async<i32>>| pool.submit((), move |()| *value.get_wait().unwrap());
    let tasks = Vec::from_iter(vec![value; 2000].into_iter().map(read));
    until(|| pool.counters().blocked_waits >= 2000);
    let mut guard = pool.block_on(write).unwrap();
    *guard = 1;
    guard.commit();
    assert_eq!(tasks.into_iter().map(|task| join(&pool, task)).sum::<i32>(), 2000);
}

fn a_wait_past_the_limit_gets_a_clear_error() {
    let pool = patient(2).max_blocked_waits(3).build().unwrap();
    let (gate, key) = gate();
    let gate = Arc::new(gate);
    let wait = |gate: Arc<Async<()>>| pool.submit((), move |()| gate.get_wait().copied());
    let allowed = [(); 3].map(|()| wait(gate.clone()));
    until(|| pool.counters().blocked_waits == 3);

    let error = join(&pool, wait(gate.clone())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WaitLimit);
    assert!(error.to_string().contains("max_blocked_waits"), "{error}");
    let read = gate.read();
    let in_scope = pool.submit((), |()| {
        epochal::current_scheduler().scope(|scope| drop(scope.submit(read, |_| ())))
    });
    assert_eq!(join(&pool, in_scope).unwrap_err().kind(), ErrorKind::WaitLimit);
    let read = gate.read();
    let text = join(&pool, pool.submit((), |()| panic_text(|| epochal::block_on(read))));
    assert!(text.contains("max_blocked_waits"), "{text}");

    key.skip();
    allowed.into_iter().for_each(|task| join(&pool, task).unwrap());
}

fn run_all_waits_for_a_blocked_task() {
    let (pool, (gate, key)) = (pool(1), gate());
    let task = pool.submit((), move |()| gate.get_wait().is_ok());
    until(|| pool.counters().blocked_waits == 1);
    thread::scope(|scope| {
        scope.spawn(|| key.skip());
        pool.run_all();
        assert!(task.is_finished());
    });
}

fn two_pools_can_wait_for_each_other() {
    let (a, b) = (pool(1), pool(1));
    let (to_a, to_b) = (a.route(), b.route());
    let task = a.submit((), move |()| {
        let sum = Count::default();
        to_b.execute_batch(4, |_| join(&to_a, to_a.submit((), move |()| join(&to_b, to_b.spawn(async {})))));
        to_b.execute_batch(4, |_| sum.bump());
        sum.get()
    });
    assert_eq!(join(&a, task), 4);
}

fn a_pause_holds_tasks_back_but_not_batches() {
    let (pool, runs) = (pool(2), Count::default());
    for round in 0..200 {
        pool.pause();
        let count = runs.clone();
        let task = pool.submit((), move |()| count.bump());
        let items = Count::default();
        pool.execute_batch(2, |_| (items.bump(), items.await_reaching(2)).1);
        assert_eq!(runs.get(), round);
        pool.resume();
        join(&pool, task);
    }
}

fn a_pause_stops_a_chain_midway_and_run_all_resumes_it() {
    let (pool, mut value) = (Arc::new(pool(1)), Async::new(0));
    let (first, own) = (value.write(), pool.clone());
    let pausing = pool.submit(value.write(), move |_| own.pause());
    let last = pool.submit(value.write(), |value| *value = 1);
    first.skip();
    join(&pool, pausing);
    pool.execute_batch(1, |_| assert!(!last.is_finished()));
    pool.run_all();
    assert!(last.is_finished());

    pool.pause();
    pool.run_all();
    pool.run_all();
}

fn an_items_wait_for_paused_work_lasts_until_resume() {
    let (pool, ended) = (pool(1), Count::default());
    pool.pause();
    thread::scope(|scope| {
        scope.spawn(|| pool.execute_batch(1, |_| (join(&pool, pool.spawn(async {})), ended.bump()).1));
        until(|| pool.counters().blocked_waits == 1);
        assert_eq!(ended.get(), 0);
        pool.resume();
    });
    assert_eq!(ended.get(), 1);
}

}
