//! The `no_std` core of Epochal, a data-flow task runtime.
//!
//! Applications depend on `epochal`, which re-exports this crate and adds schedulers. This crate is
//! for those who bring their own: see [`backend`].
//!
//! | Feature | Adds |
//! |---|---|
//! | none | tasks and values in statics, and a small executor: see [`fixed`] |
//! | `alloc` | `Async`, tasks, join handles, scopes, the `Scheduler` trait, stop tokens and channels |
//! | `std` (default) | caught panics, pooled memory, the current scheduler, waits that sleep, repeated graphs and parallel loops |
//! | `terse-errors` | without `alloc`, errors that have only their kind, which saves flash |
//! | `faer-0_24`, `ndarray-0_17` | partitions of that crate's matrices |
//! | `heapless-0_9` | declaring a `heapless::Vec` of buffers |
//! | `paralight-0_0_12` | that crate's parallel iterators, on any [`Route`] |
//!
//! Without `std`, a panic in a task cannot be caught, and aborts if it would unwind.
#![no_std]
// Each layer is written for `std`, and smaller builds use only a part of it.
#![cfg_attr(not(feature = "std"), allow(dead_code, unused_imports, unused_macros, unused_unsafe))]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

// The layers, lowest first. Each uses only those before it, which `tests/layers.sh` checks.
#[macro_use]
mod sys;

#[cfg(feature = "std")]
pub mod trace;
#[cfg(not(feature = "std"))]
#[path = "trace/no_std.rs"]
mod trace;

mod raw;

mod epoch;

mod access;

mod task;

pub mod fixed;

#[cfg(feature = "alloc")]
mod data;

#[cfg(feature = "std")]
mod graph;

#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "fork/no_std.rs")]
mod fork;

#[cfg(feature = "alloc")]
mod submit;

#[cfg(feature = "alloc")]
mod tools;

pub use access::{Acquire, Buffers, ReadBuffer, ReadGuard, View, WriteBuffer, WriteGuard, mode};
#[cfg(feature = "alloc")]
#[doc(no_inline)]
pub use partition::Partition;
pub use raw::yield_now;
pub use sys::{Error, ErrorKind, Route};
#[cfg(feature = "std")]
pub use {
    access::recorded::{Repeatable, Round},
    data::{Delegate, delegate},
    fork::{Chunks, Divisible, Items, chunks, join_on},
    raw::{OutsideWake, migrate, wait::blocking},
    submit::{Graph, Recorder, ScopedScheduler},
};
#[cfg(feature = "alloc")]
pub use {
    access::{CommuteBuffer, ReduceBuffer, Reduction, Sum},
    data::{Async, Shared, partition},
    raw::{Priority, StopToken, Stopped},
    submit::{Nested, Scheduler, ScopedJoinHandle, Task},
    sys::error::{BoxError, FailureHook},
    task::{AsyncBody, JoinHandle, Scope},
    tools::{Member, Members, WhenAll, WhenAny, when_all, when_any},
    tools::{Permit, Pipeline, Semaphore, channel},
};

#[cfg(epochal_counts)]
pub use sys::counted;

/// The traits of an algorithm that is written once, for a scheduler, a scope, a recording or a cluster. Import them with `*`.
///
/// They are in no prelude, since their names and methods could clash with a program's own.
#[cfg(feature = "std")]
pub mod anywhere {
    #[doc(no_inline)]
    pub use crate::backend::Destination;
    pub use crate::submit::{Iterate, Parts, Reads, Submit, Until, Value, Writes};
}

/// For writing a scheduler: implement [`Backend`](backend::Backend), and put it in a `Port` or a
/// [`StaticPort`](backend::StaticPort).
pub mod backend {
    pub use crate::raw::{Activation, Backend, RawBackend, RawVTable, Runnable, StaticPort};
    pub use crate::raw::{TaskList, TaskRef, TaskStack};
    pub use crate::sys::{Domain, TaskState};
    #[cfg(feature = "std")]
    pub use crate::{
        access::recorded::PrepareAgain,
        raw::wait::{help_on_this_thread, wait_until},
        raw::{
            Backlog, Budget, PendingWork, checkpoint, current_domain, move_to_domain,
            observed_task, running_task, set_domain, set_global_route, with_fresh_checkpoints,
        },
        sys::block::TaskMemory,
    };
    #[cfg(feature = "alloc")]
    pub use crate::{
        access::{AccessKind, Accesses, Destination, Host, OnHost, Prepare, TakesPlainBuffers},
        raw::wait::{Blocking, Wait},
        raw::{Batch, Help, InFlight, Link, Port},
    };
}
