//! Building blocks that know nothing of tasks: atomics, locks, lists, memory, unwinding and errors.

#[macro_use]
mod macros;

#[cfg(feature = "alloc")]
pub(crate) mod block;
#[cfg(epochal_counts)]
pub mod counted;
pub(crate) mod error;
mod ids;
pub(crate) mod list;
#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "lock_no_std.rs")]
pub(crate) mod lock;
#[cfg_attr(not(feature = "std"), path = "nesting_no_std.rs")]
pub(crate) mod nesting;
pub(crate) mod sync;
#[cfg(feature = "std")]
pub(crate) mod thread_id;
#[cfg_attr(not(feature = "std"), path = "unwind_no_std.rs")]
pub(crate) mod unwind;
pub(crate) mod waker_slot;

pub use error::{Error, ErrorKind};
pub use ids::{Domain, Route, TaskState};

/// A place in the user's source.
pub(crate) type Site = &'static core::panic::Location<'static>;

/// A field that only builds with `alloc` have. In others it takes no room, and `get` gives `None`.
#[derive(Clone, Copy)]
pub(crate) struct IfAlloc<T>([T; HAS_ALLOC as usize]);

const HAS_ALLOC: bool = cfg!(feature = "alloc");

impl<T> IfAlloc<T> {
    #[inline(always)]
    pub(crate) fn new(make: impl Fn() -> T) -> Self {
        Self(core::array::from_fn(|_| make()))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        self.0.first()
    }
}
