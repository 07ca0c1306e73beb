//! Ending a pool.

use crate::{patient, pool, until};
use epochal::prelude::*;
use epochal::{ErrorKind, Shutdown, yield_now};
use epochal_contract::support::{Count, Drops, gate, join, on_drop};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

fn quiet(participants: usize) -> PoolScheduler {
    patient(participants).failure_hook(|_| ()).build().unwrap()
}

tests! {

fn draining_runs_what_is_queued_and_then_refuses_more() {
    let (pool, mut value) = (pool(2), Async::new(0));
    pool.pause();
    (0..100).for_each(|_| drop(pool.submit(value.write(), |value| *value += 1)));
    assert_eq!(pool.shutdown(Shutdown::Drain), epochal::Leftovers::default());
    assert_eq!(*value.get_wait().unwrap(), 100);

    assert_eq!(pool.block_on(pool.spawn(async {})).unwrap_err().kind(), ErrorKind::Cancelled);
    let items = Count::default();
    pool.execute_batch(10, |_| items.bump());
    pool.run_all();
    assert_eq!(items.get(), 10);
}

fn cancelling_fails_queued_tasks_and_counts_them() {
    let (pool, mut value, drops) = (quiet(2), Async::new(0), Drops::default());
    pool.pause();
    for capture in (0..100).map(|_| drops.token()) {
        pool.submit(value.write(), move |_| drop(capture));
    }
    let left = pool.shutdown(Shutdown::Cancel);
    assert_eq!((left.cancelled, left.running, drops.count()), (100, 0, 100));
    let error = value.get_wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Cancelled && error.to_string().contains("shut down"));
}

fn a_running_task_is_cancelled_at_its_next_suspension_and_a_suspended_one_by_its_wake() {
    let (pool, (gate, key)) = (quiet(2), gate());
    let suspended = pool.spawn(gate.read().into_future());
    pool.run_all();
    let running = pool.spawn(async {
        loop {
            yield_now().await;
        }
    });
    until(|| pool.counters().activations > 10);
    assert_eq!(pool.shutdown(Shutdown::Cancel).cancelled, 1);
    assert!(running.is_finished() && !suspended.is_finished());
    key.skip();
    assert_eq!(pool.block_on(suspended).unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_deadline_ends_a_drain_and_says_what_was_left() {
    let (pool, steps) = (quiet(1), Count::default());
    let busy = steps.clone();
    let slow = pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    steps.await_reaching(1);
    (0..5).for_each(|_| drop(pool.spawn(async {})));
    let left = pool.shutdown_timeout(Shutdown::Drain, Duration::from_millis(2));
    assert_eq!((left.cancelled, left.running), (5, 1));
    steps.bump();
    join(&pool, slow);
}

fn dropping_does_not_wait_for_a_blocked_task() {
    let (pool, (gate, key)) = (pool(1), gate());
    let blocked = pool.submit((), move |()| gate.get_wait().is_ok());
    until(|| pool.counters().blocked_waits == 1);
    assert_eq!(pool.shutdown(Shutdown::Cancel).running, 1);
    drop(pool);
    key.skip();
    assert!(epochal::block_on(blocked).unwrap());
}

fn a_task_can_drop_its_own_pool() {
    for participants in [1, 4] {
        let exits = Count::default();
        let count = exits.clone();
        let pool = patient(participants).on_thread_exit(move |_| count.bump()).build().unwrap();
        let task = pool.route().submit((), move |()| drop(pool));
        epochal::block_on(task).unwrap();
        exits.await_reaching(participants);
    }
}

fn a_task_cannot_drain_its_own_pool() {
    let pool = Arc::new(pool(1));
    let own = pool.clone();
    let error = pool.block_on(pool.submit((), move |()| own.shutdown(Shutdown::Drain))).unwrap_err();
    assert!(error.to_string().contains("would wait for itself"), "{error}");
}

fn destructors_and_hooks_may_use_the_pool_that_is_cancelling_them() {
    let (pool, ended) = (Arc::new(quiet(2)), Count::default());
    pool.pause();
    for (own, ended) in vec![(pool.clone(), ended.clone()); 10] {
        let meddler = on_drop(move || {
            own.resume();
            own.execute_batch(2, |_| ());
            assert!(own.block_on(own.spawn(async {})).is_err());
            own.shutdown(Shutdown::Cancel);
            ended.bump();
        });
        pool.submit((), move |()| drop(meddler));
    }
    pool.shutdown(Shutdown::Cancel);
    assert_eq!(ended.get(), 10);
}

fn admissions_and_wakes_that_race_with_shutdown_end_each_task_once() {
    for round in 0..300 {
        let (pool, (gate, key), drops) = (quiet(1 + round % 3), gate(), Drops::default());
        let route = pool.route();
        let submit = |capture| route.submit(gate.read(), move |_| drop(capture));
        (0..10).for_each(|_| drop(submit(drops.token())));
        thread::scope(|scope| {
            scope.spawn(|| (key.skip(), (0..10).for_each(|_| drop(submit(drops.token())))));
            (0..round % 20).for_each(|_| thread::yield_now());
            drop(pool);
        });
        assert_eq!(drops.count(), 20);
    }
}

fn a_task_that_would_wait_is_cancelled_at_once_after_shutdown() {
    let (pool, (gate, key)) = (quiet(1), gate());
    pool.shutdown(Shutdown::Cancel);
    let task = pool.submit(gate.read(), |_| ());
    assert_eq!(pool.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    key.skip();
}

fn shutdown_cancels_a_chain_that_a_pause_stopped_midway() {
    let (pool, mut value) = (Arc::new(quiet(1)), Async::new(0));
    let (first, own) = (value.write(), pool.clone());
    let pausing = pool.submit(value.write(), move |_| own.pause());
    pool.submit(value.write(), |value| *value = 1);
    first.skip();
    join(&pool, pausing);
    // It gets the only slot once the worker has put the next task back.
    pool.execute_batch(1, |_| ());
    assert_eq!(pool.shutdown(Shutdown::Cancel).cancelled, 1);
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_first_cancellation_keeps_its_reason_through_shutdown() {
    let pool = quiet(1);
    pool.pause();
    let task = pool.spawn(async {});
    task.cancel();
    drop(pool);
    let error = epochal::block_on(task).unwrap_err();
    assert!(error.to_string().contains("its owner cancelled"), "{error}");
}

}
