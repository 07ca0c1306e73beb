//! Moving bytes between ranks.
//!
//! A receiver *asks* for a message when it is ready for it, and only then does the sender *reply*,
//! with a value or a failure. So no rank holds data that it has not asked for.
//!
//! | File | Job |
//! |---|---|
//! | `transfer` | the two ends of one message, as tasks use them |
//! | `match_table`, `waits`, `frame` | pairs asks with sends, and keeps each one's outcome |
//! | `wire`, `memory` | makes the MPI calls, on memory that it owns or has been lent |
//! | `endpoint` | has both under one lock |
//! | `poller`, `watcher` | look for arrivals: on an idle worker, or else on a thread |
//! | `session` | joins MPI, and leaves before it ends |

mod endpoint;
mod frame;
mod match_table;
mod memory;
mod poller;
mod session;
mod transfer;
mod waits;
mod watcher;
mod wire;

pub(crate) use endpoint::Endpoint;
pub(crate) use frame::Key;
pub(crate) use memory::Block;
pub(crate) use session::join;
pub(crate) use transfer::{Receiving, Sending, Sent};
pub(crate) use wire::Limits;
