//! Tools around the task graph: joining, and passing messages with back-pressure.
#![forbid(unsafe_code)]

pub mod channel;
mod member;
mod pipeline;
mod semaphore;
mod wait_queue;
mod when_all;
mod when_any;

pub use member::Member;
pub use pipeline::Pipeline;
pub use semaphore::{Permit, Semaphore};
pub use when_all::{Members, WhenAll, when_all};
pub use when_any::{WhenAny, when_any};
