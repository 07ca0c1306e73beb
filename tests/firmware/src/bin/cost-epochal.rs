//! Free-form tasks on Epochal's executor.
#![no_std]
#![no_main]

use epochal_core::fixed::{Executor, TaskPool, room_for};
use epochal_firmware::{TASKS, wake_again_and_again};

static EXECUTOR: Executor = Executor::new();
static POOL: TaskPool<{ room_for(&wake_again_and_again) }, TASKS> = TaskPool::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    let _ = POOL.spawn(EXECUTOR.route(), wake_again_and_again());
    EXECUTOR.run(cortex_m::asm::wfi)
}
