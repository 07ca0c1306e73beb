//! Panics in the places where the runtime is itself reporting or aborting.

use crate::aborts_with;
use epochal::backend::{Backend, Blocking, Port, Runnable};
use epochal::prelude::*;
use epochal::{Error, ErrorKind};
use epochal_contract::child::passes;
use epochal_contract::support::{Count, OnDrop, keep_for_ever, on_drop, quiet_panic};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Debug)]
struct Unprintable(fn() -> fmt::Result);

impl fmt::Display for Unprintable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0()
    }
}

impl std::error::Error for Unprintable {}

fn end_a_scope_with_a_refusal_that_prints_as(print: fn() -> fmt::Result) {
    struct Hoarder(fn() -> fmt::Result);
    impl Backend for Hoarder {
        fn queue(&self, task: Runnable) {
            keep_for_ever(task);
        }
        fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
            Err(Error::new(ErrorKind::WaitLimit, wait.wait().location(), Unprintable(self.0)))
        }
    }
    let port = Port::new(|_| Hoarder(print));
    let _ = catch_unwind(AssertUnwindSafe(|| port.scope(|scope| drop(scope.spawn(async {})))));
}

#[test]
fn an_abort_whose_reason_fails_to_print_still_aborts() {
    aborts_with("a scope can neither", || {
        end_a_scope_with_a_refusal_that_prints_as(|| Err(fmt::Error));
    });
}

#[test]
fn an_abort_whose_reason_panics_as_it_prints_still_aborts() {
    aborts_with("a scope can neither", || {
        end_a_scope_with_a_refusal_that_prints_as(|| std::panic::panic_any(bomb()));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_scheduler_still_aborts_when_standard_error_cannot_be_written() {
    let launcher = ["sh", "-c", r#""$@" 2>/dev/full; echo "ended with $?" >&2"#, "sh"];
    let (_, printed) = epochal_contract::child::in_child(&launcher, crate::deadlock_and_abort);
    assert!(printed.contains(&format!("ended with {}", 128 + libc::SIGABRT)), "{printed}");
}

fn bomb() -> OnDrop<fn()> {
    on_drop(|| quiet_panic("in a destructor"))
}

#[test]
fn a_task_can_return_an_error_that_owns_a_hook_whose_capture_panics() {
    passes(|| {
        let capture = bomb();
        let old = DebugScheduler::builder().failure_hook(move |_| _ = &capture).build();
        let error = old.block_on(old.try_submit((), |()| Err::<(), _>("old".into()))).unwrap_err();
        drop(old);
        let pool = PoolScheduler::new(1).unwrap();
        let task = pool.try_submit((), |()| Err::<(), _>(error.into()));
        assert_eq!(pool.block_on(task).unwrap_err().cause().to_string(), "old");
    });
}

#[test]
fn a_hook_its_capture_and_the_cause_can_all_panic() {
    struct Cause(#[expect(dead_code, reason = "it is only dropped")] OnDrop<fn()>);
    impl fmt::Debug for Cause {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }
    impl fmt::Display for Cause {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }
    impl std::error::Error for Cause {}
    passes(|| {
        let (calls, capture, mut value) = (Count::default(), bomb(), Async::new(0));
        let count = calls.clone();
        let hook = move |_: &Error| {
            let _ = (&capture, count.bump());
            quiet_panic("in the hook")
        };
        let debug = DebugScheduler::builder().failure_hook(hook).build();
        debug.try_submit(value.write(), |_| Err::<(), _>(Cause(bomb()).into()));
        debug.run_all();
        drop((debug, value));
        assert_eq!(calls.get(), 1);
    });
}
