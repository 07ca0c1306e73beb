//! A recorded run: each thread's `writer` fills a `log`, `trace` joins those, `replay` finds the
//! dependencies and the critical path, and the other modules write it down.

mod chunk;
mod clock;
mod dot;
mod entry;
mod folded;
mod kinds;
mod log;
pub(crate) mod offloaded;
#[cfg(feature = "perfetto")]
mod perfetto;
mod replay;
mod summary;
mod svg;
mod trace;
mod writer;

pub use log::Dropped;
pub use summary::Summary;
pub use trace::Trace;
pub(super) use writer::TraceWriter;

use crate::{Error, ErrorKind, Route, Scheduler};
use log::Session;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// Records the tasks that a scheduler admits, and its batches, until it is finished or dropped.
///
/// ```
/// use epochal::diagnostics::Recording;
/// use epochal::prelude::*;
///
/// let pool = PoolScheduler::new(2)?;
/// let recording = Recording::start(&pool)?;
/// let mut total = Async::new(0).named("total");
/// pool.named("add").submit(total.write(), |total| *total += 1);
/// pool.named("print").submit(total.read(), |total| println!("{total}"));
/// pool.run_all();
///
/// let trace = recording.finish();
/// assert_eq!(trace.summary().critical_tasks.len(), 2);
/// trace.write_svg(std::io::sink())?;
/// # Ok::<(), epochal::BoxError>(())
/// ```
#[must_use = "the recording is lost when this is dropped"]
pub struct Recording {
    route: Route,
    slot_names: Vec<String>,
    session: Arc<Session>,
}

impl Recording {
    /// Starts one that takes at most 256 MiB, which is room for one or two million tasks.
    ///
    /// # Errors
    /// [`Refused`](ErrorKind::Refused) if the scheduler is being recorded already, or is gone.
    #[track_caller]
    pub fn start(scheduler: &impl Scheduler) -> Result<Self, Error> {
        Self::start_within(scheduler, 256 << 20)
    }

    /// Starts one that takes at most this many bytes, as it needs them. Once half are used it takes no
    /// more tasks, since those that it has must yet run. It counts what it [drops](Summary::dropped).
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    #[track_caller]
    pub fn start_within(scheduler: &impl Scheduler, bytes: usize) -> Result<Self, Error> {
        let route = scheduler.route().whole();
        let recording =
            Self { route, slot_names: route.slot_names(), session: Session::open(bytes) };
        let before = super::interest::take_interest(route, |interest| {
            if interest.recording == 0 {
                interest.recording = recording.session.number;
            }
        });
        let why = match before {
            Some(interest) if interest.recording == 0 => return Ok(recording),
            Some(_) => "that scheduler is being recorded already; finish that recording first",
            None => "that scheduler is gone, so it cannot be recorded",
        };
        Err(Error::new(ErrorKind::Refused, Location::caller(), why))
    }

    /// Stops it. Activations that have not ended are left out, so wait for the tasks first.
    pub fn finish(self) -> Trace {
        Trace::new(&self.session, &self.slot_names)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        super::interest::take_interest(self.route, |interest| {
            if interest.recording == self.session.number {
                interest.recording = 0;
            }
        });
        self.session.close();
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording")
            .field("dropped", &self.session.dropped())
            .finish_non_exhaustive()
    }
}
