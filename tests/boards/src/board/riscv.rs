//! The machine timer is the tick, and hart 0's software interrupt the urgent level.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
pub use riscv::asm::wfi;
use riscv::interrupt::{self, Interrupt};
use riscv::register::{mhartid, mstatus};

const SOFTWARE_INTERRUPTS: *mut u32 = 0x200_0000 as _;
const NEXT_TICK: *mut u64 = 0x200_4000 as _;
const TIME: *const u64 = 0x200_bff8 as _;

pub fn start() {
    schedule_tick();
    // SAFETY: this is in no critical section, and `program!` has defined both handlers.
    unsafe {
        interrupt::enable_interrupt(Interrupt::MachineTimer);
        interrupt::enable_interrupt(Interrupt::MachineSoft);
        interrupt::enable();
    }
}

pub fn schedule_tick() {
    // SAFETY: these are the board's registers.
    unsafe { NEXT_TICK.write_volatile(TIME.read_volatile() + 8_000) }
}

pub fn pend_urgent() {
    set_software_interrupt(0, true);
}

pub fn set_software_interrupt(hart: usize, is_pending: bool) {
    riscv::asm::fence();
    // SAFETY: the board has such a register for each of its two harts.
    unsafe { SOFTWARE_INTERRUPTS.add(hart % 2).write_volatile(is_pending.into()) }
    riscv::asm::fence();
}

/// Masks this hart's interrupts, and keeps the other out with Peterson's lock, which needs no atomic update.
struct BothHarts;
critical_section::set_impl!(BothHarts);

static WANTS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static GIVES_WAY: AtomicUsize = AtomicUsize::new(0);
const NESTED: u8 = 2;

// SAFETY: see above.
unsafe impl critical_section::Impl for BothHarts {
    unsafe fn acquire() -> u8 {
        let (hart, was_unmasked) = (mhartid::read() % 2, mstatus::read().mie());
        interrupt::disable();
        if WANTS[hart].load(SeqCst) {
            return NESTED;
        }
        WANTS[hart].store(true, SeqCst);
        GIVES_WAY.store(hart, SeqCst);
        while WANTS[1 - hart].load(SeqCst) && GIVES_WAY.load(SeqCst) == hart {
            core::hint::spin_loop();
        }
        was_unmasked.into()
    }

    unsafe fn release(before: u8) {
        if before != NESTED {
            WANTS[mhartid::read() % 2].store(false, SeqCst);
            // SAFETY: the outermost section has ended.
            (before == 1).then(|| unsafe { interrupt::enable() });
        }
    }
}

/// Defines `main` and the two handlers.
#[macro_export]
macro_rules! program {
    (main: $main:expr, tick: $tick:expr, urgent: $urgent:expr) => {
        #[riscv_rt::entry]
        fn main() -> ! {
            $main
        }

        #[riscv_rt::core_interrupt(riscv::interrupt::Interrupt::MachineTimer)]
        fn timer_interrupt() {
            $crate::board::schedule_tick();
            $crate::clock::advance();
            $tick
        }

        #[riscv_rt::core_interrupt(riscv::interrupt::Interrupt::MachineSoft)]
        fn software_interrupt() {
            $crate::board::set_software_interrupt(0, false);
            $urgent
        }
    };
}
