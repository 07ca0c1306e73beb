//! Repeated graphs: tasks that are recorded once, and run many times.
//!
//! | File | Holds |
//! |---|---|
//! | `recording` | what `record` has submitted so far |
//! | `order`, `adjacency` | which task comes after which, in a round and from one to the next |
//! | `steps` | the bodies, in flat arrays |
//! | `program` | the finished recording, and how its tasks are called |
//! | `plan` | how they are fused into groups, and where each group belongs |
//! | `tuner` | which plan to use, from measured times |
//! | `run` | the one task that holds the values, and goes from leg to leg |
//! | `serial` | some rounds on one worker |
//! | `leg` | some rounds of one plan, on several workers |

mod adjacency;
mod leg;
mod order;
mod plan;
mod program;
mod recording;
mod run;
mod serial;
mod steps;
mod tuner;

pub(crate) use program::Program;
pub(crate) use recording::Recording;
pub(crate) use run::start;
