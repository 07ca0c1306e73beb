//! Ready tasks from one submitter start close to the order of submission.

use crate::patient;
use epochal::Route;
use epochal::prelude::*;
use epochal_contract::support::{Log, Peak, gate, join, until};
use std::sync::Arc;

const TASKS: usize = if cfg!(epochal_sanitizer) { 2000 } else { 10_000 };

/// `start` gets a function that submits the tasks, each with a read of that value.
fn assert_in_order(start: impl Fn(&PoolScheduler, Box<dyn FnOnce(Route, &Async<()>) + Send>)) {
    // A registered task goes through no backlog.
    for (participants, registry) in
        [(1, false), (2, false), (8, false), (12, false), (1, true), (2, true)]
    {
        let places_early = || {
            let pool = patient(participants).registry(registry).window(None).build().unwrap();
            let starts = Log::new();
            let logs = vec![starts.clone(); TASKS].into_iter().enumerate();
            let submit = |s: Route, input: &Async<()>| {
                logs.for_each(|(number, log)| {
                    drop(s.submit(input.read(), move |_| log.push(number)))
                });
            };
            start(&pool, Box::new(submit));
            pool.run_all();
            let starts = starts.take();
            assert_eq!(starts.len(), TASKS);
            starts
                .iter()
                .enumerate()
                .map(|(place, number)| number.saturating_sub(place))
                .max()
                .unwrap()
        };
        // A worker that loses its core at the wrong moment spoils one attempt.
        let attempts = std::iter::repeat_with(places_early).take(10);
        let spoiled = Vec::from_iter(attempts.take_while(|&places| places > 64 * participants));
        assert!(spoiled.len() < 10, "{spoiled:?} places early on {participants}, {registry}");
    }
}

tests! {

fn from_the_application() {
    assert_in_order(|pool, submit| {
        pool.pause();
        submit(pool.route(), &Async::new(()));
    });
}

fn from_a_task() {
    assert_in_order(|pool, submit| {
        let (s, has_submitted) = (pool.route(), Arc::new(std::sync::OnceLock::new()));
        let (signal, paused) = (has_submitted.clone(), Arc::new(std::sync::Barrier::new(2)));
        let waits = paused.clone();
        pool.submit((), move |()| {
            waits.wait();
waits.wait();
            submit(s, &Async::new(()));
            signal.set(())
        });
        paused.wait();
pool.pause();
paused.wait();
        until(|| has_submitted.get().is_some());
    });
}

fn when_the_application_releases_them_together() {
    assert_in_order(|pool, submit| {
        let (gate, key) = gate();
        submit(pool.route(), &gate);
        pool.run_all();
        pool.pause();
        key.skip();
    });
}

fn when_a_task_releases_them_together() {
    assert_in_order(|pool, submit| {
        let (gate, key) = gate();
        submit(pool.route(), &gate);
        pool.run_all();
        join(pool, pool.submit(key, |_| ()));
    });
}

fn one_worker_consumes_each_temporary_before_it_makes_many_more() {
    struct Temporary(Arc<Peak>);
    impl Drop for Temporary {
        fn drop(&mut self) {
            self.0.leave();
        }
    }
    let (pool, alive, mut sum) = (crate::pool(1), Arc::new(Peak::default()), Async::new(0));
    for alive in vec![alive.clone(); 4000] {
        let mut temporary = Async::empty();
        pool.submit(temporary.overwrite(), |it| *it = Some((alive.enter(), Temporary(alive)).1));
        // With its `Async` gone before it is submitted, the last task is what frees it.
        let read = temporary.read();
        drop(temporary);
        pool.submit((read, sum.write()), |(_, sum)| *sum += 1);
    }
    assert_eq!(*sum.get_wait().unwrap(), 4000);
    assert!(alive.most() <= 4, "{} were alive at once", alive.most());
}

fn a_wide_recursion_stays_depth_first() {
    fn visit(depth: usize, unstarted: Arc<Peak>) {
        for unstarted in vec![unstarted; if depth < 2 { 150 } else { 0 }] {
            unstarted.enter();
            epochal::submit((), move |()| (unstarted.leave(), visit(depth + 1, unstarted)));
        }
    }
    for registry in [false, true] {
        let (pool, unstarted) = (patient(1).registry(registry).window(None).build().unwrap(), Arc::<Peak>::default());
        let count = unstarted.clone();
        pool.submit((), |()| visit(0, count));
        pool.run_all();
        assert!(unstarted.most() < 2000, "{} of 22,500 were waiting at once", unstarted.most());
    }
}

}
