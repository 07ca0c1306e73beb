//! What concerns a whole process: the global scheduler, printing, aborts, `fork` and CPU masks.
//! Each test runs again in a process of its own.
#![cfg(not(loom))]

mod panics;
#[cfg(target_os = "linux")]
mod threads;
mod warnings;

use epochal::prelude::*;
use epochal::{ErrorKind, current_scheduler, global_scheduler};
use epochal_contract::child::{in_child, passes};
use epochal_contract::support::{OnDrop, gate, join, keep_for_ever, on_drop, quiet_panic};
use std::thread;
use std::time::Duration;

#[track_caller]
fn aborts_with(reason: &str, test: fn()) {
    let (passed, printed) = in_child(&[], test);
    assert!(!passed && printed.contains("aborting") && printed.contains(reason), "{printed}");
}

#[test]
fn the_global_scheduler_can_be_set_read_and_reset() {
    passes(|| {
        let default = global_scheduler();
        assert_ne!(thread::spawn(global_scheduler).join().unwrap(), default);
        let here = epochal::block_on(epochal::spawn(async { thread::current().id() }));
        assert_eq!(here.unwrap(), thread::current().id());

        let pool = PoolScheduler::new(2).unwrap();
        let route = pool.route();
        epochal::set_global_scheduler(pool);
        assert_eq!(global_scheduler(), route);
        let elsewhere = || epochal::block_on(epochal::spawn(async { current_scheduler() }));
        assert_eq!(thread::spawn(elsewhere).join().unwrap().unwrap(), route);

        epochal::reset_global_scheduler();
        assert_eq!(current_scheduler(), default);
        assert_eq!(route.block_on(route.spawn(async {})).unwrap_err().kind(), ErrorKind::Cancelled);
    });
}

#[test]
fn by_default_an_unhandled_failure_is_printed() {
    let printed = passes(|| {
        epochal::submit((), |()| quiet_panic("nobody looks"));
        epochal::run_all();
        thread::spawn(|| drop(epochal::spawn(async {}))).join().unwrap();
    });
    assert!(printed.contains("panicked: nobody looks") && printed.contains(file!()), "{printed}");
    assert!(printed.contains("its scheduler shut down"), "{printed}");
}

#[test]
fn a_backend_that_panics_when_asked_for_its_hook_gets_the_default() {
    struct Broken;
    impl epochal::backend::Backend for Broken {
        fn queue(&self, task: epochal::backend::Runnable) {
            drop(task);
        }
        fn failure_hook(&self) -> Option<epochal::FailureHook> {
            quiet_panic("no hook")
        }
    }
    let printed = passes(|| drop(epochal::backend::Port::new(|_| Broken).spawn(async {})));
    assert!(printed.contains("unhandled failure"), "{printed}");
}

#[test]
fn a_thread_local_destructor_can_wait_for_a_debug_scheduler() {
    if cfg!(epochal_sanitizer) {
        return eprintln!("skipped: such a wait leaks a few bytes");
    }
    fn use_a_scheduler() {
        let (debug, mut value) = (DebugScheduler::new(), Async::new(1));
        debug.submit(value.write(), |value| *value += 1);
        assert_eq!(*value.get_wait().unwrap(), 2);
    }
    thread_local!(static LAST: OnDrop<fn()> = on_drop(use_a_scheduler));
    passes(|| thread::spawn(|| LAST.with(|_| use_a_scheduler())).join().unwrap());
}

fn deadlock_and_abort() {
    let builder = DebugScheduler::builder().grace(Duration::from_millis(1));
    let (gate, _key) = gate();
    let debug = builder.abort_on_deadlock(true).build();
    // If it only panicked, the child would go on and pass.
    drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        debug.block_on(gate.read()).is_ok()
    })));
}

#[test]
fn a_deadlock_can_abort() {
    aborts_with("deadlock in the wait", deadlock_and_abort);
}

#[test]
fn a_scope_that_can_neither_wait_nor_cancel_aborts() {
    struct Hoarder;
    impl epochal::backend::Backend for Hoarder {
        fn queue(&self, task: epochal::backend::Runnable) {
            keep_for_ever(task);
        }
        fn wait(&self, wait: epochal::backend::Blocking<'_>) -> Result<(), epochal::Error> {
            Err(epochal::Error::new(ErrorKind::WaitLimit, wait.wait().location(), "never"))
        }
    }
    aborts_with("a scope can neither wait", || {
        drop(epochal::backend::Port::new(|_| Hoarder).scope(|scope| drop(scope.spawn(async {}))));
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;
    use epochal_contract::support::{Count, panic_text, until};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::process::Command;

    /// Sanitizers need far more address space, and do not allow threads after a fork.
    pub fn skipped_under_a_sanitizer() -> bool {
        if cfg!(epochal_sanitizer) {
            eprintln!("skipped: it cannot run under a sanitizer");
        }
        cfg!(epochal_sanitizer)
    }

    #[test]
    fn the_default_pool_respects_the_affinity_mask() {
        passes(|| {
            // SAFETY: a zeroed set is empty, and the call gets its true size.
            unsafe {
                let mut only_this_cpu = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut only_this_cpu);
                assert_eq!(
                    libc::sched_setaffinity(0, size_of_val(&only_this_cpu), &only_this_cpu),
                    0
                );
            }
            assert_eq!(PoolScheduler::builder().build().unwrap().participants(), 1);
        });
    }

    #[test]
    fn a_pool_that_gets_no_thread_is_an_error_at_first_and_fatal_later() {
        if skipped_under_a_sanitizer() {
            return;
        }
        aborts_with("PoolScheduler \"solver\" cannot start a thread", || {
            let builder = PoolScheduler::builder().thread_name("solver").stack_size(1 << 30);
            let pool = builder.clone().participants(1).build().unwrap();
            let limit = libc::rlimit { rlim_cur: 2 << 30, rlim_max: 2 << 30 };
            // SAFETY: the call only reads `limit`.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
            assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Setup);
            let (gate, _key) = gate();
            join(&pool, pool.submit((), move |()| gate.get_wait().is_ok()));
        });
    }

    #[test]
    fn a_device_that_gets_no_thread_is_named() {
        use epochal::backend::{Device, Domain};
        struct Third;

        impl Device for Third {
            fn accepts(&self, domain: Domain) -> bool {
                domain == Domain::Cuda(Some(3))
            }

            fn enter(&self, work: Box<dyn FnOnce() + '_>) {
                work();
            }
        }

        if skipped_under_a_sanitizer() {
            return;
        }
        aborts_with("on device 3", || {
            let builder = PoolScheduler::builder().participants(1).stack_size(1 << 30);
            let pool = builder.device(Third, 1).build().unwrap();
            let limit = libc::rlimit { rlim_cur: 3 << 30, rlim_max: 3 << 30 };
            // SAFETY: the call only reads `limit`.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
            let (gate, _key) = gate();
            let task = epochal::Task::declared((), move |()| gate.get_wait().is_ok());
            join(&pool, pool.schedule(task.in_domain(Domain::Cuda(Some(3)))));
        });
    }

    #[test]
    fn a_pool_fails_clearly_after_fork_and_a_new_one_works() {
        if skipped_under_a_sanitizer() {
            return;
        }
        passes(|| {
            let pool = PoolScheduler::new(2).unwrap();
            let started = epochal_contract::support::Count::default();
            pool.execute_batch(2, |_| (started.bump(), started.await_reaching(2)).1);
            let mut inherited = Some(pool);
            in_forked_child(|| {
                let pool = inherited.take().unwrap();
                assert!(panic_text(|| pool.spawn(async {})).contains("before fork()"));
                assert!(panic_text(|| pool.run_all()).contains("before fork()"));
                assert!(panic_text(|| pool.execute_batch(2, |_| ())).contains("before fork()"));
                drop(pool);
                let new = PoolScheduler::new(2).unwrap();
                join(&new, new.spawn(async {}));
            });
            let pool = inherited.unwrap();
            assert_eq!(join(&pool, pool.spawn(async { 1 })), 1);
        });
    }

    /// The other threads are idle.
    pub fn in_forked_child(test: impl FnOnce()) {
        let mut status = -1;
        // SAFETY: no other thread holds a lock, the child ends with `_exit`, and `waitpid` only writes
        // `status`. `prctl` ends a child that hangs.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                libc::_exit(catch_unwind(AssertUnwindSafe(test)).is_err().into())
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
    }

    /// Whether every other thread is asleep, and so holds no lock.
    pub fn others_sleep() -> bool {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let states = threads.map(|it| std::fs::read_to_string(it.path().join("stat")));
        states.filter(|stat| !stat.as_ref().is_ok_and(|it| it.contains(") S "))).count() == 1
    }

    #[test]
    fn the_kernel_sees_an_idle_pools_threads_asleep() {
        passes(|| {
            let (pool, arrived) = (PoolScheduler::new(4).unwrap(), Count::default());
            pool.execute_batch(4, |_| (arrived.bump(), arrived.await_reaching(4)).1);
            until(others_sleep);
            assert_eq!(join(&pool, pool.spawn(async { 1 })), 1);
        });
    }

    #[test]
    fn timers_work_in_the_child_of_a_fork() {
        if skipped_under_a_sanitizer() {
            return;
        }
        fn nap() {
            let pool = PoolScheduler::new(1).unwrap();
            join(&pool, pool.spawn(async { epochal::sleep(Duration::from_millis(20)).await }));
        }
        passes(|| {
            nap();
            until(others_sleep);
            in_forked_child(nap);
        });
    }

    /// The quota is made up: its files are in a mount namespace that only the child sees.
    #[test]
    fn the_default_pool_respects_a_containers_cpu_quota() {
        const ONE_CPU: &str = r#"mount -t tmpfs none /sys/fs/cgroup && (
            cd /sys/fs/cgroup &&
            v1=cpu$(sed -n 's/^[0-9]*:\(.*,\)\?cpu\(,.*\)\?://p' /proc/self/cgroup) &&
            v2=.$(sed -n 's/^0:://p' /proc/self/cgroup) &&
            mkdir -p "$v1" "$v2" &&
            echo 100000 | tee "$v1/cpu.cfs_quota_us" > "$v1/cpu.cfs_period_us" &&
            echo cpu > "$v2/cgroup.controllers" && echo 100000 100000 > "$v2/cpu.max"
        ) && exec "$@""#;
        let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", ONE_CPU, "sh"];
        if std::env::var_os("EPOCHAL_TEST_CHILD").is_none() {
            let trial = Command::new(launcher[0]).args(&launcher[1..]).arg("true").output();
            if !trial.is_ok_and(|trial| trial.status.success()) {
                return eprintln!("skipped: it needs `unshare` and a mount namespace of its own");
            } else if thread::available_parallelism().unwrap().get() == 1 {
                return eprintln!("skipped: it needs two CPUs");
            }
        }
        let (passed, printed) = in_child(&launcher, || {
            assert_eq!(PoolScheduler::builder().build().unwrap().participants(), 1);
        });
        assert!(passed, "{printed}");
    }
}
