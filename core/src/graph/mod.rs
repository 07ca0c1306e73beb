//! Repeated graphs: tasks that are recorded once, and run many times.
//!
//! | File | Holds |
//! |---|---|
//! | `recording` | what `record` has submitted so far |
//! | `order`, `adjacency` | which task comes after which, in a round and from one to the next |
//! | `program` | the finished tasks, and how one is called |
//! | `plan` | how they are fused into groups, and where each group belongs |
//! | `tuner` | which plan to use, from measured times |
//! | `run` | the one task that holds the values, and goes from leg to leg |
//! | `leg` | some rounds of one plan, on several workers |

mod adjacency;
mod leg;
mod order;
mod plan;
mod program;
mod recording;
mod run;
mod tuner;

pub(crate) use program::{Program, Step};
pub(crate) use recording::Recording;
pub(crate) use run::start;
