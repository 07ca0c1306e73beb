//! Telling a deadlock from a long wait: is anything in the process still moving?
#![forbid(unsafe_code)]

use super::{Backend, PendingWork, port};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);

/// Announces that something outside every scheduler, such as a thread of your own, will wake a
/// task or release a buffer. While one exists, no wait in the process is reported as a deadlock.
///
/// The window and the memory budget of the scheduler that is current hold meanwhile, or with none current, those of all.
#[derive(Debug)]
#[must_use = "the announcement ends when this is dropped"]
pub struct OutsideWake {
    _work: Option<PendingWork>,
}

impl OutsideWake {
    /// Makes the announcement.
    pub fn announce() -> Self {
        begin_announcement();
        Self { _work: Some(PendingWork::begin()) }
    }

    /// For a wake that only ends a wait which has taken too long. No window or budget holds for it.
    pub fn announce_deadline() -> Self {
        begin_announcement();
        Self { _work: None }
    }
}

impl Drop for OutsideWake {
    fn drop(&mut self) {
        end_announcement();
    }
}

pub(super) fn begin_announcement() {
    ANNOUNCED.fetch_add(1, SeqCst);
}

pub(super) fn end_announcement() {
    ENDED.fetch_add(1, SeqCst);
}

/// `None` while anything is running or announced. Two equal marks mean that nothing ran between.
pub(super) fn idle_mark() -> Option<u64> {
    let ended = ENDED.load(SeqCst);
    if ANNOUNCED.load(SeqCst) != ended {
        return None;
    }
    port::routes().try_fold(ended as u64, |sum, route| {
        let mark = route.with_backend_even_if_closed(Backend::idle_mark).unwrap_or(Some(0))?;
        Some(sum.wrapping_add(mark))
    })
}
