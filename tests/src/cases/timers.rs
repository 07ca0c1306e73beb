//! Timers, yielding, and calls that block.

use crate::support::{Count, Drops, join, panic_text, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, StopToken, Task, now, sleep, sleep_until, timeout, when_all, yield_now};
use std::future::pending;
use std::time::Duration;

const SHORT: Duration = Duration::from_millis(3);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

cases! { timers_cases:

fn a_sleep_lasts_at_least_its_duration(s) {
    let task = s.spawn(async {
        let start = now();
        sleep(SHORT).await;
        let middle = now();
        sleep_until(middle + SHORT).await;
        sleep_until(start).await;
        (middle - start).min(now() - middle)
    });
    assert!(join(s, task) >= SHORT);
}

fn sleeping_tasks_hold_no_thread_and_can_be_cancelled(s) {
    let token = StopToken::new();
    let sleepers = Vec::from_iter([YEAR, Duration::MAX].repeat(50).into_iter().map(|long| {
        s.under(&token).spawn(sleep(long))
    }));
    s.run_all();
    join(s, s.spawn(sleep(SHORT)));
    token.stop();
    assert_eq!(s.block_on(when_all(sleepers)).unwrap_err().failures().len(), 100);
}

fn a_timeout_gives_the_output_or_cancels_the_task(s) {
    let in_time = s.block_on(timeout(YEAR, Task::new(async { (yield_now().await, 1).1 })));
    assert_eq!(in_time.unwrap().unwrap(), 1);
    let (mut value, drops) = (Async::new(0), Drops::default());
    let held = (drops.token(), value.write());
    let late = s.block_on(timeout(SHORT, Task::new(async { (pending::<()>().await, drop(held)) })));
    let error = late.unwrap_err();
    assert_eq!((error.kind(), error.location().file()), (ErrorKind::TimedOut, file!()));
    assert_eq!((value.get_wait().unwrap_err().kind(), drops.count()), (ErrorKind::Cancelled, 1));
}

fn tasks_that_only_yield_let_others_and_timers_run(s) {
    let done = StopToken::new();
    let spinners = Vec::from_iter(vec![done.clone(); 10].into_iter().map(|done| {
        s.spawn(async move {
            while !done.is_stopped() {
                yield_now().await;
            }
        })
    }));
    s.spawn(async move { (sleep(SHORT).await, done.stop()) });
    assert_eq!(s.block_on(when_all(spinners)).unwrap().len(), 10);
}

fn a_future_that_only_yields_or_sleeps_for_no_time_can_time_out(s) {
    let spin = async {
        loop {
            sleep(Duration::ZERO).await;
        }
    };
    assert_eq!(s.block_on(timeout(SHORT, spin)).unwrap_err().kind(), ErrorKind::TimedOut);
}

fn a_blocking_call_runs_once_and_gives_its_result_or_panic(s) {
    let calls = Count::default();
    let count = calls.clone();
    let task = s.submit((), move |()| {
        let text = panic_text(|| epochal::blocking(|| quiet_panic("in the call")));
        epochal::blocking(|| (count.bump(), epochal::block_on(epochal::spawn(async { text }))).1)
    });
    assert_eq!((join(s, task).unwrap().as_str(), calls.get()), ("in the call", 1));
    assert_eq!(epochal::blocking(|| 1), 1);
}

}
