//! Values, the buffers that order access to them, and the guards and views that give it.

mod acquire;
mod cell;
mod containers;
mod declared;
pub(crate) mod fixed;
#[cfg(feature = "alloc")]
mod heap;
mod home;
mod input;
pub mod mode;
#[cfg(feature = "alloc")]
mod not_buffers;
#[cfg(feature = "alloc")]
pub mod partition;
#[cfg(feature = "alloc")]
mod prepared;
mod read;
#[cfg(feature = "alloc")]
mod shared;
#[cfg(feature = "std")]
mod wait;
mod write;

pub use acquire::Acquire;
pub use declared::{Buffers, View};
pub(crate) use declared::{Declare, Inputs, declare, poll_views};
#[cfg(feature = "std")]
pub(crate) use input::Input;
pub use read::{ReadBuffer, ReadGuard};
pub(crate) use write::DroppedWrite;
pub use write::{WriteBuffer, WriteGuard};
#[cfg(feature = "alloc")]
pub use {
    heap::Async,
    prepared::Prepare,
    shared::{CommuteBuffer, ReduceBuffer, Reduction, Sum},
};

/// Makes a type invariant in `T`, an owner of it for the drop check, and neither `Send` nor `Sync`.
type Invariant<T> = core::marker::PhantomData<(T, *mut T)>;
