//! Tasks and values in statics, and a small executor, for programs with no allocator.
//!
//! They use the same headers, epochs and buffers as those on the heap. Everything here may be
//! called from an interrupt handler. One that runs an executor gives its tasks that interrupt's priority.
//!
//! ```
//! use epochal_core::fixed::{Executor, TaskPool, ValueStorage};
//!
//! static EXECUTOR: Executor = Executor::new();
//! static TASKS: TaskPool<64, 2> = TaskPool::new();
//! static TOTAL: ValueStorage<u32, 2> = ValueStorage::new();
//!
//! let mut total = TOTAL.start(1)?;
//! TASKS.submit(EXECUTOR.route(), total.try_write()?, |total| *total += 1).unwrap();
//! TASKS.submit(EXECUTOR.route(), total.try_write()?, |total| *total *= 10).unwrap();
//! assert!(total.try_write().is_err(), "both epochs are in use");
//!
//! EXECUTOR.run_until_idle();
//! assert_eq!(*total.read().try_acquire().expect("the tasks have run")?, 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(unsafe_code)]

mod executor;
mod local;
mod pool;
mod value;
mod writes;

pub use crate::sys::hook::set_failure_hook;
pub use executor::Executor;
pub use local::{Local, LocalExecutor};
pub use pool::{Reserved, TaskPool, room_for};
pub use value::{FixedAsync, ValueStorage};
pub use writes::{Writable, try_write, write};

use core::fmt;

/// There was no room. It holds what was passed in, untouched, for another try.
pub struct Full<T = ()>(pub T);

impl<T> fmt::Display for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its fixed storage is full; try again later, or make the static larger")
    }
}

impl_debug!([T] Full<T>, |it| [it]);

impl<T> core::error::Error for Full<T> {}
