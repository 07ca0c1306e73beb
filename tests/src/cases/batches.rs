//! `execute_batch`.

use crate::support::{Count, join, on_drop, panic_text, quiet_panic};
use epochal::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

cases! { batches_cases:

fn each_index_runs_exactly_once(s) {
    for count in [0, 1, 2, 3, 7, 64, 1000, 100_003] {
        let runs = Vec::from_iter((0..count).map(|_| AtomicUsize::new(0)));
        s.execute_batch(count, |index| _ = runs[index].fetch_add(1, Relaxed));
        assert!(runs.into_iter().all(|runs| runs.into_inner() == 1), "with {count} items");
    }
}

fn a_panic_resumes_in_the_caller_after_the_running_items(s) {
    for bad in [0, 57, 199] {
        let (started, ended) = (Count::default(), Count::default());
        let item = |index| {
            started.bump();
            let _end = on_drop(|| ended.bump());
            thread::yield_now();
            if index == bad {
                quiet_panic("in an item");
            }
        };
        assert_eq!(panic_text(|| s.execute_batch(200, item)), "in an item");
        assert_eq!(ended.get(), started.get());
    }
    assert_eq!(join(s, s.spawn(async { 1 })), 1);
}

fn a_panic_in_a_tasks_batch_reaches_its_dependants(s) {
    let mut value = Async::new(0);
    s.submit(value.write(), |_| epochal::execute_batch(50, |_| quiet_panic("in every item")));
    assert_eq!(value.get_wait().unwrap_err().cause().to_string(), "in every item");
}

fn an_item_can_start_a_batch(s) {
    let sum = AtomicUsize::new(0);
    s.execute_batch(8, |i| {
        epochal::execute_batch(8, |j| {
            s.execute_batch(8, |k| _ = sum.fetch_add(64 * i + 8 * j + k, Relaxed));
        });
    });
    assert_eq!(sum.into_inner(), (0..512).sum::<usize>());
}

fn an_item_can_submit_a_task_and_wait_for_it(s) {
    s.execute_batch(20, |index| {
        let mut value = Async::new(index);
        epochal::submit(value.write(), |value| *value *= 2);
        assert_eq!(*value.get_wait().unwrap(), 2 * index);
    });
}

fn run_all_does_not_wait_for_a_batch(s) {
    let (inside, released) = (Count::default(), Count::default());
    thread::scope(|scope| {
        scope.spawn(|| s.execute_batch(2, |_| (inside.bump(), released.await_reaching(1)).1));
        inside.await_reaching(1);
        s.run_all();
        released.bump();
    });
    assert_eq!(inside.get(), 2);
}

fn a_caller_that_holds_a_lock_runs_no_unrelated_task(s) {
    let lock = Arc::new(Mutex::new(0));
    let mut held = lock.lock().unwrap();
    for _ in 0..20 {
        let lock = lock.clone();
        s.submit((), move |()| *lock.lock().unwrap() *= 2);
    }
    let items = Count::default();
    s.execute_batch(100, |_| items.bump());
    *held = items.get();
    drop(held);
    s.run_all();
    assert_eq!(*lock.lock().unwrap(), 100 << 20);
}

fn several_threads_can_run_batches_at_once(s) {
    let sum = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| s.execute_batch(10, |i| _ = sum.fetch_add(i, Relaxed))));
        }
    });
    assert_eq!(sum.into_inner(), 4 * 50 * 45);
}

}
