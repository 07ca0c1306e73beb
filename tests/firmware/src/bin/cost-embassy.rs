//! The same task on embassy-executor.
#![no_std]
#![no_main]

use embassy_executor::Executor;
use epochal_firmware::{TASKS, wake_again_and_again};

#[embassy_executor::task(pool_size = TASKS)]
fn task() -> impl Future<Output = ()> {
    wake_again_and_again()
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let executor = cortex_m::singleton!(: Executor = Executor::new()).unwrap();
    executor.run(|spawner| _ = spawner.spawn(task()))
}
