//! Running a test in many orders.

use super::Snapshot;
use crate::{DebugScheduler, Error, Order, Scheduler, ScopedScheduler};
use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

/// Runs `test` once for each seed below `seeds`, on a new debug scheduler in the order
/// [`Uneven`](Order::Uneven). That is the current scheduler meanwhile, and runs what is left afterwards.
///
/// With `EPOCHAL_SEED=N` in the environment, it runs that seed alone.
///
/// ```should_panic
/// use epochal::prelude::*;
/// use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
/// use std::sync::Arc;
///
/// epochal::diagnostics::explore(100, |s| {
///     let loaded = Arc::new(AtomicBool::new(false)); // No epoch orders access to this.
///     let seen = loaded.clone();
///     s.submit((), move |()| loaded.store(true, SeqCst));
///     s.submit((), move |()| assert!(seen.load(SeqCst)));
/// });
/// ```
///
/// # Panics
/// With the seed, at the first under which `test` panics, a failure reaches nobody or a task stays suspended. Also if `seeds` is
/// zero, or the variable is not a number.
#[track_caller]
pub fn explore(seeds: u64, mut test: impl FnMut(&DebugScheduler)) {
    assert!(seeds > 0, "explore needs at least one seed");
    let seeds = match env::var_os("EPOCHAL_SEED").filter(|seed| !seed.is_empty()) {
        None => 0..=seeds - 1,
        Some(text) => match text.to_string_lossy().parse::<u64>() {
            Ok(seed) => seed..=seed,
            Err(_) => panic!("EPOCHAL_SEED is a whole number, not {text:?}"),
        },
    };
    for seed in seeds {
        if let Err(why) = run(seed, &mut test) {
            panic!("the test failed under seed {seed}; EPOCHAL_SEED={seed} replays it: {why}");
        }
    }
}

fn run(seed: u64, test: impl FnOnce(&DebugScheduler)) -> Result<(), String> {
    let unseen = Arc::new(OnceLock::new());
    let first = unseen.clone();
    let hook = move |error: &Error| _ = first.set(error.to_string());
    let scheduler =
        DebugScheduler::builder().order(Order::Uneven { seed }).failure_hook(hook).build();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let _current = ScopedScheduler::new(&scheduler);
        test(&scheduler);
        scheduler.run_all();
    }));
    outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked").to_owned()
    })?;
    let left = Snapshot::of(&scheduler);
    match unseen.get() {
        Some(failure) => Err(failure.clone()),
        None if left.tasks().is_empty() => Ok(()),
        None => Err(format!("it left tasks behind; {left}")),
    }
}
