//! Futures that are not `Send`.

use crate::support::{Log, gate, join, on_drop, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, OutsideWake, ScopedScheduler, StopToken, Task, spawn_local, yield_now};
use std::future::pending;
use std::rc::Rc;
use std::thread::{self, ThreadId};
use std::time::Duration;

/// A value that is not `Send`, and logs the thread that drops it.
fn bound(threads: &Log<ThreadId>) -> impl Sized + use<> {
    let threads = threads.clone();
    Rc::new(on_drop(move || threads.push(thread::current().id())))
}

cases! { local_cases:

fn a_local_task_stays_on_its_thread_and_works_with_the_scheduler(s) {
    let (_current, threads, mut value) = (ScopedScheduler::new(s), Log::new(), Async::new(1));
    s.submit(value.write(), |value| *value += 1);
    let (held, log, write, route) = (bound(&threads), threads.clone(), value.write(), s.route());
    spawn_local(async move {
        let (_held, mut value) = (held, write.await.unwrap());
        log.push(thread::current().id());
        assert_eq!(epochal::current_scheduler(), route);
        *value *= Task::new(async { 10 }).await.unwrap();
        log.push(thread::current().id());
        value.commit();
    });
    s.submit(value.write(), |value| *value += 1);
    assert_eq!(*value.get_wait().unwrap(), 21);
    assert_eq!(threads.take(), [thread::current().id(); 3]);
}

fn a_task_can_block_on_a_local_one(s) {
    let task = s.submit((), |()| {
        let maker = Rc::new(thread::current().id());
        epochal::block_on(spawn_local(async move {
            epochal::spawn(yield_now()).await.unwrap();
            *maker == thread::current().id()
        }))
    });
    assert!(join(s, task).unwrap());
}

fn a_local_task_cannot_migrate_or_be_rerouted(s) {
    let route = s.route();
    let task = spawn_local(async move { (Rc::new(()), epochal::migrate(route).await).1 });
    assert_eq!(task.reroute(route).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(join(s, task).unwrap_err().kind(), ErrorKind::Refused);
}

fn a_local_task_that_another_thread_cancels_is_dropped_on_its_own(s) {
    let (token, threads, (dropped, is_dropped)) = (StopToken::new(), Log::new(), gate());
    let held = (bound(&threads), on_drop(|| is_dropped.skip()));
    let future = async move { (pending::<()>().await, drop(held)).0 };
    let [task] = s.under(&token).block_on(async { [spawn_local(future)] });
    s.block_on(yield_now());
    thread::scope(|threads| _ = threads.spawn(|| (token.stop(), s.block_on(yield_now()))));
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    dropped.get_wait().unwrap();
    assert_eq!(threads.take(), [thread::current().id()]);
}

fn a_local_task_is_not_run_by_the_thread_that_wakes_it(s) {
    let (_current, threads, (gate, key)) = (ScopedScheduler::new(s), Log::new(), gate());
    let (held, read, (started, has_started)) = (bound(&threads), gate.read(), self::gate());
    let task = spawn_local(async move {
        has_started.skip();
        read.await.unwrap();
        (thread::current().id(), drop(held)).0
    });
    started.get_wait().unwrap();
    // A wait that nothing wakes gives a turn to every scheduler that its thread helps.
    let wake_and_wait = || (key.skip(), s.block_on_timeout(Duration::ZERO, pending::<()>()).is_err());
    thread::scope(|threads| _ = threads.spawn(wake_and_wait));
    assert!(!task.is_finished());
    assert_eq!((join(s, task), threads.take()), (thread::current().id(), vec![thread::current().id()]));
}

fn a_local_task_that_is_suspended_when_its_thread_exits_fails_its_handle_and_its_write(s) {
    let (threads, mut value, (gate, key)) = (Log::new(), Async::new(0), gate());
    let (log, route, write, read) = (threads.clone(), s.route(), value.write(), gate.read());
    let thread = thread::spawn(move || {
        let (_current, held) = (ScopedScheduler::new(&route), bound(&log));
        let (started, has_started) = self::gate();
        let task = spawn_local(async move {
            let (_held, value) = (held, write.await.unwrap());
            has_started.skip();
            read.await.unwrap();
            value.commit();
        });
        started.get_wait().unwrap();
        task
    });
    let (id, task) = (thread.thread().id(), thread.join().unwrap());
    key.skip();
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((value.get_wait().is_err(), threads.take()), (true, vec![id]));
}

fn a_local_task_fails_when_its_thread_exits(s) {
    let (threads, route, _announced) = (Log::new(), s.route(), OutsideWake::announce());
    let log = threads.clone();
    let thread = thread::spawn(move || {
        let (_current, held) = (ScopedScheduler::new(&route), bound(&log));
        spawn_local(async move { drop(held) })
    });
    let id = thread.thread().id();
    assert_eq!(s.block_on(thread.join().unwrap()).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(threads.take(), [id]);
}

fn the_failure_of_a_detached_local_task_goes_to_its_schedulers_hook(s) {
    let (_current, (done, is_done)) = (ScopedScheduler::new(s), gate());
    drop(spawn_local(async { quiet_panic("detached") }));
    spawn_local(async { is_done.skip() });
    done.get_wait().unwrap();
    assert_eq!(s.unhandled()[0].cause().to_string(), "detached");
}

fn a_panic_in_a_local_task_reaches_its_handle(s) {
    let threads = Log::new();
    let held = bound(&threads);
    let task = spawn_local(async move {
        let _held = held;
        quiet_panic("local")
    });
    assert_eq!(s.block_on(task).unwrap_err().cause().to_string(), "local");
    assert_eq!(threads.take(), [thread::current().id()]);
}

}
