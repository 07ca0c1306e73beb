//! What the programs share: a board, a clock for embassy-time, and the parts of the sampler that need no runtime.
#![no_std]

#[cfg_attr(target_arch = "arm", path = "board/cortex_m.rs")]
#[cfg_attr(target_arch = "riscv32", path = "board/riscv.rs")]
pub mod board;
pub mod clock;
pub mod sampler;

/// Ends QEMU, with a failure unless `has_passed`.
pub fn exit(has_passed: bool) -> ! {
    semihosting::process::exit(i32::from(!has_passed))
}

/// It formats nothing, which would take more flash than the runtime.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(false)
}
