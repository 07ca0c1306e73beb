//! Join handles, `when_all` and `when_any`.

use crate::support::{Count, Drops, gate, join, quiet_panic};
use epochal::prelude::*;
use epochal::{BoxError, ErrorKind, JoinHandle, OutsideWake, Task, when_all, when_any, yield_now};
use futures_util::FutureExt;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::thread;

cases! { joins_cases:

fn a_handle_gives_the_result_the_panic_or_the_cancellation(s) {
    let (gate, key) = gate();
    let handles = [
        s.submit((), |()| 7),
        s.submit((), |()| quiet_panic("oh")),
        s.submit(gate.read(), |_| 0),
    ];
    handles[2].cancel();
    let ends = handles.map(|handle| s.block_on(handle).map_err(|error| error.kind()));
    assert_eq!(ends, [Ok(7), Err(ErrorKind::Panicked), Err(ErrorKind::Cancelled)]);
    key.skip();
}

fn a_task_whose_handle_is_dropped_still_runs(s) {
    let ((gate, key), mut value) = (gate(), Async::new(0));
    drop(s.submit((gate.read(), value.write()), |(_, value)| *value = 1));
    key.skip();
    assert_eq!(*value.get_wait().unwrap(), 1);
}

fn when_all_takes_a_tuple_of_any_kinds_of_task(s) {
    let word = String::from("borrowed");
    let all = s.scope(|scope| {
        let scoped = scope.submit((), |()| word.as_str());
        s.block_on(when_all((s.spawn(async { 1 }), Task::new(async { 2.5 }), scoped)))
    });
    assert_eq!(all.unwrap().unwrap(), (1, 2.5, "borrowed"));
}

fn when_all_keeps_the_order_of_a_collection_and_runs_it_at_once(s) {
    // Each waits for the one after it.
    let mut chain = Async::new(0);
    let mut tasks: Vec<_> = (0..100)
        .map(|_| Task::declared(chain.write(), |count| std::mem::replace(count, *count + 1)))
        .collect();
    tasks.reverse();
    assert_eq!(join(s, s.spawn(when_all(tasks))).unwrap(), Vec::from_iter((0..100).rev()));
}

fn when_all_reports_every_failure_with_its_position(s) {
    let ran = Count::default();
    let tasks = (0..1000).map(|index| {
        let ran = ran.clone();
        s.try_submit((), move |()| {
            ran.bump();
            match index {
                3 | 999 => Err(BoxError::from(format!("bad {index}"))),
                500 => quiet_panic("bad 500"),
                _ => Ok(index),
            }
        })
    });
    let error = s.block_on(when_all(tasks)).unwrap_err();
    let causes = Vec::from_iter(error.failures().iter().map(|it| it.cause().to_string()));
    assert_eq!((error.positions(), ran.get()), (&[3, 500, 999][..], 1000));
    assert_eq!(causes, ["bad 3", "bad 500", "bad 999"]);
    let text = error.to_string();
    assert!(text.contains("at position 3, and 2 more") && text.contains("position 500:"), "{text}");
}

fn when_all_gives_the_position_of_a_failure_in_a_tuple(s) {
    let members = (s.spawn(async { "fine" }), s.try_submit((), |()| Err::<u8, _>("bad".into())));
    let error = s.block_on(when_all(members)).unwrap_err();
    assert_eq!((error.positions(), error.kind()), (&[1][..], ErrorKind::Failed));
}

fn when_all_is_polled_at_most_once_for_each_member(s) {
    let (mut chain, key) = gate();
    let mut all = when_all((0..1000).map(|_| s.submit(chain.write(), |_| ())));
    let (mut polls, mut key) = (0, Some(key));
    let results = s.block_on(poll_fn(|cx| {
        polls += 1;
        let poll = Pin::new(&mut all).poll(cx);
        key.take().into_iter().for_each(|key| key.skip());
        poll
    }));
    assert!(results.unwrap().len() == 1000 && polls <= 1001, "{polls} polls");
}

fn a_dropped_when_all_cancels_its_tasks_and_hides_no_failure(s) {
    let (failed, drops) = (s.try_submit((), |()| Err("unseen".into())), Drops::default());
    let capture = drops.token();
    let stuck = Task::new(async move { (pending::<()>().await, drop(capture)).0 });
    s.run_all();
    assert!(s.block_on(async { when_all::<(JoinHandle<()>, _), _>((failed, stuck)).now_or_never() }).is_none());
    assert_eq!((s.unhandled()[0].cause().to_string(), drops.count()), ("unseen".into(), 1));
}

fn empty_input_is_ready_at_once(s) {
    let none = Vec::<Task<u8>>::new;
    assert_eq!(s.block_on(when_all(none())).unwrap(), [0u8; 0]);
    assert!(s.block_on(when_all(())).is_ok() && s.block_on(when_any(none())).is_none());
}

fn when_any_knows_which_ended_first_however_late_it_looks(s) {
    let (gates, mut keys): (Vec<_>, Vec<_>) = (0..3).map(|_| gate()).unzip();
    let handles = gates.iter().zip(0..).map(|(gate, index)| s.submit(gate.read(), move |_| index));
    let mut any = when_any(handles);
    assert!((&mut any).now_or_never().is_none());
    for index in [1, 1, 0] {
        keys.remove(index).skip();
        s.run_all();
    }
    assert!(matches!(s.block_on(any), Some((1, Ok(1)))));
}

fn the_loser_of_when_any_has_dropped_and_failed_its_write(s) {
    let (mut value, drops) = (Async::new(0), Drops::default());
    let (write, capture, (holding, is_holding)) = (value.write(), drops.token(), gate());
    let loser = Task::new(async move {
        let _held = (write.await, capture);
        is_holding.skip();
        loop {
            yield_now().await;
        }
    });
    let winner = Task::declared(holding.read(), |_| "won");
    assert!(matches!(s.block_on(when_any([loser, winner])), Some((1, Ok("won")))));
    assert!(drops.count() == 1 && value.read().is_ready());
    assert_eq!(value.get_wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn when_any_waits_for_a_loser_that_is_running(s) {
    let (started, may_end, _announced) = (Count::default(), Count::default(), OutsideWake::announce());
    let winner = s.spawn(async {});
    s.run_all();
    let counts = (started.clone(), may_end.clone());
    let loser = s.submit((), move |()| (counts.0.bump(), counts.1.await_reaching(1)).1);
    thread::scope(|threads| {
        threads.spawn(|| s.run_all());
        started.await_reaching(1);
        let mut any = when_any([loser, winner]);
        assert!((&mut any).now_or_never().is_none());
        may_end.bump();
        assert!(matches!(s.block_on(any), Some((1, Ok(())))));
    });
}

fn the_losers_of_when_any_do_not_fail_their_scope(s) {
    let first = s.scope(|scope| s.block_on(when_any([scope.spawn(pending()), scope.spawn(async { 7 })])));
    assert!(matches!(first, Ok(Some((1, Ok(7))))));
}

fn a_failure_can_win_and_a_losers_goes_to_the_hook(s) {
    let fail = |text: &'static str| s.try_submit((), move |()| Err::<(), _>(text.into()));
    let handles = [fail("first"), fail("second")];
    s.run_all();
    let (position, result) = s.block_on(when_any(handles)).unwrap();
    assert_eq!((position, result.unwrap_err().cause().to_string()), (0, "first".into()));
    assert_eq!(s.unhandled()[0].cause().to_string(), "second");
}

fn when_all_runs_the_tasks_of_a_tuple_at_once(s) {
    let mut value = Async::new(0);
    let writer = Task::declared(value.write(), |value| *value = 7);
    let reader = Task::declared(value.read(), |value| *value);
    assert_eq!(s.block_on(when_all((reader, writer))).unwrap(), (7, ()));
}

}
