//! A `tracing` span for each task.

use super::live::registry;
use crate::Scheduler;
use epochal_core::trace::{Admission, Event};
use std::cell::RefCell;
use tracing::span::{EnteredSpan, Span};

/// Gives each task that `scheduler` admits from now on a span, which is entered for each activation.
///
/// It is called `task`, at the level `INFO` and with the target `epochal`, and has the fields `name`
/// and `location`. Its parent is the span that is current at the submission. This turns the
/// scheduler's registry on too.
pub fn emit_spans(scheduler: &impl Scheduler) {
    super::interest::take_interest(scheduler.route(), |it| (it.registry, it.spans) = (true, true));
}

thread_local!(static ENTERED: RefCell<Vec<(u64, EnteredSpan)>> = const { RefCell::new(Vec::new()) });

pub(super) fn of(task: &Admission<'_>) -> Span {
    if !super::interest::Wanted::from(task.interest).spans {
        return Span::none();
    }
    tracing::info_span!(target: "epochal", "task", name = task.name, location = %task.location)
}

/// The subscriber is the user's code, so it is called with nothing locked or borrowed.
pub(super) fn note(task: u64, event: Event<'_>) {
    match event {
        Event::Resumed(_) => {
            let span = registry::submission(task).map(|it| (task, it.span.clone().entered()));
            let _ = ENTERED.try_with(|entered| entered.borrow_mut().extend(span));
        }
        Event::Suspended | Event::Ended => {
            let _exited = ENTERED.try_with(|all| all.borrow_mut().pop_if(|(id, _)| *id == task));
        }
        _ => {}
    }
}
