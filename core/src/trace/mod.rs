//! What tasks and threads tell an [`Observer`], for building diagnostics into a runtime of your own.
//!
//! A process has one observer. `epochal::diagnostics` installs itself as that with the first debug
//! scheduler, registry or recording, so programs that use `epochal` have no need of this module. If
//! another came first, it prints a warning, and its reports and traces are empty.
//!
//! A task is observed from its admission to its end if the scheduler that admits it has an
//! [`Interest`]. Threads outside tasks are observed once there is an observer. The tasks of a
//! [`TaskPool`](crate::fixed::TaskPool) never are.
//!
//! ```
//! use epochal_core::fixed::Executor;
//! use epochal_core::trace::{self, Admission, Event, Observed, Observer};
//! use epochal_core::Scheduler;
//! use std::sync::Mutex;
//!
//! struct Log(Mutex<Vec<String>>);
//!
//! impl Observer for Log {
//!     fn admitted(&self, task: &Admission<'_>) -> u64 {
//!         self.0.lock().unwrap().push(format!("admitted {}", task.name.unwrap_or("a task")));
//!         7
//!     }
//!
//!     fn note(&self, task: Option<Observed>, event: Event<'_>) {
//!         if let (Some(task), Event::Ended) = (task, event) {
//!             self.0.lock().unwrap().push(format!("ended {}", task.id));
//!         }
//!     }
//! }
//!
//! static LOG: Log = Log(Mutex::new(Vec::new()));
//! static EXECUTOR: Executor = Executor::new();
//!
//! assert!(trace::set_observer(&LOG));
//! EXECUTOR.route().edit_interest(|interest| interest.tag = 1);
//! EXECUTOR.route().named("blink").submit((), |()| ());
//! EXECUTOR.run_until_idle();
//! assert_eq!(*LOG.0.lock().unwrap(), ["admitted blink", "ended 7"]);
//! ```
#![forbid(unsafe_code)]

mod debug_info;
mod event;
mod probe;

pub use event::{Access, Admission, Awaited, Event, Interest, Observed, Observer, Resource};
pub use probe::{Probe, Progress, Sighting};

pub(crate) use debug_info::{DebugInfo, Name, Provenance, Stamp};
pub(crate) use probe::{HoldTrace, TaskTrace};

use crate::sys::sync::{Relaxed, unmodelled::AtomicUsize};
use std::sync::OnceLock;

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

/// Sets the process's one observer. Returns false if it has one already.
pub fn set_observer(observer: &'static dyn Observer) -> bool {
    OBSERVER.set(observer).inspect(|()| core::mem::forget(WatchesTakes::new())).is_ok()
}

/// While one exists, each buffer that is taken is told to the observer and to its thread's recordings. A
/// thread needs to see only its own, so Relaxed.
pub(crate) struct WatchesTakes(());

static WATCHERS: AtomicUsize = AtomicUsize::new(0);

impl WatchesTakes {
    pub(crate) fn new() -> Self {
        WATCHERS.fetch_add(1, Relaxed);
        Self(())
    }

    #[inline(always)]
    pub(crate) fn any() -> bool {
        WATCHERS.load(Relaxed) != 0
    }
}

impl Drop for WatchesTakes {
    fn drop(&mut self) {
        WATCHERS.fetch_sub(1, Relaxed);
    }
}

#[inline(always)]
pub(crate) fn observer() -> Option<&'static dyn Observer> {
    OBSERVER.get().copied()
}

#[inline(never)]
pub(crate) fn tell(task: Option<Observed>, event: Event<'_>) {
    if let Some(observer) = observer() {
        crate::sys::unwind::ignore_panic(|| observer.note(task, event));
    }
}
