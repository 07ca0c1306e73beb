//! A loop of awaits that are always ready gives stops, timeouts and other tasks a turn.

use crate::support::{Count, Subject, join};
use epochal::prelude::*;
use epochal::{ErrorKind, Pipeline, Priority, Semaphore, StopToken, Task, channel};
use epochal::{current_scheduler, migrate, timeout, when_all, when_any};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use std::pin::pin;
use std::time::Duration;

/// Far more than any loop may take without a turn for others.
const ROUNDS: usize = 2000;

/// Each awaits one of our futures `ROUNDS` times.
fn loops() -> Vec<(&'static str, BoxFuture<'static, ()>)> {
    macro_rules! each {
        ($($name:literal: $(let $state:pat = $setup:expr;)* => $step:expr,)*) => {
            vec![$(($name, async move {
                $(let $state = $setup;)*
                for _ in 0..ROUNDS {
                    let _ = $step.await;
                }
            }.boxed())),*]
        };
    }
    each! {
        "read": let value = Async::new(0); => value.read(),
        "write": let mut value = Async::new(0); => async { value.write().await.unwrap().commit() },
        "send": let (sender, _receiver) = channel::bounded(ROUNDS); => sender.send(0),
        "reserve": let (sender, _receiver) = channel::bounded::<u8>(1); => sender.reserve(),
        "closed send": let (sender, _) = channel::bounded(1); => sender.send(0),
        "closed recv": let (_, mut receiver) = channel::bounded::<u8>(1); => receiver.recv(),
        "permit": let semaphore = Semaphore::new(1); => semaphore.acquire(),
        "stopped": let token = StopToken::new(); let () = token.stop(); => token.stopped(),
        "room": let s = current_scheduler(); => s.await_room(),
        "when_all": => when_all(()),
        "when_any": => when_any(Vec::<Task<()>>::new()),
        "migrate": => migrate(current_scheduler()),
        "timeout": => timeout(Duration::MAX, async {}),
        "handle": let token = StopToken::new(); let () = token.stop(); => {
            let handle = current_scheduler().under(&token).spawn(async {});
            if handle.is_finished() { handle.map(drop).boxed() } else { epochal::yield_now().boxed() }
        },
        "ended pipeline":
            let mut items = Pipeline::new(&current_scheduler(), 1, stream::empty::<Result<(), &str>>());
            => items.next(),
    }
}

/// Whether it suspends once in 256 rounds.
fn suspends_often(s: &Subject, mut future: BoxFuture<'static, ()>) -> bool {
    let mut polls = 0;
    let counted = future::poll_fn(move |cx| {
        polls += 1;
        future.poll_unpin(cx).map(|()| polls)
    });
    join(s, s.spawn(counted)) >= ROUNDS / 256
}

cases! { turns_cases:

fn every_future_that_is_always_ready_yields_now_and_then(s) {
    for (name, future) in loops() {
        assert!(suspends_often(s, future), "{name}");
    }
    for (name, future) in loops() {
        let wrapped = FuturesUnordered::from_iter([future, future::pending().boxed()]);
        assert!(suspends_often(s, wrapped.into_future().map(drop).boxed()), "{name}, wrapped");
    }
}

fn a_future_that_only_yielded_does_not_time_out(s) {
    let task = s.spawn(async {
        let (gate, key) = crate::support::gate();
        let twice = async || (gate.read().await.is_ok(), gate.read().await.is_ok());
        let mut all = pin!(future::join_all((0..20).map(|_| timeout(Duration::from_millis(5), twice()))));
        assert!(future::poll_immediate(&mut all).await.is_none());
        key.skip();
        epochal::sleep(Duration::from_millis(6)).await;
        for _ in 0..120 {
            epochal::backend::checkpoint().await;
        }
        all.await.iter().filter(|outcome| outcome.is_err()).count()
    });
    assert_eq!(join(s, task), 0);
}

fn a_loop_that_never_suspends_still_sees_its_futures_end(s) {
    let task = s.spawn(async {
        let token = StopToken::new();
        token.stop();
        let mut seen = 0;
        for _ in 0..ROUNDS {
            let first = future::select(token.stopped(), future::ready(())).await;
            seen += usize::from(matches!(first, future::Either::Left(_)));
        }
        seen
    });
    assert!(join(s, task) > ROUNDS / 2);
}

fn a_stop_ends_a_loop_that_is_always_ready_within_a_few_rounds(s) {
    let (token, rounds) = (StopToken::new(), Count::default());
    let (own, count) = (token.clone(), rounds.clone());
    let task = s.under(&token).spawn(async move {
        let (sender, _receiver) = channel::bounded(ROUNDS);
        for round in 0..ROUNDS {
            sender.send(round).await.unwrap();
            count.bump();
            (round == 10).then(|| own.stop());
        }
    });
    assert_eq!(s.block_on(task).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!((12..20).contains(&rounds.get()), "{}", rounds.get());
}

fn a_stop_reaches_a_pipeline_whose_source_never_waits(s) {
    let token = StopToken::new();
    let own = token.clone();
    let source = stream::iter(0..1000).map(move |item| {
        (item == 10).then(|| own.stop());
        Ok::<_, &str>(item)
    });
    let mut items = s.block_on(Pipeline::new(&s.under(&token), 1000, source).collect::<Vec<_>>());
    assert_eq!(items.pop().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(items.len() < 20, "{}", items.len());
}

fn a_timeout_ends_a_loop_that_is_always_ready(s) {
    async fn for_ever() {
        let value = Async::new(0);
        while value.read().await.is_ok() {}
    }
    let limit = Duration::from_millis(2);
    assert_eq!(join(s, s.spawn(timeout(limit, for_ever()))).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(s.block_on(timeout(limit, for_ever())).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(s.block_on_timeout(limit, for_ever()).unwrap_err().kind(), ErrorKind::TimedOut);
}

fn an_urgent_task_runs_beside_a_sender_that_never_waits(s) {
    join(s, s.spawn(async {
        let (sender, mut receiver) = channel::bounded(1);
        let urgent = current_scheduler().with_priority(Priority::High).spawn(async {});
        while !urgent.is_finished() {
            sender.send(()).await.unwrap();
            receiver.try_recv().unwrap();
        }
    }));
}

fn a_future_beside_a_busy_one_still_ends(s) {
    join(s, s.spawn(async {
        let (value, token) = (Async::new(0), StopToken::new());
        token.stop();
        let busy = pin!(async { while value.read().await.is_ok() {} });
        let others = pin!(async { (token.stopped().await, value.read().await.is_ok()) });
        future::select(busy, others).await;
    }));
}

fn polling_once_with_no_waker_finds_what_is_ready(s) {
    join(s, s.spawn(async {
        let value = Async::new(0);
        assert!((0..ROUNDS).all(|_| value.read().into_future().now_or_never().is_some()));
    }));
}

fn sends_that_are_joined_keep_their_order(s) {
    join(s, s.spawn(async {
        let (sender, receiver) = channel::bounded(2 * ROUNDS);
        for first in (0..ROUNDS).step_by(20) {
            future::join_all((first..first + 20).map(|item| sender.send(item))).await;
        }
        future::join_all((ROUNDS..2 * ROUNDS).map(|item| sender.send(item))).await;
        drop(sender);
        assert_eq!(receiver.collect::<Vec<_>>().await, Vec::from_iter(0..2 * ROUNDS));
    }));
}

}
