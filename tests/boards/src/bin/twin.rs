//! The sampler on embassy-executor. The halves of the double buffer go round through two queues.
#![no_std]
#![no_main]

use core::{mem::MaybeUninit, ptr};
use embassy_executor::raw::Executor;
use epochal_boards::sampler::{Block, Filler, LEN, Queue, check_sums, sum_up};
use epochal_boards::{board, program};

static mut EXECUTORS: MaybeUninit<[Executor; 2]> = MaybeUninit::uninit();
static mut HALVES: [Block; 2] = [[0; LEN]; 2];
static FILLER: Filler<&mut Block> = Filler::new();
static FULL: Queue<&mut Block, 2> = Queue::new();

#[unsafe(no_mangle)]
fn __pender(is_urgent: *mut ()) {
    (!is_urgent.is_null()).then(board::pend_urgent);
}

#[embassy_executor::task]
async fn summer() {
    loop {
        let block = FULL.receive().await;
        sum_up(block);
        let _ = FILLER.empty.try_send(block);
    }
}

#[embassy_executor::task]
async fn checker() {
    check_sums().await;
}

program! {
    // SAFETY: this runs once, and sets the executors up before any interrupt. Only it polls the first.
    main: unsafe {
        let executors = (&raw mut EXECUTORS).cast::<[Executor; 2]>();
        executors.write([0, 1].map(|level| Executor::new(ptr::without_provenance_mut(level))));
        let (halves, [thread, urgent]) = (&raw mut HALVES, &*executors);
        (*halves).iter_mut().for_each(|half| _ = FILLER.empty.try_send(half));
        let _ = urgent.spawner().spawn(summer());
        let _ = thread.spawner().spawn(checker());
        board::start();
        loop {
            thread.poll();
            board::wfi();
        }
    },
    tick: FILLER.tick().into_iter().for_each(|block| _ = FULL.try_send(block)),
    // SAFETY: only this handler polls it.
    urgent: unsafe { (*(&raw const EXECUTORS).cast::<[Executor; 2]>())[1].poll() }
}
