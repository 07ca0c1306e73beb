//! A repeated graph's leg: the counts between groups, runners that come and go, and its end.
//!
//! So few rounds are all one leg, in which each task is a group.

use crate::{Checked, model};
use epochal::backend::{Backend, InFlight, Port, Runnable, TaskStack};
use epochal::{Async, ErrorKind, JoinHandle, Round, Scheduler, Sum};
use loom::future::block_on;
use loom::thread;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Deals its tasks to two stacks in turn. loom does not see the count, which so orders nothing.
#[derive(Default)]
struct Dealer([TaskStack; 2], AtomicUsize);

impl Dealer {
    fn drain(&self, stack: usize) {
        while !self.0[stack].is_empty() {
            self.0[stack].take_all().for_each(Runnable::run);
        }
    }
}

impl Backend for Dealer {
    fn queue(&self, task: Runnable) {
        self.0[self.1.fetch_add(1, Relaxed) % 2].push(task);
    }

    fn parallelism(&self) -> usize {
        2
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        while self.0.iter().any(|stack| !stack.is_empty()) {
            (0..2).for_each(|stack| self.drain(stack));
        }
    }
}

fn dealer() -> Arc<Port<Dealer>> {
    Arc::new(Port::new(|_| Dealer::default()))
}

/// Lets the run start its leg, and then two threads go through that, one of them after `first`.
fn finish(
    s: &Arc<Port<Dealer>>,
    run: JoinHandle<usize>,
    first: impl FnOnce(&JoinHandle<usize>),
) -> Result<usize, epochal::Error> {
    s.0[0].take_all().for_each(Runnable::run);
    let other = s.clone();
    let worker = thread::spawn(move || other.drain(1));
    first(&run);
    s.drain(0);
    worker.join().unwrap();
    s.run_all();
    block_on(run)
}

fn checked<const N: usize>() -> [Async<Checked>; N] {
    [(); N].map(|()| Async::new(Checked::new()))
}

#[test]
fn a_group_follows_all_that_it_waits_for_in_every_round() {
    model(1, || {
        let (s, [mut a, mut b, mut sum]) = (dealer(), checked());
        let run = s.repeat(2, |g| {
            g.submit(a.write(), |a| a.add(1));
            g.submit(b.write(), |b| b.add(10));
            g.submit((a.read(), b.read(), sum.write()), |(a, b, sum)| sum.add(a.get() + b.get()));
        });
        let after = s.submit((a.write(), b.write(), sum.read()), |(a, b, sum)| {
            (a.add(0), b.add(0), sum.get()).2
        });
        assert_eq!(finish(&s, run, |_| ()).unwrap(), 2);
        assert_eq!(block_on(after).unwrap(), 33);
    });
}

#[test]
fn the_run_ends_after_groups_that_never_meet() {
    model(2, || {
        let (s, mut values) = (dealer(), checked::<2>());
        let run = s.repeat(2, |g| {
            values.iter_mut().for_each(|value| g.submit(value.write(), |value| value.add(1)));
        });
        let after = s.submit(values.each_ref().map(Async::read), |[a, b]| a.get() + b.get());
        finish(&s, run, |_| ()).unwrap();
        assert_eq!(block_on(after).unwrap(), 4);
    });
}

#[test]
fn the_last_runner_to_end_comes_after_the_tasks_of_one_that_left_later() {
    model(3, || {
        let s = dealer();
        let run = s.repeat(1, |g| {
            for captured in [Checked::new(), Checked::new()] {
                // The other runner can now leave its lane while this task is running.
                g.submit((), move |()| (thread::yield_now(), captured.add(1)).1);
            }
        });
        s.0[0].take_all().for_each(Runnable::run);
        // The worker also ends the run, and so drops the captures with no join to order that.
        let other = s.clone();
        let worker = thread::spawn(move || [1, 0, 1].map(|stack| other.drain(stack)));
        s.drain(0);
        worker.join().unwrap();
        s.run_all();
        assert_eq!(block_on(run).unwrap(), 1);
    });
}

#[test]
fn no_round_begins_after_a_condition_holds() {
    model(1, || {
        let (s, [mut a, mut b]) = (dealer(), checked());
        let mut sum = Async::new(0);
        let run = s.repeat(3, |g| {
            g.submit((a.write(), sum.reduce(Sum)), |(a, sum)| (a.add(1), *sum += 1).1);
            g.submit((b.write(), sum.reduce(Sum)), |(b, sum)| (b.add(1), *sum += 10).1);
            g.until(a.read(), |a| a.get() == 1);
        });
        assert_eq!(finish(&s, run, |_| ()).unwrap(), 1);
        assert_eq!((b.get_wait().unwrap().get(), *sum.get_wait().unwrap()), (1, 11));
    });
}

#[test]
fn the_bodies_outlast_the_runners_when_a_task_fails_or_the_run_is_cancelled() {
    for is_cancelled in [false, true] {
        model(2, move || {
            let s = dealer();
            let run = s.repeat(2, |g| {
                for captured in [Checked::new(), Checked::new()] {
                    g.try_submit(Round, move |round| {
                        captured.add(1);
                        if round == 1 { Err("diverged".into()) } else { Ok(()) }
                    });
                }
            });
            let kind =
                finish(&s, run, |run| _ = is_cancelled.then(|| run.cancel())).unwrap_err().kind();
            assert_eq!(kind == ErrorKind::Cancelled, is_cancelled && kind != ErrorKind::Failed);
        });
    }
}
