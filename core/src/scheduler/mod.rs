//! Schedulers: the trait that programs use, the one that backends implement, and the routes,
//! batches and waits between them.

mod backend;
#[cfg(feature = "alloc")]
mod batch;
#[cfg_attr(not(feature = "std"), path = "no_context.rs")]
pub(crate) mod context;
#[cfg(feature = "alloc")]
mod front;
#[cfg(feature = "std")]
mod overrides;
#[cfg(feature = "alloc")]
mod port;
mod route;
#[cfg(feature = "alloc")]
mod signal;
#[cfg(feature = "std")]
mod stall;
#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "spin_wait.rs")]
pub(crate) mod wait;

pub use backend::{Backend, Domain};
pub(crate) use route::AtomicRoute;
pub use route::{Link, Route};
#[cfg(feature = "alloc")]
pub use {backend::Help, batch::Batch, front::Scheduler, port::Port};
#[cfg(feature = "std")]
pub use {overrides::ScopedScheduler, overrides::set_global_route, stall::OutsideWake};
