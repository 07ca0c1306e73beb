//! Looking again for a short while before going to sleep.
#![forbid(unsafe_code)]

use crate::sync::thread;
use std::time::{Duration, Instant};

/// About what it costs to put a thread to sleep and wake it again.
const LONGEST: Duration = Duration::from_micros(50);

/// A spin that shortens each time it finds nothing, so that sparse work costs little CPU.
pub(in crate::pool) struct Spin {
    length: Duration,
}

impl Spin {
    pub(in crate::pool) fn new() -> Self {
        Self { length: LONGEST }
    }

    /// Calls `attempt` at least once, and until it gives something or the time is up.
    pub(in crate::pool) fn until<R>(
        &mut self,
        mut attempt: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        let found = attempt();
        if found.is_some() || self.length.is_zero() || cfg!(loom) {
            return found;
        }
        let start = Instant::now();
        loop {
            // Whoever would make the work may be waiting for this core.
            thread::yield_now();
            if let found @ Some(_) = attempt() {
                self.length = LONGEST;
                return found;
            }
            if start.elapsed() >= self.length {
                return None;
            }
        }
    }

    /// Learns from how long the thread slept after a spin that found nothing.
    pub(in crate::pool) fn slept(&mut self, duration: Duration) {
        self.length = match self.length / 2 {
            _ if duration < 4 * LONGEST => LONGEST,
            half if half < LONGEST / 16 => Duration::ZERO,
            half => half,
        };
    }
}
