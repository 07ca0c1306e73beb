//! Priorities never change a result, or keep a task from running.

use crate::support::join;
use epochal::Priority::{self, High, Low, Normal};
use epochal::prelude::*;
use epochal::{StopToken, current_scheduler, when_all, yield_now};
use std::pin::Pin;

type Schedule = fn(u32) -> Priority;

/// Fibonacci numbers, with the priority that `schedule` gives each call.
fn blocking_fib(n: u32, schedule: Schedule) -> u32 {
    if n < 2 {
        return n;
    }
    let s = current_scheduler();
    let spawn = |n| s.with_priority(schedule(n)).submit((), move |()| blocking_fib(n, schedule));
    s.block_on(when_all([spawn(n - 1), spawn(n - 2)])).unwrap().into_iter().sum()
}

fn fib(n: u32, schedule: Schedule) -> Pin<Box<dyn Future<Output = u32> + Send>> {
    Box::pin(async move {
        if n < 2 {
            return n;
        }
        let spawn = |n| current_scheduler().with_priority(schedule(n)).spawn(fib(n, schedule));
        when_all([spawn(n - 1), spawn(n - 2)]).await.unwrap().into_iter().sum()
    })
}

cases! { priorities_cases:

fn recursion_gives_the_same_answer_with_any_priorities(s) {
    let falling: Schedule = |n| [Low, Normal, High][(n as usize / 4).min(2)];
    let rising: Schedule = |n| [High, Normal, Low][(n as usize / 4).min(2)];
    for schedule in [falling, rising, |n| [Low, Normal, High][n as usize % 3]] {
        assert_eq!(join(s, s.spawn(fib(16, schedule))), 987);
        assert_eq!(join(s, s.submit((), move |()| blocking_fib(10, schedule))), 55);
    }
}

fn epochs_outrank_priorities(s) {
    let mut digits = Async::new(0u64);
    for (digit, priority) in (1..).zip([Low, High, Normal, High, Low, High]) {
        s.with_priority(priority).submit(digits.write(), move |digits| *digits = *digits * 10 + digit);
    }
    assert_eq!(*digits.get_wait().unwrap(), 123_456);
}

fn tasks_of_any_priority_cannot_starve_one_of_any_other(s) {
    fn respawn(priority: Priority, done: StopToken) {
        if !done.is_stopped() {
            current_scheduler().with_priority(priority).submit((), move |()| respawn(priority, done));
        }
    }
    for (busy, needed) in [(High, Low), (High, Normal), (Normal, Low), (Low, Low), (High, High)] {
        let done = StopToken::new();
        for (index, done) in vec![done.clone(); 20 / s.fewer().pow(2)].into_iter().enumerate() {
            s.with_priority(busy).spawn(async move {
                while index % 2 == 0 && !done.is_stopped() {
                    yield_now().await;
                }
                respawn(busy, done);
            });
        }
        let stopper = s.with_priority(needed).spawn(async move { (yield_now().await, done.stop()) });
        assert!(s.block_on(stopper).is_ok());
        s.run_all();
    }
}

}
