//! Each planted deadlock's report. A deadlock is judged for the whole process, so each test has its own.

use crate::{assert_says, below};
use epochal::anywhere::Submit;
use epochal::prelude::*;
use epochal::{Error, Semaphore, channel, when_all};
use epochal_contract::child::passes;
use epochal_contract::support::{gate, impatient, panic_text};
use std::time::Duration;

#[test]
fn a_cycle_of_two_declared_tasks() {
    passes(|| {
        let (s, mut a, mut b) = (impatient(), Async::new(0).named("a"), Async::new(0).named("b"));
        let (taken, left, right) = (below(1), below(2), below(3));
        let (write_a, write_b) = (a.write(), b.write());
        s.named("left").submit((b.read(), write_a), |(b, a)| *a = *b);
        s.named("right").submit((a.read(), write_b), |(a, b)| *b = *a);
        let report = panic_text(|| a.get_wait());
        assert_says(
            &report,
            &[
                "deadlock in the wait at",
                "a cycle",
                "task \"left\"",
                &left,
                "to read \"b\"",
                &taken,
                "task \"right\"",
                &right,
                "has declared",
                "to read \"a\"",
                &taken,
                "task \"left\"",
                "behind it",
                "thread",
                "hint",
            ],
        );
    });
}

#[test]
fn a_cycle_of_two_tasks_that_have_yet_to_await_their_writes() {
    passes(|| {
        let (s, mut a, mut b) = (impatient(), Async::new(0).named("a"), Async::new(0).named("b"));
        let writes = [a.write(), b.write()];
        let awaited = below(5);
        for (name, (from, to)) in
            ["left", "right"].into_iter().zip([b.read(), a.read()].into_iter().zip(writes))
        {
            s.named(name).spawn(async move {
                let from = from.await.unwrap();
                to.skip();
                *from
            });
        }
        let report = panic_text(|| a.get_wait());
        assert_says(
            &report,
            &[
                "a possible cycle",
                "task \"left\"",
                &awaited,
                "to read \"b\"",
                "task \"right\"",
                "seems to have captured",
                &awaited,
                "to read \"a\"",
            ],
        );
    });
}

#[test]
fn a_read_held_while_awaiting_ones_own_later_write() {
    passes(|| {
        let (s, mut grid) = (impatient(), Async::new(0).named("grid"));
        let (read, write, held, awaited) = (grid.read(), grid.write(), below(2), below(3));
        let task = s.named("smooth").spawn(async move {
            let old = read.await?;
            let mut new = write.await?;
            *new = *old + 1;
            new.commit();
            Ok::<_, Error>(())
        });
        let report = panic_text(|| s.block_on(task));
        assert_says(
            &report,
            &[
                "a cycle",
                "task \"smooth\"",
                &awaited,
                "to write \"grid\"",
                "after a read, which it acquired at",
                &held,
                "hint: a read that is still held",
            ],
        );
    });
}

#[test]
fn a_write_buffer_kept_by_the_application_with_a_hundred_thousand_tasks_behind_it() {
    passes(|| {
        let (s, mut input, mut sum) = (impatient(), Async::new(0).named("input"), Async::new(0));
        let (kept, taken) = (input.write(), below(0));
        let thousands = if cfg!(epochal_sanitizer) { 10 } else { 100 };
        let submitted = below(2);
        for _ in 0..thousands * 1000 {
            s.submit((input.read(), sum.write()), |(_, sum)| *sum += 1);
        }
        let report = panic_text(|| sum.get_wait());
        assert_says(
            &report,
            &[
                "the write of \"input\" taken at",
                &taken,
                "is still held",
                &format!("{thousands},000 tasks submitted at"),
                &submitted,
                "hint",
                "skip()",
            ],
        );
        assert!(report.lines().count() < 10, "{report}");
        kept.skip();
        assert_eq!(*sum.get_wait().unwrap(), thousands * 1000);
    });
}

#[test]
fn a_kept_write_is_told_from_a_kept_read_though_only_writers_wait() {
    passes(|| {
        let (s, mut value) = (impatient(), Async::new(0));
        let (write, taken) = (value.write(), below(0));
        let (read, next) = (value.read(), below(1));
        s.submit(value.write(), |value| *value += 1);
        assert_says(&panic_text(|| value.get_wait()), &["the write of a value taken at", &taken]);
        write.skip();
        assert_says(
            &panic_text(|| value.get_wait()),
            &["a read of a value from before the write at", &next],
        );
        drop(read);
        assert_eq!(*value.get_wait().unwrap(), 1);
    });
}

#[test]
fn a_wait_for_a_later_tasks_output() {
    passes(|| {
        let (s, mut state) = (impatient(), Async::new(0).named("state"));
        let (send, mut handles) = channel::bounded::<epochal::JoinHandle<i32>>(1);
        let awaited = below(2);
        s.named("early").submit_async(state.write(), async move |state| {
            *state = handles.recv().await.unwrap().await?;
            Ok(())
        });
        let later = below(1);
        send.try_send(s.named("late").submit(state.read(), |state| *state)).unwrap();
        let report = panic_text(|| state.get_wait());
        assert_says(
            &report,
            &[
                "a cycle",
                "task \"early\"",
                &awaited,
                "for a task's result",
                "task \"late\"",
                &later,
                "to read \"state\"",
                "hint: a task waits for a later one",
            ],
        );
    });
}

#[test]
fn a_blocking_wait_for_a_later_task_in_a_scope() {
    passes(|| {
        let (s, mut value) = (impatient(), Async::new(0));
        let (write, read, scope) = (value.write(), value.read(), below(3));
        let task = s.named("outer").submit(write, move |_| {
            epochal::current_scheduler()
                .scope(|scope| drop(scope.named("inner").submit(read, |_| ())))
        });
        let report = s.block_on(task).unwrap_err().to_string();
        assert_says(
            &report,
            &["a cycle", "task \"outer\"", &scope, "end of its scope", "includes task \"inner\""],
        );
    });
}

#[test]
fn a_full_channel_that_the_application_does_not_read() {
    passes(|| {
        let (s, made, sent) = (impatient(), below(1), below(4));
        let (sender, _receiver) = channel::bounded(2);
        let producer = s.named("producer").spawn(async move {
            for number in 0..3 {
                sender.send(number).await.unwrap();
            }
        });
        let report = panic_text(|| s.block_on(producer));
        assert_says(
            &report,
            &["the channel from", &made, "is full", "task \"producer\"", &sent, "hint"],
        );
    });
}

#[test]
fn a_full_channel_whose_receiver_waits_for_the_sender() {
    passes(|| {
        let (s, (sender, mut receiver)) = (impatient(), channel::bounded(1));
        let producer =
            s.named("producer").spawn(async move { (sender.send(1).await, sender.send(2).await) });
        let consumer = s
            .named("consumer")
            .spawn(async move { (when_all([producer]).await, receiver.recv().await) });
        let report = panic_text(|| s.block_on(consumer));
        assert_says(
            &report,
            &[
                "a possible cycle",
                "task \"producer\"",
                "room in the full channel",
                "whose receiver task \"consumer\"",
                "for a task's result",
                "hint: a full channel",
            ],
        );
    });
}

#[test]
fn an_empty_channel_a_semaphore_and_a_foreign_future_each_get_their_words() {
    passes(|| {
        let (s, (_sender, mut receiver), semaphore) =
            (impatient(), channel::bounded::<()>(1), Semaphore::new(1));
        let _permit = semaphore.try_acquire();
        let tasks = [
            s.spawn(async move { _ = receiver.recv().await }),
            s.spawn(async move { drop(semaphore.acquire().await) }),
            s.named("foreign").spawn(std::future::pending()),
        ];
        let report = panic_text(|| s.block_on(when_all(tasks)));
        for words in ["is empty", "no free permit", "something other than a value, task or channel"]
        {
            assert_says(&report, &[words]);
        }
    });
}

#[test]
fn a_guard_is_traced_to_where_it_was_acquired_even_after_its_task_has_ended() {
    passes(|| {
        let (s, mut value) = (impatient(), Async::new(0));
        s.submit(value.write(), |_| ());
        let (guard, acquired) = (s.block_on(value.read()), below(0));
        assert_says(
            &panic_text(|| value.take_wait()),
            &["a cycle", "which it acquired at", &acquired],
        );
        drop(guard);

        let read = value.read();
        let (_guard, acquired) = (s.block_on(s.spawn(async { read.await.unwrap() })), below(0));
        assert_says(&panic_text(|| value.take_wait()), &["acquired at", &acquired, "still held"]);
    });
}

#[test]
fn a_thousand_cycles_from_one_place_are_one_cause_and_other_schedulers_are_left_out() {
    passes(|| {
        let (s, other, mut last) = (impatient(), impatient(), None);
        other.named("stranger").spawn(std::future::pending::<()>());
        for _ in 0..1000 {
            let (mut a, mut b) = (Async::new(0), Async::new(0));
            let (write_a, write_b) = (a.write(), b.write());
            s.submit((b.read(), write_a), |_| ());
            last = Some(s.submit((a.read(), write_b), |_| ()));
        }
        let report = panic_text(|| s.block_on(last.unwrap()));
        assert_says(&report, &["a cycle", "and 999 others like it"]);
        assert!(report.lines().count() < 15 && !report.contains("stranger"), "{report}");
    });
}

#[test]
fn the_stuck_tasks_are_cancelled_without_burying_the_report() {
    let printed = passes(|| {
        let (s, mut value) =
            (DebugScheduler::builder().grace(Duration::from_millis(2)).build(), Async::new(0));
        let kept = value.write();
        (0..100).for_each(|_| drop(s.submit(value.write(), |_| ())));
        panic_text(|| value.get_wait());
        drop(s);
        kept.skip();
    });
    assert!(printed.contains("100 tasks") && !printed.contains("unhandled"), "{printed}");
}

#[test]
fn a_wait_that_has_timed_out_does_not_hide_the_cause() {
    passes(|| {
        let (s, mut value, (_sender, mut receiver)) =
            (impatient(), Async::new(0).named("kept"), channel::bounded::<()>(1));
        let (_kept, read) = (value.write(), value.read());
        let task = s.spawn(async move {
            epochal::timeout(Duration::from_secs(1), receiver.recv()).await.unwrap_err();
            read.await.is_ok()
        });
        let (report, task) = (panic_text(|| value.get_wait()), task);
        assert_says(&report, &["the write of \"kept\""]);
        let graph = {
            let mut dot = Vec::new();
            epochal::diagnostics::Snapshot::of(&s).write_dot(&mut dot).unwrap();
            String::from_utf8(dot).unwrap()
        };
        assert!(!graph.contains("channel") && !task.is_finished(), "{graph}");
    });
}

#[test]
fn a_buffer_or_guard_that_was_passed_to_a_task_is_that_tasks() {
    passes(|| {
        let (s, mut a, mut b, mut gate) =
            (impatient(), Async::new(0), Async::new(0), Async::new(()).named("gate"));
        let (_kept, first, second) = (gate.write(), gate.read(), gate.read());
        let (read, write) = (a.read(), a.write());
        s.spawn(async move { (epochal::submit((read, first), |_| ()), write.await.is_ok()).1 });
        let guard = b.write().try_acquire().unwrap().unwrap();
        s.spawn(async move { (second.await.is_ok(), guard.commit()) });
        let report = panic_text(|| b.get_wait());
        assert!(report.contains("the write of \"gate\"") && !report.contains("cycle"), "{report}");
    });
}

#[test]
fn a_commutative_write_that_waits_for_another() {
    passes(|| {
        let (s, mut sum) = (impatient(), Async::new(0));
        let taken = below(1);
        let (outer, inner) = (sum.commute(), sum.commute());
        s.submit_async(outer, async |_| Ok(epochal::submit(inner, |_| ()).await?));
        let report = panic_text(|| sum.get_wait());
        assert_says(&report, &["commutative writes that began at", &taken, "hint"]);
    });
}

#[test]
fn a_part_goes_by_the_name_of_its_whole() {
    passes(|| {
        let (s, mut parts) = (impatient(), Async::new([0; 4]).named("grid").partition(4, 2));
        let taken = below(1);
        let _forgotten = parts.write(1);
        let report = panic_text(|| s.block_on(s.submit(parts.read(..), |_| ())));
        assert_says(&report, &["the write of \"grid, part 1\"", &taken, "is still held"]);
    });
}

#[test]
fn a_thread_that_is_slow_to_start_after_its_wake_is_no_deadlock() {
    use epochal::backend::{Backend, Blocking, Port, Runnable};
    struct Sluggish(std::sync::mpsc::SyncSender<()>);
    impl Backend for Sluggish {
        fn queue(&self, _: Runnable) {}

        fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
            self.0.send(()).unwrap();
            wait.block().inspect(|()| std::thread::sleep(Duration::from_millis(50)))
        }

        fn idle_mark(&self) -> Option<u64> {
            Some(0)
        }
    }
    passes(|| {
        let (s, (gate, key), mut value) = (impatient(), gate(), Async::new(0));
        let (write, (blocks, has_blocked)) = (value.write(), std::sync::mpsc::sync_channel(1));
        std::thread::spawn(move || {
            let port = Port::new(|_| Sluggish(blocks));
            let _moving =
                port.block_on(async { (gate.read().await, epochal::OutsideWake::announce()) });
            write.skip();
        });
        has_blocked.recv().unwrap();
        key.skip();
        assert!(s.block_on(s.submit(value.read(), |_| ())).is_ok());
    });
}

#[test]
fn a_captured_write_is_guessed_behind_a_pointer_and_only_among_the_latest() {
    passes(|| {
        for (taken_since, is_guessed) in [(13, true), (14, false)] {
            let (s, mut value, mut other) = (impatient(), Async::new(0), Async::new(0));
            let writes = vec![value.write()];
            (0..taken_since).for_each(|_| drop(other.read()));
            s.submit((value.read(), other.write()), |_| ());
            let read = other.read();
            s.named("keeper").spawn(async move { (read.await.is_ok(), writes) });
            let report = panic_text(|| value.get_wait());
            assert_eq!(report.contains("seems to have captured"), is_guessed, "{report}");
        }
    });
}

#[test]
fn a_task_that_can_own_nothing_is_not_blamed_for_a_write_that_the_application_keeps() {
    passes(|| {
        let (s, mut value) = (impatient(), Async::new(0).named("input"));
        let _kept = value.write();
        s.submit(value.read(), |_| ());
        let report = panic_text(|| value.get_wait());
        assert_says(&report, &["the write of \"input\"", "by no task that is known"]);
    });
}

#[test]
fn a_cycle_through_a_delegated_value() {
    passes(|| {
        let (s, mut a, mut b) = (impatient(), Async::new(0).named("a"), Async::new(0).named("b"));
        let (write_b, read_b) = (b.write(), b.read());
        s.nest(&mut a, |s, a| {
            s.named("child").submit((read_b, a.write()), |(b, a)| *a = *b);
        });
        s.named("later").submit((a.read(), write_b), |(a, b)| *b = *a);
        let report = panic_text(|| b.get_wait());
        assert_says(
            &report,
            &[
                "a cycle",
                "task \"later\"",
                "to read \"a\"",
                "task \"hand back\"",
                "task \"child\"",
                "to read \"b\"",
            ],
        );
    });
}
