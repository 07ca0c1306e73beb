//! Values on the heap, as programs see them: whole, shared, split into parts, or delegated to a task.

#[cfg(feature = "std")]
mod delegate;
mod not_buffers;
pub mod partition;
mod shared;
mod value;
#[cfg(feature = "std")]
mod wait;

#[cfg(feature = "std")]
pub use delegate::{Delegate, delegate};
pub use shared::Shared;
pub use value::Async;
