//! Blocking waits.

use crate::support::{Log, gate, join};
use epochal::backend::wait_until;
use epochal::prelude::*;
use epochal::{ErrorKind, OutsideWake, ScopedScheduler, WriteBuffer, yield_now};
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

cases! { waits_cases:

fn a_wait_is_for_one_value_or_future_and_not_for_the_scheduler(s) {
    let endless = s.spawn(async {
        loop {
            yield_now().await;
        }
    });
    let mut value = Async::new(1);
    s.submit(value.write(), |value| *value += 1);
    assert_eq!(*value.get_wait().unwrap(), 2);
    assert_eq!(join(s, s.spawn(async { 3 })), 3);
    endless.cancel();
}

fn a_blocked_future_is_polled_only_when_it_is_woken(s) {
    let (gate, key) = gate();
    let (mut read, mut polls) = (gate.read().into_future(), 0);
    s.spawn(async {
        for _ in 0..1000 {
            yield_now().await;
        }
        key.skip();
    });
    let counted = poll_fn(|cx| (polls += 1, std::pin::Pin::new(&mut read).poll(cx)).1);
    s.block_on(counted).unwrap();
    assert!(polls <= 2, "it was polled {polls} times");
}

fn a_wait_with_a_deadline_gives_up_and_loses_nothing(s) {
    let mut value = Async::new(1);
    let (first, short) = (value.write(), Duration::from_millis(2));
    let mut task = s.submit(value.write(), |value| *value += 1);
    for timeout in [Duration::ZERO, short] {
        assert_eq!(value.get_wait_timeout(timeout).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(s.block_on_timeout(timeout, &mut task).unwrap_err().kind(), ErrorKind::TimedOut);
    }
    first.skip();
    assert_eq!(*value.get_wait_timeout(Duration::MAX).unwrap(), 2);
    join(s, task);
}

fn tasks_start_a_child_and_block_on_it_fifty_deep(s) {
    fn descend(depth: u32) -> u32 {
        let mut below = Async::new(0);
        if depth > 1 {
            epochal::submit(below.write(), move |below| *below = descend(depth - 1));
        }
        below.get_wait().unwrap() + 1
    }
    assert_eq!(join(s, s.submit((), |()| descend(50))), 50);
}

fn a_blocked_tasks_child_can_poll_for_an_older_task(s) {
    let flag = Arc::new(AtomicBool::new(false));
    let polled = flag.clone();
    let child = async move {
        while !polled.load(SeqCst) {
            yield_now().await;
        }
    };
    let parent = s.submit((), |()| epochal::block_on(epochal::spawn(child)));
    s.submit((), move |()| flag.store(true, SeqCst));
    join(s, parent).unwrap();
}

fn a_writer_waits_for_every_earlier_access(s) {
    let task = s.submit((), |()| {
        let (mut value, seen) = (Async::new(1), Log::new());
        for _ in 0..10 {
            let (read, seen) = (value.read(), seen.clone());
            epochal::spawn(async move {
                yield_now().await;
                seen.push(*read.await.unwrap());
            });
        }
        *value.get_mut_wait().unwrap() = 2;
        let mut guard = epochal::block_on(value.write()).unwrap();
        *guard += 1;
        guard.commit();
        (*value.get_wait().unwrap(), seen.take())
    });
    assert_eq!(join(s, task), (3, vec![1; 10]));
}

fn a_writer_that_is_woken_too_early_waits_again(s) {
    let (mut value, (nudged, nudge)) = (Async::new(1), gate());
    let read = value.read();
    let (mut write, mut first_poll) = (value.write().into_future(), Some((read, nudge)));
    let guard = s.block_on(poll_fn(|cx| {
        let poll = std::pin::Pin::new(&mut write).poll(cx);
        if let Some((read, nudge)) = first_poll.take() {
            cx.waker().wake_by_ref();
            assert!(poll.is_pending());
            s.submit((read, nudge), |_| ());
        }
        poll
    }));
    nudged.get_wait().unwrap();
    guard.unwrap().commit();
}

fn get_wait_works_whatever_the_current_scheduler_is(s) {
    let (debug, pool) = (DebugScheduler::new(), PoolScheduler::new(1).unwrap());
    for current in [DebugScheduler::new().route(), debug.route(), pool.route(), s.route()] {
        let _current = ScopedScheduler::new(&current);
        let mut value = Async::new(0);
        for route in [s.route(), debug.route(), pool.route(), s.route(), debug.route()] {
            route.submit(value.write(), |value| *value += 1);
        }
        assert_eq!(*value.get_wait().unwrap(), 5);
    }
}

fn a_task_can_wait_for_a_debug_scheduler_of_its_own(s) {
    let task = s.submit((), |()| {
        let (debug, mut value) = (DebugScheduler::new(), Async::new(1));
        debug.submit(value.write(), |value| *value += 1);
        epochal::submit(value.write(), |value| *value *= 10);
        *value.get_wait().unwrap()
    });
    assert_eq!(join(s, task), 20);
}

fn a_wait_that_races_with_its_event_is_never_lost(s) {
    let (send, keys) = mpsc::channel::<WriteBuffer<()>>();
    let _announced = OutsideWake::announce();
    let opener = thread::spawn(|| keys.into_iter().for_each(WriteBuffer::skip));
    let race = move || {
        (0..2000).all(|_| {
            let (gate, key) = gate();
            send.send(key).is_ok() && gate.get_wait().is_ok()
        })
    };
    assert!(race());
    assert!(join(s, s.submit((), move |()| race())));
    opener.join().unwrap();
}

fn a_low_level_wait_needs_a_registration_unless_it_already_holds(s) {
    let task = s.submit((), |()| {
        wait_until(None, |_| true).unwrap();
        assert_eq!(wait_until(None, |_| false).unwrap_err().kind(), ErrorKind::Deadlock);

        let mut kept = Vec::<Waker>::new();
        let never = wait_until(Some(Instant::now()), |waker| (kept.push(waker.clone()), false).1);
        assert_eq!(never.unwrap_err().kind(), ErrorKind::TimedOut);

        let mut waking = None;
        let once_woken = |waker: &Waker| {
            let waker = waker.clone();
            waking.is_some() || waking.replace(thread::spawn(|| waker.wake())).is_some()
        };
        wait_until(None, once_woken).unwrap();
    });
    join(s, task);
}

fn a_future_that_is_ready_needs_no_scheduler(s) {
    let gone = s.another().route();
    assert_eq!(gone.block_on(poll_fn(|_| Poll::Ready(1))), 1);
}

}
