//! Tasks and values that borrow from the caller's stack.

use crate::support::{Drops, gate, join, keep_for_ever, on_drop, panic_text, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, yield_now};
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

cases! { scopes_cases:

fn tasks_and_values_borrow_from_the_stack(s) {
    let (mut data, factor) = ([1, 2, 3, 4], 10);
    let (left, right) = data.split_at_mut(2);
    s.scope(|scope| {
        let (mut left, mut right) = (Async::scoped(left), Async::scoped(right));
        scope.submit(left.write(), |left| left[0] *= factor);
        scope.try_submit((left.read(), right.write()), |(left, right)| {
            right[0] += left[0];
            Ok(())
        });
        scope.submit_async(right.write(), async |right| {
            yield_now().await;
            right[1] = right[0] * factor;
            Ok(())
        });
    })
    .unwrap();
    assert_eq!(data, [10, 2, 13, 130]);
}

fn a_scope_waits_for_the_tasks_that_its_tasks_start(s) {
    let count = AtomicUsize::new(0);
    s.scope(|scope| {
        for _ in 0..100 {
            scope.spawn(async {
                yield_now().await;
                scope.submit((), |()| count.fetch_add(1, Relaxed));
            });
        }
    })
    .unwrap();
    assert_eq!(count.into_inner(), 100);
}

fn captures_and_results_are_destroyed_even_if_handles_are_leaked(s) {
    let drops = Drops::default();
    s.scope(|scope| {
        for _ in 0..100 {
            let capture = drops.token();
            let handle = scope.submit((), |()| (drop(capture), drops.token()));
            keep_for_ever(handle);
        }
    })
    .unwrap();
    assert_eq!(drops.count(), 200);
}

fn a_scope_unwinds_only_after_its_tasks(s) {
    let drops = Drops::default();
    let text = panic_text(|| {
        s.scope(|scope| {
            for _ in 0..10 {
                scope.spawn(async {
                    yield_now().await;
                    drops.token()
                });
            }
            quiet_panic("in the scope")
        })
    });
    assert_eq!((text.as_str(), drops.count()), ("in the scope", 10));
}

fn a_scope_reports_each_distinct_failure(s) {
    let mut value = Async::new(0);
    let outcome = s.scope(|scope| {
        scope.submit(value.write(), |_| quiet_panic("one"));
        scope.submit(value.read(), |_| ());
        scope.try_submit((), |()| Err::<(), _>("two".into()));
    });
    let error = outcome.unwrap_err();
    let mut causes = Vec::from_iter(error.failures().iter().map(|e| e.cause().to_string()));
    causes.sort();
    assert_eq!(causes, ["one", "two"]);
    assert!(causes.iter().all(|cause| error.to_string().contains(cause)), "{error}");
}

fn a_scope_ends_without_a_cancelled_tasks_inputs(s) {
    let (gate, key) = gate();
    let outcome = s.scope(|scope| scope.submit(gate.read(), |_| unreachable!()).cancel());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    key.skip();
}

fn a_results_destructor_can_start_another_task_in_the_scope(s) {
    let count = AtomicUsize::new(0);
    s.scope(|scope| {
        let restart = on_drop(|| drop(scope.submit((), |()| count.fetch_add(1, Relaxed))));
        keep_for_ever(scope.submit((), |()| restart));
    })
    .unwrap();
    assert_eq!(count.into_inner(), 1);
}

fn many_tasks_can_each_open_a_scope(s) {
    let with_scope = |()| {
        epochal::current_scheduler().scope(|scope| drop(scope.spawn(yield_now())))
    };
    let tasks = Vec::from_iter((0..1000).map(|_| s.submit((), with_scope)));
    tasks.into_iter().for_each(|task| join(s, task).unwrap());
}

fn a_task_can_open_a_scope(s) {
    let task = s.submit((), |()| {
        let mut halves = [0, 0];
        let scheduler = epochal::current_scheduler();
        let fill = scheduler.scope(|scope| {
            for half in &mut halves {
                scope.submit((), |()| mem::replace(half, 21));
            }
        });
        fill.map(|()| halves[0] + halves[1])
    });
    assert_eq!(join(s, task).unwrap(), 42);
}

fn a_long_scope_destroys_the_results_of_leaked_handles_that_finished_early(s) {
    let drops = Drops::default();
    s.scope(|scope| {
        keep_for_ever(scope.submit((), |()| drops.token()));
        s.run_all();
        (0..200).for_each(|_| drop(scope.submit((), |()| ())));
    })
    .unwrap();
    assert_eq!(drops.count(), 1);
}

}
