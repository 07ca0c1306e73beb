//! Why a program hangs, or is slow.
//!
//! | To | See |
//! |---|---|
//! | name tasks and values | [`Scheduler::named`](crate::Scheduler::named), [`Async::named`](crate::Async::named) |
//! | list the live tasks, and what holds them up | [`Snapshot`] |
//! | get that from a running process | `report_on_signal`, or `EPOCHAL_SNAPSHOTS=FOLDER` |
//! | draw a run, and find its critical path | [`Recording`] |
//! | find an order that breaks a test | [`explore`] |
//! | count tasks, steals and sleeps | [`PoolScheduler::counters`](crate::PoolScheduler::counters) |
//! | get a `tracing` span for each task | `emit_spans`, with the feature `tracing` |
#![deny(unsafe_code)]

mod explore;
pub(crate) mod interest;
mod live;
mod observer;
pub(crate) mod recorded;
#[cfg(unix)]
mod signal;
#[cfg(feature = "tracing")]
mod spans;
mod text;

pub use explore::explore;
pub use live::{BufferInfo, Snapshot, TaskInfo};
pub use recorded::{Dropped, Recording, Summary, Trace};
#[cfg(unix)]
pub use signal::{SignalService, report_on_signal};
#[cfg(feature = "tracing")]
pub use spans::emit_spans;

type Site = &'static std::panic::Location<'static>;
