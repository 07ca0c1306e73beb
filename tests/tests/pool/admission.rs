//! Admitting or waking a task only queues it, whoever does so and whatever the slots are doing.

use crate::{patient, until};
use epochal::prelude::*;
use epochal_contract::support::{Count, Log, gate, join};
use std::thread;

tests! {

fn a_free_slot_does_not_tempt_the_caller_to_run_the_task() {
    let (pool, threads) = (patient(2).build().unwrap(), Log::new());
    for _ in 0..20 {
        let ((gate, key), [first, second]) = (gate(), [threads.clone(), threads.clone()]);
        let is_idle = || pool.counters().sleeps >= pool.counters().wakes;
        pool.submit(gate.read(), move |_| first.push(thread::current().id()));
        until(is_idle);
        key.skip();
        until(is_idle);
        pool.submit((), move |()| second.push(thread::current().id()));
        pool.run_all();
    }
    let threads = threads.take();
    assert!(threads.len() == 40 && !threads.contains(&thread::current().id()));
}

fn a_task_that_admits_and_wakes_more_than_its_queue_holds_runs_none_of_them() {
    let (pool, runs) = (patient(1).window(None).build().unwrap(), Count::default());
    let count = runs.clone();
    let task = pool.submit((), move |()| {
        let (gate, key) = gate();
        for _ in 0..50_000 {
            let [woken, admitted] = [count.clone(), count.clone()];
            epochal::submit(gate.read(), move |_| woken.bump());
            epochal::submit((), move |()| admitted.bump());
        }
        key.skip();
        count.get()
    });
    assert_eq!(join(&pool, task), 0);
    pool.run_all();
    assert_eq!(runs.get(), 100_000);
}

}
