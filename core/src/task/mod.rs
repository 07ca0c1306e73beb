//! Tasks: where one is born (`heap`, `lazy`, `place`), waits (`waker`), runs (`runnable`) and dies
//! (`reaper`). `state` says who may touch what.

#[cfg(feature = "alloc")]
mod admission;
#[cfg(feature = "alloc")]
pub(crate) mod async_body;
pub(crate) mod body;
#[cfg(feature = "alloc")]
mod enrolment;
mod header;
#[cfg(feature = "alloc")]
pub(crate) mod heap;
#[cfg(feature = "alloc")]
mod join;
#[cfg(feature = "alloc")]
mod large;
#[cfg(feature = "alloc")]
mod lazy;
mod list;
#[cfg(feature = "std")]
mod observation;
mod place;
pub(crate) mod reaper;
mod reference;
mod released;
mod runnable;
mod state;
mod steps;
mod suspend;
#[cfg(feature = "alloc")]
mod waker;

pub(crate) use header::RawTask;
#[cfg(feature = "alloc")]
pub use join::JoinHandle;
#[cfg(feature = "alloc")]
pub use lazy::{Nested, Task};
pub use list::{TaskList, TaskStack};
#[cfg(feature = "std")]
pub use observation::Admission;
pub(crate) use place::Place;
pub use reference::{TaskRef, TaskState};
pub(crate) use released::Released;
pub use runnable::{Activation, Runnable};
#[cfg(feature = "alloc")]
pub(crate) use state::Reason;
pub use suspend::yield_now;
#[cfg(feature = "std")]
pub use suspend::{current_domain, migrate, set_domain};
