//! The queues of waiters that a lock guards: a semaphore's, and a budget's.

use crate::model;
use epochal::backend::{Backend, Budget, InFlight, Port, Runnable};
use epochal::{Async, Scheduler, Semaphore};
use loom::sync::Mutex;
use loom::thread;
use std::task::{Context, Waker};
use std::time::Instant;

#[test]
fn a_waiter_that_leaves_as_it_is_served_passes_its_permit_on() {
    model(3, || {
        let semaphore = Semaphore::new(1);
        let (permit, mut wait) = (semaphore.try_acquire().unwrap(), Box::pin(semaphore.acquire()));
        assert!(wait.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let giver = thread::spawn(|| drop(permit));
        drop(wait);
        giver.join().unwrap();
        assert_eq!(semaphore.available(), 1);
    });
}

/// loom does not see the budget's count of held tasks, so the model checks only interleavings.
struct Limited(Budget, Mutex<Vec<Runnable>>);

impl Backend for Limited {
    fn queue(&self, task: Runnable) {
        self.1.lock().unwrap().push(task);
    }

    fn budget(&self) -> Option<&Budget> {
        Some(&self.0)
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        std::iter::from_fn(|| self.1.lock().unwrap().pop()).for_each(Runnable::run);
    }
}

#[test]
fn a_budget_does_not_give_way_while_a_task_with_room_is_being_woken() {
    model(2, || {
        let s =
            Port::new(|route| Limited(Budget::new(route, Some(10), None), Mutex::new(Vec::new())));
        let [first, second, third] = [10, 6, 6].map(|bytes| {
            let mut value = Async::sized(bytes);
            s.submit(value.overwrite(), |value| *value = Some(()));
            s.run_all();
            value
        });
        let freer = thread::spawn(|| drop(first));
        if s.0.bytes_alive_and_peak().0 == 6 {
            assert!(!s.0.give_way(Instant::now(), || s.1.lock().unwrap().is_empty()));
        }
        freer.join().unwrap();
        drop((second, third));
        s.run_all();
    });
}
