//! What the debug scheduler promises beyond the suite.
#![cfg(not(loom))]

use epochal::backend::{Backend, Domain, Port, Runnable};
use epochal::prelude::*;
use epochal::{
    ErrorKind, OutsideWake, Priority, StopToken, now, sleep, timeout, when_all, yield_now,
};
use epochal_contract::support::{
    Count, Log, gate, impatient, join, on_drop, panic_text, within_deadline,
};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

/// Deadlocks are judged for the whole process, so tests that make one or hide one take turns.
fn alone(test: impl FnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    within_deadline(test);
}

/// The order of eight tasks, and then of eight batch items.
fn trace(debug: &DebugScheduler) -> [Vec<usize>; 2] {
    let order = Log::new();
    for (number, log) in vec![order.clone(); 8].into_iter().enumerate() {
        debug.submit((), move |()| log.push(number));
    }
    debug.run_all();
    let tasks = order.take();
    debug.execute_batch(8, |index| order.push(index));
    [tasks, order.take()]
}

#[test]
fn each_order_applies_to_tasks_and_batch_items() {
    let of = |order| trace(&DebugScheduler::with_order(order));
    assert_eq!(of(Order::Fifo), [[0, 1, 2, 3, 4, 5, 6, 7]; 2]);
    assert_eq!(of(Order::Reverse), [[7, 6, 5, 4, 3, 2, 1, 0]; 2]);
    assert_eq!(trace(&DebugScheduler::new()), of(Order::Reverse));
    assert_eq!(of(Order::RANDOM), of(Order::Random { seed: 0 }));
    assert_ne!(of(Order::RANDOM), of(Order::Random { seed: 1 }));
}

/// Users keep seeds in their tests, so this must never change.
#[test]
fn one_seed_gives_one_trace_everywhere() {
    let expected = [[7, 4, 6, 1, 2, 5, 0, 3], [4, 1, 5, 3, 6, 7, 0, 2]];
    assert_eq!(trace(&DebugScheduler::with_order(Order::Random { seed: 7 })), expected);
}

#[test]
fn a_round_runs_what_is_ready_now_on_the_calling_thread() {
    let (debug, threads) = (DebugScheduler::new(), Log::new());
    let log = threads.clone();
    debug.spawn(async move {
        epochal::spawn(async {});
        for _ in 0..2 {
            log.push(thread::current().id());
            yield_now().await;
        }
    });
    assert!(threads.take().is_empty());
    assert_eq!([(); 4].map(|()| debug.run()), [1, 2, 1, 0]);
    assert_eq!(threads.take(), [thread::current().id(); 2]);
}

#[test]
fn a_task_spawned_in_one_threads_round_runs_when_another_thread_drives() {
    let (debug, runs) = (DebugScheduler::new(), Count::default());
    let count = runs.clone();
    debug.submit((), move |()| drop(epochal::submit((), move |()| count.bump())));
    thread::scope(|scope| assert_eq!(scope.spawn(|| debug.run()).join().unwrap(), 1));
    assert_eq!(runs.get(), 0);
    debug.run_all();
    assert_eq!(runs.get(), 1);
}

#[test]
fn run_all_waits_for_an_activation_on_another_thread() {
    alone(|| {
        let (debug, steps) = (DebugScheduler::new(), Count::default());
        let count = steps.clone();
        debug.submit((), move |()| {
            count.bump();
            count.await_reaching(2);
            epochal::submit((), move |()| count.bump());
        });
        thread::scope(|scope| {
            scope.spawn(|| debug.run());
            steps.await_reaching(1);
            scope.spawn(|| steps.bump());
            debug.run_all();
            assert_eq!(steps.get(), 3);
        });
    });
}

#[test]
fn there_is_no_window() {
    const TASKS: usize = if cfg!(epochal_sanitizer) { 10_000 } else { 100_000 };
    let (debug, mut value) = (DebugScheduler::new(), Async::new(0));
    (0..TASKS).for_each(|_| drop(debug.submit(value.write(), |value| *value += 1)));
    assert_eq!(debug.run(), 1);
    assert_eq!(*value.get_wait().unwrap(), TASKS);
}

#[test]
fn waits_nest_to_the_stated_depth() {
    fn descend(depth: usize) -> Result<(), epochal::Error> {
        let mut below = Async::new(Ok(()));
        if depth > 0 {
            epochal::submit(below.write(), move |below| *below = descend(depth - 1));
        }
        below.get_wait()?.clone()
    }
    alone(|| {
        descend(128).unwrap();
        let error = descend(129).unwrap_err();
        assert!(error.kind() == ErrorKind::WaitLimit && error.to_string().contains("128"));
        epochal::run_all();
    });
}

#[test]
fn a_deadlock_panics_with_the_stuck_tasks_and_their_locations() {
    alone(|| {
        let (debug, mut value) = (impatient(), Async::new(0));
        let forgotten = value.write();
        let line = line!() + 1;
        (0..3).for_each(|_| drop(debug.submit(value.write(), |value| *value += 1)));
        let report = panic_text(|| value.get_wait());
        assert!(report.starts_with(&format!("deadlock in the wait at {}", file!())), "{report}");
        assert!(report.contains(&format!("3 tasks submitted at {}:{line}", file!())), "{report}");

        forgotten.skip();
        assert_eq!(*value.get_wait().unwrap(), 3);
    });
}

#[test]
fn a_guard_that_is_still_held_is_reported_though_no_task_is_stuck() {
    alone(|| {
        let (debug, mut value) = (impatient(), Async::new(0));
        debug.submit(value.write(), |value| *value += 1);
        let _guard = debug.block_on(value.read());
        assert!(panic_text(|| value.take_wait()).contains("still held"));
    });
}

#[test]
fn a_buried_wait_is_reported_as_that() {
    alone(|| {
        let debug = impatient();
        let ((for_a, wake_a), (for_b, wake_b)) = (gate(), gate());
        let b = debug.submit((), move |()| (wake_a.skip(), for_b.get_wait().is_ok()));
        let a = debug.submit((), move |()| (for_a.get_wait().is_ok(), wake_b.skip()).0);
        let report = debug.block_on(b).unwrap_err().to_string();
        assert!(report.contains("buried") && report.contains("blocked in a wait"), "{report}");
        assert!(join(&debug, a));
    });
}

#[test]
fn a_deadlocked_scope_cancels_its_tasks_and_then_panics() {
    alone(|| {
        let (debug, (gate, key), borrowed) = (impatient(), gate(), Count::default());
        let stuck = || debug.scope(|scope| drop(scope.submit(gate.read(), |_| borrowed.bump())));
        assert!(panic_text(stuck).contains("deadlock"));
        key.skip();
        debug.run_all();
        assert_eq!(borrowed.get(), 0);
    });
}

#[test]
fn work_that_is_running_elsewhere_or_announced_is_no_deadlock() {
    // Many grace periods pass: this is the one thing here that no event can stand for.
    let dawdle = || thread::sleep(Duration::from_millis(30));
    alone(move || {
        let (debug, pool, mut value) = (impatient(), PoolScheduler::new(1).unwrap(), Async::new(0));
        pool.submit(value.write(), move |_| dawdle());
        let (write, announced) = (value.write(), OutsideWake::announce());
        debug.submit(value.write(), |value| *value += 1);
        let outside = thread::spawn(move || (dawdle(), dawdle(), write.skip(), drop(announced)));
        assert_eq!(*debug.block_on(value.read()).unwrap(), 1);
        outside.join().unwrap();

        pool.submit(value.write(), move |_| dawdle());
        assert_eq!(*debug.block_on(value.read()).unwrap(), 1);
    });
}

const ORDERS: [Order; 3] = [Order::Fifo, Order::Reverse, Order::RANDOM];
const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_round_runs_by_priority() {
    use Priority::{High, Low, Normal};
    for order in ORDERS {
        let (debug, ran, value) = (DebugScheduler::with_order(order), Log::new(), Async::new(()));
        for (priority, ran) in [Low, Normal, High, Low, High, Normal].map(|it| (it, ran.clone())) {
            let slot = debug.slot(5).unwrap();
            slot.with_priority(priority).submit(value.read(), move |_| ran.push(priority));
        }
        assert_eq!((debug.run(), ran.take()), (6, vec![High, High, Normal, Normal, Low, Low]));
    }
}

#[test]
fn virtual_time_is_exact_and_repeatable() {
    let wakes = |order| {
        let (debug, log) = (DebugScheduler::with_order(order), Log::new());
        let start = debug.block_on(async { now() });
        let sleepers = [3, 1, 2, 1, 1].into_iter().enumerate().map(|(id, hours)| {
            let log = log.clone();
            debug.spawn(async move { (sleep(hours * HOUR).await, log.push((now() - start, id))) })
        });
        let all = when_all(sleepers);
        debug.run_all();
        assert_eq!(log.take(), [], "run_all waited for a timer");
        debug.block_on(all).unwrap();
        log.take()
    };
    within_deadline(move || {
        for order in ORDERS {
            let times = Vec::from_iter(wakes(order).into_iter().map(|(time, _)| time));
            assert_eq!(times, [1, 1, 1, 2, 3].map(|hours| hours * HOUR));
            assert_eq!(wakes(order), wakes(order));
        }
    });
}

#[test]
fn virtual_time_does_not_jump_while_another_debug_scheduler_has_work() {
    within_deadline(|| {
        let (timed, other) = (DebugScheduler::new(), DebugScheduler::new());
        let work = other.spawn(async { (yield_now().await, yield_now().await) });
        assert!(timed.block_on(timeout(HOUR, work)).is_ok());
    });
}

#[test]
fn a_real_timer_or_a_blocking_call_is_no_deadlock() {
    alone(|| {
        let builder = DebugScheduler::builder().grace(Duration::from_millis(1));
        let (debug, start) = (builder.real_time(true).build(), std::time::Instant::now());
        let nap = Duration::from_millis(20);
        join(&debug, debug.spawn(sleep(nap)));
        assert!(start.elapsed() >= nap);
        let pool = PoolScheduler::new(1).unwrap();
        join(&debug, pool.submit((), move |()| epochal::blocking(|| thread::sleep(nap))));
    });
}

#[test]
fn a_deadlocked_scope_cancels_what_a_cancelled_tasks_destructor_starts() {
    alone(|| {
        let (debug, (gate, key), ran) = (impatient(), gate(), Count::default());
        let stuck = || {
            debug.scope(|scope| {
                let restart = on_drop(|| drop(scope.submit(gate.read(), |_| ran.bump())));
                scope.submit(gate.read(), |_| drop(restart));
            })
        };
        assert!(panic_text(stuck).contains("deadlock"));
        key.skip();
        debug.run_all();
        assert_eq!(ran.get(), 0);
    });
}

#[test]
fn a_pool_that_once_ran_over_budget_does_not_hide_a_deadlock() {
    alone(|| {
        let builder = PoolScheduler::builder().participants(1).patience(Duration::from_millis(2));
        let (pool, steps, (gate, key)) = (builder.build().unwrap(), Count::default(), gate());
        let task = steps.clone();
        pool.submit((), move |()| (task.bump(), task.await_reaching(2)));
        steps.await_reaching(1);
        pool.execute_batch(1, |_| steps.bump());
        assert_eq!(pool.counters().over_budget, 1);
        assert!(panic_text(|| impatient().block_on(gate.read())).contains("deadlock"));
        key.skip();
    });
}

#[test]
fn what_happened_just_before_a_deadline_still_counts() {
    within_deadline(|| {
        let mut polls = [Poll::Pending, Poll::Ready(7)].into_iter();
        let not_yet_woken = std::future::poll_fn(|_| polls.next().unwrap());
        assert_eq!(impatient().block_on_timeout(Duration::ZERO, not_yet_woken).unwrap(), 7);
    });
}

#[test]
fn a_task_cannot_be_rerouted_to_another_domain() {
    struct DevicesOnly;
    impl Backend for DevicesOnly {
        fn queue(&self, _: Runnable) {
            unreachable!("it was given a host task");
        }
        fn accepts(&self, domain: Domain) -> bool {
            domain != Domain::Host
        }
    }
    alone(|| {
        let (debug, devices, (gate, key)) = (impatient(), Port::new(|_| DevicesOnly), gate());
        let task = debug.submit(gate.read(), |_| epochal::current_scheduler());
        let error = task.reroute(devices.route()).unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("domain"));
        key.skip();
        assert_eq!(join(&debug, task), debug.route());
    });
}

#[test]
fn a_queued_task_does_not_start_while_its_token_is_being_stopped() {
    struct RunsARound(DebugScheduler);
    impl Wake for RunsARound {
        fn wake(self: Arc<Self>) {
            self.0.run();
        }
    }
    alone(|| {
        let (debug, token) = (Arc::new(RunsARound(impatient())), StopToken::new());
        let (waker, mut stopped) = (Waker::from(debug.clone()), Box::pin(token.stopped()));
        assert!(stopped.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        let task = debug.0.under(&token).spawn(async {});
        token.stop();
        assert_eq!(debug.0.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    });
}

#[test]
fn a_longer_grace_waits_for_a_wake_that_was_not_announced() {
    alone(|| {
        let debug = DebugScheduler::builder().grace(Duration::from_secs(200)).build();
        let (mut value, key) = gate();
        let task = debug.submit(value.write(), |_| 7);
        // That is past the default grace, which no event can stand for.
        let outside = thread::spawn(|| (thread::sleep(Duration::from_millis(500)), key.skip()));
        assert_eq!(join(&debug, task), 7);
        outside.join().unwrap();
    });
}
