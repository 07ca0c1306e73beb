//! Backends from outside: the defaults are enough, and the suite notices faults.
#![cfg(not(loom))]

use epochal::backend::{Backend, Batch, Help, InFlight, Link, Port, RawBackend, RawVTable};
use epochal::backend::{Runnable, TaskStack, Wait};
use epochal::prelude::*;
use epochal::{Error, FailureHook, Route};
use epochal_contract::support::{Count, within_deadline};
use std::env;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[test]
fn a_route_whose_port_is_gone_does_not_see_the_port_that_has_its_place() {
    struct Drops;
    impl Backend for Drops {
        fn queue(&self, _: Runnable) {}
    }
    let (whole, gone) = (Port::new(|_| Drops), Port::new(|_| Drops).route());
    let part = Port::new(|_| Drops).part_of(whole.route());
    whole.route().edit_interest(|interest| interest.tag = 7);
    assert_eq!((part.route().whole(), part.route().interest().tag), (whole.route(), 7));
    assert_eq!((gone.whole(), gone.interest().tag), (gone, 0));
}

#[test]
fn a_port_hides_no_method_of_its_backend() {
    struct Closes(Count);
    impl Closes {
        fn close(&self) {
            self.0.bump();
        }
    }
    impl Backend for Closes {
        fn queue(&self, _: Runnable) {}
    }
    let port = Port::new(|_| Closes(Count::default()));
    port.close();
    assert_eq!(port.0.get(), 1);
}

/// Passes each activation on to a pool. With no fault, it uses every default.
struct Relay {
    pool: Route,
    hook: FailureHook,
    fault: String,
    queued: AtomicUsize,
    stack: Arc<Mutex<Vec<Runnable>>>,
    only_thread: Mutex<Async<()>>,
}

impl Backend for Relay {
    fn queue(&self, task: Runnable) {
        if self.fault == "loses a task" && self.queued.fetch_add(1, Relaxed) == 1000 {
            return epochal_contract::support::keep_for_ever(task);
        }
        match &*self.fault {
            "runs nothing" => epochal_contract::support::keep_for_ever(task),
            "runs the newest first" => {
                let stack = self.stack.clone();
                stack.lock().unwrap().push(task);
                self.pool.submit((), move |()| {
                    let newest = stack.lock().unwrap().pop();
                    newest.map(Runnable::run)
                });
            }
            "has no stand-ins" => {
                let mut only_thread = self.only_thread.lock().unwrap();
                self.pool.submit(only_thread.write(), |_| task.run());
            }
            _ => drop(self.pool.submit((), |()| task.run())),
        }
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        batch.run(usize::from(self.fault == "skips an index" && batch.count() > 64)..batch.count());
    }

    fn run_all(&self, in_flight: InFlight) {
        if self.fault != "returns early" {
            in_flight.wait();
        }
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        (self.fault != "has no hook").then(|| self.hook.clone())
    }
}

struct Relayed {
    _pool: PoolScheduler,
    port: Port<Relay>,
}

impl Scheduler for Relayed {
    fn link(&self) -> Link<'_> {
        self.port.link()
    }
}

epochal_contract::suite!(relay, |hook| {
    let pool = PoolScheduler::builder().participants(2).window(None).failure_hook(|_| ());
    let (pool, fault) = (pool.build().unwrap(), env::var("FAULT").unwrap_or_default());
    let port = Port::new(|_| Relay {
        pool: pool.route(),
        hook,
        fault,
        queued: 0.into(),
        stack: Arc::default(),
        only_thread: Async::new(()).into(),
    });
    Relayed { _pool: pool, port }
});

/// Runs one topic of the suite in another process, and checks that it fails in this case.
fn suite_fails(fault: &str, topic: &str, case: &str) {
    let mut suite = Command::new(env::current_exe().unwrap());
    suite.arg(format!("relay::{topic}::")).env("FAULT", fault).env("EPOCHAL_TEST_SECONDS", "3");
    let printed = String::from_utf8(suite.output().unwrap().stdout).unwrap();
    assert!(printed.contains(&format!("{case} ... FAILED")), "{printed}");
}

#[test]
fn the_suite_fails_a_backend_that_loses_a_task() {
    suite_fails("loses a task", "values", "random_programs_equal_their_serial_run");
}

#[test]
fn the_suite_fails_a_backend_that_skips_a_batch_index() {
    suite_fails("skips an index", "batches", "each_index_runs_exactly_once");
}

#[test]
fn the_suite_fails_a_backend_that_returns_early_from_run_all() {
    suite_fails("returns early", "routes", "covers_what_tasks_start");
}

#[test]
fn the_suite_names_each_requirement_that_a_backend_misses() {
    suite_fails("has no hook", "requirements", "failure_hook_returns_the_given_hook");
    suite_fails("has no stand-ins", "requirements", "blocked_tasks_hold_up_no_other");
    suite_fails("runs the newest first", "requirements", "tasks_that_yield_starve_no_other");
    suite_fails("runs nothing", "requirements", "a_wait_gets_a_queued_task_run");
}

#[test]
fn a_raw_backend_with_no_thread_runs_through_its_table_and_is_dropped_once() {
    type State = (TaskStack, Count);

    unsafe fn queue(data: *const (), task: Runnable) {
        // SAFETY: `data` is a boxed `State` until `release`.
        unsafe { &*data.cast::<State>() }.0.push(task);
    }
    unsafe fn help(data: *const (), _: &Wait<'_>) -> Result<Help, Error> {
        // SAFETY: as above.
        let tasks = unsafe { &*data.cast::<State>() }.0.take_all();
        Ok(if tasks.map(Runnable::run).count() > 0 { Help::Ran } else { Help::Idle })
    }
    unsafe fn release(data: *const ()) {
        // SAFETY: as above, and this is the last call.
        unsafe { Box::from_raw(data.cast::<State>().cast_mut()) }.1.bump();
    }
    static TABLE: RawVTable = {
        let mut table = RawVTable::new(queue);
        table.help = Some(help);
        table.drop = Some(release);
        table
    };

    within_deadline(|| {
        let (drops, items, mut value) = (Count::default(), Count::default(), Async::new(1));
        let data = Box::into_raw(Box::<State>::new((TaskStack::new(), drops.clone())));
        // SAFETY: the state is `Send + Sync`, and the table's functions expect it.
        let port = Port::new(|_| unsafe { RawBackend::new(data.cast(), &TABLE) });
        port.submit(value.write(), |value| *value += 1);
        port.submit(value.write(), |value| *value *= 10);
        port.run_all();
        port.execute_batch(3, |_| items.bump());
        assert_eq!((*value.read().try_acquire().unwrap().unwrap(), items.get()), (20, 3));
        drop(port);
        assert_eq!(drops.get(), 1);
    });
}
