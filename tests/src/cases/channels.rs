//! Channels and semaphores.

use crate::support::{Drops, Peak, Subject, join, on_drop, panic_text};
use epochal::channel::{self, Sender, TryRecvError, TrySendError};
use epochal::prelude::*;
use epochal::{Semaphore, StopToken, when_all, yield_now};
use futures_util::{FutureExt, StreamExt, stream::FusedStream};
use std::sync::Arc;

/// Spawns it, and lets it reach its wait.
fn waiting<T: Send + 'static>(
    s: &Subject,
    future: impl Future<Output = T> + Send + 'static,
) -> epochal::JoinHandle<T> {
    let task = s.spawn(future);
    s.run_all();
    assert!(!task.is_finished());
    task
}

cases! { channels_cases:

fn every_message_arrives_once_and_in_its_senders_order(s) {
    let (sender, receiver) = channel::bounded(3);
    for (id, sender) in vec![sender; 3].into_iter().enumerate() {
        s.spawn(async move {
            for number in 0..1000 {
                sender.send((id, number)).await.unwrap();
            }
        });
    }
    let readers = vec![receiver; 3].into_iter().map(|it| s.spawn(it.collect::<Vec<_>>()));
    let lists = s.block_on(when_all(readers)).unwrap();
    for (list, id) in lists.iter().flat_map(|list| [0, 1, 2].map(|id| (list, id))) {
        assert!(list.iter().filter(|message| message.0 == id).is_sorted());
    }
    let mut all = lists.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq((0..3).flat_map(|id| (0..1000).map(move |number| (id, number)))));
}

fn senders_get_room_in_arrival_order(s) {
    let (sender, mut receiver) = channel::bounded(1);
    sender.try_send(0).unwrap();
    for (sender, number) in vec![sender.clone(); 5].into_iter().zip(1..) {
        waiting(s, async move { sender.send(number).await.unwrap() });
    }
    for number in 0..5 {
        assert_eq!(s.block_on(receiver.recv()), Some(number));
        assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)), "a newcomer went first");
    }
    assert_eq!(s.block_on(receiver.recv()), Some(5));
}

fn receivers_get_messages_in_arrival_order(s) {
    let (sender, mut receiver) = channel::bounded(8);
    let clones = vec![receiver.clone(); 5].into_iter();
    let tasks: Vec<_> = clones.map(|mut it| waiting(s, async move { it.recv().await })).collect();
    for (task, number) in tasks.into_iter().zip(0..) {
        sender.try_send(number).unwrap();
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty), "a newcomer went first");
        assert_eq!(join(s, task), Some(number));
    }
}

fn a_notified_receiver_that_is_cancelled_passes_the_message_on(s) {
    for closes in [false, true] {
        let (sender, mut first) = channel::bounded(1);
        let mut second = first.clone();
        let mut notified = Box::pin(first.recv());
        assert!((&mut notified).now_or_never().is_none());
        let other = waiting(s, async move { second.recv().await });
        sender.try_send(7).unwrap();
        closes.then(|| sender.close());
        s.run_all();
        drop(notified);
        assert_eq!(join(s, other), Some(7));
        assert!(first.try_recv().is_err());
    }
}

fn a_cancelled_sender_passes_its_room_on(s) {
    let (sender, mut receiver) = channel::bounded(1);
    sender.try_send(0).unwrap();
    let (mut served, mut unserved) = (Box::pin(sender.send(1)), Box::pin(sender.reserve()));
    assert!((&mut served).now_or_never().is_none() && (&mut unserved).now_or_never().is_none());
    let clone = sender.clone();
    let last = waiting(s, async move { clone.reserve().await.unwrap().send(2) });
    assert_eq!(receiver.try_recv(), Ok(0));
    drop((unserved, served));
    assert_eq!((join(s, last), receiver.try_recv()), (Ok(()), Ok(2)));
    drop(s.block_on(sender.reserve()));
    assert_eq!((sender.try_send(3), sender.try_send(4)), (Ok(()), Err(TrySendError::Full(4))));
}

fn closing_the_senders_wakes_the_receivers_after_the_queued_messages(s) {
    let (sender, mut receiver) = channel::bounded(2);
    let all = waiting(s, receiver.clone().collect::<Vec<_>>());
    (1..=2).for_each(|number| sender.try_send(number).unwrap());
    drop(sender);
    assert_eq!((join(s, all), receiver.try_recv()), (vec![1, 2], Err(TryRecvError::Closed)));
}

fn a_stream_has_terminated_only_once_it_has_given_none(s) {
    let (_, mut receiver) = channel::bounded::<u8>(1);
    assert!(!receiver.is_terminated());
    assert!(s.block_on(receiver.next()).is_none() && receiver.is_terminated());
}

fn sends_that_need_not_wait_keep_their_order_and_never_time_out(s) {
    let (sender, mut receiver) = channel::bounded(300);
    s.block_on(futures_util::future::try_join_all((0..300).map(|number| sender.send(number)))).unwrap();
    for number in 0..300 {
        let message = s.block_on(epochal::timeout(std::time::Duration::ZERO, receiver.recv()));
        assert_eq!(message.unwrap(), Some(number));
    }
}

fn closing_the_receivers_wakes_the_senders_with_their_messages(s) {
    for keeps_receiver in [false, true] {
        let (sender, receiver) = channel::bounded(1);
        sender.try_send(1).unwrap();
        let clone = sender.clone();
        let blocked = waiting(s, async move { clone.send(2).await });
        let kept = keeps_receiver.then_some(receiver).inspect(|receiver| receiver.close());
        assert_eq!(join(s, blocked).unwrap_err().0, 2);
        assert_eq!(sender.try_send(3), Err(TrySendError::Closed(3)));
        kept.into_iter().for_each(|it| assert_eq!(s.block_on(it.collect::<Vec<_>>()), [1]));
    }
}

fn a_queued_request_is_dropped_with_the_last_receiver(s) {
    let (requests, server) = channel::bounded::<Sender<u8>>(4);
    let caller = waiting(s, async move {
        let (reply, mut replies) = channel::bounded(1);
        requests.send(reply).await.unwrap();
        (replies.recv().await, requests.is_closed())
    });
    drop(server);
    assert_eq!(join(s, caller), (None, true));
}

fn a_loop_over_a_tool_that_is_always_ready_lets_other_tasks_run(s) {
    let done = StopToken::new();
    // More of each than any scheduler here has threads.
    let loops = Vec::from_iter(vec![done.clone(); 20].into_iter().enumerate().map(|(index, done)| {
        s.spawn(async move {
            let ((sender, mut receiver), semaphore) = (channel::bounded(1), Semaphore::new(1));
            while !done.is_stopped() {
                match index % 2 {
                    0 => _ = (sender.try_send(()), receiver.recv().await),
                    _ => drop(semaphore.acquire().await),
                }
            }
        })
    }));
    s.spawn(async move { (yield_now().await, done.stop()) });
    assert_eq!(s.block_on(when_all(loops)).unwrap().len(), 20);
}

fn a_wake_that_cancels_a_task_may_come_back_to_the_channel(s) {
    let (gone, drops) = (s.another(), Drops::default());
    let (sender, mut receiver) = channel::bounded(2);
    let (clone, capture, mut kept) = (sender.clone(), drops.token(), receiver.clone());
    let task = waiting(&gone, async move {
        let _held = (on_drop(move || clone.try_send(2).unwrap()), capture);
        receiver.recv().await
    });
    drop(gone);
    sender.try_send(1).unwrap();
    assert!(s.block_on(task).is_err());
    assert_eq!((drops.count(), kept.try_recv().is_ok(), kept.try_recv().is_ok()), (1, true, true));
}

fn a_semaphore_limits_how_many_hold_it(s) {
    let (semaphore, peak) = (Semaphore::new(3), Arc::new(Peak::default()));
    let tasks = (0..200).map(|_| {
        let (semaphore, peak) = (semaphore.clone(), peak.clone());
        s.spawn(async move {
            let _permit = semaphore.acquire().await;
            peak.enter();
            yield_now().await;
            peak.leave();
        })
    });
    s.block_on(when_all(tasks)).unwrap();
    assert!(peak.most() <= 3 && semaphore.available() == 3, "{} at once", peak.most());
}

fn permits_go_in_arrival_order_and_cancelled_waiters_lose_none(s) {
    let semaphore = Semaphore::new(1);
    let (permit, mut served) = (semaphore.try_acquire(), Box::pin(semaphore.acquire()));
    assert!((&mut served).now_or_never().is_none());
    let clones = vec![semaphore.clone(); 5].into_iter();
    let mut tasks = Vec::from_iter(clones.map(|it| waiting(s, async move { it.acquire().await })));
    tasks.remove(2).cancel();
    drop((permit, served));
    for task in tasks {
        assert!(semaphore.try_acquire().is_none(), "a newcomer went first");
        drop(join(s, task));
    }
    assert_eq!(semaphore.available(), 1);
}

fn a_size_of_zero_is_refused(_s) {
    assert!(panic_text(|| channel::bounded::<()>(0)).contains("at least one message"));
    assert!(panic_text(|| Semaphore::new(0)).contains("at least one permit"));
}

fn room_in_a_channel_that_has_closed_gives_the_message_back(s) {
    let (sender, receiver) = channel::bounded(1);
    let room = s.block_on(sender.reserve()).unwrap();
    drop(receiver);
    assert_eq!(room.send(7).unwrap_err().0, 7);
}

fn a_stream_that_is_dropped_while_it_waits_loses_no_message(_s) {
    let (sender, mut receiver) = channel::bounded(1);
    assert!(receiver.clone().next().now_or_never().is_none());
    sender.try_send(7).unwrap();
    assert_eq!(receiver.try_recv(), Ok(7));
}

fn a_wait_that_moves_to_another_task_wakes_that_one(s) {
    let (sender, mut receiver) = channel::bounded(1);
    assert!(receiver.next().now_or_never().is_none());
    let task = waiting(s, async move { receiver.next().await });
    sender.try_send(7).unwrap();
    assert_eq!(join(s, task), Some(7));
}

}
