//! Places and rooms in statics, as they pass from one occupant to the next.

use crate::tasks::{plain, run_elsewhere};
use crate::{Checked, model};
use epochal::fixed::{TaskPool, ValueStorage};
use epochal::{Async, Scheduler};
use epochal_contract::support::on_drop;
use loom::thread;
use std::future::poll_fn;
use std::sync::{Arc, mpsc};
use std::task::Poll;

#[test]
fn a_stale_waker_races_with_the_next_tasks_of_its_place() {
    model(4, || {
        let (s, tasks) = (plain(), &*Box::leak(Box::new(TaskPool::<256, 1>::new())));
        let (send, wakers) = mpsc::channel();
        tasks
            .spawn(s.route(), poll_fn(move |cx| Poll::Ready(send.send(cx.waker().clone()))))
            .unwrap();
        s.run_all();
        let stale = wakers.recv().unwrap();
        let waking = thread::spawn(|| stale.wake());

        let mut value = Async::new(Checked::new());
        let guard = value.write().try_acquire().unwrap().unwrap();
        tasks.submit(s.route(), value.read(), |value| assert_eq!(value.get(), 1)).unwrap();
        s.run_all();
        guard.add(1);
        guard.commit();
        s.run_all();

        let ((mut gate, number), ended) = ((Async::new(()), Checked::new()), Arc::new(()));
        let (key, read, alive) = (gate.write(), gate.read(), ended.clone());
        tasks
            .spawn(s.route(), async move { (read.await.is_ok(), number.add(1), drop(alive)) })
            .unwrap();
        s.run_all();
        key.skip();
        waking.join().unwrap();
        s.run_all();
        assert_eq!(Arc::strong_count(&ended), 1);
    });
}

#[test]
fn a_task_that_ends_during_its_admission_keeps_its_place_until_then() {
    model(3, || {
        let (s, tasks) = (plain(), &*Box::leak(Box::new(TaskPool::<256, 1>::new())));
        let (mut gate, other) = (Async::new(()), s.clone());
        let key = gate.write();
        let runner = thread::spawn(move || (key.skip(), other.run_all()));
        tasks.submit(s.route(), vec![vec![gate.read()], vec![]], |_| ()).unwrap();
        runner.join().unwrap();
        s.run_all();
        tasks.submit(s.route(), (), |()| ()).expect("the place is vacant again");
    });
}

#[test]
fn a_place_and_an_epoch_are_reused_while_another_thread_gives_them_up() {
    model(4, || {
        let (s, tasks) = (plain(), &*Box::leak(Box::new(TaskPool::<256, 1>::new())));
        let storage = &*Box::leak(Box::new(ValueStorage::<Checked, 2>::new()));
        let mut value = storage.start(Checked::new()).unwrap();
        tasks.submit(s.route(), value.try_write().unwrap(), |value| value.add(1)).unwrap();
        let second = value.try_write().unwrap();
        let runner = run_elsewhere(&s);
        let third = value.try_write();
        if let Err(refused) = tasks.submit(s.route(), second, |value| value.add(1)) {
            s.submit(refused.0.0, refused.0.1);
        }
        third.into_iter().for_each(epochal::WriteBuffer::skip);
        runner.join().unwrap();
        s.run_all();
        assert_eq!(value.read().try_acquire().unwrap().unwrap().get(), 2);
    });
}

#[test]
fn the_next_occupant_of_a_place_or_a_room_comes_after_the_last() {
    model(4, || {
        let (s, tasks) = (plain(), &*Box::leak(Box::new(TaskPool::<256, 1>::new())));
        let number = &*Box::leak(Box::new(Checked::new()));
        tasks.submit(s.route(), (), |()| number.add(1)).unwrap();
        let runner = run_elsewhere(&s);
        if tasks.submit(s.route(), (), |()| ()).is_ok() {
            assert_eq!(number.get(), 1);
        }
        runner.join().unwrap();
        s.run_all();
    });
    model(4, || {
        let storage = &*Box::leak(Box::new(ValueStorage::<_, 1>::new()));
        let number = &*Box::leak(Box::new(Checked::new()));
        let content = || on_drop(|| number.add(1));
        let first = storage.start(Some(content())).unwrap();
        let dropper = thread::spawn(|| drop(first));
        if storage.start(None).is_ok() {
            assert_eq!(number.get(), 1);
        }
        dropper.join().unwrap();
    });
}

#[test]
fn a_task_that_waits_for_a_place_or_an_epoch_is_woken() {
    for is_static in [true, false] {
        model(3, move || {
            let (s, tasks) = (plain(), &*Box::leak(Box::new(TaskPool::<512, 2>::new())));
            let mut value = Box::leak(Box::new(ValueStorage::<u32, 2>::new())).start(0).unwrap();
            let (place, first, second) = (
                tasks.try_reserve().unwrap(),
                value.try_write().unwrap(),
                value.try_write().unwrap(),
            );
            let (spare, (send, ended)) = (tasks.try_reserve().unwrap(), mpsc::channel());
            let waiter = async move {
                drop(tasks.reserve().await);
                epochal::fixed::write(&mut value).await.skip();
                send.send(()).unwrap();
            };
            if is_static {
                spare.spawn_with(s.route(), || waiter)
            } else {
                drop(s.spawn(waiter))
            }
            let freer = thread::spawn(|| (drop(place), first.skip()));
            s.run_all();
            freer.join().unwrap();
            s.run_all();
            ended.try_recv().expect("a wake was lost");
            second.skip();
        });
    }
}
