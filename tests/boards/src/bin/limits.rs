//! What happens when fixed storage runs out. A wait that polled at the urgent level would starve this program for good.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use embassy_time::{Duration, with_timeout};
use epochal_boards::{board, exit, program};
use epochal_core::fixed::{self, Executor, LocalExecutor, TaskPool, ValueStorage, room_for};
use epochal_core::{Error, ErrorKind, yield_now};

static THREAD: LocalExecutor = LocalExecutor::new();
static URGENT: Executor = Executor::with_wake_hook(board::pend_urgent);
static MAIN: TaskPool<{ room_for(&check_everything) }, 1> = TaskPool::new();
static TASKS: TaskPool<96, 4> = TaskPool::new();
static ABANDONED: AtomicUsize = AtomicUsize::new(0);
const SOON: Duration = Duration::from_millis(2);

async fn waits_beyond_a_values_nodes_sleep() -> Result<(), Error> {
    static VALUE: ValueStorage<u32, 3, 2> = ValueStorage::holding(1);
    let mut value = VALUE.take().unwrap();
    let held = fixed::write(&mut value).await.await?;
    for _ in 0..2 {
        assert!(with_timeout(SOON, value.read().into_future()).await.is_err());
        let mut write = fixed::write(&mut value).await.into_future();
        assert!(with_timeout(SOON, &mut write).await.is_err());
        write.skip();
    }
    TASKS.reserve().await.spawn_with(URGENT.route(), || async move {
        for _ in 0..2 {
            let mut guard = fixed::write(&mut value).await.await.unwrap();
            *guard *= 3;
            guard.commit();
        }
        DONE.store(*value.read().await.unwrap() as usize, Relaxed);
    });
    held.commit();
    while DONE.load(Relaxed) != 9 {}
    Ok(())
}

static DONE: AtomicUsize = AtomicUsize::new(0);

async fn parked_reads_and_places_come() -> Result<(), Error> {
    static VALUES: [ValueStorage<u32, 2, 0>; 2] = [const { ValueStorage::holding(1) }; 2];
    static ONE_PLACE: TaskPool<72, 1> = TaskPool::new();
    let [mut a, mut b] = VALUES.each_ref().map(|it| it.take().unwrap());
    let held = fixed::write(&mut a).await.await?;
    let reads = heapless::Vec::<_, 3>::from_array([a.read(), a.read()]);
    let buffers = (reads, fixed::write(&mut b).await);
    ONE_PLACE.reserve().await.submit(URGENT.route(), buffers, |(a, b)| *b += a[0] + a[1]);
    let read = b.read();
    TASKS.reserve().await.spawn_with(URGENT.route(), || async move {
        DONE.store(*read.await.unwrap() as usize, Relaxed);
    });
    TASKS.reserve().await.spawn_with(URGENT.route(), || async { drop(ONE_PLACE.reserve().await) });
    yield_now().await;
    held.commit();
    while DONE.load(Relaxed) != 3 {}

    let unused = fixed::try_write((&mut a, &mut b)).ok().unwrap();
    let second = b.try_write().ok().unwrap();
    assert!(fixed::try_write((&mut a, &mut b)).is_err() && ABANDONED.load(Relaxed) == 0);
    unused.0.skip();
    unused.1.skip();
    drop(second);
    assert!(a.read().await.is_ok() && b.read().await.is_err() && ABANDONED.load(Relaxed) == 1);
    Ok(())
}

#[inline(never)]
fn stack_pointer() -> usize {
    core::ptr::from_mut(black_box(&mut 0u8)).addr()
}

/// Returns the lowest that the stack gets.
#[inline(never)]
fn start_large_things() -> usize {
    static VALUE: ValueStorage<[u8; 4096], 1> = ValueStorage::new();
    static LARGE: TaskPool<4104, 1> = TaskPool::new();
    let mut lowest = usize::MAX;
    let mut note = || lowest = lowest.min(stack_pointer());
    let value = VALUE.start_with(|| (note(), [7; 4096]).1);
    LARGE.try_reserve().ok().unwrap().spawn_with(THREAD.route(), || {
        note();
        async {
            let mut bytes = [0u8; 4096];
            yield_now().await;
            black_box(&mut bytes);
        }
    });
    black_box(value).ok().map_or(0, |_| lowest)
}

async fn check_everything() {
    let stack = stack_pointer() - start_large_things();
    let outcomes =
        [waits_beyond_a_values_nodes_sleep().await, parked_reads_and_places_come().await];
    exit(stack < 256 && outcomes.iter().all(Result::is_ok))
}

program! {
    main: {
        fixed::set_failure_hook(|error| {
            assert!(error.kind() == ErrorKind::Abandoned);
            ABANDONED.store(ABANDONED.load(Relaxed) + 1, Relaxed);
        });
        let local = THREAD.claim().unwrap();
        local.spawn(MAIN.try_reserve().ok().unwrap(), check_everything());
        board::start();
        local.run(board::wfi)
    },
    tick: (),
    urgent: URGENT.run_until_idle()
}
