//! How joins, loops, batches and scopes use the workers.

use crate::{patient, pool};
use epochal::prelude::*;
use epochal::{Priority, yield_now};
use epochal_contract::cases::forks::fib;
use epochal_contract::support::{Count, Peak, gate, join, panic_text, quiet_panic};
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

/// Forks `depth` halves that each bump `ran`, and calls `leaf` under them all.
fn spine(depth: usize, ran: &Count, leaf: &(dyn Fn() + Sync)) {
    if depth == 0 {
        leaf()
    } else {
        _ = epochal::join(|| spine(depth - 1, ran, leaf), || ran.bump())
    }
}

/// The threads that are inside a recursion, and the most that ever were.
#[derive(Default)]
struct Threads(Peak, Mutex<HashSet<ThreadId>>);

impl Threads {
    fn inside<R>(&self, f: impl FnOnce() -> R) -> R {
        let is_new = self.1.lock().unwrap().insert(thread::current().id());
        is_new.then(|| self.0.enter());
        let result = f();
        is_new.then(|| (self.0.leave(), self.1.lock().unwrap().remove(&thread::current().id())));
        result
    }
}

fn fib_by_scopes(n: u64, threads: &Threads) -> u64 {
    if n < 2 {
        return n;
    }
    let (mut a, mut b) = (0, 0);
    threads
        .inside(|| {
            epochal::current_scheduler().scope(|scope| {
                scope.submit((), |()| a = fib_by_scopes(n - 1, threads));
                scope.submit((), |()| b = fib_by_scopes(n - 2, threads));
            })
        })
        .unwrap();
    a + b
}

tests! {

fn the_eight_oldest_halves_are_within_reach_with_no_further_fork() {
    let (pool, ran) = (pool(2), Count::default());
    pool.join(|| spine(19, &ran, &|| ran.await_reaching(8)), || ran.bump());
    assert_eq!(ran.get(), 20);
}

fn deeper_halves_are_within_reach_from_the_next_fork() {
    let (pool, ran, busy) = (pool(2), Count::default(), Count::default());
    let held = busy.clone();
    pool.submit((), move |()| (held.bump(), held.await_reaching(2)));
    busy.await_reaching(1);
    let leaf = || {
        busy.bump();
        ran.await_reaching(8);
        epochal::join(|| ran.await_reaching(30), || ());
    };
    pool.join(|| spine(29, &ran, &leaf), || ran.bump());
}

fn a_half_that_blocks_lets_the_other_have_the_only_slot() {
    let (pool, (gate, key)) = (pool(1), gate());
    assert!(pool.join(|| gate.get_wait().is_ok(), || key.skip()).0);
}

fn halves_spread_over_every_slot_and_no_further() {
    let (pool, arrived, peak) = (pool(4), Count::default(), Peak::default());
    pool.parallel_for(0..4, |_| (arrived.bump(), arrived.await_reaching(4)).1);
    let item = |_| (peak.enter(), thread::yield_now(), peak.leave()).2;
    thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| pool.parallel_for(0..2000, item))));
    let lent = || epochal::blocking(|| epochal::parallel_for(0..2000, item));
    pool.scope(|scope| (0..8).for_each(|_| _ = scope.submit((), |()| lent()))).unwrap();
    assert!(peak.most() <= 4, "{}", peak.most());
}

fn a_panic_in_a_stolen_half_or_beside_one_waits_for_both() {
    for (is_a_bad, is_b_bad, expected) in [(true, false, "a"), (false, true, "b"), (true, true, "a")] {
        let (pool, steps) = (pool(2), Count::default());
        let a = || (steps.await_reaching(1), steps.bump(), is_a_bad.then(|| quiet_panic("a")), vec![1]).3;
        let b = || (steps.bump(), steps.await_reaching(2), steps.bump(), is_b_bad.then(|| quiet_panic("b")), vec![2]).4;
        assert_eq!((panic_text(|| pool.join(a, b)).as_str(), steps.get()), (expected, 3));
    }
}

fn a_lock_can_be_held_across_a_join_or_a_scope() {
    let (pool, lock) = (pool(4), Arc::new(Mutex::new(None)));
    let tasks = Vec::from_iter((0..40).map(|_| lock.clone()).map(|lock| pool.submit((), move |()| {
        epochal::parallel_for(0..4, |item| {
            let mut holder = epochal::blocking(|| lock.lock().unwrap());
            *holder = Some(if item % 2 == 0 { fib(16) } else { fib_by_scopes(8, &Threads::default()) });
        });
    })));
    tasks.into_iter().for_each(|task| join(&pool, task));
    assert!(matches!(*lock.lock().unwrap(), Some(987 | 21)));
}

fn recursion_needs_a_few_threads_for_each_slot() {
    fn by_joins(n: u64, threads: &Threads) -> u64 {
        if n < 12 {
            return fib(n);
        }
        let (a, b) = threads.inside(|| epochal::join(|| by_joins(n - 1, threads), || by_joins(n - 2, threads)));
        a + b
    }
    for (recurse, has_levels) in [by_joins, fib_by_scopes].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (pool, threads) = (pool(8), Arc::new(Threads::default()));
        let (s, seen) = (pool.with_priority(if has_levels { Priority::High } else { Priority::Normal }), threads.clone());
        // ThreadSanitizer tracks each scope's locks and atomics, which takes long.
        let (n, sum) = if cfg!(epochal_sanitizer) { (20, 6765) } else { (25, 75_025) };
        assert_eq!(join(&pool, s.submit((), move |()| recurse(n, &seen))), sum);
        assert!(threads.0.most() <= 8 * 16, "{} threads", threads.0.most());
    }
}

fn scopes_that_nest_deeper_than_a_stack_go_on_in_other_threads() {
    fn nest(depth: usize) {
        let inner = |scope: &epochal::Scope<'_, '_>| _ = scope.submit((), move |()| nest(depth - 1));
        (depth > 0).then(|| epochal::current_scheduler().scope(inner).unwrap());
    }
    let pool = patient(1).stack_size(1 << 20).build().unwrap();
    join(&pool, pool.submit((), |()| nest(3000)));
    assert!(pool.counters().activations >= 3000);
}

fn a_scopes_task_that_yields_lets_other_tasks_run() {
    let (pool, flag) = (pool(1), Arc::new(AtomicUsize::new(0)));
    join(&pool, pool.submit((), move |()| {
        let set = flag.clone();
        epochal::submit((), move |()| set.store(1, SeqCst));
        let spin = async { while flag.load(SeqCst) == 0 { yield_now().await } };
        epochal::current_scheduler().scope(|scope| _ = scope.spawn(spin)).unwrap();
    }));
}

fn a_scope_that_never_ends_starves_nothing() {
    fn again<'scope>(scope: &'scope epochal::Scope<'scope, '_>, done: &'scope Count) {
        (done.get() < 2).then(|| scope.submit((), |()| again(scope, done)));
    }
    type Other = fn(&PoolScheduler, Count);
    let others: [Other; 5] = [
        |pool, done| _ = pool.submit((), move |()| done.bump()),
        |pool, done| _ = pool.with_priority(Priority::Low).submit((), move |()| done.bump()),
        |pool, done| _ = pool.slot(0).unwrap().submit((), move |()| done.bump()),
        |pool, done| _ = pool.submit((), move |()| (epochal::blocking(|| ()), done.bump())),
        |pool, done| _ = pool.join(|| (), || done.bump()),
    ];
    for other in others {
        let (pool, done) = (pool(1), Count::default());
        let seen = done.clone();
        let endless = pool.submit((), move |()| epochal::current_scheduler().scope(|scope| (seen.bump(), again(scope, &seen)).1));
        done.await_reaching(1);
        other(&pool, done);
        join(&pool, endless).unwrap();
    }
}

fn loops_and_other_tasks_in_a_recursion_of_scopes_cost_no_threads() {
    fn nest(depth: usize) {
        let inner = |scope: &epochal::Scope<'_, '_>| {
            scope.submit((), move |()| nest(depth - 1));
            epochal::submit((), |()| ());
            epochal::parallel_for(0..4, |_| ());
        };
        (depth > 0).then(|| epochal::current_scheduler().scope(inner).unwrap());
    }
    let pool = patient(2).max_blocked_waits(16).build().unwrap();
    let stuck = Count::default();
    let held = stuck.clone();
    pool.submit((), move |()| (held.bump(), held.await_reaching(2)));
    stuck.await_reaching(1);
    join(&pool, pool.submit((), |()| nest(50)));
    stuck.bump();
}

fn a_shutdown_does_not_count_helpers() {
    let pool = pool(2);
    pool.pause();
    assert_eq!(pool.join(|| 1, || 2), (1, 2));
    assert_eq!(pool.shutdown(epochal::Shutdown::Cancel).cancelled, 0);
}

fn helpers_have_the_priority_of_the_task_that_forks() {
    let (pool, steps, others) = (pool(2), Count::default(), Count::default());
    let held = steps.clone();
    pool.submit((), move |()| (held.bump(), held.await_reaching(2)));
    steps.await_reaching(1);
    let task = pool.with_priority(Priority::High).submit((), move |()| {
        let later = || vec![others.clone(); 20].into_iter().for_each(|it| _ = epochal::submit((), move |()| it.bump()));
        later();
        epochal::join(|| (later(), steps.bump(), steps.await_reaching(3)), || (others.get(), steps.bump()).0).1
    });
    assert_eq!(join(&pool, task), 0);
}

fn many_tasks_can_each_block_on_a_child_that_yields() {
    let pool = patient(2).window(None).build().unwrap();
    pool.pause();
    let parent = |()| epochal::block_on(epochal::spawn(yield_now())).unwrap();
    let tasks = Vec::from_iter((0..20_000).map(|_| pool.submit((), parent)));
    pool.resume();
    tasks.into_iter().for_each(|task| join(&pool, task));
}

fn slow_neighbours_in_a_batch_spread_over_the_slots() {
    for first in [0, 1234, 5000, 9992] {
        let (pool, arrived) = (pool(4), Count::default());
        pool.execute_batch(10_000, |i| if (first..first + 8).contains(&i) {
            arrived.bump();
            arrived.await_reaching(4);
        });
    }
}

fn slow_items_at_the_start_of_a_loop_spread_at_once() {
    let (pool, arrived) = (pool(4), Count::default());
    pool.parallel_for(0..5000, |i| _ = (i < 3).then(|| (arrived.bump(), arrived.await_reaching(3))));
}

}

#[cfg(not(epochal_sanitizer))]
tests! {

fn rayon_on_our_slots_runs_no_more_threads_than_there_are() {
    use rayon::prelude::*;
    // As in the manual.
    fn with_rayon<R: Send>(threads: usize, f: impl FnOnce() -> R + Send) -> R {
        if rayon::current_thread_index().is_some() {
            return f();
        }
        let outcome = epochal::current_scheduler().scope(|scope| {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
            let rayon = builder.spawn_handler(|it| (scope.submit((), |()| it.run()), Ok(())).1).build().unwrap();
            epochal::blocking(move || rayon.install(f))
        });
        outcome.unwrap()
    }
    for slots in [1, 3] {
        let (pool, peak, met) = (pool(slots), Arc::new(Peak::default()), Count::default());
        let meet = move || (0..slots).into_par_iter().with_max_len(1).for_each(|_| (met.bump(), met.await_reaching(slots)).1);
        join(&pool, pool.submit((), move |()| with_rayon(slots, || with_rayon(slots, meet))));
        let tasks = Vec::from_iter((0..20).map(|task| (task, peak.clone())).map(|(task, peak)| pool.submit((), move |()| {
            let item = |i: u64| (peak.enter(), thread::yield_now(), peak.leave(), i).3;
            if task % 2 == 0 { (0..100).map(item).sum() } else { with_rayon(slots, || (0..100).into_par_iter().map(item).sum::<u64>()) }
        })));
        tasks.into_iter().for_each(|task| assert_eq!(join(&pool, task), 4950));
        assert!(peak.most() <= slots, "{}", peak.most());
    }
}

}
