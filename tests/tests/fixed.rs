//! Tasks and values in statics, on the host. `tests/firmware` runs them with no heap.
#![cfg(not(loom))]

use epochal::fixed::{self, Executor, Full, LocalExecutor, TaskPool, ValueStorage, room_for};
use epochal::prelude::*;
use epochal::{ErrorKind, ReadBuffer, yield_now};
use epochal_contract::support::{Count, Drops, Log, Token, gate, panic_text, within_deadline};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

#[track_caller]
fn now<T: Copy>(read: ReadBuffer<T>) -> Result<T, epochal::Error> {
    read.try_acquire().expect("its turn has come").map(|guard| *guard)
}

#[test]
fn a_full_pool_gives_the_task_back_and_takes_it_later() {
    static EXECUTOR: Executor = Executor::new();
    static TASKS: TaskPool<64, 1> = TaskPool::new();
    static VALUE: ValueStorage<u32, 4> = ValueStorage::new();
    let (route, mut value) = (EXECUTOR.route(), VALUE.start(1).unwrap());
    TASKS.submit(route, value.try_write().unwrap(), |value| *value += 1).unwrap();
    let second = TASKS.submit(route, value.try_write().unwrap(), |value| *value *= 10);
    let Full((write, body)) = second.unwrap_err();
    let Full(future) = TASKS.spawn(route, yield_now()).unwrap_err();

    EXECUTOR.run_until_idle();
    TASKS.submit(route, write, body).unwrap();
    EXECUTOR.run_until_idle();
    TASKS.spawn(route, future).unwrap();
    assert_eq!(now(value.read()).unwrap(), 20);
}

#[test]
fn a_full_value_refuses_a_write_and_is_unchanged() {
    static VALUE: ValueStorage<u32, 2> = ValueStorage::new();
    let mut value = VALUE.start(1).unwrap();
    for _ in 0..10 {
        let (first, second) = (value.try_write().unwrap(), value.try_write().unwrap());
        assert!(value.try_write().is_err() && value.try_overwrite().is_err());
        let read = value.read();
        second.skip();
        first.skip();
        assert_eq!(now(read).unwrap(), 1);
    }
    value.try_write().unwrap().fail("broken");
    assert_eq!(now(value.read()).unwrap_err().kind(), ErrorKind::Failed);
    let mut healed = value.try_overwrite().unwrap().try_acquire().unwrap().unwrap();
    *healed = Some(2);
    healed.commit();
    assert_eq!(now(value.read()).unwrap(), 2);
}

#[test]
fn storage_is_free_again_when_its_last_buffer_has_gone() {
    static VALUE: ValueStorage<Token, 1> = ValueStorage::new();
    let drops = Drops::default();
    let read = VALUE.start(drops.token()).unwrap().read();
    let Full(second) = VALUE.start(drops.token()).unwrap_err();
    assert_eq!(drops.count(), 0);
    drop(read);
    assert_eq!(drops.count(), 1);
    drop(VALUE.start(second).unwrap());
    assert_eq!(drops.count(), 2);
}

#[test]
fn waits_beyond_a_values_room_sleep() {
    async fn reader(read: ReadBuffer<u32>, seen: Log<u32>) {
        seen.push(*read.await.unwrap());
    }
    static EXECUTOR: Executor = Executor::new();
    static READERS: TaskPool<{ room_for(&reader) }, 3> = TaskPool::new();
    static WRITER: TaskPool<64, 1> = TaskPool::new();
    static VALUE: ValueStorage<u32, 2, 1> = ValueStorage::new();
    within_deadline(|| {
        let (route, mut value, seen) = (EXECUTOR.route(), VALUE.start(0).unwrap(), Log::new());
        let write = value.try_write().unwrap();
        (0..3).for_each(|_| READERS.spawn(route, reader(value.read(), seen.clone())).unwrap());
        EXECUTOR.run_until_idle();
        WRITER.submit(route, write, |value| *value = 7).unwrap();
        EXECUTOR.run_until_idle();
        assert_eq!(seen.take(), [7; 3]);
    });
}

#[test]
fn a_stale_waker_neither_keeps_the_place_nor_starts_its_next_task_early() {
    static EXECUTOR: Executor = Executor::new();
    static TASKS: TaskPool<64, 1> = TaskPool::new();
    let (route, wakers, runs) = (EXECUTOR.route(), Log::new(), Count::default());
    let log = wakers.clone();
    let keep_waker = poll_fn(move |cx| {
        log.push(cx.waker().clone());
        Poll::Ready(())
    });
    TASKS.spawn(route, keep_waker).unwrap();
    EXECUTOR.run_until_idle();
    let stale = wakers.take().remove(0);
    stale.wake_by_ref();

    let ((gate, key), count) = (gate(), runs.clone());
    TASKS.submit(route, gate.read(), move |_| count.bump()).unwrap();
    stale.wake_by_ref();
    EXECUTOR.run_until_idle();
    assert_eq!(runs.get(), 0);
    key.skip();
    stale.wake();
    EXECUTOR.run_until_idle();
    assert_eq!(runs.get(), 1);
}

#[test]
fn a_refused_or_cancelled_task_leaves_its_place_vacant() {
    static TASKS: TaskPool<128, 1> = TaskPool::new();
    let (gone, mut value) = (DebugScheduler::new().route(), Async::new(0));
    let twice = || TASKS.submit(gone, (value.read(), value.write()), |_| ());
    assert!(panic_text(twice).contains("twice"));
    for _ in 0..2 {
        TASKS.submit(gone, value.overwrite(), |_| ()).unwrap();
    }
    assert!(value.get_wait().is_err());
}

#[test]
fn the_executor_runs_oldest_first_and_calls_its_wake_hook() {
    static WAKES: std::sync::LazyLock<Count> = std::sync::LazyLock::new(Count::default);
    static EXECUTOR: Executor = Executor::with_wake_hook(|| WAKES.bump());
    static TASKS: TaskPool<64, 3> = TaskPool::new();
    let order = Log::new();
    for (number, log) in vec![order.clone(); 3].into_iter().enumerate() {
        let twice = async move {
            log.push(number);
            yield_now().await;
            log.push(number);
        };
        TASKS.spawn(EXECUTOR.route(), twice).unwrap();
    }
    EXECUTOR.run_until_idle();
    assert_eq!((order.take(), WAKES.get()), (vec![0, 1, 2, 0, 1, 2], 6));
}

#[test]
fn static_and_heap_parts_mix_on_any_scheduler() {
    static EXECUTOR: Executor = Executor::new();
    static TASKS: TaskPool<64, 8> = TaskPool::new();
    static VALUE: ValueStorage<u32, 8> = ValueStorage::new();
    within_deadline(|| {
        let pool = PoolScheduler::new(2).unwrap();
        for route in [pool.route(), EXECUTOR.route()] {
            let mut value = VALUE.start(0).unwrap();
            for _ in 0..1000 {
                for _ in 0..4 {
                    TASKS.submit(route, value.try_write().unwrap(), |value| *value += 1).unwrap();
                    route.submit(value.try_write().unwrap(), |value| *value += 1);
                }
                route.run_all();
            }
            assert_eq!(now(value.read()).unwrap(), 8000);
        }
    });
}

#[test]
fn a_tick_runs_one_task_or_until_its_time_is_up() {
    static EXECUTOR: Executor = Executor::new();
    static TASKS: TaskPool<64, 4> = TaskPool::new();
    let runs = Count::default();
    for runs in vec![runs.clone(); 4] {
        TASKS.submit(EXECUTOR.route(), (), move |()| runs.bump()).unwrap();
    }
    assert!(EXECUTOR.run_one() && runs.get() == 1);
    EXECUTOR.run_until(|| runs.get() == 3);
    assert!(!EXECUTOR.is_idle() && EXECUTOR.run_one() && EXECUTOR.is_idle() && !EXECUTOR.run_one());
}

#[test]
fn writes_are_taken_all_or_none_and_can_be_given_up() {
    static A: ValueStorage<u32, 1> = ValueStorage::holding(1);
    static B: ValueStorage<u32, 2> = ValueStorage::new();
    assert!(A.start(0).is_err() && B.take().is_none());
    let (mut a, mut b) = (A.take().unwrap(), B.start_with(|| 2).unwrap());
    let held = [b.try_write().unwrap(), b.try_write().unwrap()];
    assert!(A.take().is_none() && fixed::try_write((&mut a, &mut b)).is_err());
    let [first, mut second] = held.map(IntoFuture::into_future);
    assert!(DebugScheduler::new().block_on_timeout(Default::default(), &mut second).is_err());
    second.skip();
    first.skip();
    let writes = fixed::try_write((&mut a, &mut b)).unwrap();
    writes.0.skip();
    writes.1.skip();
    assert_eq!((now(a.read()).unwrap(), now(b.read()).unwrap()), (1, 2));
    assert!(panic_text(|| fixed::write(&mut a)).contains("two or more"));
}

#[test]
fn static_tasks_and_threads_wait_for_places_and_epochs() {
    async fn feed(
        route: epochal::Route,
        value: &'static ValueStorage<u32, 2>,
        sums: Log<u32>,
        ended: Count,
    ) {
        let mut value = value.take().unwrap();
        for _ in 0..2000 {
            let (place, write) = (STEPS.reserve().await, fixed::write(&mut value).await);
            place.submit(route, write, |value| *value += 1);
        }
        sums.push(*value.read().await.unwrap());
        ended.bump();
    }
    static FEEDERS: TaskPool<{ room_for(&feed) }, 2> = TaskPool::new();
    static STEPS: TaskPool<64, 3> = TaskPool::new();
    static VALUES: [ValueStorage<u32, 2>; 3] = [const { ValueStorage::holding(0) }; 3];
    within_deadline(|| {
        let (pool, sums, ended) = (PoolScheduler::new(3).unwrap(), Log::new(), Count::default());
        let [a, b, c] =
            VALUES.each_ref().map(|it| feed(pool.route(), it, sums.clone(), ended.clone()));
        [a, b].into_iter().for_each(|feeder| FEEDERS.spawn(pool.route(), feeder).unwrap());
        pool.block_on(c);
        ended.await_reaching(3);
        assert_eq!(sums.take(), [2000; 3]);
    });
}

#[test]
fn a_local_task_cannot_leave_its_executor() {
    struct TakesAnything;
    impl epochal::backend::Backend for TakesAnything {
        fn queue(&self, _: epochal::backend::Runnable) {}

        fn accepts(&self, _: epochal::backend::Domain) -> bool {
            true
        }
    }
    static EXECUTOR: LocalExecutor = LocalExecutor::new();
    static TASKS: TaskPool<256, 1> = TaskPool::new();
    let (local, elsewhere) =
        (EXECUTOR.claim().unwrap(), epochal::backend::Port::new(|_| TakesAnything));
    let (held, tasks, route) = (Rc::new(()), Log::new(), elsewhere.route());
    let (kept, log) = (held.clone(), tasks.clone());
    local.spawn(TASKS.try_reserve().unwrap(), async move {
        let moves =
            [epochal::migrate(route).await, epochal::backend::move_to_domain(Default::default())];
        moves
            .iter()
            .all(Result::is_err)
            .then(|| log.push(epochal::backend::running_task().unwrap()));
        (std::future::pending::<()>().await, kept)
    });
    assert!(
        EXECUTOR
            .route()
            .block_on_timeout(Default::default(), std::future::pending::<()>())
            .is_err()
    );
    assert!(EXECUTOR.claim().is_none() && local.run_one());
    let task = tasks.take().remove(0);
    std::thread::spawn(move || task.cancel_for_shutdown()).join().unwrap();
    assert_eq!(Rc::strong_count(&held), 2);
    local.run_until_idle();
    assert!(Rc::strong_count(&held) == 1 && TASKS.try_reserve().is_ok());
}

#[test]
fn a_failure_that_no_scheduler_hears_of_reaches_the_hook() {
    static LINES: std::sync::Mutex<Vec<u32>> = std::sync::Mutex::new(Vec::new());
    static VALUE: ValueStorage<u32, 2> = ValueStorage::holding(0);
    fixed::set_failure_hook(|error| LINES.lock().unwrap().push(error.location().line()));
    let (_, line) = (drop(VALUE.take().unwrap().try_write()), line!());
    assert!(LINES.lock().unwrap().contains(&line));
}

#[test]
fn pools_that_were_sized_for_the_first_release_still_fit() {
    async fn step(mut value: fixed::FixedAsync<u32>) {
        value.try_write().unwrap().await.unwrap().commit();
        assert_eq!(*value.read().await.unwrap(), 1);
    }
    static EXECUTOR: Executor = Executor::new();
    static TASKS: TaskPool<112, 1> = TaskPool::new();
    static VALUE: ValueStorage<u32, 2> = ValueStorage::new();
    TASKS.spawn(EXECUTOR.route(), step(VALUE.start(1).unwrap())).unwrap();
    EXECUTOR.run_until_idle();
    assert!(VALUE.start(0).is_ok());
}

#[test]
fn a_task_that_waits_for_room_in_a_budget_is_woken() {
    static TASKS: TaskPool<256, 1> = TaskPool::new();
    within_deadline(|| {
        let s = DebugScheduler::builder().memory_budget(1000).build();
        let [mut first, mut second, mut third] = [(); 3].map(|()| Async::sized(1000));
        s.submit(first.overwrite(), |it| *it = Some(1));
        assert_eq!(*first.get_wait().unwrap(), 1);
        TASKS.submit(s.route(), second.overwrite(), |it| *it = Some(2)).unwrap();
        assert_eq!(*second.get_wait().unwrap(), 2);
        let replace = |it: &mut Async<u8>| *it = Async::new(3);
        assert!(TASKS.submit(s.route(), epochal::delegate(&mut third), replace).is_ok());
        assert_eq!(*third.get_wait().unwrap(), 3);
    });
}

#[test]
fn a_local_task_is_not_handed_to_a_backend_that_runs_another_of_its_route() {
    use epochal::backend::{Activation, Backend, Backlog, Port, Runnable};
    struct InOrder(Backlog);
    impl Backend for InOrder {
        fn queue(&self, _: Runnable) {}

        fn backlog(&self, _: epochal::Priority) -> Option<&Backlog> {
            Some(&self.0)
        }

        fn keeps_own_count(&self) -> bool {
            true
        }
    }
    static EXECUTOR: LocalExecutor = LocalExecutor::new();
    static TASKS: TaskPool<128, 1> = TaskPool::new();
    let (local, other) = (EXECUTOR.claim().unwrap(), Port::new(|_| InOrder(Backlog::new(8))));
    let (mut value, held) = (Async::new(0), Rc::new(()));
    other.submit(value.write(), |it| *it = 1).reroute(EXECUTOR.route()).unwrap();
    let kept = held.clone();
    local.submit(TASKS.try_reserve().unwrap(), value.read(), move |_| drop(kept));

    let writer = other.0.pop(EXECUTOR.route()).flatten().unwrap();
    assert!(matches!(writer.activate(), Activation::Finished(None)));
    assert!(local.run_one() && Rc::strong_count(&held) == 1);
}
