//! Why a program hangs, or is slow.
//!
//! | To | See |
//! |---|---|
//! | name tasks and values | [`Scheduler::named`], [`Async::named`](crate::Async::named) |
//! | list the live tasks, and what holds them up | [`Snapshot`] |
//! | get that from a running process | `report_on_signal`, or `EPOCHAL_SNAPSHOTS=FOLDER` |
//! | draw a run, and find its critical path | [`Recording`] |
//! | find an order that breaks a test | [`explore`] |
//! | count tasks, steals and sleeps | [`PoolScheduler::counters`](crate::PoolScheduler::counters) |
//! | get a `tracing` span for each task | `emit_spans`, with the feature `tracing` |
#![deny(unsafe_code)]

mod explore;
mod live;
mod observer;
mod recorded;
#[cfg(unix)]
mod signal;
#[cfg(feature = "tracing")]
mod spans;
mod text;

pub use explore::explore;
pub use live::{Snapshot, TaskInfo};
pub use recorded::{Dropped, Recording, Summary, Trace};
#[cfg(unix)]
pub use signal::{SignalService, report_on_signal};
#[cfg(feature = "tracing")]
pub use spans::emit_spans;

use crate::observe::{self, Interest};
use crate::{Route, Scheduler};
use std::env;
use std::sync::OnceLock;

type Site = &'static std::panic::Location<'static>;

/// Lists the tasks that `scheduler` admits from now on, for a [`Snapshot`]. It is for backends of your
/// own: debug schedulers always do so, and the others have a builder option.
pub fn keep_registry(scheduler: &impl Scheduler) {
    take_interest(scheduler.route(), |interest| interest.registry = true);
}

fn take_interest(route: Route, edit: impl Fn(&mut Interest)) -> Option<Interest> {
    is_observer();
    route.edit_interest(edit)
}

/// Makes us the process's observer, unless the program has set its own.
fn is_observer() -> bool {
    static IS_SET: OnceLock<bool> = OnceLock::new();
    // loom's threads would share the observer's thread-locals.
    !cfg!(loom) && *IS_SET.get_or_init(|| observe::set_observer(&observer::Diagnostics))
}

/// Starts what the environment asks for, and returns whether that includes the registry.
pub(crate) fn follow_environment() -> Result<bool, String> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let registry = match variable("EPOCHAL_REGISTRY") {
        Some(value) if value != "0" && value != "1" => {
            return Err(format!("EPOCHAL_REGISTRY is 0 or 1, not {value:?}"));
        }
        value => value.is_some_and(|value| value == "1"),
    };
    #[cfg(unix)]
    if let Some(folder) = variable("EPOCHAL_SNAPSHOTS") {
        return signal::serve_for_good(folder.into()).map(|()| true);
    }
    Ok(registry)
}
