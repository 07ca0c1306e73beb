//! The kinds of access, and how a task declares them.
//!
//! A *buffer* is a place in a value's order. Declared to a task, it becomes an `Input`, which waits, is
//! checked, lends its view and is released. A new kind of access is a buffer type with `Declare` and `Lend`,
//! an `Input`, and an `AccessKind`. `containers` then lets it into any tuple or `Vec`, on every backend. With `Record`
//! it can be in a repeated graph too.

mod acquire;
mod containers;
mod declared;
#[cfg(feature = "alloc")]
mod destination;
mod input;
pub mod mode;
#[cfg(feature = "alloc")]
mod prepared;
mod read;
#[cfg(feature = "std")]
pub(crate) mod recorded;
#[cfg(feature = "alloc")]
pub(crate) mod shared;
mod write;

pub use acquire::Acquire;
pub use declared::{AccessKind, Buffers, View};
pub use read::{ReadBuffer, ReadGuard};
pub use write::{WriteBuffer, WriteGuard};
#[cfg(feature = "alloc")]
pub use {
    destination::{Accesses, Destination, Host, OnHost, TakesPlainBuffers},
    prepared::Prepare,
    shared::{CommuteBuffer, ReduceBuffer, Reduction, Sum},
};

pub(crate) use declared::{Declare, EachInput, Inputs, Lend};
#[cfg(feature = "alloc")]
pub(crate) use destination::plain_buffer;
pub(crate) use input::{
    Dependency, Granted, Input, check, count_dependencies, declare, each_dependency,
    poll_all_ready, poll_views,
};
