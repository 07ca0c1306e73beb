//! A data-flow task runtime. A program says, in ordinary sequential order, which values each task
//! reads and writes. Epochs decide when a task may run; a scheduler decides when and where it does.
//!
//! ```
//! use epochal::prelude::*;
//!
//! let pool = PoolScheduler::new(2)?;
//! let (mut a, mut b, mut sum) = (Async::new(1), Async::new(2), Async::new(0));
//!
//! pool.submit(a.write(), |a| *a *= 10); // These two run in parallel,
//! pool.submit(b.write(), |b| *b *= 10);
//! pool.submit((a.read(), b.read(), sum.write()), |(a, b, sum)| *sum = a + b); // then this.
//!
//! assert_eq!(*sum.get_wait()?, 30);
//! # Ok::<(), epochal::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | hold data that tasks share | [`Async`] |
//! | start tasks, run batches and wait | [`Scheduler`], or the free functions such as [`submit`] |
//! | accumulate, or work on parts of an array | [`Async::commute`], [`Async::reduce`], [`Partition`] |
//! | write a library: lazy results, nested tasks, any destination | [`compute`], [`delegate`], [`anywhere`] |
//! | run the same tasks many times | [`Scheduler::repeat`], [`Graph`] |
//! | recurse or loop in parallel | [`join`], [`parallel_for`], [`parallel_reduce`] |
//! | borrow from the stack | [`Scheduler::scope`] |
//! | wait for several tasks, or give up | [`when_all`], [`when_any`], [`StopToken`], [`timeout`] |
//! | stream with back-pressure | [`channel`], [`Semaphore`], [`Pipeline`] |
//! | bound memory | [`Async::sized`], [`PoolBuilder::memory_budget`], [`PoolBuilder::window`] |
//! | run repeatably on one thread | [`DebugScheduler`] |
//! | run in parallel | [`PoolScheduler`] |
//! | run some tasks in a frame loop's ticks | [`MainThreadScheduler`] |
//! | run beside the memory of each NUMA node | `numa`, with the feature of that name |
//! | run on GPUs | the crate `epochal-cuda` |
//! | run on a cluster | the crate `epochal-mpi` |
//! | find out why it hangs or is slow | [`diagnostics`] |
//! | write a scheduler | [`backend`] |
//!
//! No feature is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `faer-0_24`, `ndarray-0_17` | partitions of that crate's matrices |
//! | `heapless-0_9` | declaring a `heapless::Vec` of buffers |
//! | `numa` | `NumaScheduler`, on Linux; it links to hwloc and libnuma |
//! | `paralight-0_0_12` | that crate's parallel iterators, on any [`Route`] |
//! | `perfetto` | `Trace::write_json` |
//! | `tracing` | `diagnostics::emit_spans` |

mod current;
mod debug;
mod device;
pub mod diagnostics;
mod global;
mod local;
mod main_thread;
#[cfg(feature = "numa")]
pub mod numa;
mod pool;
mod process;
mod random;
mod sync;
mod time;
mod watcher;

pub use current::{
    block_on, compute, current_scheduler, execute_batch, join, parallel_for, parallel_reduce,
    parallel_reduce_in_order, repeat, run_all, schedule, spawn, submit, submit_async, try_compute,
    try_submit,
};
pub use debug::{DebugBuilder, DebugScheduler, Order};
#[cfg(epochal_counts)]
pub use epochal_core::counted;
#[doc(no_inline)]
pub use epochal_core::partition::Partition;
pub use epochal_core::{
    Acquire, Async, AsyncBody, BoxError, Buffers, Chunks, CommuteBuffer, Delegate, Divisible,
    Error, ErrorKind, FailureHook, Graph, Items, JoinHandle, Member, Members, Nested, OutsideWake,
    Permit, Pipeline, Priority, ReadBuffer, ReadGuard, Recorder, ReduceBuffer, Reduction,
    Repeatable, Round, Route, Scheduler, Scope, ScopedJoinHandle, ScopedScheduler, Semaphore,
    Shared, StopToken, Stopped, Sum, Task, View, WhenAll, WhenAny, WriteBuffer, WriteGuard,
    anywhere, blocking, channel, chunks, delegate, fixed, migrate, mode, partition, when_all,
    when_any, yield_now,
};
pub use global::{global_scheduler, reset_global_scheduler, set_global_scheduler};
pub use local::spawn_local;
pub use main_thread::{MainThreadBuilder, MainThreadScheduler};
#[cfg(feature = "numa")]
#[doc(no_inline)]
pub use numa::NumaScheduler;
pub use pool::{Counters, Leftovers, PoolBuilder, PoolScheduler, Shutdown, participant_index};
pub use time::{Sleep, now, sleep, sleep_until, timeout};

/// For writing a scheduler: implement [`Backend`](backend::Backend), and put it in a
/// [`Port`](backend::Port).
pub mod backend {
    pub use crate::device::Device;
    pub use crate::diagnostics::{interest::keep_registry, recorded::offloaded::DeviceTrace};
    pub use crate::watcher::Watcher;
    pub use epochal_core::backend::{
        AccessKind, Accesses, Activation, Backend, Backlog, Batch, Blocking, Budget, Destination,
        Domain, Help, Host, InFlight, Link, OnHost, PendingWork, Port, Prepare, PrepareAgain,
        RawBackend, RawVTable, Runnable, StaticPort, TakesPlainBuffers, TaskList, TaskMemory,
        TaskRef, TaskStack, TaskState, Wait, checkpoint, current_domain, help_on_this_thread,
        move_to_domain, running_task, set_domain, wait_until, with_fresh_checkpoints,
    };
}

/// What most programs need.
pub mod prelude {
    #[cfg(feature = "numa")]
    pub use crate::NumaScheduler;
    pub use crate::{Async, DebugScheduler, Order, PoolScheduler, Scheduler};
}

static_assertions::assert_impl_all!(DebugScheduler: Send, Sync);
static_assertions::assert_impl_all!(PoolScheduler: Send, Sync);
