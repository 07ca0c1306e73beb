//! Tasks without their types, and the schedulers that run them. The two are one layer, since a wake
//! follows its task's route and a backend queues tasks.
//!
//! | Files | Hold |
//! |---|---|
//! | `header`, `state`, `attributes`, `extension`, `reference` | what every task has, and who may touch it |
//! | `waker`, `ready`, `runnable`, `backlog`, `reaper` | how one is woken, queued, run and cancelled |
//! | `backend`, `raw_backend`, `route`, `port`, `link`, `in_flight` | schedulers, and the ways to them |
//! | `context`, `overrides`, `report`, `observe`, `interest` | what a thread is in the middle of, and who is told |
//! | `wait`, `signal`, `stall`, `batch` | blocking calls |
//! | `budget`, `footprint`, `pending` | the bytes of sized values, and the outside work for which their limit holds |
//! | `stop`, `scope`, `roster`, `cohort` | stop tokens and scopes, and the lists of their tasks |
//! | `checkpoint`, `suspend`, `parking` | ways to yield, and to wait with no node |

mod attributes;
mod checkpoint;
#[cfg_attr(not(feature = "std"), path = "context_no_std.rs")]
pub(crate) mod context;
mod header;
pub(crate) mod observe;
pub(crate) mod parking;
mod raw_backend;
mod ready;
pub(crate) mod reaper;
mod reference;
mod report;
mod route;
mod runnable;
mod state;
mod suspend;
pub(crate) mod waker;

#[cfg(feature = "alloc")]
mod backend;
#[cfg(feature = "alloc")]
pub(crate) mod batch;
#[cfg(feature = "alloc")]
mod cohort;
#[cfg(feature = "alloc")]
mod extension;
#[cfg(feature = "alloc")]
mod in_flight;
#[cfg(feature = "alloc")]
mod link;
#[cfg(not(feature = "alloc"))]
mod no_alloc;
#[cfg(feature = "alloc")]
mod port;
#[cfg(feature = "alloc")]
mod roster;
#[cfg(feature = "alloc")]
mod scope;
#[cfg(feature = "alloc")]
mod signal;
#[cfg(feature = "alloc")]
mod stop;
#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "wait_no_std.rs")]
pub(crate) mod wait;

#[cfg(feature = "std")]
mod backlog;
#[cfg(feature = "std")]
mod budget;
#[cfg(feature = "std")]
mod footprint;
#[cfg(feature = "std")]
mod interest;
#[cfg(feature = "std")]
pub(crate) mod overrides;
#[cfg(feature = "std")]
mod pending;
#[cfg(feature = "std")]
mod stall;

pub use attributes::{Home, Priority};
pub use header::TaskRef;
pub use raw_backend::{RawBackend, RawVTable};
pub use ready::ReadyTasks;
pub use route::StaticPort;
pub use runnable::{Activation, Runnable, TaskList, TaskStack};
pub use suspend::{current_domain, yield_now};
#[cfg(feature = "alloc")]
pub use {
    backend::{Backend, Help},
    batch::Batch,
    in_flight::InFlight,
    link::Link,
    port::Port,
    stop::{StopToken, Stopped},
};
#[cfg(feature = "std")]
pub use {
    backlog::Backlog,
    budget::Budget,
    checkpoint::checkpoint,
    context::{running_task, with_fresh_checkpoints},
    observe::observed_task,
    overrides::set_global_route,
    pending::PendingWork,
    stall::OutsideWake,
    suspend::{migrate, move_to_domain, set_domain},
};

pub(crate) use header::{Header, RawTask, TaskVTable};
pub(crate) use state::{Reason, State};
pub(crate) use {attributes::Attributes, checkpoint::Checkpoint, report::contain};

#[cfg(not(feature = "alloc"))]
pub use no_alloc::*;
#[cfg(feature = "std")]
pub(crate) use {backlog::Entry, batch::ItemContext, footprint::Footprint, state::Look};
#[cfg(feature = "alloc")]
pub(crate) use {cohort::Membership, scope::ScopeState};
#[cfg(feature = "alloc")]
use {extension::Extension, in_flight::Flight, port::TargetExtras};
