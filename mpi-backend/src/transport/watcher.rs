//! The thread that makes the MPI calls for every cluster of the process.
//!
//! MPI cannot signal an arrival, so the thread polls while anything is pending: without a pause just
//! after something has moved, and then more and more rarely. With nothing pending it sleeps.
#![forbid(unsafe_code)]

use super::endpoint::{Activity, Endpoint};
use crate::lock;
use epochal::backend::Watcher;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// An answer usually comes sooner than a nap would end.
const SPIN: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Those whose wires are open.
static ENDPOINTS: Mutex<Vec<Arc<Endpoint>>> = Mutex::new(Vec::new());
static LAST_BUSY: Mutex<Option<Instant>> = Mutex::new(None);
static WATCHER: Watcher = Watcher::new("epochal-mpi-watcher", look);

pub(super) fn watch(endpoint: Arc<Endpoint>) {
    lock(&ENDPOINTS).push(endpoint);
}

/// The back-off starts again too.
pub(super) fn rouse() {
    lock(&LAST_BUSY).take();
    WATCHER.rouse();
}

/// Leaves every cluster, and polls on this thread until the other ranks have left them too.
pub(super) fn close_all() {
    let mut endpoints = mem::take(&mut *lock(&ENDPOINTS));
    for endpoint in &endpoints {
        endpoint.leave("it finalised MPI without calling finish()");
    }
    while let Some(nap) = nap_after(poll(&endpoints)) {
        endpoints.retain(|endpoint| !endpoint.is_closed());
        thread::sleep(nap);
    }
}

fn look() -> Option<Duration> {
    let endpoints = lock(&ENDPOINTS).clone();
    let activity = poll(&endpoints);
    lock(&ENDPOINTS).retain(|endpoint| !endpoint.is_closed());
    nap_after(activity)
}

fn poll(endpoints: &[Arc<Endpoint>]) -> Activity {
    endpoints.iter().map(|endpoint| endpoint.poll()).max().unwrap_or(Activity::None)
}

fn nap_after(activity: Activity) -> Option<Duration> {
    let now = Instant::now();
    let last_busy = match activity {
        Activity::None => return None,
        Activity::Waiting => *lock(&LAST_BUSY).get_or_insert(now),
        Activity::Busy => *lock(&LAST_BUSY).insert(now),
    };
    let quiet = now.saturating_duration_since(last_busy);
    if quiet < SPIN {
        thread::yield_now();
        return Some(Duration::ZERO);
    }
    Some((quiet / 4).min(LONGEST_NAP))
}
