//! Building blocks that know nothing of tasks: atomics, locks, lists, memory, unwinding and errors.

#[macro_use]
mod macros;

#[cfg(feature = "alloc")]
pub(crate) mod block;
#[cfg(epochal_counts)]
pub mod counted;
pub(crate) mod error;
pub(crate) mod hook;
mod ids;
pub(crate) mod list;
#[cfg(feature = "alloc")]
#[cfg_attr(not(feature = "std"), path = "lock_no_std.rs")]
pub(crate) mod lock;
#[cfg_attr(not(feature = "std"), path = "nesting_no_std.rs")]
pub(crate) mod nesting;
#[cfg(not(target_has_atomic = "ptr"))]
mod no_cas;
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

/// What is kept of a site. With `terse-errors` all are one, so that the others stay out of the program.
#[inline(always)]
pub(crate) fn kept(site: Site) -> Site {
    if HAS_DETAILS { site } else { const { core::panic::Location::caller() } }
}

/// The same, for the text of a check.
pub(crate) const fn detail(text: &'static str) -> &'static str {
    if HAS_DETAILS { text } else { "" }
}

const HAS_DETAILS: bool = HAS_ALLOC || !cfg!(feature = "terse-errors");

/// A field that only builds with `alloc` have. In others it takes no room, and `get` gives `None`.
#[derive(Clone, Copy)]
pub(crate) struct IfAlloc<T>([T; HAS_ALLOC as usize]);

pub(crate) const HAS_ALLOC: bool = cfg!(feature = "alloc");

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
