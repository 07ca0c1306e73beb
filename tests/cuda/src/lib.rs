//! A stand-in for `libcuda`, and for the few calls of cuBLAS and cuSOLVER that the examples make.
//!
//! Each stream is a thread that runs its work after seeded delays. What the driver forbids aborts
//! the process: a call from a callback or in the wrong context, and any use of memory that is not
//! ordered against its other uses, its allocation and its release.
//!
//! | Variable | Meaning (default) |
//! |---|---|
//! | `STAND_IN_DEVICES` | how many devices there are (2) |
//! | `STAND_IN_MEMORY` | the bytes of each (1 GiB) |
//! | `STAND_IN_CAPABILITY` | their compute capability, times ten (80) |
//! | `STAND_IN_PTX` | the newest version of PTX that the driver takes, times ten (80, as in CUDA 12.0) |
//! | `STAND_IN_SEED` | seeds the delays (0) |
//! | `STAND_IN_DELAYS` | 0 turns them off (1) |
//! | `STAND_IN_COPY_RATE` | the bytes that a copy to or from pinned memory moves in a second (no limit) |
//! | `STAND_IN_FAIL` | `NAME@N`: call `N` of that driver function, from 1, is out of memory (none) |
//!
//! Callers keep the rules of `cuda.h`, which is what makes its pointers references here.
#![allow(non_snake_case, reason = "the driver's names")]

/// Exports functions that return a status, each behind the checks of [`calls::enter`].
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            crate::calls::enter(stringify!($name), || {
                $body;
                Ok(())
            })
        }
    )*};
}

mod algebra;
mod calls;
mod captures;
mod clock;
mod devices;
mod images;
mod kernels;
mod memory;
mod modules;
mod pools;
mod streams;
