//! The failure hook of a pool that has been dropped.

use crate::patient;
use epochal::prelude::*;
use epochal::{ErrorKind, yield_now};
use epochal_contract::support::{Count, Drops, gate, join};

/// A pool, how often its hook has been called, and whether that has been dropped.
fn counting(participants: usize) -> (PoolScheduler, Count, Drops) {
    let (calls, drops) = (Count::default(), Drops::default());
    let (count, capture) = (calls.clone(), drops.token());
    let builder = patient(participants).window(Some(1000)).failure_hook(move |error| {
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        (&capture, count.bump()).1
    });
    (builder.build().unwrap(), calls, drops)
}

tests! {

fn it_gets_the_tasks_that_are_cancelled_later_and_goes_with_the_last() {
    let ((pool, calls, drops), [(first, first_key), (second, second_key)]) = (counting(2), [gate(), gate()]);
    (0..3000).for_each(|_| drop(pool.submit(first.read(), |_| ())));
    pool.slot(1).unwrap().spawn(second.read().into_future());
    let (read, route) = (second.read(), pool.route());
    pool.spawn(async { drop(epochal::submit(read, |_| ())) });
    let seen = pool.submit(second.read(), |_| ());
    pool.run_all();
    drop(pool);

    assert_eq!(seen.reroute(route).unwrap_err().kind(), ErrorKind::Refused);
    assert!(route.block_on(route.spawn(async {})).is_err());
    first_key.skip();
    assert_eq!((calls.get(), drops.count()), (3000, 0));
    second_key.skip();
    assert!(route.block_on(seen).is_err());
    assert_eq!((calls.get(), drops.count()), (3002, 1));
}

fn a_task_that_is_rerouted_while_it_is_queued_ends_in_the_count_of_its_new_pool() {
    let ((old, calls, drops), (new, _, new_drops), (gate, key)) = (counting(1), counting(1), gate());
    old.pause();
    let tasks = [old.spawn(async {}), old.spawn(async {})];
    tasks.iter().for_each(|task| task.reroute(new.route()).unwrap());
    tasks[1].cancel();
    old.submit(gate.read(), |_| ());
    old.run_all();
    drop((old, new));
    assert_eq!((drops.count(), new_drops.count()), (0, 1));
    key.skip();
    assert_eq!((calls.get(), drops.count()), (1, 1));
}

fn it_goes_with_the_pool_however_the_tasks_ended() {
    let ((pool, _, drops), (other, _, other_drops), (gate, key)) = (counting(3), counting(1), gate());
    for _ in 0..500 {
        pool.submit(gate.read(), |_| ()).cancel();
        pool.spawn(async { yield_now().await }).cancel();
        pool.spawn(std::future::pending::<()>());
        pool.submit(gate.read(), |_| ()).reroute(other.route()).unwrap();
        pool.spawn(async {}).reroute(other.route()).unwrap();
        pool.spawn(epochal::migrate(other.route()));
    }
    key.skip();
    join(&pool, pool.submit((), |()| epochal::block_on(epochal::spawn(yield_now())))).unwrap();
    pool.run_all();
    other.run_all();
    pool.pause();
    (0..100).for_each(|_| drop(pool.spawn(async {})));
    drop((pool, other));
    assert_eq!((drops.count(), other_drops.count()), (1, 1));
}

}
