//! A `tracing` span for each task.

use epochal::diagnostics::emit_spans;
use epochal::prelude::*;
use epochal_contract::support::Log;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// With the count of references to its one span.
struct Lines(Log<String>, AtomicU64);

impl Subscriber for Lines {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut line = span.metadata().name().to_owned();
        span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!(" {field}={}", format!("{value:?}").split(':').next().unwrap());
        });
        self.0.push(line);
        Id::from_u64(self.1.fetch_add(1, SeqCst) + 1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {
        self.0.push("event".into());
    }

    fn enter(&self, _: &Id) {
        self.0.push("enter".into());
    }

    fn exit(&self, _: &Id) {
        self.0.push("exit".into());
    }

    fn clone_span(&self, span: &Id) -> Id {
        self.1.fetch_add(1, SeqCst);
        span.clone()
    }

    fn try_close(&self, _: Id) -> bool {
        let is_last = self.1.fetch_sub(1, SeqCst) == 1;
        is_last.then(|| self.0.push("close".into())).is_some()
    }
}

#[test]
fn a_tasks_span_is_entered_for_each_activation_once_spans_are_asked_for() {
    let (s, log) = (DebugScheduler::new(), Log::new());
    tracing::subscriber::with_default(Lines(log.clone(), AtomicU64::new(0)), || {
        s.spawn(async {});
        emit_spans(&s);
        s.named("load").spawn(async { (epochal::yield_now().await, tracing::info!("loaded")) });
        s.run_all();
    });
    let made = format!("task name=\"load\" location={}", file!());
    assert_eq!(log.take(), [&made, "enter", "exit", "enter", "event", "exit", "close"]);
}
