//! Our threads, as the rest of the process sees them.

use crate::linux::{in_forked_child, others_sleep, skipped_under_a_sanitizer};
use epochal::prelude::*;
use epochal::{ErrorKind, Shutdown};
use epochal_contract::child::{in_child, passes};
use epochal_contract::support::{Count, DEADLINE, OnDrop, gate, join, on_drop, until};
use std::cell::Cell;
use std::time::Duration;
use std::{fs, mem, ptr, thread};

/// The status of each living thread whose name starts so.
fn threads_named(prefix: &str) -> Vec<String> {
    let all = fs::read_dir("/proc/self/task").unwrap().flatten();
    let statuses = all.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
    // A thread that has been joined is listed for a moment longer, but has no memory by then.
    statuses
        .filter(|it| it.starts_with(&format!("Name:\t{prefix}")) && it.contains("VmSize"))
        .collect()
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim()
}

fn nap(pool: &PoolScheduler) {
    join(pool, pool.spawn(epochal::sleep(Duration::from_millis(20))));
}

#[test]
fn timers_work_in_the_child_of_a_fork_though_an_earlier_one_was_pending() {
    if skipped_under_a_sanitizer() {
        return;
    }
    passes(|| {
        let pool = PoolScheduler::builder().participants(1).failure_hook(|_| ()).build().unwrap();
        pool.spawn(epochal::sleep(Duration::from_millis(500)));
        pool.run_all();
        until(others_sleep);
        in_forked_child(|| {
            let pool = PoolScheduler::new(1).unwrap();
            join(&pool, pool.spawn(epochal::sleep(Duration::from_millis(500))));
        });
    });
}

#[test]
fn a_shutdown_waits_for_the_destructors_of_its_threads_thread_locals() {
    type Slow = OnDrop<Box<dyn FnOnce()>>;
    thread_local!(static LOCAL: Cell<Option<Slow>> = const { Cell::new(None) });
    for round in 0..30 {
        let ended = Count::default();
        let count = ended.clone();
        let set = move |_| {
            let count = count.clone();
            let slow = move || (thread::sleep(Duration::from_millis(1)), count.bump()).1;
            LOCAL.set(Some(on_drop(Box::new(slow))));
        };
        let pool = PoolScheduler::builder().participants(2).on_thread_start(set).build().unwrap();
        match round % 3 {
            0 => drop(pool.shutdown(Shutdown::Drain)),
            1 => drop(pool.shutdown_timeout(Shutdown::Cancel, DEADLINE)),
            _ => drop(pool),
        }
        assert_eq!(ended.get(), 2);
    }
}

#[test]
fn a_shutdown_or_a_drop_leaves_a_destructor_that_hangs() {
    type Destructor = OnDrop<Box<dyn FnOnce()>>;
    thread_local!(static LOCAL: Cell<Option<Destructor>> = const { Cell::new(None) });
    passes(|| {
        let released = Count::default();
        let count = released.clone();
        let pool = PoolScheduler::new(1).unwrap();
        let set = move |()| LOCAL.set(Some(on_drop(Box::new(move || count.await_reaching(1)))));
        join(&pool, pool.submit((), set));
        pool.shutdown_timeout(Shutdown::Drain, Duration::from_millis(20));
        drop(pool);
        released.bump();
    });
}

#[test]
fn no_thread_of_ours_outlasts_the_last_scheduler() {
    passes(|| {
        let folder = tempfile::tempdir().unwrap();
        let service = epochal::diagnostics::report_on_signal(&folder).unwrap();
        let pool = PoolScheduler::new(2).unwrap();
        nap(&pool);
        let (gate, _key) = gate();
        let forever = epochal::timeout(DEADLINE, gate.read());
        assert!(pool.block_on_timeout(Duration::from_millis(1), forever).is_err());
        drop((pool, service));
        until(|| threads_named("epochal").is_empty());
    });
}

#[test]
fn a_helper_with_nothing_to_watch_ends_and_another_starts_when_needed() {
    passes(|| {
        let pool = PoolScheduler::new(1).unwrap();
        nap(&pool);
        until(|| threads_named("epochal-timers").is_empty());
        nap(&pool);
    });
}

#[test]
fn a_helper_takes_no_signals_and_no_workers_cpu() {
    passes(|| {
        let pool = PoolScheduler::builder().participants(1).pin_slots(true).failure_hook(|_| ());
        let pool = pool.build().unwrap();
        pool.spawn(epochal::sleep(DEADLINE));
        pool.run_all();
        until(|| others_sleep() && threads_named("epochal-timers").len() == 1);
        let (own, process) = (threads_named("epochal-timers").remove(0), "/proc/self/status");
        let cpus = |status| field(status, "Cpus_allowed:");
        assert_eq!(cpus(&own), cpus(&fs::read_to_string(process).unwrap()));
        let blocked = u64::from_str_radix(field(&own, "SigBlk:"), 16).unwrap();
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1, libc::SIGCHLD] {
            assert_ne!(blocked & 1 << (signal - 1), 0, "signal {signal}");
        }
    });
}

#[test]
fn a_signal_that_the_program_blocks_on_its_threads_reaches_its_sigwait() {
    fn block_sigterm() -> libc::sigset_t {
        // SAFETY: each call is given a valid set.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            set
        }
    }
    if skipped_under_a_sanitizer() {
        return;
    }
    // The child has none of the test harness's threads, which would take the signal.
    passes(|| {
        in_forked_child(|| {
            let builder = PoolScheduler::builder().participants(1);
            let pool = builder.on_thread_start(|_| _ = block_sigterm()).build().unwrap();
            pool.block_on(epochal::sleep(Duration::from_millis(1)));
            nap(&pool);
            let (set, mut signal) = (block_sigterm(), 0);
            // SAFETY: the calls are given a valid set, and room for the answer.
            unsafe {
                (libc::kill(libc::getpid(), libc::SIGTERM), libc::sigwait(&set, &mut signal))
            };
            assert_eq!(signal, libc::SIGTERM);
        });
    });
}

#[test]
fn a_worker_has_a_main_threads_stack() {
    passes(|| {
        let pool = PoolScheduler::new(1).unwrap();
        let large = |()| std::hint::black_box(&mut [1u8; 3 << 20])[5];
        assert_eq!(join(&pool, pool.submit((), large)), 1);
    });
}

#[test]
fn the_environment_sets_the_default_number_of_participants() {
    let (passed, printed) = in_child(&["env", "EPOCHAL_THREADS=5"], || {
        assert_eq!(PoolScheduler::builder().build().unwrap().participants(), 5);
        assert_eq!(PoolScheduler::new(3).unwrap().participants(), 3);
    });
    assert!(passed, "{printed}");
}

#[test]
fn a_bad_number_of_participants_in_the_environment_is_an_error() {
    for bad in ["0", "many", "-1", "4097", "2,2"] {
        let (passed, printed) = in_child(&["env", &format!("EPOCHAL_THREADS={bad}")], || {
            let error = PoolScheduler::builder().build().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup);
            eprintln!("{error}");
        });
        let says = format!("EPOCHAL_THREADS is a whole number from 1 to 4096, not \"{bad}\"");
        assert!(passed && printed.contains(&says), "{printed}");
    }
}
