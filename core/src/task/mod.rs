//! Tasks with their types: a body, its inputs and its result, on the heap or in a static.
//!
//! A task is born in `heap` or `place`, and handed to a scheduler in `admission`. `inputs` makes it wait, and
//! `steps` polls and ends it. `join` gives its result, and `scope` lets it borrow.

pub(crate) mod body;
mod inputs;
mod place;
mod steps;

#[cfg(feature = "alloc")]
mod admission;
#[cfg(feature = "alloc")]
pub(crate) mod heap;
#[cfg(feature = "alloc")]
mod join;
#[cfg(feature = "alloc")]
pub(crate) mod scope;

#[cfg(feature = "alloc")]
pub(crate) use admission::Unadmitted;
pub(crate) use place::{Place, Vacancy};
#[cfg(feature = "alloc")]
pub use {body::AsyncBody, join::JoinHandle, scope::Scope};
