//! SysTick is the tick, and PendSV the urgent level.

pub use cortex_m::asm::wfi;
use cortex_m::peripheral::{SCB, scb::SystemHandler, syst::SystClkSource};

pub fn start() {
    let Some(mut core) = cortex_m::Peripherals::take() else { return };
    // SAFETY: critical sections here mask every priority.
    unsafe { core.SCB.set_priority(SystemHandler::PendSV, 0xff) };
    core.SYST.set_clock_source(SystClkSource::Core);
    core.SYST.set_reload(10_000);
    core.SYST.enable_interrupt();
    core.SYST.enable_counter();
}

pub fn pend_urgent() {
    SCB::set_pendsv();
}

/// Defines `main` and the two handlers.
#[macro_export]
macro_rules! program {
    (main: $main:expr, tick: $tick:expr, urgent: $urgent:expr) => {
        use cortex_m_rt::exception;

        #[cortex_m_rt::entry]
        fn main() -> ! {
            $main
        }

        #[exception]
        fn SysTick() {
            $crate::clock::advance();
            $tick
        }

        #[exception]
        fn PendSV() {
            $urgent
        }
    };
}
