//! Tasks that would be lost, or hang, without a word.

use epochal::prelude::*;
use epochal_contract::child::passes;
use epochal_contract::support::{Count, join, until};
use epochal_core::trace;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::task::{Context, Waker};
use std::{env, thread};

#[cfg(unix)]
#[test]
fn tasks_that_are_queued_on_the_global_pool_at_the_exit_are_reported() {
    let printed = passes(|| {
        let pool = PoolScheduler::new(1).unwrap();
        pool.pause();
        epochal::set_global_scheduler(pool);
        epochal::submit((), |()| ());
    });
    // On a machine that is too busy to drop the pool in time, the other line comes.
    assert!(printed.contains("wait for a task before"), "{printed}");
}

#[cfg(unix)]
#[test]
fn a_task_that_never_ends_on_the_global_pool_does_not_hold_the_exit_up() {
    let printed = passes(|| {
        epochal::set_global_scheduler(PoolScheduler::new(1).unwrap());
        let started = Count::default();
        let count = started.clone();
        epochal::submit((), move |()| (count.bump(), count.await_reaching(2)));
        started.await_reaching(1);
    });
    assert!(printed.contains("while a task of the global scheduler runs"), "{printed}");
}

#[test]
fn a_task_that_exits_does_not_fail_the_applications_wait() {
    let printed = passes(|| {
        epochal::set_global_scheduler(PoolScheduler::new(1).unwrap());
        let mut value = Async::new(0);
        epochal::submit::<_, _, ()>(value.write(), |_| {
            epochal::submit((), |()| ());
            std::process::exit(0)
        });
        value.get_wait().unwrap();
    });
    assert!(!printed.contains("epochal:"), "{printed}");
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_scheduler_works_where_no_thread_can_start() {
    if crate::linux::skipped_under_a_sanitizer() {
        return;
    }
    passes(|| {
        // SAFETY: the child has no other thread that reads the environment.
        unsafe { env::set_var("RUST_MIN_STACK", (1u64 << 60).to_string()) };
        assert_eq!(epochal::block_on(epochal::spawn(async { 1 })).unwrap(), 1);
    });
}

#[test]
fn a_global_pool_with_no_task_left_reports_no_failure() {
    let printed = passes(|| {
        epochal::set_global_scheduler(PoolScheduler::new(2).unwrap());
        epochal::block_on(epochal::spawn(async {})).unwrap();
    });
    assert!(!printed.contains("cancelled"), "{printed}");
}

/// Runs `hang` in a process of its own, until that has printed its two lines.
#[track_caller]
fn explains_its_hang(hang: fn()) {
    if env::var_os("EPOCHAL_TEST_CHILD").is_some() {
        return epochal_contract::support::within_deadline(hang);
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    child.env("EPOCHAL_TEST_CHILD", "1").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = child.spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().take(2);
    let printed = String::from_iter(lines.map(Result::unwrap));
    child.kill().and_then(|()| child.wait()).unwrap();
    for part in [file!(), "default scheduler of thread \"foreign\"", "set_global_scheduler"] {
        assert!(printed.contains(part), "{printed}");
    }
}

fn on_a_foreign_thread(work: impl FnOnce() + Send + 'static) {
    let stay = || (work(), Count::default().await_reaching(1));
    thread::Builder::new().name("foreign".into()).spawn(stay).unwrap();
}

#[test]
fn a_task_that_another_librarys_thread_submits_for_a_pool_is_found() {
    explains_its_hang(|| {
        let pool = PoolScheduler::new(1).unwrap();
        let parent = pool.submit((), |()| {
            let mut value = Async::new(0);
            let write = value.write();
            on_a_foreign_thread(|| drop(epochal::submit(write, |value| *value = 1)));
            value.take_wait()
        });
        join(&pool, parent).unwrap();
    });
}

#[test]
fn a_task_that_another_executor_awaits_with_no_scheduler_is_found() {
    explains_its_hang(|| {
        on_a_foreign_thread(|| {
            let mut task = std::pin::pin!(epochal::submit((), |()| ()));
            assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            Count::default().await_reaching(1);
        });
        until(|| (thread::park(), false).1);
    });
}

#[test]
fn a_recording_says_that_another_observer_has_the_events() {
    struct Other;

    impl trace::Observer for Other {
        fn admitted(&self, _: &trace::Admission<'_>) -> u64 {
            0
        }

        fn note(&self, _: Option<trace::Observed>, _: trace::Event<'_>) {}
    }

    let printed = passes(|| {
        assert!(trace::set_observer(&Other));
        let s = DebugScheduler::new();
        let recording = epochal::diagnostics::Recording::start(&s).unwrap();
        join(&s, s.submit((), |()| ()));
        assert_eq!(recording.finish().summary().tasks, 0);
    });
    assert_eq!(printed.matches("has another observer").count(), 1, "{printed}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_window_holds_a_task_where_no_thread_can_stand_in() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    if crate::linux::skipped_under_a_sanitizer() {
        return;
    }
    passes(|| {
        let pool =
            || PoolScheduler::builder().participants(1).max_blocked_waits(0).window(Some(16));
        let (from, to) = (pool().build().unwrap(), pool().build().unwrap());
        let calls = [libc::SYS_clone, libc::SYS_clone3].map(|call| (call, Vec::new()));
        let (refuse, machine) =
            (SeccompAction::Errno(libc::EAGAIN as u32), env::consts::ARCH.try_into());
        let filter =
            SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, machine.unwrap());
        let (filter, to) = (BpfProgram::try_from(filter.unwrap()).unwrap(), to.route());
        let sums = from.submit((), move |()| {
            seccompiler::apply_filter(&filter).unwrap();
            [to, epochal::current_scheduler()].map(|s| {
                let mut sum = Async::new(0);
                (0..2000).for_each(|_| {
                    drop(s.submit(sum.write(), |sum| (std::thread::yield_now(), *sum += 1)))
                });
                sum
            })
        });
        let sums = from.block_on(sums).unwrap();
        assert!(sums.iter().all(|sum| *sum.get_wait().unwrap() == 2000));
    });
}
