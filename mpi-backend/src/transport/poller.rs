//! A task that polls MPI while other tasks wait for it. It has the lowest priority, so an idle worker runs it, and then runs
//! what it wakes. That spares each message two hand-overs between threads.
#![forbid(unsafe_code)]

use super::Endpoint;
use epochal::{Priority, ReadBuffer, Route, Scheduler};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

/// After this much polling in vain it ends, and leaves the rest to the watcher.
const LONGEST_SPIN: Duration = Duration::from_millis(10);
/// A few microseconds' worth. Then other tasks get a turn.
const POLLS_AT_ONCE: usize = 32;
/// Whoever would answer may be waiting for this core, so after this it gives the core away between its turns.
const LONGEST_HOLD: Duration = Duration::from_micros(10);

struct Poller {
    endpoint: Arc<Endpoint>,
    /// Keeps `finish` waiting, so that no shutdown after it has to cancel this task.
    _unfinished: ReadBuffer<()>,
}

/// Unless there is one.
pub(super) fn start(endpoint: &Arc<Endpoint>, route: Route, unfinished: &ReadBuffer<()>) {
    // The watcher finds whatever a race here leaves unpolled, so Relaxed.
    if !endpoint.has_poller.load(Relaxed) && !endpoint.has_poller.swap(true, Relaxed) {
        let poller = Poller { endpoint: endpoint.clone(), _unfinished: unfinished.clone() };
        route.with_priority(Priority::Low).named("poll MPI").spawn(poller.run());
    }
}

impl Poller {
    async fn run(self) {
        let mut spun = Duration::ZERO;
        while spun < LONGEST_SPIN {
            let start = Instant::now();
            let poll = |_| self.endpoint.poll_as_task(|table| table.waits.waiting);
            match (0..POLLS_AT_ONCE).map(poll).find(|found| !matches!(found, Some((false, 1..)))) {
                Some(Some((false, _))) => return,
                Some(Some((true, _))) => spun = Duration::ZERO,
                in_vain => {
                    (in_vain.is_some() || spun > LONGEST_HOLD).then(thread::yield_now);
                    spun += start.elapsed();
                }
            }
            epochal::yield_now().await;
        }
        self.endpoint.hand_to_watcher();
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.endpoint.has_poller.store(false, Relaxed);
    }
}
