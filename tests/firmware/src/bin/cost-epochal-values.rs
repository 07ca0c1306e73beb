//! The same, with a value that a declared task writes and a free-form task awaits.
#![no_std]
#![no_main]

use epochal_core::fixed::{Executor, TaskPool, ValueStorage};
use epochal_firmware::wake_again_and_again;

static EXECUTOR: Executor = Executor::new();
static POOL: TaskPool<48, 2> = TaskPool::new();
static VALUE: ValueStorage<u32, 2> = ValueStorage::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    if let Ok(mut value) = VALUE.start(1)
        && let Ok(write) = value.try_write()
    {
        let read = value.read();
        let _ = POOL.submit(EXECUTOR.route(), write, |value| *value += 1);
        let _ = POOL.spawn(EXECUTOR.route(), async {
            if read.await.is_ok_and(|value| *value == 2) {
                wake_again_and_again().await;
            }
        });
    }
    EXECUTOR.run(cortex_m::asm::wfi)
}
