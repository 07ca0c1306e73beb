//! A recording's clock. Two readings of the system's would cost more than a small task.

use std::time::Instant;

#[derive(Clone, Copy)]
pub(super) struct Clock {
    start: Instant,
    /// The processor's counter at that time, if it has one that is steady.
    first_count: Option<u64>,
}

impl Clock {
    pub(super) fn start() -> Self {
        let first_count = has_steady_counter().then(count);
        Self { start: Instant::now(), first_count }
    }

    /// Since the start.
    #[inline]
    pub(super) fn ticks(&self) -> u64 {
        match self.first_count {
            Some(first) => count().saturating_sub(first),
            None => self.start.elapsed().as_nanos() as u64,
        }
    }

    pub(super) fn nanoseconds_at(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.start).as_nanos() as u64
    }

    /// Measured over the whole time so far.
    pub(super) fn nanoseconds_per_tick(&self) -> f64 {
        let nanoseconds = self.start.elapsed().as_nanos() as f64;
        self.first_count.map_or(1.0, |_| nanoseconds / self.ticks().max(1) as f64)
    }
}

/// Linux keeps time by the counter only if that runs at one rate, and in step on all CPUs.
fn has_steady_counter() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(target_arch = "x86_64") && std::fs::read(SOURCE).is_ok_and(|name| name == b"tsc\n")
}

#[inline]
#[allow(unsafe_code, reason = "the one instruction")]
fn count() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
