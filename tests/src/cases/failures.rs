//! Panics, errors and cancellations, and where they end up.

use crate::support::{Count, Drops, gate, join, on_drop, quiet_panic};
use epochal::prelude::*;
use epochal::{Error, ErrorKind, yield_now};
use std::num::ParseIntError;

cases! { failures_cases:

fn a_panic_fails_every_write_and_gives_its_text_and_location(s) {
    let (mut a, mut b, read) = (Async::new(0), Async::new(0), Async::new(1));
    let line = line!() + 1;
    s.submit((a.write(), b.write(), read.read()), |_| quiet_panic("boom"));
    for value in [&a, &b] {
        let error = value.get_wait().unwrap_err();
        assert_eq!((error.kind(), error.location().line()), (ErrorKind::Panicked, line));
        let text = error.to_string();
        assert!(text.contains("boom") && text.contains(file!()), "{text}");
    }
    assert_eq!(*read.get_wait().unwrap(), 1);
}

fn dependants_are_skipped_and_pass_the_first_cause_on(s) {
    let [mut a, mut b, mut c, mut unrelated] = [0; 4].map(Async::new);
    let line = line!() + 1;
    s.try_submit(a.write(), |a| "x".parse().map(|parsed| *a = parsed).map_err(Into::into));
    s.submit((a.read(), b.write()), |_| unreachable!());
    s.submit((b.read(), c.write()), |_| unreachable!());
    s.submit(unrelated.write(), |value| *value = 1);
    let error = c.get_wait().unwrap_err();
    assert_eq!((error.kind(), error.location().line()), (ErrorKind::Failed, line));
    assert!(error.cause().is::<ParseIntError>());
    assert_eq!(*unrelated.get_wait().unwrap(), 1);
}

fn an_async_body_fails_its_writes_with_the_error_that_it_returns(s) {
    let mut value = Async::new(0);
    s.submit_async(value.write(), async |_| {
        yield_now().await;
        Err::<(), _>("late".into())
    });
    assert_eq!(value.get_wait().unwrap_err().cause().to_string(), "late");
}

fn cancelling_a_waiting_task_fails_its_writes_at_once(s) {
    let ((gate, key), mut value, drops) = (gate(), Async::new(0), Drops::default());
    let capture = drops.token();
    let task = s.submit((gate.read(), value.write()), move |_| drop(capture));
    task.cancel();
    assert_eq!(drops.count(), 1);
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    key.skip();
}

fn a_running_task_is_cancelled_at_its_next_suspension(s) {
    let (mut value, (started, start)) = (Async::new(0), gate());
    let write = value.write();
    let task = s.spawn(async move {
        let _guard = write.await;
        start.skip();
        loop {
            yield_now().await;
        }
    });
    started.get_wait().unwrap();
    task.cancel();
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn overwriting_heals_a_failed_value(s) {
    let mut value = Async::new(0);
    value.write().fail("broken");
    assert!(value.get_wait().is_err());
    s.submit(value.overwrite(), |value| *value = Some(4));
    s.submit(value.write(), |value| *value += 1);
    assert_eq!(*value.get_wait().unwrap(), 5);
}

fn a_failure_that_reaches_nobody_goes_to_the_hook_once(s) {
    let text = |errors: Vec<Error>| Vec::from_iter(errors.iter().map(|e| e.cause().to_string()));
    s.submit((), |()| quiet_panic("no writes"));
    assert_eq!(text(s.unhandled()), ["no writes"]);

    let (mut a, mut b) = (Async::new(0), Async::new(0));
    s.submit(a.write(), |_| quiet_panic("never read"));
    s.submit((a.read(), b.write()), |_| ());
    assert!(s.unhandled().is_empty(), "the values still carry it");
    drop((a, b));
    assert_eq!(text(s.unhandled()), ["never read"]);

    let mut healed = Async::new(0);
    s.submit(healed.write(), |_| quiet_panic("overwritten"));
    s.submit(healed.overwrite(), |value| *value = Some(1));
    assert_eq!(text(s.unhandled()), ["overwritten"]);
}

fn a_skipped_write_passes_the_value_on_unchanged(s) {
    let mut value = Async::new(1);
    let (first, second) = (value.write(), value.write());
    s.submit(value.write(), |value| *value += 1);
    second.skip();
    first.skip();
    assert_eq!(*value.get_wait().unwrap(), 2);
}

fn a_dropped_write_buffer_or_guard_fails_the_value(s) {
    let (mut unused, mut half_written) = (Async::new(0), Async::new(0));
    let (write, line) = (unused.write(), line!());
    drop(write);
    let error = unused.get_wait().unwrap_err();
    assert_eq!((error.kind(), error.location().line()), (ErrorKind::Abandoned, line));

    let write = half_written.write();
    s.spawn(async move { *write.await.unwrap() = 1 });
    assert_eq!(half_written.get_wait().unwrap_err().kind(), ErrorKind::Abandoned);
}

fn an_early_return_passes_on_the_failure_that_caused_it(s) {
    let (mut from, mut to) = (Async::new(0), Async::new(0));
    s.submit(from.write(), |_| quiet_panic("first cause"));
    let (read, write) = (from.read(), to.write());
    s.spawn(async move {
        let read = read.await?;
        let mut write = write.await?;
        *write = *read;
        write.commit();
        Ok::<_, Error>(())
    });
    assert_eq!(to.get_wait().unwrap_err().cause().to_string(), "first cause");
}

fn a_free_form_panic_is_the_cause_of_the_writes_that_it_held(s) {
    let (mut held, mut waiting) = (Async::new(0), Async::new(0));
    let writes = (held.write(), waiting.write());
    s.spawn(async move {
        let _both = (writes.0.await, writes.1);
        quiet_panic("midway")
    });
    for value in [held, waiting] {
        assert_eq!(value.get_wait().unwrap_err().cause().to_string(), "midway");
    }
}

fn a_task_that_nothing_can_wake_is_freed_with_its_scheduler_at_the_latest(s) {
    let other = s.another();
    let drops = Drops::default();
    let capture = drops.token();
    other.spawn(async move {
        let _capture = capture;
        std::future::pending::<()>().await;
    });
    other.run_all();
    drop(other);
    assert_eq!(drops.count(), 1);
}

fn a_panic_in_an_unwanted_results_destructor_costs_no_worker(s) {
    let ((gate, key), mut value) = (gate(), Async::new(0));
    for _ in 0..20 {
        s.submit((gate.read(), value.write()), |(_, value)| {
            *value += 1;
            on_drop(|| quiet_panic("in a result"))
        });
    }
    key.skip();
    assert_eq!(*value.get_wait().unwrap(), 20);
    let kinds = Vec::from_iter(s.unhandled().iter().map(Error::kind));
    assert_eq!(kinds, [ErrorKind::CleanUpPanicked; 20]);
    assert_eq!(join(s, s.spawn(async { 1 })), 1);
}

fn a_panic_in_a_values_or_captures_destructor_costs_no_worker(s) {
    let (gate, key) = gate();
    let value = Async::new(on_drop(|| quiet_panic("in a value")));
    s.submit((gate.read(), value.read()), |_| ());
    drop(value);
    key.skip();
    assert_eq!(s.unhandled()[0].cause().to_string(), "in a value");

    let (capture, mut written) = (on_drop(|| quiet_panic("in a capture")), Async::new(0));
    s.submit(written.write(), move |_| _ = &capture);
    assert_eq!(written.get_wait().unwrap_err().cause().to_string(), "in a capture");
}

fn a_panic_whose_payload_panics_when_dropped_costs_no_worker(s) {
    let runs = Count::default();
    for _ in 0..20 {
        let runs = runs.clone();
        let task = s.submit((), move |()| {
            runs.bump();
            std::panic::resume_unwind(Box::new(on_drop(|| std::panic::resume_unwind(Box::new(())))))
        });
        assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Panicked);
    }
    assert_eq!(runs.get(), 20);
}

fn awaiting_a_write_of_an_empty_value_fails_it(s) {
    let mut value = Async::<u8>::empty();
    assert_eq!(s.block_on(value.write()).unwrap_err().kind(), ErrorKind::Empty);
    assert_eq!(s.block_on(value.read().optional()).unwrap_err().kind(), ErrorKind::Empty);
}

fn a_panic_in_dropping_a_finished_future_fails_its_task(s) {
    let capture = on_drop(|| quiet_panic("in a future"));
    let task = s.spawn(std::future::poll_fn(move |_| (_ = &capture, std::task::Poll::Ready(1)).1));
    assert_eq!(s.block_on(task).unwrap_err().cause().to_string(), "in a future");
}

}
