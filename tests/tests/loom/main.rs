//! Model checks of the lock-free protocols, on the code that ships: `bash .ci/run loom`.
//!
//! loom fails a model on a data race in a value or a field of the runtime, on a leaked block, and
//! on a thread that sleeps for ever.
#![cfg(loom)]

mod backlogs;
mod epochs;
mod fixed;
mod forks;
mod graphs;
#[cfg(feature = "numa")]
mod numa;
mod pool;
mod rosters;
mod shared;
mod tasks;
mod waiters;

use loom::cell::UnsafeCell;

/// Explores every run with up to this many preemptions, or `LOOM_MAX_PREEMPTIONS`.
fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 20_000;
    builder.check(test);
}

/// A number whose accesses loom checks for races. Dropping it counts as a write.
struct Checked(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and fails the model where this would be wrong.
unsafe impl Sync for Checked {}

impl Checked {
    fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|number| unsafe { *number })
    }

    fn add(&self, term: u32) {
        // SAFETY: as above.
        self.0.with_mut(|number| unsafe { *number += term });
    }
}

impl Drop for Checked {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.add(0);
        }
    }
}
