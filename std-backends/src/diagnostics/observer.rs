//! Hands the core's events to the registry, the recordings and the spans.

use super::live::registry::{self, Visitor};
use super::recorded::Scribe;
use crate::observe::{Admission, Event, Observed, Observer};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) struct Diagnostics;

/// Set in the number of a task for which its recording had no room.
pub(super) const UNRECORDED: u64 = 1;

thread_local! {
    static VISITOR: RefCell<Visitor> = const { RefCell::new(Visitor::new()) };
    static SCRIBE: RefCell<Scribe> = const { RefCell::new(Scribe::new()) };
}

impl Observer for Diagnostics {
    fn admitted(&self, task: &Admission<'_>, parent: Option<Observed>) -> u64 {
        let (mut id, interest) = (new_id(), task.interest());
        if interest.recording != 0
            && SCRIBE.try_with(|it| it.borrow_mut().admitted(id, task, parent)) != Ok(true)
        {
            id |= UNRECORDED;
        }
        if interest.registry {
            registry::admit(id, task, parent.map(|parent| parent.id));
        }
        id
    }

    fn note(&self, task: Option<Observed>, event: Event<'_>) {
        if task.is_none_or(|task| task.interest.recording != 0) {
            let _ = SCRIBE.try_with(|scribe| scribe.borrow_mut().note(task, event));
        }
        #[cfg(feature = "tracing")]
        if let Some(task) = task.filter(|task| task.interest.spans) {
            super::spans::note(task.id, event);
        }
        match (task, event) {
            (Some(task), _) if !task.interest.registry => {}
            // This one must not be lost while a thread exits.
            (Some(task), Event::Ended) => registry::remove(task.id),
            _ => _ = VISITOR.try_with(|it| it.borrow_mut().note(task.map(|task| task.id), event)),
        }
    }
}

/// The entry of the task or thread that has last blocked on this thread.
pub(super) fn blocked_here() -> Option<u64> {
    VISITOR.try_with(|visitor| visitor.borrow().blocked).ok()?
}

/// Even, never zero, and rising on each thread.
pub(super) fn new_id() -> u64 {
    const BLOCK: u64 = 1024;
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

    let last = LAST.get();
    LAST.set(if last.is_multiple_of(BLOCK) { TAKEN.fetch_add(BLOCK, Relaxed) } else { last } + 1);
    2 * LAST.get()
}
