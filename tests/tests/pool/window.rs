//! Holding back a submitter that runs ahead.

use crate::patient;
use epochal::prelude::*;
use epochal::{OutsideWake, ScopedScheduler, blocking, sleep, yield_now};
use epochal_contract::support::{Count, gate, join, until};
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

/// Keeps one slot busy until the result is bumped.
fn occupy(pool: &PoolScheduler) -> Count {
    let release = Count::default();
    let busy = release.clone();
    pool.submit((), move |()| (busy.bump(), busy.await_reaching(2)));
    release.await_reaching(1);
    release
}

/// Has another thread submit 3,000 steps on `state`. It must be held within the window until `release` is called.
fn assert_held(pool: &PoolScheduler, mut state: Async<u32>, release: impl FnOnce()) {
    let submitted = Count::default();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            (0..3000).for_each(|_| (pool.submit(state.write(), |it| *it += 1), submitted.bump()).1)
        });
        submitted.await_reaching(90);
        // A slow machine can only make the count smaller.
        std::thread::sleep(Duration::from_millis(50));
        let ahead = submitted.get();
        release();
        assert!(ahead < 150, "{ahead} were submitted");
    });
    assert_eq!(*state.get_wait().unwrap(), 3000);
}

tests! {

fn it_holds_during_a_blocking_call_a_timer_and_an_announced_wait() {
    let pool = patient(2).window(Some(100)).build().unwrap();
    let (mut state, release) = (Async::new(0), Count::default());
    let busy = release.clone();
    pool.submit(state.read(), move |_| blocking(|| busy.await_reaching(1)));
    assert_held(&pool, state, || release.bump());

    state = Async::new(0);
    let sleeper = pool.submit_async(state.read(), async |_| Ok((sleep(Duration::from_secs(3600)).await, 0)));
    assert_held(&pool, state, || sleeper.cancel());

    state = Async::new(0);
    let (read, announced) = (state.read(), pool.block_on(async { OutsideWake::announce() }));
    assert_held(&pool, state, || drop((read, announced)));
}

fn it_gives_way_when_a_blocking_call_wants_the_submitters_lock() {
    let pool = patient(2).window(Some(16)).patience(Duration::from_millis(2)).build().unwrap();
    let (lock, mut state) = (Arc::new(Mutex::new(())), Async::new(0));
    let (held, wanted) = (lock.lock().unwrap(), lock.clone());
    pool.submit(state.read(), move |_| blocking(|| drop(wanted.lock())));
    (0..10_000).for_each(|_| drop(pool.submit(state.write(), |it| *it += 1)));
    drop(held);
    assert_eq!(*state.get_wait().unwrap(), 10_000);
}

fn after_giving_way_it_returns_to_its_size() {
    let pool = patient(1).window(Some(100)).build().unwrap();
    let (done, (mut chain, key)) = (Arc::new(AtomicUsize::new(0)), gate());
    let mut submit = |submitted: usize| {
        let count = done.clone();
        pool.submit(chain.write(), move |_| (std::thread::yield_now(), count.fetch_add(1, SeqCst)));
        submitted - done.load(SeqCst)
    };
    assert_eq!((1..=2000).map(&mut submit).max(), Some(2000));
    key.skip();
    let ahead = (2001..10_000).map(submit).skip(300).max().unwrap();
    assert!(ahead < 250, "{ahead} ahead");
    pool.run_all();
}

fn a_strict_one_holds_though_nothing_can_run_and_the_patience_is_over() {
    let pool = patient(2).strict_window(100).patience(Duration::from_millis(1)).build().unwrap();
    let state = Async::new(0);
    let read = state.read();
    assert_held(&pool, state, || drop(read));
}

fn a_strict_one_that_is_full_of_submitters_or_idle_tasks_lets_others_go_on() {
    for (others, awaits) in [(70, false), (120, false), (80, true), (120, true)] {
        let (pool, (gate, key), done) = (patient(2).strict_window(100).build().unwrap(), gate(), Count::default());
        for read in vec![gate.read(); others] {
            pool.submit((), |()| drop(epochal::submit(read, |_| ())));
        }
        for done in vec![done.clone(); others] {
            pool.spawn(async move {
                for done in vec![done; 100] {
                    if awaits {
                        epochal::current_scheduler().await_room().await;
                    }
                    epochal::submit((), move |()| done.bump());
                }
            });
        }
        done.await_reaching(100 * others);
        key.skip();
        pool.run_all();
    }
}

fn it_does_not_keep_tasks_that_nothing_can_wake() {
    let pool = patient(1).strict_window(2).failure_hook(|_| ()).build().unwrap();
    (0..200).for_each(|_| drop(pool.spawn(std::future::pending::<()>())));
    until(|| pool.counters().activations == 200);
}

fn a_cancelled_task_that_is_rerouted_leaves_both_counts_right() {
    let [from, to] = [(); 2].map(|()| patient(1).window(Some(100)).failure_hook(|_| ()).build().unwrap());
    let release = occupy(&from);
    for task in (0..500).map(|_| from.submit((), |()| ())) {
        task.cancel();
        task.reroute(to.route()).unwrap();
    }
    release.bump();
    for pool in [from, to] {
        pool.run_all();
        let (state, release) = (Async::new(0), Count::default());
        let busy = release.clone();
        pool.submit(state.read(), move |_| busy.await_reaching(1));
        assert_held(&pool, state, || release.bump());
    }
}

fn it_holds_a_task_that_yields_between_small_bursts() {
    for participants in [1, 3] {
        let pool = patient(participants).window(Some(100)).build().unwrap();
        let producer = pool.spawn(async {
            let (done, mut chain, mut ahead) = (Arc::new(AtomicUsize::new(0)), Async::new(()), 0);
            for submitted in 1..=if cfg!(epochal_sanitizer) { 5000 } else { 30_000 } {
                let count = done.clone();
                // Each needs more turns than the producer takes for it.
                epochal::submit_async(chain.write(), async move |_| Ok((yield_now().await, count.fetch_add(1, SeqCst))));
                ahead = ahead.max(submitted - done.load(SeqCst));
                if submitted % 32 == 0 {
                    yield_now().await;
                }
            }
            ahead
        });
        let ahead = join(&pool, producer);
        pool.run_all();
        assert!(ahead < 500, "{ahead} ahead");
    }
}

fn it_holds_only_those_who_are_ahead() {
    let pool = patient(2).window(Some(100)).build().unwrap();
    let (state, release) = (Async::new(0), Count::default());
    let busy = release.clone();
    pool.submit(state.read(), move |_| busy.await_reaching(1));
    let round_trips = |s: epochal::Route| (0..500).for_each(|_| join(&s, s.submit((), |()| ())));
    assert_held(&pool, state, || {
        let s = pool.route();
        round_trips(s);
        join(&pool, pool.spawn(async move {
            for _ in 0..100 {
                s.await_room().await;
                s.spawn(async {}).await.unwrap();
            }
        }));
        join(&pool, pool.submit((), move |()| round_trips(s)));
        release.bump();
    });
}

fn cancelled_tasks_do_not_fill_it() {
    let pool = patient(1).failure_hook(|_| ()).build().unwrap();
    let release = occupy(&pool);
    (0..if cfg!(epochal_sanitizer) { 10_000 } else { 100_000 }).for_each(|_| pool.submit((), |()| ()).cancel());
    release.bump();
    pool.run_all();
    // The count is right again.
    assert!(furthest_ahead(&pool, 50_000) < 40_000);
    pool.run_all();
}

fn a_held_submitter_costs_no_real_wait_its_place() {
    let threads = Count::default();
    let count = threads.clone();
    let from = patient(2).max_blocked_waits(2).on_thread_start(move |_| count.bump()).build().unwrap();
    let to = patient(1).window(Some(16)).build().unwrap();
    let (release, route, (gate, key)) = (occupy(&to), to.route(), gate());
    let burst = move |()| (0..64).for_each(|_| drop(route.submit((), |()| ())));
    (0..6).for_each(|_| drop(from.submit((), burst)));
    until(|| from.counters().blocked_waits == 6);
    let waits = [gate.read(), gate.read()].map(|read| from.submit((), |()| epochal::block_on(read).is_ok()));
    until(|| from.counters().blocked_waits >= 8 || waits.iter().any(epochal::JoinHandle::is_finished));
    (0..200).for_each(|_| drop(from.submit((), burst)));
    release.bump();
    key.skip();
    assert_eq!(waits.map(|wait| join(&from, wait)), [true; 2]);
    from.run_all();
    to.run_all();
    assert!(threads.get() <= 20, "{} threads", threads.get());
}

fn an_async_producer_awaits_room_and_never_blocks() {
    for pool in [patient(1).window(Some(100)), patient(3).strict_window(100)] {
        let pool = pool.build().unwrap();
        let producer = pool.spawn(async {
            let (s, done, mut chain, mut ahead) = (epochal::current_scheduler(), Arc::new(AtomicUsize::new(0)), Async::new(()), 0);
            for submitted in 1..=5000 {
                s.await_room().await;
                let count = done.clone();
                s.submit(chain.write(), move |_| (std::thread::yield_now(), count.fetch_add(1, SeqCst)));
                ahead = ahead.max(submitted - done.load(SeqCst));
            }
            ahead
        });
        let ahead = join(&pool, producer);
        pool.run_all();
        assert!(ahead < 200 && pool.counters().blocked_waits == 0, "{ahead} ahead, {:?}", pool.counters());
    }
}

fn it_gives_way_to_an_async_producer_that_holds_what_its_tasks_need() {
    let (pool, debug) = (patient(2).window(Some(16)).build().unwrap(), DebugScheduler::new());
    for s in [pool.route(), debug.route()] {
        let (mut chain, key) = gate();
        join(&s, s.spawn(async move {
            for _ in 0..1000 {
                s.await_room().await;
                s.submit(chain.write(), |_| ());
            }
            key.skip();
            chain.read().await.map(drop)
        })).unwrap();
    }
}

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
    let pool = patient(1).window(None).build().unwrap();
    let release = occupy(&pool);
    assert_eq!(furthest_ahead(&pool, 100_000), 100_000);
    release.bump();
    pool.run_all();
}

fn a_debug_scheduler_has_none() {
    const TASKS: usize = if cfg!(epochal_sanitizer) { 10_000 } else { 100_000 };
    let debug = DebugScheduler::new();
    assert_eq!(furthest_ahead(&debug, TASKS), TASKS);
    debug.run_all();
    let task = debug.submit((), |()| furthest_ahead(&epochal::current_scheduler(), TASKS));
    assert_eq!(join(&debug, task), TASKS);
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
    let patience = Duration::from_millis(50);
    let pool = patient(1).patience(patience).build().unwrap();
    let release = occupy(&pool);
    // A slow machine can add to the count, but not by a hundred.
    let was_held = |_: &usize| {
        let start = Instant::now();
        pool.submit((), |()| ());
        start.elapsed() >= patience
    };
    let holds = (0..6 * (2048 + 256)).filter(was_held).count();
    release.bump();
    pool.run_all();
    assert!((4..100).contains(&holds), "it held the submitter {holds} times in six windows");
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
    let (release, flooding, nap) = (occupy(&pool), Count::default(), Duration::from_millis(5));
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
    let (release, away) = (occupy(&pool), other.route());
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
