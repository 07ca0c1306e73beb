//! Turning the diagnostics on, from the program or from the environment.

use crate::{Route, Scheduler};
use epochal_core::trace::{self, Interest};
use std::io::{self, Write};
use std::{env, sync::LazyLock};

/// Lists the tasks that `scheduler` admits from now on, for a [`Snapshot`](super::Snapshot). It is for backends of your
/// own: debug schedulers always do so, and the others have a builder option.
pub fn keep_registry(scheduler: &impl Scheduler) {
    take_interest(scheduler.route(), |wanted| wanted.registry = true);
}

/// What we keep in a scheduler's `Interest`.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) registry: bool,
    pub(super) spans: bool,
    /// Zero for none, and below 2³¹.
    pub(super) recording: u32,
}

impl From<Interest> for Wanted {
    #[inline]
    fn from(Interest { probes, tag, .. }: Interest) -> Self {
        Self { registry: probes, spans: tag & 1 != 0, recording: tag >> 1 }
    }
}

/// Returns what was wanted before, or `None` if the scheduler is gone.
pub(super) fn take_interest(route: Route, edit: impl Fn(&mut Wanted)) -> Option<Wanted> {
    // loom's threads would share the observer's thread-locals.
    static IS_OBSERVER: LazyLock<bool> = LazyLock::new(|| cfg!(loom) || observe());
    if !*IS_OBSERVER {
        return Some(Wanted::from(Interest::default()));
    }
    let before = route.edit_interest(|interest| {
        let mut wanted = Wanted::from(*interest);
        edit(&mut wanted);
        (interest.probes, interest.tag) =
            (wanted.registry, wanted.recording << 1 | u32::from(wanted.spans));
    });
    before.map(Wanted::from)
}

fn observe() -> bool {
    let is_first = trace::set_observer(&super::observer::Diagnostics);
    if !is_first {
        let why = "the process has another observer, so reports and traces will show no tasks";
        let _ = writeln!(io::stderr(), "epochal: {why}");
    }
    is_first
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
