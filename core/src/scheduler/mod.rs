//! Schedulers: the trait that programs use, the one that backends implement, and the routes,
//! batches and waits between them.

#[cfg(feature = "std")]
mod audience;
mod backend;
#[cfg(feature = "alloc")]
mod batch;
mod checkpoint;
#[cfg_attr(not(feature = "std"), path = "no_context.rs")]
pub(crate) mod context;
mod domain;
#[cfg(feature = "alloc")]
mod front;
#[cfg(feature = "alloc")]
mod in_flight;
#[cfg(feature = "alloc")]
mod link;
#[cfg(feature = "std")]
mod overrides;
#[cfg(feature = "alloc")]
mod port;
#[cfg(feature = "alloc")]
mod priority;
mod raw;
mod route;
#[cfg(feature = "alloc")]
mod signal;
#[cfg(feature = "std")]
mod stall;
mod static_port;
#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "spin_wait.rs")]
pub(crate) mod wait;

pub use backend::Backend;
pub(crate) use checkpoint::Checkpoint;
pub use domain::Domain;
pub use raw::{RawBackend, RawVTable};
pub(crate) use route::AtomicRoute;
pub use route::Route;
pub use static_port::StaticPort;
#[cfg(feature = "alloc")]
pub use {
    backend::Help, batch::Batch, front::Scheduler, in_flight::InFlight, link::Link, port::Port,
    priority::Priority,
};
#[cfg(feature = "std")]
pub use {
    checkpoint::checkpoint, overrides::ScopedScheduler, overrides::set_global_route,
    stall::OutsideWake,
};
#[cfg(feature = "alloc")]
pub(crate) use {domain::AtomicDomain, in_flight::Flight};

/// With no `run_all`, nothing is counted.
#[cfg(not(feature = "alloc"))]
pub(crate) enum Flight {}

#[cfg(not(feature = "alloc"))]
impl Flight {
    pub(crate) unsafe fn begin(_: Route) -> Option<Self> {
        None
    }
}
