//! Fork-join: offering, stealing and taking back a half, its latch, and the call for a helper.
//!
//! Under loom one job is kept on offer, so a few forks have private ones too.

use crate::{Checked, model};
use epochal::Scheduler;
use epochal::backend::{Backend, InFlight, Port, Runnable, TaskStack};
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;
use std::sync::Arc;

#[derive(Default)]
struct Queue(TaskStack);

impl Queue {
    fn drain(&self) {
        while !self.0.is_empty() {
            self.0.take_all().for_each(Runnable::run);
        }
    }
}

impl Backend for Queue {
    fn queue(&self, task: Runnable) {
        self.0.push(task);
    }

    fn parallelism(&self) -> usize {
        2
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        self.drain();
    }
}

/// Calls `test` with a way to start a thread that runs the queued helpers.
fn with_thieves(preemptions: usize, test: fn(&Port<Queue>, &(dyn Fn() + Sync))) {
    model(preemptions, move || {
        let (s, thieves) =
            (Arc::new(Port::new(|_| Queue::default())), std::sync::Mutex::new(Vec::new()));
        let start = || {
            let s = s.clone();
            let thief = thread::spawn(move || s.drain());
            thieves.lock().unwrap().push(thief);
        };
        test(&s, &start);
        thieves.into_inner().unwrap().into_iter().for_each(|thief| thief.join().unwrap());
        s.drain();
    });
}

#[test]
fn a_half_runs_once_between_its_fork_and_its_join() {
    with_thieves(4, |s, start_thief| {
        let value = Checked::new();
        s.join(
            || (),
            || {
                // The helper is queued already, so only the offer orders this before the thief.
                start_thief();
                value.add(1);
                s.join(|| (), || value.add(10));
                assert_eq!(value.get(), 11);
            },
        );
    });
}

#[test]
fn thieves_take_the_oldest_halves_while_the_owner_takes_the_newest() {
    with_thieves(2, |s, start_thief| {
        let values = [(); 3].map(|()| Checked::new());
        let innermost = || s.join(start_thief, || values[2].add(1));
        s.join(|| (start_thief(), s.join(innermost, || values[1].add(1))), || values[0].add(1));
        assert_eq!(values.each_ref().map(Checked::get), [1; 3]);
    });
}

#[test]
fn a_waiter_takes_a_half_of_its_thiefs() {
    with_thieves(3, |s, start_thief| {
        let (a, b) = (Checked::new(), Checked::new());
        s.join(start_thief, || s.join(|| a.add(1), || b.add(1)));
        assert_eq!((a.get(), b.get()), (1, 1));
    });
}

#[test]
fn a_helper_is_called_unless_the_queued_one_finds_the_half() {
    with_thieves(3, |s, start_thief| {
        s.join(
            || (),
            || {
                let ran = AtomicBool::new(false);
                start_thief();
                // Only a helper can end this wait.
                let wait = || {
                    while !ran.load(Relaxed) {
                        s.drain();
                        thread::yield_now();
                    }
                };
                s.join(wait, || ran.store(true, Relaxed));
            },
        );
    });
}
