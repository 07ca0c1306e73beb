//! Moving bytes between ranks.
//!
//! A receiver *asks* for a message when it is ready for it, and only then does the sender *reply*,
//! with a value or a failure. So no rank holds data that it has not asked for.
//!
//! `match_table` matches asks with sends and knows nothing of MPI, `wire` makes the MPI calls and knows
//! nothing of the frames, `endpoint` joins the two, and `watcher` is the thread that drives them.

mod endpoint;
mod frame;
mod match_table;
mod session;
mod transfer;
mod waits;
mod watcher;
mod wire;

pub(crate) use endpoint::Endpoint;
pub(crate) use frame::{Key, Reply};
pub(crate) use session::join;
pub(crate) use transfer::{Receiving, Sending};
pub(crate) use wire::Limits;
