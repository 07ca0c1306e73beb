//! At most N participants at once, and the cap on batch items.

use crate::{patient, pool, until};
use epochal::participant_index;
use epochal::prelude::*;
use epochal_contract::support::{Count, Log, Peak, gate, join};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

tests! {

fn an_empty_batch_needs_no_slot() {
    let (pool, busy) = (patient(1).build().unwrap(), Count::default());
    let release = busy.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    pool.execute_batch(0, |_| unreachable!());
    assert_eq!(pool.counters().over_budget, 0);
    release.bump();
}

fn tasks_items_and_woken_waiters_together_stay_within_the_participants() {
    for participants in [1, 2, 5] {
        let (pool, peak) = (pool(participants), Peak::default());
        let work = || {
            peak.visit();
            epochal::block_on(epochal::spawn(async {})).unwrap();
            peak.visit();
        };
        let application = || {
            for _ in 0..20 {
                pool.execute_batch(1, |_| peak.visit());
                pool.execute_batch(10, |_| work());
                pool.scope(|scope| (0..10).for_each(|_| drop(scope.submit((), |()| work())))).unwrap();
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(application))));
        assert!(peak.most() <= participants, "{} ran at once", peak.most());
        assert_eq!(pool.counters().over_budget, 0);
    }
}

fn all_participants_run_at_once_each_with_its_own_index() {
    let (pool, indices) = (pool(6), Log::new());
    let meet = |arrived: &Count| {
        arrived.bump();
        arrived.await_reaching(6);
        indices.push(participant_index().unwrap());
    };
    let sorted = || Vec::from_iter(std::collections::BTreeSet::from_iter(indices.take()));
    let (tasks, items) = (Count::default(), Count::default());
    pool.scope(|scope| (0..6).for_each(|_| drop(scope.submit((), |()| meet(&tasks))))).unwrap();
    assert_eq!(sorted(), [0, 1, 2, 3, 4, 5]);
    pool.execute_batch(6, |_| meet(&items));
    assert_eq!(sorted(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(participant_index(), None);
}

fn a_woken_waiter_that_holds_a_lock_goes_over_budget_and_is_counted() {
    let pool = patient(1).patience(Duration::from_millis(5)).build().unwrap();
    let (lock, (gate, key)) = (Arc::new(Mutex::new(0)), gate());
    let waiter = pool.submit((), move |()| {
        let mut held = lock.lock().unwrap();
        let wanted = lock.clone();
        let other = epochal::submit((), move |()| (key.skip(), *wanted.lock().unwrap()).1);
        gate.get_wait().unwrap();
        *held = 7;
        (other, participant_index())
    });
    let (other, index) = join(&pool, waiter);
    assert_eq!((join(&pool, other), index, pool.counters().over_budget), (7, None, 1));
    assert_eq!(join(&pool, pool.spawn(async { participant_index() })), Some(0));
}

fn a_batchs_caller_that_gets_no_slot_goes_over_budget_and_is_counted() {
    let pool = patient(1).patience(Duration::from_millis(5)).build().unwrap();
    let steps = Count::default();
    let task = steps.clone();
    pool.submit((), move |()| (task.bump(), task.await_reaching(3)));
    steps.await_reaching(1);
    pool.execute_batch(2, |_| steps.bump());
    assert_eq!(pool.counters().over_budget, 1);
}

fn a_batch_gets_a_slot_from_tasks_that_never_end() {
    let (pool, stop) = (pool(2), Arc::new(AtomicBool::new(false)));
    for stop in vec![stop.clone(); 4] {
        pool.spawn(async move {
            while !stop.load(SeqCst) {
                epochal::yield_now().await;
            }
        });
    }
    (0..100).for_each(|_| pool.execute_batch(4, |_| assert!(participant_index().is_some())));
    stop.store(true, SeqCst);
    pool.run_all();
}

fn the_cap_limits_items_and_not_tasks() {
    let (pool, peak) = (patient(6).max_batch_items(2).build().unwrap(), Peak::default());
    let item = |_| {
        peak.visit();
        epochal::block_on(epochal::spawn(async {})).unwrap();
        epochal::execute_batch(3, |_| peak.visit());
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| pool.execute_batch(50, item)))));
    assert!(peak.most() <= 2, "{} ran at once", peak.most());

    let arrived = Count::default();
    let meet = || (arrived.bump(), arrived.await_reaching(6));
    pool.scope(|scope| (0..6).for_each(|_| drop(scope.submit((), |()| meet())))).unwrap();
}

fn under_a_cap_indices_are_handed_out_one_by_one() {
    let (pool, others) = (patient(4).max_batch_items(2).build().unwrap(), Count::default());
    pool.execute_batch(1000, |i| if i == 0 { others.await_reaching(999) } else { others.bump() });
    assert_eq!(others.get(), 999);
}

fn a_batchs_helper_gives_its_slot_to_a_woken_waiter_between_items() {
    const ITEMS: usize = 10_000;
    let (pool, (gate, key)) = (patient(2).max_batch_items(2).build().unwrap(), gate());
    let (helped, resumed) = (Count::default(), Count::default());
    let (seen, count) = (helped.clone(), resumed.clone());
    let waiter = pool.submit((), move |()| (gate.get_wait().is_ok(), seen.get(), count.bump()).1);
    until(|| pool.counters().blocked_waits == 1);
    let (caller, key) = (thread::current().id(), Mutex::new(Some(key)));
    pool.execute_batch(ITEMS, |_| {
        if thread::current().id() == caller {
            return resumed.await_reaching(1);
        }
        key.lock().unwrap().take().into_iter().for_each(|key| key.skip());
        if resumed.get() == 0 {
            // No event says that the waiter has asked for a slot, so the items get ever longer.
            helped.bump();
            thread::sleep(Duration::from_micros(helped.get() as u64));
        }
    });
    assert!(join(&pool, waiter) < ITEMS - 1, "it resumed only after the helper's last item");
}

}
