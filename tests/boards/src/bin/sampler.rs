//! The sampler on Epochal. Each half of the double buffer is a value: the tick holds its write, and a task reads it.
#![no_std]
#![no_main]

use epochal_boards::sampler::{BLOCKS, Block, Filler, LEN, check_sums, sum_up};
use epochal_boards::{board, program};
use epochal_core::WriteGuard;
use epochal_core::fixed::{self, Executor, TaskPool, ValueStorage, room_for};

static THREAD: Executor = Executor::new();
static URGENT: Executor = Executor::with_wake_hook(board::pend_urgent);
static CHECKER: TaskPool<{ room_for(&check_sums) }, 1> = TaskPool::new();
static FEEDER: TaskPool<{ room_for(&feed) }, 1> = TaskPool::new();
static SUMMERS: TaskPool<16, 2> = TaskPool::new();
static HALVES: [ValueStorage<Block, 2, 1>; 2] = [const { ValueStorage::new() }; 2];
static FILLER: Filler<WriteGuard<Block>> = Filler::new();

async fn feed() {
    let start = |half: usize| HALVES[half].start_with(|| [0; LEN]).ok().unwrap();
    let mut halves = [start(0), start(1)];
    for block in 0..BLOCKS {
        let half = &mut halves[block % 2];
        let Ok(guard) = fixed::write(&mut *half).await.await else { panic!() };
        FILLER.empty.send(guard).await;
        SUMMERS.reserve().await.submit(URGENT.route(), half.read(), sum_up);
    }
}

program! {
    main: {
        let _ = FEEDER.spawn(URGENT.route(), feed());
        let _ = CHECKER.spawn(THREAD.route(), check_sums());
        board::start();
        THREAD.run(board::wfi)
    },
    tick: FILLER.tick().into_iter().for_each(WriteGuard::commit),
    urgent: URGENT.run_until_idle()
}
