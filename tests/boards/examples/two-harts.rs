//! Two RISC-V harts take turns to write one value, each with an executor of its own, and sleep in between.
#![no_std]
#![no_main]

use epochal_boards::{board, exit};
use epochal_core::fixed::{self, Executor, TaskPool, ValueStorage, room_for};
use riscv::interrupt::{self, Interrupt};
use riscv::register::mhartid;

static EXECUTORS: [Executor; 2] = [
    Executor::with_wake_hook(|| board::set_software_interrupt(0, true)),
    Executor::with_wake_hook(|| board::set_software_interrupt(1, true)),
];
static MAIN: TaskPool<{ room_for(&take_turns) }, 1> = TaskPool::new();
static STEPS: TaskPool<24, 3> = TaskPool::new();
static HASH: ValueStorage<usize, 4> = ValueStorage::holding(1);

fn mix(hash: usize, hart: usize) -> usize {
    hash.wrapping_mul(31) ^ hart
}

async fn take_turns() {
    let (mut hash, mut serial) = (HASH.take().unwrap(), 1);
    for hart in (0..500).map(|step| step % 3 % 2) {
        let (place, write) = (STEPS.reserve().await, fixed::write(&mut hash).await);
        place.submit(EXECUTORS[hart].route(), write, |hash| *hash = mix(*hash, mhartid::read()));
        serial = mix(serial, hart);
    }
    exit(hash.read().await.is_ok_and(|hash| *hash == serial))
}

// Hart 0 sets up the memory. The other waits for its first wake.
core::arch::global_asm!(
    ".section .init.mp_hook, \"ax\"; .global _mp_hook; _mp_hook:",
    "seqz a0, a0; bnez a0, 2f; csrsi mie, 8",
    "1: wfi; csrr t0, mip; andi t0, t0, 8; beqz t0, 1b",
    "2: ret",
);

#[riscv_rt::entry]
fn main(hart: usize) -> ! {
    // SAFETY: interrupts stay masked, so this one only ends a `wfi`.
    unsafe { interrupt::enable_interrupt(Interrupt::MachineSoft) };
    if hart == 0 {
        MAIN.spawn(EXECUTORS[0].route(), take_turns()).ok().unwrap();
    }
    loop {
        board::set_software_interrupt(hart, false);
        EXECUTORS[hart].run_until_idle();
        EXECUTORS[hart].is_idle().then(board::wfi);
    }
}
