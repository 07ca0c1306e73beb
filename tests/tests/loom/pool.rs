//! The pool: sleeping, handing slots over, pausing and shutting down.
//!
//! No model joins a thread: loom's `join` fails on a late unpark, and it waits for them anyway.

use crate::{Checked, model};
use epochal::prelude::*;
use loom::sync::mpsc;
use loom::thread;
use std::sync::Arc;
use std::time::Duration;

/// Its drop is not explored, which would multiply each model's states. Shutdown has models of its own.
struct Pool(PoolScheduler);

impl std::ops::Deref for Pool {
    type Target = PoolScheduler;

    fn deref(&self) -> &PoolScheduler {
        &self.0
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        (!std::thread::panicking()).then(loom::stop_exploring);
    }
}

/// No timeout hides a lost wake.
fn pool(participants: usize) -> Pool {
    let builder = PoolScheduler::builder().participants(participants).failure_hook(|_| ());
    Pool(builder.patience(Duration::MAX).build().unwrap())
}

#[test]
fn a_task_that_arrives_while_the_worker_goes_to_sleep_is_run() {
    model(2, || {
        let pool = pool(1);
        for _ in 0..2 {
            pool.block_on(pool.spawn(async {})).unwrap();
        }
    });
}

#[test]
fn a_task_made_by_a_busy_worker_wakes_another() {
    model(1, || {
        let pool = pool(2);
        let busy = pool.submit((), |()| {
            let (send, receive) = mpsc::channel();
            epochal::submit((), move |()| send.send(()).unwrap());
            receive.recv().unwrap();
        });
        pool.block_on(busy).unwrap();
    });
}

#[test]
fn the_last_searcher_passes_the_search_on() {
    model(1, || {
        let (pool, (send, receive)) = (pool(2), mpsc::channel());
        let busy = pool.submit((), move |()| receive.recv().unwrap());
        pool.submit((), move |()| send.send(()).unwrap());
        pool.block_on(busy).unwrap();
    });
}

/// In a model, a pool's first two tasks bypass its backlog.
fn with_backlog(participants: usize) -> Pool {
    loom::stop_exploring();
    let pool = pool(participants);
    (0..2).for_each(|_| drop(pool.submit((), |()| ())));
    pool.run_all();
    loom::explore();
    pool
}

#[test]
fn a_task_that_enters_a_backlog_while_the_worker_goes_to_sleep_is_run() {
    model(1, || {
        let pool = with_backlog(1);
        (0..2).for_each(|_| pool.block_on(pool.spawn(async {})).unwrap());
    });
}

#[test]
fn a_task_that_enters_a_backlog_during_shutdown_runs_or_is_cancelled() {
    model(1, || {
        let pool = with_backlog(1);
        let route = pool.route();
        thread::spawn(move || drop(route.block_on(route.spawn(async {}))));
        pool.shutdown(epochal::Shutdown::Cancel);
    });
}

#[test]
fn a_scope_waits_for_the_tasks_that_its_tasks_start() {
    model(1, || {
        let (pool, numbers) = (pool(1), [(); 3].map(|()| Checked::new()));
        let start_all = pool.scope(|scope| {
            scope.submit((), |()| {
                numbers.iter().for_each(|it| _ = scope.submit((), |()| it.add(1)))
            });
        });
        assert_eq!(start_all.map(|()| numbers.each_ref().map(Checked::get)).unwrap(), [1; 3]);
    });
}

#[test]
fn run_all_returns_after_every_task_and_sees_their_writes() {
    model(2, || {
        let (pool, numbers) = (pool(2), Arc::new([Checked::new(), Checked::new()]));
        let (outer, inner) = (numbers.clone(), numbers.clone());
        pool.submit((), move |()| {
            (epochal::submit((), move |()| inner[1].add(1)), outer[0].add(1)).1
        });
        pool.run_all();
        assert_eq!((numbers[0].get(), numbers[1].get()), (1, 1));
    });
}

#[test]
fn the_first_task_with_a_priority_is_run() {
    model(2, || {
        let pool = pool(1);
        pool.spawn(async {});
        let task = pool.with_priority(epochal::Priority::Low).spawn(async {});
        pool.run_all();
        assert!(task.is_finished());
    });
}

#[test]
fn a_tied_task_wakes_its_own_slot() {
    model(1, || {
        loom::stop_exploring();
        let (pool, (send, receive)) = (pool(2), mpsc::channel());
        let slot = pool.slot(1).unwrap();
        loom::explore();
        for send in [send.clone(), send] {
            slot.spawn(async move { send.send(epochal::participant_index()).unwrap() });
            assert_eq!(receive.recv().unwrap(), Some(1));
        }
    });
}

#[test]
fn a_tied_task_that_blocks_gets_its_slot_back() {
    model(1, || {
        let pool = pool(1);
        let task = pool.slot(0).unwrap().submit((), |()| {
            epochal::block_on(epochal::spawn(async {})).unwrap();
            epochal::participant_index()
        });
        assert_eq!(pool.block_on(task).unwrap(), Some(0));
    });
}

#[test]
fn a_blocked_task_lends_its_slot_and_gets_it_back() {
    model(1, || {
        // With one slot, only its hand-over orders these accesses.
        let (pool, in_slot) = (pool(1), Arc::new(Checked::new()));
        let (parent, sibling) = (in_slot.clone(), in_slot.clone());
        let task = pool.submit((), move |()| {
            let mut gate = Async::new(());
            let key = gate.write();
            epochal::submit((), move |()| (key.skip(), sibling.add(1)));
            parent.add(1);
            gate.get_wait().unwrap();
            parent.add(1);
        });
        pool.block_on(task).unwrap();
        assert_eq!(in_slot.get(), 3);
    });
}

#[test]
fn a_batchs_caller_gets_the_slot_from_a_worker_and_gives_it_back() {
    model(2, || {
        let (pool, in_slot) = (pool(1), Arc::new(Checked::new()));
        let number = in_slot.clone();
        let task = pool.submit((), move |()| number.add(1));
        pool.execute_batch(1, |_| in_slot.add(1));
        pool.block_on(task).unwrap();
        assert_eq!(in_slot.get(), 2);
    });
}

#[test]
fn a_batch_returns_after_its_helpers() {
    model(2, || {
        let (pool, numbers) = (pool(2), [Checked::new(), Checked::new()]);
        pool.execute_batch(2, |index| numbers[index].add(1));
        assert_eq!(numbers.each_ref().map(Checked::get), [1, 1]);
    });
}

#[test]
fn a_task_admitted_during_a_pause_starts_after_it() {
    model(2, || {
        let (pool, number) = (pool(1), Arc::new(Checked::new()));
        let shared = number.clone();
        pool.spawn(async {});
        pool.pause();
        let task = pool.submit((), move |()| shared.get());
        number.add(1);
        pool.resume();
        assert_eq!(pool.block_on(task).unwrap(), 1);
    });
}

#[test]
fn a_wake_that_races_with_a_resume_is_run() {
    model(1, || {
        let (pool, mut gate) = (pool(1), Async::new(()));
        let key = gate.write();
        let task = pool.submit(gate.read(), |_| ());
        pool.pause();
        thread::spawn(|| key.skip());
        pool.resume();
        pool.block_on(task).unwrap();
    });
}

#[test]
fn workers_that_are_running_searching_or_asleep_exit_at_shutdown() {
    model(1, || {
        let pool = pool(2);
        pool.spawn(async {});
        pool.shutdown(epochal::Shutdown::Cancel);
    });
}

#[test]
fn a_wake_that_races_with_shutdown_runs_or_cancels_its_task() {
    model(2, || {
        let (pool, mut gate) = (pool(1), Async::new(()));
        let key = gate.write();
        let task = pool.submit(gate.read(), |_| ());
        thread::spawn(|| key.skip());
        pool.shutdown(epochal::Shutdown::Cancel);
        drop(pool.block_on(task));
        // The slot has not been lost on the way.
        pool.execute_batch(1, |_| ());
    });
}
