//! The CUDA schedulers, on whichever driver is on the library path: the stand-in or a real one.

/// Defines each test on both schedulers, as `Cuda`.
macro_rules! on_both {
    ($($tests:tt)*) => {
        mod pool {
            use super::*;
            use epochal_cuda::CudaScheduler as Cuda;
            epochal_contract::tests! { $($tests)* }
        }
        mod debug {
            use super::*;
            use epochal_cuda::DebugCudaScheduler as Cuda;
            epochal_contract::tests! { $($tests)* }
        }
    };
}

/// Ends the test unless the machine is as it needs.
macro_rules! needs {
    (two devices) => {
        if epochal_cuda::device_count().unwrap() < 2 {
            return crate::rig::skipped("it needs two devices");
        }
    };
    (the stand-in) => {
        if std::env::var_os("STAND_IN_DEVICES").is_none() {
            return crate::rig::skipped("it needs the stand-in driver");
        }
        needs!(two devices);
    };
}

mod arrays;
mod budget;
mod devices;
mod domains;
mod faults;
mod hybrid;
mod installations;
mod mixed_programs;
mod modes;
mod programs;
mod rig;
mod setup;
mod sharing;
mod stand_in;
mod streams;
mod tenants;
mod transfers;

use epochal_contract::suite;
use epochal_cuda::prelude::*;

suite!(contract_on_pool, |hook| {
    let host = PoolScheduler::builder().participants(2).failure_hook(move |error| hook(error));
    CudaScheduler::builder().host(host).build().unwrap()
});

suite!(contract_on_debug, |hook| {
    let host = DebugScheduler::builder().failure_hook(move |error| hook(error));
    DebugCudaScheduler::builder().host(host).build().unwrap()
});
