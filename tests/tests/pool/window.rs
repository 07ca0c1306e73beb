//! Holding back a submitter that runs ahead.

use crate::patient;
use epochal::prelude::*;
use epochal::{ScopedScheduler, sleep};
use epochal_contract::support::{Count, gate, join};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

/// Submits a chain, and returns by how many tasks the submitter was ahead at most.
fn furthest_ahead(s: &impl Scheduler, tasks: usize) -> usize {
    let (done, mut chain) = (Arc::new(AtomicUsize::new(0)), Async::new(()));
    let ahead = (1..=tasks).map(|submitted| {
        let count = done.clone();
        s.submit(chain.write(), move |_| (std::thread::yield_now(), count.fetch_add(1, SeqCst)));
        submitted - done.load(SeqCst)
    });
    ahead.max().unwrap()
}

tests! {

fn it_holds_back_the_application_and_a_task() {
    for participants in [1, 3] {
        let pool = patient(participants).window(Some(100)).build().unwrap();
        let from_outside = furthest_ahead(&pool, 10_000);
        pool.run_all();
        let task = pool.submit((), |()| furthest_ahead(&epochal::current_scheduler(), 10_000));
        let from_inside = join(&pool, task);
        pool.run_all();
        assert!(from_outside.max(from_inside) < 250, "{from_outside} and {from_inside} ahead");
    }
}

fn it_can_be_switched_off() {
    let (pool, release) = (patient(1).window(None).build().unwrap(), Count::default());
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    assert_eq!(furthest_ahead(&pool, 100_000), 100_000);
    release.bump();
    pool.run_all();
}

fn a_debug_scheduler_has_none() {
    let debug = DebugScheduler::new();
    assert_eq!(furthest_ahead(&debug, 100_000), 100_000);
    debug.run_all();
    let task = debug.submit((), |()| furthest_ahead(&epochal::current_scheduler(), 100_000));
    assert_eq!(join(&debug, task), 100_000);
    debug.run_all();
}

fn it_gives_way_when_nothing_can_run() {
    let pool = patient(2).window(Some(16)).build().unwrap();
    let (gate, key) = gate();
    let gate = Arc::new(gate);
    let submit_all = |s: epochal::Route, gate: Arc<Async<()>>| {
        (0..1000).for_each(|_| drop(s.submit(gate.read(), |_| ())));
    };
    submit_all(pool.route(), gate.clone());
    let route = pool.route();
    join(&pool, pool.submit((), move |()| submit_all(route, gate)));
    pool.pause();
    assert_eq!(furthest_ahead(&pool, 1000), 1000);
    key.skip();
    pool.run_all();
}

fn it_gives_way_when_the_submitter_holds_a_lock_that_its_tasks_want() {
    let pool = patient(2).window(Some(16)).patience(Duration::from_millis(2)).build().unwrap();
    let lock = Arc::new(Mutex::new(0));
    let held = lock.lock().unwrap();
    for lock in vec![lock.clone(); 200] {
        pool.submit((), move |()| *lock.lock().unwrap() += 1);
    }
    drop(held);
    pool.run_all();
    assert_eq!(*lock.lock().unwrap(), 200);
}

fn while_nothing_completes_it_gives_way_in_steps_and_holds_again_after_each() {
    let (patience, release) = (Duration::from_millis(50), Count::default());
    let (pool, busy) = (patient(1).patience(patience).build().unwrap(), release.clone());
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    // A slow machine can only add to the count.
    let was_held = |_: &usize| {
        let start = Instant::now();
        pool.submit((), |()| ());
        start.elapsed() >= patience
    };
    let holds = (0..6 * (2048 + 256)).filter(was_held).count();
    release.bump();
    pool.run_all();
    assert!(holds >= 4, "it held the submitter {holds} times in six windows");
}

fn it_gives_way_while_only_unrelated_tasks_complete() {
    let pool = patient(1).window(Some(16)).patience(Duration::from_millis(2)).build().unwrap();
    let endless = pool.spawn(async { while epochal::spawn(async {}).await.is_ok() {} });
    let (gate, key) = gate();
    let tasks = Vec::from_iter((0..200).map(|_| pool.submit(gate.read(), |_| 1)));
    key.skip();
    assert_eq!(tasks.into_iter().map(|task| join(&pool, task)).sum::<i32>(), 200);
    endless.cancel();
    pool.run_all();
}

fn it_never_holds_back_a_wake() {
    let (pool, release) = (patient(1).window(Some(16)).build().unwrap(), Count::default());
    let (gate, key) = gate();
    let tasks = Vec::from_iter((0..1000).map(|_| pool.submit(gate.read(), |_| ())));
    pool.pause();
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    pool.resume();
    release.await_reaching(1);
    key.skip();
    release.bump();
    pool.run_all();
    assert!(tasks.iter().all(epochal::JoinHandle::is_finished));
}

fn timers_go_on_while_a_waker_on_their_thread_submits_past_it() {
    struct Flood(epochal::Route, Count);
    impl Wake for Flood {
        fn wake(self: Arc<Self>) {
            self.1.bump();
            (0..1000).for_each(|_| drop(self.0.submit((), |()| ())));
            self.1.bump();
        }
    }
    let (pool, other) = (patient(1).window(Some(16)).build().unwrap(), crate::pool(1));
    let (release, flooding, nap) = (Count::default(), Count::default(), Duration::from_millis(5));
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    let waker = Waker::from(Arc::new(Flood(pool.route(), flooding.clone())));
    let _real_time = ScopedScheduler::new(&other);
    // Long enough not to be over at its first poll, which would wake it on this thread.
    let mut timer = sleep(100 * nap);
    assert!(Pin::new(&mut timer).poll(&mut Context::from_waker(&waker)).is_pending());
    flooding.await_reaching(1);
    join(&other, other.spawn(async move { sleep(nap).await }));
    release.bump();
    flooding.await_reaching(2);
    pool.run_all();
}

fn by_default_it_grows_to_find_work_for_idle_workers() {
    let (pool, far_task_ran) = (patient(2).build().unwrap(), Count::default());
    let (mut chain, count) = (Async::new(()), far_task_ran.clone());
    pool.submit(chain.write(), move |_| count.await_reaching(1));
    (0..20_000).for_each(|_| drop(pool.submit(chain.write(), |_| ())));
    pool.submit((), move |()| far_task_ran.bump());
    chain.get_wait().unwrap();
}

fn tasks_that_move_to_another_scheduler_leave_it() {
    let (pool, other) = (patient(2).window(Some(16)).build().unwrap(), crate::pool(1));
    // While this runs, the window cannot give way.
    let (release, away) = (Count::default(), other.route());
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    let tasks = Vec::from_iter((0..200).map(|_| pool.spawn(async move { epochal::migrate(away).await.is_ok() })));
    release.bump();
    assert_eq!(pool.block_on(epochal::when_all(tasks)).unwrap(), [true; 200]);
}

fn the_tasks_that_it_holds_take_only_a_few_threads() {
    let threads = Count::default();
    let count = threads.clone();
    let pool = patient(1).window(Some(16)).on_thread_start(move |_| count.bump()).build().unwrap();
    let (gate, key) = gate();
    pool.pause();
    for read in vec![gate.read(); 40] {
        pool.submit((), move |()| vec![read; 100].into_iter().for_each(|it| drop(epochal::submit(it, |_| ()))));
    }
    pool.run_all();
    key.skip();
    pool.run_all();
    assert!(threads.get() <= 20, "{} threads", threads.get());
}

}
