//! Wakers: ours in others' hands, and others' in ours.

use crate::support::{Count, gate, join, quiet_panic};
use epochal::prelude::*;
use epochal::{ErrorKind, OutsideWake, ScopedScheduler};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn counting_waker() -> (Waker, Count) {
    let wakes = Count::default();
    let count = wakes.clone();
    (Arc::new(Calls(move || count.bump())).into(), wakes)
}

fn is_ready(future: &mut (impl Future + Unpin), waker: &Waker) -> bool {
    Pin::new(future).poll(&mut Context::from_waker(waker)).is_ready()
}

cases! { wakes_cases:

fn an_event_before_the_first_poll_needs_no_wake(s) {
    let (gate, key) = gate();
    let (mut read, mut task) = (gate.read().into_future(), s.submit(gate.read(), |_| ()));
    key.skip();
    s.run_all();
    assert!(is_ready(&mut read, Waker::noop()) && is_ready(&mut task, Waker::noop()));
}

fn only_the_newest_waker_is_woken(s) {
    let ((gate, key), (old, old_wakes), (new, new_wakes)) = (gate(), counting_waker(), counting_waker());
    let (mut read, mut task) = (gate.read().into_future(), s.submit(gate.read(), |_| ()));
    for waker in [&old, &new] {
        assert!(!is_ready(&mut read, waker) && !is_ready(&mut task, waker));
    }
    key.skip();
    s.run_all();
    assert_eq!((old_wakes.get(), new_wakes.get()), (0, 2));
}

fn an_event_during_registration_reaches_the_newest_waker(s) {
    thread::scope(|scope| {
        let (send, keys) = mpsc::channel::<epochal::WriteBuffer<()>>();
        scope.spawn(|| {
            for key in keys {
                key.skip();
                s.run_all();
            }
        });
        for _ in 0..2000 {
            let (gate, key) = gate();
            let (mut read, mut task) = (gate.read().into_future(), s.submit(gate.read(), |_| ()));
            assert!(!is_ready(&mut read, Waker::noop()) && !is_ready(&mut task, Waker::noop()));
            let (waker, wakes) = counting_waker();
            send.send(key).unwrap();
            let ready = [is_ready(&mut read, &waker), is_ready(&mut task, &waker)];
            wakes.await_reaching(ready.iter().filter(|ready| !**ready).count());
        }
    });
}

fn wakes_of_a_queued_or_running_task_merge_and_none_is_lost(s) {
    let (value, (send, wakers)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel::<Waker>());
    let seen = value.clone();
    let mut send = Some(send);
    let task = s.spawn(poll_fn(move |cx| {
        send.take().map(|send| send.send(cx.waker().clone()));
        if seen.load(Relaxed) == 5000 { Poll::Ready(()) } else { Poll::Pending }
    }));
    let _announced = OutsideWake::announce();
    let waking = thread::spawn(move || {
        let waker = wakers.recv().unwrap();
        for _ in 0..5000 {
            value.fetch_add(1, Relaxed);
            waker.wake_by_ref();
        }
    });
    join(s, task);
    waking.join().unwrap();
}

fn a_waker_that_outlives_its_task_does_nothing(s) {
    let waker = join(s, s.spawn(poll_fn(move |cx| Poll::Ready(cx.waker().clone()))));
    waker.wake_by_ref();
    waker.wake();
    assert_eq!(join(s, s.spawn(async { 1 })), 1);
}

fn a_waker_that_panics_does_not_stop_the_other_waiters(s) {
    let _hook = ScopedScheduler::new(s);
    let (gate, key) = gate();
    let (before, mut read) = (s.submit(gate.read(), |_| ()), gate.read().into_future());
    assert!(!is_ready(&mut read, &Arc::new(Calls(|| quiet_panic("in a waker"))).into()));
    let after = s.submit(gate.read(), |_| ());
    key.skip();
    join(s, before);
    join(s, after);
    assert_eq!(s.unhandled()[0].kind(), ErrorKind::CleanUpPanicked);
}

}
