//! A timer interrupt feeds samples through a filter, and the results are checked. Then come the
//! corners: a stale waker, and an interrupt just before the sleep.
#![no_std]
#![no_main]
#![deny(unsafe_code)]

mod corners;
#[cfg(feature = "alloc")]
mod heap;
mod pipeline;

use cortex_m::peripheral::SYST;
use cortex_m_semihosting::{debug, hprintln};
use epochal_core::fixed::{Executor, TaskPool, room_for};
use panic_semihosting as _;

/// Passes something between tasks and interrupts.
type Shared<T> = critical_section::Mutex<core::cell::RefCell<Option<T>>>;

static EXECUTOR: Executor = Executor::new();
static MAIN: TaskPool<{ room_for(&check_everything) }, 1> = TaskPool::new();

async fn check_everything(timer: SYST) {
    pipeline::check(timer).await.unwrap();
    corners::check().await.unwrap();
    #[cfg(feature = "alloc")]
    heap::check().await.unwrap();
    hprintln!("passed");
    debug::exit(debug::EXIT_SUCCESS);
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let timer = cortex_m::Peripherals::take().unwrap().SYST;
    MAIN.spawn(EXECUTOR.route(), check_everything(timer)).unwrap();
    EXECUTOR.run(|| {
        corners::before_sleep();
        cortex_m::asm::wfi();
    })
}
