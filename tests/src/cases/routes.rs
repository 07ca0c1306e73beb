//! Tasks that have not started, routes, `run_all` and the current scheduler.

use crate::support::quiet_panic;
use crate::support::{Count, Drops, Log, gate, join, keep_for_ever, on_drop, panic_text};
use epochal::backend::Domain;
use epochal::prelude::*;
use epochal::{ErrorKind, ScopedScheduler, Task, current_scheduler, migrate, yield_now};
use std::thread;

cases! { routes_cases:

fn a_task_does_not_start_until_it_is_scheduled(s) {
    let runs = Count::default();
    let count = runs.clone();
    let task = Task::new(async move { count.bump() });
    s.run_all();
    assert_eq!(runs.get(), 0);
    join(s, s.schedule(task));
    assert_eq!(runs.get(), 1);
}

fn a_dropped_task_is_freed_unrun_and_fails_its_writes(_s) {
    let (mut value, drops) = (Async::new(0), Drops::default());
    let capture = drops.token();
    drop(Task::declared(value.write(), move |_| unreachable!("{:p}", &capture)));
    assert_eq!(drops.count(), 1);
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_parent_gets_its_nested_tasks_result_or_failure(s) {
    let parent = s.spawn(async {
        let failed = Task::new(async { quiet_panic("nested") }).await.unwrap_err();
        (Task::new(async { 3 }).await.unwrap(), failed.cause().to_string())
    });
    assert_eq!(join(s, parent), (3, "nested".into()));
}

fn a_bound_task_runs_on_its_route_whoever_schedules_it(s) {
    let other = s.another();
    let task = Task::new(async { current_scheduler() }).bind(other.route());
    assert_eq!(join(s, s.schedule(task)), other.route());
}

fn a_nested_task_runs_where_it_is_bound_and_its_parent_resumes_at_home(s) {
    let other = PoolScheduler::new(1).unwrap();
    let there = other.route();
    let parent = s.spawn(async move {
        let bound = Task::new(async { current_scheduler() }).bind(there).await.unwrap();
        let unbound = Task::new(async { current_scheduler() }).await.unwrap();
        [bound, unbound, current_scheduler()]
    });
    assert_eq!(join(s, parent), [there, s.route(), s.route()]);
}

fn a_nested_task_of_another_domain_inherits_no_route(s) {
    let parent = s.spawn(async { Task::new(async {}).in_domain(Domain::Cuda(None)).await });
    let error = join(s, parent).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("bind"), "{error}");
}

fn a_task_of_the_wrong_domain_is_refused(s) {
    let task = Task::new(async {}).in_domain(Domain::Cuda(Some(255)));
    assert!(panic_text(|| s.schedule(task)).contains("domain"));
}

fn a_wake_after_shutdown_cancels_and_frees_the_task(s) {
    let (other, (gate, key), drops) = (s.another(), gate(), Drops::default());
    let (read, capture) = (gate.read(), drops.token());
    let task = other.spawn(async move { (read.await.is_ok(), drop(capture)) });
    other.run_all();
    drop(other);
    key.skip();
    assert_eq!(drops.count(), 1);
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_route_outlives_its_scheduler_and_never_reaches_a_new_one(s) {
    let stale = s.another().route();
    for _ in 0..70 {
        let _new = s.another();
        assert_eq!(s.block_on(stale.spawn(async {})).unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

fn destructors_may_wake_spawn_and_cancel_during_shutdown(s) {
    let (other, drops, late) = (s.another(), Drops::default(), Log::new());
    let route = other.route();
    let (never, keep_closed) = gate();
    for _ in 0..100 {
        let (gate, key) = gate();
        let captures = [(); 3].map(|()| drops.token());
        let [a, b, c] = captures;
        let woken = other.submit(gate.read(), move |_| drop(a));
        let victim = other.submit(never.read(), move |_| drop(b));
        let late = late.clone();
        let meddler = on_drop(move || {
            key.skip();
            victim.cancel();
            late.push(route.submit((), move |()| drop(c)));
            late.push(woken);
        });
        other.spawn(async move {
            let _meddler = meddler;
            loop {
                yield_now().await;
            }
        });
    }
    drop(other);
    assert_eq!(drops.count(), 300);
    for task in late.take() {
        assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    }
    keep_closed.skip();
}

fn a_suspended_task_can_be_rerouted(s) {
    let (other, (gate, key)) = (s.another(), gate());
    let read = gate.read();
    let task = s.spawn(async move { (current_scheduler(), read.await.map(|_| current_scheduler())) });
    s.run_all();
    let gone = s.another().route();
    assert_eq!(task.reroute(gone).unwrap_err().kind(), ErrorKind::Refused);
    task.reroute(other.route()).unwrap();
    key.skip();
    let (before, after) = join(s, task);
    assert_eq!((before, after.unwrap()), (s.route(), other.route()));
}

fn a_task_that_awaits_its_buffers_can_be_rerouted_to_and_from_any_kind_of_scheduler(s) {
    let (debug, pool) = (DebugScheduler::new(), PoolScheduler::new(1).unwrap());
    for other in [debug.route(), pool.route()] {
        for (from, to) in [(s.route(), other), (other, s.route())] {
            let (gate, key) = gate();
            let task = from.submit(gate.read(), |_| current_scheduler());
            task.reroute(to).unwrap();
            key.skip();
            assert_eq!(join(&to, task), to);
        }
    }
}

fn a_task_that_cannot_migrate_goes_on_where_it_is(s) {
    let gone = s.another().route();
    let task = s.spawn(async move {
        let refusal = migrate(gone).await.unwrap_err();
        yield_now().await;
        (refusal.kind(), current_scheduler())
    });
    assert_eq!(join(s, task), (ErrorKind::Refused, s.route()));
}

fn a_task_can_migrate_and_come_back(s) {
    let other = PoolScheduler::new(1).unwrap();
    let (home, away) = (s.route(), other.route());
    let task = s.spawn(async move {
        let mut visited = Vec::new();
        for route in [away, away, home] {
            migrate(route).await.unwrap();
            yield_now().await;
            visited.push(current_scheduler());
        }
        visited
    });
    assert_eq!(join(s, task), [away, away, home]);
    assert_eq!(s.block_on(migrate(away)).unwrap_err().kind(), ErrorKind::Refused);
}

fn run_all_returns_when_empty_and_covers_what_tasks_start(s) {
    fn branch(depth: u32, runs: Count) {
        runs.bump();
        for runs in vec![runs; if depth == 0 { 0 } else { 2 }] {
            epochal::submit((), move |()| branch(depth - 1, runs));
        }
    }
    s.run_all();
    s.run_all();
    let runs = Count::default();
    for round in 1..=50 {
        let count = runs.clone();
        s.submit((), move |()| branch(5, count));
        s.run_all();
        assert_eq!(runs.get(), 63 * round);
    }
}

fn run_all_covers_admissions_by_other_threads_but_not_suspended_tasks(s) {
    let (gate, key) = gate();
    let read = gate.read();
    let both = || (s.spawn(async {}), s.spawn(async { read.await.is_ok() }));
    let (ready, suspended) = thread::scope(|scope| scope.spawn(both).join().unwrap());
    s.run_all();
    assert!(ready.is_finished() && !suspended.is_finished());
    key.skip();
    assert!(join(s, suspended));
}

fn run_all_panics_in_its_own_tasks_and_items(s) {
    let error = s.block_on(s.submit((), |()| epochal::run_all())).unwrap_err();
    assert!(error.to_string().contains("would wait for itself"), "{error}");
    assert!(panic_text(|| s.execute_batch(1, |_| s.run_all())).contains("would wait for itself"));
}

fn free_functions_use_the_innermost_task_item_or_override(s) {
    let other = s.another();
    let (here, there) = (s.route(), other.route());
    let _outer = ScopedScheduler::new(&other);
    assert_eq!(epochal::block_on(epochal::spawn(async { current_scheduler() })).unwrap(), there);
    s.execute_batch(2, |_| assert_eq!(current_scheduler(), here));
    let task = s.submit((), move |()| {
        let before = current_scheduler();
        let inner = ScopedScheduler::new(&there);
        epochal::execute_batch(2, |_| assert_eq!(current_scheduler(), there));
        let scheduled = epochal::schedule(Task::new(async { current_scheduler() }));
        drop(inner);
        [before, epochal::block_on(scheduled).unwrap(), current_scheduler()]
    });
    assert_eq!(join(s, task), [here, there, here]);
}

fn an_override_leaves_other_threads_alone(s) {
    let before = current_scheduler();
    let guard = ScopedScheduler::new(s);
    assert_eq!(current_scheduler(), s.route());
    assert_ne!(thread::spawn(current_scheduler).join().unwrap(), s.route());
    drop(guard);
    assert_eq!(current_scheduler(), before);
}

fn a_leaked_override_does_not_keep_its_scheduler_running(s) {
    keep_for_ever(ScopedScheduler::new(&s.another()));
    let task = epochal::spawn(async {});
    assert_eq!(epochal::block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
}

fn a_gone_scheduler_cancels_a_task_that_would_wait_and_still_runs_a_batch(s) {
    let (gone, (gate, key), items) = (s.another().route(), gate(), Count::default());
    let task = gone.submit(gate.read(), |_| ());
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    gone.execute_batch(3, |_| items.bump());
    assert_eq!(items.get(), 3);
    key.skip();
}

}
