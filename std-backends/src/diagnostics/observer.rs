//! Hands the core's events to the registry, the recordings and the spans.

use super::interest::Wanted;
use super::live::registry::{self, ThreadState};
use super::recorded::TraceWriter;
use epochal_core::trace::{Admission, Event, Observed, Observer};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) struct Diagnostics;

/// Set in the number of a task for which its recording had no room.
pub(super) const UNRECORDED: u64 = 1;

thread_local! {
    static THREAD: RefCell<ThreadState> = const { RefCell::new(ThreadState::new()) };
    static WRITER: RefCell<TraceWriter> = const { RefCell::new(TraceWriter::new()) };
}

impl Observer for Diagnostics {
    fn admitted(&self, task: &Admission<'_>) -> u64 {
        let (mut id, wanted) = (new_id(), Wanted::from(task.interest));
        if wanted.recording != 0
            && WRITER.try_with(|it| it.borrow_mut().admitted(id, task)) != Ok(true)
        {
            id |= UNRECORDED;
        }
        if wanted.registry {
            let guesses = THREAD.try_with(|it| it.borrow_mut().taken.guess_for(task));
            registry::admit(id, task, guesses.unwrap_or_default());
        }
        id
    }

    fn note(&self, task: Option<Observed>, event: Event<'_>) {
        let wanted = task.map(|task| Wanted::from(task.interest));
        if wanted.is_none_or(|wanted| wanted.recording != 0) {
            let _ = WRITER.try_with(|writer| writer.borrow_mut().note(task, event));
        }
        #[cfg(feature = "tracing")]
        if let Some(task) = task.filter(|_| wanted.is_some_and(|wanted| wanted.spans)) {
            super::spans::note(task.id, event);
        }
        match (task, event) {
            _ if wanted.is_some_and(|wanted| !wanted.registry) => {}
            // This one must not be lost while a thread exits.
            (Some(task), Event::Ended) => registry::remove(task.id),
            _ => _ = THREAD.try_with(|it| it.borrow_mut().note(task.map(|task| task.id), event)),
        }
    }
}

/// The entry of the task or thread that has last blocked on this thread.
pub(super) fn blocked_here() -> Option<u64> {
    THREAD.try_with(|thread| thread.borrow().blocked).ok()?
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
