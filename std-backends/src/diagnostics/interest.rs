//! Turning the diagnostics on, from the program or from the environment.

use crate::observe::{self, Interest};
use crate::{Route, Scheduler};
use std::env;

/// Lists the tasks that `scheduler` admits from now on, for a [`Snapshot`](super::Snapshot). It is for backends of your
/// own: debug schedulers always do so, and the others have a builder option.
pub fn keep_registry(scheduler: &impl Scheduler) {
    take_interest(scheduler.route(), |interest| interest.registry = true);
}

pub(super) fn take_interest(route: Route, edit: impl Fn(&mut Interest)) -> Option<Interest> {
    // loom's threads would share the observer's thread-locals.
    if !cfg!(loom) {
        observe::set_observer(&super::observer::Diagnostics);
    }
    route.edit_interest(edit)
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
        return super::signal::serve_for_good(folder.into()).map(|()| true);
    }
    Ok(registry)
}
