//! The `no_std` core of Epochal, a data-flow task runtime.
//!
//! Applications depend on `epochal`, which re-exports this crate and adds schedulers. This crate is
//! for those who bring their own: see [`backend`].
//!
//! | Feature | Adds |
//! |---|---|
//! | none | tasks and values in statics, and a small executor: see [`fixed`] |
//! | `alloc` | `Async`, tasks, join handles, scopes, the `Scheduler` trait, stop tokens and channels |
//! | `std` (default) | caught panics, pooled memory, the current scheduler, and waits that sleep |
//! | `faer-0_24`, `ndarray-0_17` | partitions of that crate's matrices |
//!
//! Without `std`, a panic in a task cannot be caught, and aborts if it would unwind.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(feature = "alloc")]
mod bag;
#[cfg(feature = "alloc")]
mod block;
mod epoch;
mod error;
pub mod fixed;
#[cfg(feature = "alloc")]
mod lock;
#[cfg_attr(not(feature = "std"), path = "no_nesting.rs")]
mod nesting;
#[cfg(not(feature = "std"))]
#[path = "observe/absent.rs"]
mod observe;
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod observe;
mod scheduler;
#[cfg(feature = "alloc")]
mod scope;
mod stack;
mod sync;
mod task;
#[cfg(feature = "alloc")]
mod tools;
mod unwind;
mod value;
mod waker_slot;

pub use error::{Error, ErrorKind};
#[cfg(feature = "alloc")]
#[doc(no_inline)]
pub use partition::Partition;
pub use scheduler::Route;
pub use task::yield_now;
pub use value::{Acquire, Buffers, ReadBuffer, ReadGuard, View, WriteBuffer, WriteGuard, mode};
#[cfg(feature = "alloc")]
pub use {
    error::{BoxError, FailureHook},
    scheduler::{Priority, Scheduler},
    scope::{Scope, ScopedJoinHandle},
    task::{JoinHandle, Nested, Task, async_body::AsyncBody},
    tools::{Member, Members, WhenAll, WhenAny, when_all, when_any},
    tools::{Permit, Pipeline, Semaphore, StopToken, Stopped, channel},
    value::{Async, CommuteBuffer, ReduceBuffer, Reduction, Sum, partition},
};
#[cfg(feature = "std")]
pub use {
    scheduler::{OutsideWake, ScopedScheduler, wait::blocking},
    task::migrate,
};

/// For writing a scheduler: implement [`Backend`](backend::Backend), and put it in a `Port` or a
/// [`StaticPort`](backend::StaticPort).
pub mod backend {
    #[cfg(feature = "std")]
    pub use crate::block::TaskMemory;
    pub use crate::scheduler::{Backend, Domain, RawBackend, RawVTable, StaticPort};
    #[cfg(feature = "alloc")]
    pub use crate::scheduler::{
        Batch, Help, InFlight, Link, Port,
        wait::{Blocking, Wait},
    };
    #[cfg(feature = "std")]
    pub use crate::scheduler::{
        checkpoint,
        context::with_fresh_budget,
        set_global_route,
        wait::{help_on_this_thread, wait_until},
    };
    pub use crate::task::{Activation, Runnable, TaskList, TaskRef, TaskStack, TaskState};
    #[cfg(feature = "std")]
    pub use crate::task::{current_domain, set_domain};
    #[cfg(feature = "alloc")]
    pub use crate::value::Prepare;
}
