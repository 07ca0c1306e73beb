//! Values on the heap, as programs see them: whole, or split into parts.

mod not_buffers;
pub mod partition;
mod value;
#[cfg(feature = "std")]
mod wait;

pub use value::Async;
