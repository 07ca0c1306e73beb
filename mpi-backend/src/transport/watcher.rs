//! The thread that polls every cluster of the process whose own tasks do not.
//!
//! MPI cannot signal an arrival, so the thread polls while anything is pending: often just after something has moved, and then
//! more and more rarely. With nothing pending it sleeps.
#![forbid(unsafe_code)]

use super::endpoint::{Activity, Endpoint};
use crate::lock;
use epochal::backend::Watcher;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

const SHORTEST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// Each look takes a core from a worker.
const NAP_WHILE_ATTENDED: Duration = Duration::from_millis(10);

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
    let endpoints = mem::take(&mut *lock(&ENDPOINTS));
    for endpoint in &endpoints {
        endpoint.edit(|table| table.leave(Some("it finalised MPI without calling finish()")));
    }
    while let Some(nap) = nap_after(poll(&endpoints, false)) {
        thread::sleep(nap);
    }
}

fn look() -> Option<Duration> {
    let endpoints = lock(&ENDPOINTS).clone();
    nap_after(poll(&endpoints, true))
}

fn poll(endpoints: &[Arc<Endpoint>], trusts_tasks: bool) -> Activity {
    let poll_one = |endpoint: &Arc<Endpoint>| {
        let activity = endpoint.poll_as_watcher(trusts_tasks);
        if activity == Activity::None && endpoint.is_closed() {
            lock(&ENDPOINTS).retain(|other| !Arc::ptr_eq(other, endpoint));
        }
        activity
    };
    endpoints.iter().map(poll_one).max().unwrap_or(Activity::None)
}

fn nap_after(activity: Activity) -> Option<Duration> {
    let now = Instant::now();
    let last_busy = match activity {
        Activity::None => return None,
        Activity::Attended => return Some(NAP_WHILE_ATTENDED),
        Activity::Waiting => *lock(&LAST_BUSY).get_or_insert(now),
        Activity::Busy => {
            *lock(&LAST_BUSY) = Some(now);
            return Some(Duration::ZERO);
        }
    };
    Some((now.saturating_duration_since(last_busy) / 4).clamp(SHORTEST_NAP, LONGEST_NAP))
}
