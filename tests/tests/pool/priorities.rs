//! The order that priorities give.

use crate::{patient, pool};
use epochal::Priority::{self, High, Low, Normal};
use epochal::prelude::*;
use epochal::{Shutdown, Task, current_scheduler, when_all};
use epochal_contract::support::{Count, Log, gate, join};

const MIXED: [Priority; 6] = [Low, Normal, High, Low, High, Normal];
const SORTED: [Priority; 6] = [High, High, Normal, Normal, Low, Low];

fn submit_each(s: &impl Scheduler, after: &Async<()>, order: &Log<Priority>) {
    for (priority, order) in MIXED.map(|priority| (priority, order.clone())) {
        s.with_priority(priority).submit(after.read(), move |_| order.push(priority));
    }
}

tests! {

fn tasks_from_outside_run_by_priority() {
    let (pool, order) = (pool(1), Log::new());
    pool.pause();
    submit_each(&pool, &Async::new(()), &order);
    pool.run_all();
    assert_eq!(order.take(), SORTED);
}

fn repeated_graphs_start_by_priority() {
    let (pool, order) = (pool(1), Log::new());
    pool.pause();
    for (priority, order) in MIXED.map(|priority| (priority, order.clone())) {
        pool.with_priority(priority).repeat(1, |g| g.submit((), move |()| order.push(priority)));
    }
    pool.run_all();
    assert_eq!(order.take(), SORTED);
}

fn tasks_that_one_release_makes_ready_run_by_priority() {
    for last in [Low, Normal, High] {
        let (pool, order, (mut value, key)) = (pool(1), Log::new(), gate());
        pool.submit(value.write(), |_| ());
        // One of these is the task that the release hands straight to the worker.
        let [before, after] = [order.clone(), order.clone()];
        pool.with_priority(last).submit(value.read(), move |_| before.push(last));
        submit_each(&pool, &value, &order);
        pool.with_priority(last).submit(value.read(), move |_| after.push(last));
        key.skip();
        pool.run_all();
        let order = order.take();
        assert!(order.len() == 8 && order.iter().rev().is_sorted(), "{order:?}");
    }
}

fn a_scope_gives_priorities_and_a_nested_task_inherits_one() {
    let (pool, order) = (pool(1), Log::new());
    pool.pause();
    let all = pool.scope(|scope| {
        scope.submit((), |()| order.push("normal"));
        scope.with_priority(High).spawn(async {
            let nested = order.clone();
            Task::new(async move { nested.push("nested") }).await.unwrap();
            order.push("high");
        });
        pool.resume();
    });
    assert_eq!((all.is_ok(), order.take()), (true, vec!["nested", "high", "normal"]));
}

fn an_urgent_task_is_stolen_ahead_of_a_slots_own() {
    let (pool, order, steps) = (pool(2), Log::new(), Count::default());
    let (log, step) = (order.clone(), steps.clone());
    pool.submit((), move |()| {
        step.bump();
        step.await_reaching(3);
        epochal::submit((), move |()| (log.push("own"), step.bump()));
    });
    let (log, step) = (order.clone(), steps.clone());
    pool.submit((), move |()| {
        step.bump();
        step.await_reaching(2);
        current_scheduler().with_priority(High).submit((), move |()| log.push("urgent"));
        step.bump();
        step.await_reaching(4);
    });
    pool.run_all();
    assert_eq!(order.take(), ["urgent", "own"]);
}

fn falling_priorities_do_not_run_a_recursion_out_of_threads() {
    fn leaves(depth: usize, priority: fn(usize) -> Priority) -> usize {
        if depth == 13 {
            return 1;
        }
        let s = current_scheduler();
        let spawn = |_| s.with_priority(priority(depth)).submit((), move |()| leaves(depth + 1, priority));
        s.block_on(when_all([0, 1].map(spawn))).unwrap().into_iter().sum()
    }
    // In strict order of priority, 2,047 would be blocked at once.
    let falling = |depth: usize| [High, Normal, Low][depth / 5];
    for priority in [|_| Normal, falling] {
        let pool = patient(2).max_blocked_waits(500).build().unwrap();
        assert_eq!(join(&pool, pool.submit((), move |()| leaves(0, priority))), 1 << 13);
    }
}

fn lower_levels_keep_getting_turns_beside_tasks_that_keep_finishing() {
    let (pool, turns) = (pool(1), Count::default());
    let counted = turns.clone();
    let lowly = pool.with_priority(Low).spawn(async move {
        loop {
            (counted.bump(), epochal::yield_now().await).1
        }
    });
    let urgent = pool.with_priority(High).spawn(async move {
        let before = turns.get();
        for _ in 0..50_000 {
            Task::new(async {}).await.unwrap();
        }
        turns.get() - before
    });
    let turns = join(&pool, urgent);
    assert!((40..2000).contains(&turns), "{turns} turns");
    epochal::JoinHandle::<()>::cancel(&lowly);
}

fn shutdown_cancels_tasks_of_every_priority() {
    let (pool, order) = (patient(2).failure_hook(|_| ()).build().unwrap(), Log::new());
    pool.pause();
    submit_each(&pool, &Async::new(()), &order);
    pool.slot(1).unwrap().spawn(async {});
    assert_eq!((pool.shutdown(Shutdown::Cancel).cancelled, order.take()), (7, vec![]));
}

}
