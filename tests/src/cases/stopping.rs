//! Stop tokens.

use crate::support::{Count, Drops, Log, gate, join, on_drop};
use epochal::prelude::*;
use epochal::{ErrorKind, JoinHandle, StopToken, Task, yield_now};
use futures_util::FutureExt;
use futures_util::future::select;
use std::future::pending;

#[track_caller]
fn assert_stopped<T>(s: &impl Scheduler, task: JoinHandle<T>) {
    let error = s.block_on(task).err().expect("it should have been cancelled");
    assert!(
        error.kind() == ErrorKind::Cancelled && error.to_string().contains("stopped"),
        "{error}"
    );
}

cases! { stopping_cases:

fn a_stop_goes_down_the_tree_and_not_up_or_sideways(s) {
    let root = StopToken::new();
    let (left, right) = (root.child(), root.child());
    let leaf = left.child();
    let waiter = s.spawn(leaf.stopped());
    s.run_all();
    assert!(!waiter.is_finished());
    left.stop();
    join(s, waiter);
    assert_eq!([&root, &left, &right, &leaf].map(StopToken::is_stopped), [false, true, false, true]);
    assert!(left.child().stopped().now_or_never().is_some());
}

fn a_grandchild_is_cancelled_after_the_childs_handle_was_dropped(s) {
    let root = StopToken::new();
    let task = s.under(&root.child().child()).spawn(pending::<()>());
    root.stop();
    assert_stopped(s, task);
}

fn a_deep_tree_is_stopped_and_dropped_in_constant_stack(s) {
    let root = StopToken::new();
    let leaf = (0..100_000).fold(root.clone(), |token, _| token.child());
    let task = s.under(&leaf).spawn(pending::<()>());
    drop(leaf);
    root.stop();
    assert_stopped(s, task);
}

fn a_stop_cancels_its_part_of_the_graph_and_fails_what_that_would_write(s) {
    let (token, (gate, key), ran) = (StopToken::new(), gate(), Count::default());
    let [mut a, mut b, mut after, mut apart] = [0; 4].map(Async::new);
    let (part, counts) = (s.under(&token), [ran.clone(), ran.clone()]);
    let [first, second] = counts;
    part.submit((gate.read(), a.write()), move |_| first.bump());
    part.submit((a.read(), b.write()), move |_| second.bump());
    s.submit((b.read(), after.write()), |(_, after)| *after = 1);
    s.submit((gate.read(), apart.write()), |(_, apart)| *apart = 1);
    token.stop();
    for value in [&a, &b, &after] {
        assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
    }
    key.skip();
    assert_eq!((*apart.get_wait().unwrap(), ran.get()), (1, 0));
}

fn a_task_that_a_cancellation_releases_does_not_start(s) {
    for _ in 0..200 {
        let (root, (gate, key), mut value) = (StopToken::new(), gate(), Async::new(0));
        s.under(&root).submit((gate.read(), value.read()), |_| ());
        (0..20).for_each(|_| drop(s.under(&root).spawn(pending::<()>())));
        let released = s.under(&root.child()).submit(value.write(), |_| ());
        root.stop();
        assert_stopped(s, released);
        key.skip();
    }
}

fn a_task_admitted_under_a_stopped_token_never_starts(s) {
    let (token, (gate, key)) = (StopToken::new(), gate());
    token.stop();
    assert_stopped(s, s.under(&token).spawn(async {}));
    assert_stopped(s, s.under(&token).submit(gate.read(), |_| ()));
    assert_stopped(s, s.under(&token).schedule(Task::new(async {})));
    key.skip();
}

fn a_running_task_goes_on_to_its_next_suspension(s) {
    let (token, steps) = (StopToken::new(), Log::new());
    let (own, log) = (token.clone(), steps.clone());
    let task = s.under(&token).spawn(async move {
        own.stop();
        log.push("after the stop");
        yield_now().await;
        log.push("after the suspension");
    });
    assert_stopped(s, task);
    assert_eq!(steps.take(), ["after the stop"]);
}

fn a_token_reaches_what_its_tasks_spawn_however_they_do(s) {
    let (token, other, spawned, elsewhere) = (StopToken::new(), StopToken::new(), Log::new(), s.another());
    let (log, apart, route) = (spawned.clone(), other.clone(), elsewhere.route());
    let parent = s.under(&token).spawn(async move {
        let spawn = || log.push(epochal::spawn(pending::<()>()));
        spawn();
        epochal::execute_batch(8, |_| spawn());
        epochal::block_on(async { spawn() });
        log.push(Task::new(async { [epochal::spawn(pending())] }).await.map(|[it]| it).unwrap());
        log.push(route.spawn(pending()));
        [route.under(&apart).spawn(other.stopped())]
    });
    let [exempt] = join(s, parent);
    s.under(&token).block_on(async { spawned.push(epochal::spawn(pending())) });
    s.under(&token).execute_batch(2, |_| spawned.push(epochal::spawn(pending())));
    token.stop();
    let spawned = spawned.take();
    assert_eq!(spawned.len(), 15);
    spawned.into_iter().for_each(|task| assert_stopped(s, task));
    elsewhere.run_all();
    assert!(!exempt.is_finished());
    exempt.cancel();
}

fn the_destructor_of_a_stopped_task_can_wait_for_the_others(s) {
    let (token, ends) = (StopToken::new(), Log::new());
    let ((first, first_gone), (last, last_gone)) = (gate(), gate());
    let (watcher, log, route) = (s.spawn(token.stopped()), ends.clone(), s.route());
    let holder = |held: Box<dyn Send>| s.under(&token).spawn(async move { (pending::<()>().await, drop(held)) });
    holder(Box::new(on_drop(|| first_gone.skip())));
    holder(Box::new(on_drop(move || {
        log.push((first.get_wait().is_ok(), last.get_wait().is_ok(), route.block_on(watcher).is_ok()));
    })));
    holder(Box::new(on_drop(|| last_gone.skip())));
    s.run_all();
    token.stop();
    assert_eq!(ends.take(), [(true, true, true)]);
}

fn a_scope_reports_the_tasks_that_a_token_stopped(s) {
    let (token, drops) = (StopToken::new(), Drops::default());
    let outcome = s.scope(|scope| {
        let capture = drops.token();
        scope.under(&token).spawn(async move { (pending::<()>().await, drop(capture)) });
        scope.submit((), |()| token.stop());
    });
    assert_eq!((outcome.unwrap_err().kind(), drops.count()), (ErrorKind::Cancelled, 1));
}

fn a_task_can_watch_a_token_and_return_normally(s) {
    let (token, (started, has_started)) = (StopToken::new(), gate());
    let (tested, awaited) = (token.clone(), token.clone());
    let tester = s.spawn(async move {
        has_started.skip();
        while !tested.is_stopped() {
            yield_now().await;
        }
        "tested"
    });
    let awaiter = s.spawn(select(pending::<()>(), awaited.stopped()).map(|_| "awaited"));
    started.get_wait().unwrap();
    token.stop();
    assert_eq!((join(s, tester), join(s, awaiter)), ("tested", "awaited"));
}

}
