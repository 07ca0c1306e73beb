//! What the other cases take for granted. Mend a failure here first: there it shows only as a hang or a stray panic.

use crate::support::{deadline, gate, join};
use epochal::prelude::*;
use epochal::{when_all, yield_now};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// More tasks than a backend under test has threads.
const MANY: usize = 100;

fn patience() -> Duration {
    deadline() / 10
}

cases! { requirements_cases:

fn a_wait_gets_a_queued_task_run(s) {
    let outcome = s.block_on_timeout(patience(), s.submit((), |()| ()));
    assert!(outcome.is_ok(), "a queued task was not run; a backend with no threads needs Backend::help");
}

fn failure_hook_returns_the_given_hook(s) {
    s.try_submit((), |()| Err::<(), _>("on purpose".into()));
    assert_eq!(s.unhandled().len(), 1, "Backend::failure_hook must return the hook that the suite gives");
}

fn blocked_tasks_hold_up_no_other(s) {
    let ((gate, key), end) = (gate(), Instant::now() + patience());
    let blocked = Vec::from_iter((0..MANY).map(|_| {
        let (read, route) = (gate.read(), s.route());
        s.submit((), move |()| route.block_on_timeout(end.saturating_duration_since(Instant::now()), read).is_ok())
    }));
    s.submit((), |()| key.skip());
    let all_went_on = s.block_on(when_all(blocked)).unwrap().into_iter().all(|it| it);
    assert!(all_went_on, "blocked tasks took every thread; start a stand-in in Backend::wait");
}

fn tasks_that_yield_starve_no_other(s) {
    let (started, end) = (Arc::new(AtomicUsize::new(0)), Instant::now() + patience());
    let tasks = Vec::from_iter(vec![started; MANY].into_iter().map(|started| s.spawn(async move {
        started.fetch_add(1, Relaxed);
        while started.load(Relaxed) < MANY && Instant::now() < end {
            yield_now().await;
        }
    })));
    tasks.into_iter().for_each(|task| join(s, task));
    assert!(Instant::now() < end, "some tasks never ran while others yielded; queue a woken task behind the others");
}

}
