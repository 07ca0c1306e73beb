//! What a program does with any scheduler: submit, spawn, wait, and run scopes and batches.
#![forbid(unsafe_code)]

#[cfg(feature = "std")]
mod anywhere;
#[cfg(feature = "std")]
mod iterate;
mod large;
mod lazy;
#[cfg(feature = "std")]
mod repeat;
mod scheduler;
mod scope;
#[cfg(feature = "std")]
mod scoped_scheduler;
#[cfg(feature = "std")]
mod values;

pub use lazy::{Nested, Task};
pub use scheduler::Scheduler;
pub use scope::ScopedJoinHandle;
#[cfg(feature = "std")]
pub use {
    anywhere::Submit,
    iterate::{Iterate, Until},
    repeat::{Graph, Recorder},
    scoped_scheduler::ScopedScheduler,
    values::{Parts, Reads, Value, Writes},
};

pub(crate) use scope::Sweeper;
