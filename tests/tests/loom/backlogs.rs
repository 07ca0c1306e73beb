//! Backlogs: the ring, watching one input at a time, and settling a write's debt.

use crate::{Checked, model};
use epochal::backend::{Backend, Backlog, InFlight, Port, Runnable, TaskStack};
use epochal::{Async, Priority, Route, Scheduler};
use loom::future::block_on;
use loom::thread;
use std::sync::Arc;

pub struct InOrder {
    route: Route,
    backlog: Backlog,
    woken: TaskStack,
}

impl Backend for InOrder {
    fn queue(&self, task: Runnable) {
        self.woken.push(task);
    }

    fn backlog(&self, _: Priority) -> Option<&Backlog> {
        Some(&self.backlog)
    }

    fn flush_backlogs(&self) {
        std::iter::from_fn(|| self.backlog.pop(self.route)).flatten().for_each(|it| self.queue(it));
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        self.run_from(&self.backlog);
    }
}

impl InOrder {
    fn run_from(&self, backlog: &Backlog) {
        std::iter::from_fn(|| backlog.pop(self.route)).flatten().for_each(Runnable::run);
        while !self.woken.is_empty() {
            self.woken.take_all().for_each(Runnable::run);
        }
    }
}

pub fn in_order() -> Arc<Port<InOrder>> {
    Arc::new(Port::new(|route| InOrder {
        route,
        backlog: Backlog::new(2),
        woken: TaskStack::new(),
    }))
}

pub fn run_elsewhere(s: &Arc<Port<InOrder>>) -> thread::JoinHandle<()> {
    let s = s.clone();
    thread::spawn(move || s.run_all())
}

#[test]
fn each_task_is_taken_once_while_the_ring_fills_and_wraps() {
    model(2, || {
        let (s, numbers) = (in_order(), Arc::new([(); 3].map(|()| Checked::new())));
        let theirs = s.clone();
        let mover = thread::spawn(move || {
            let chunk = Backlog::new(2);
            theirs.backlog.move_to(&chunk, 2);
            theirs.run_from(&chunk);
        });
        let popper = run_elsewhere(&s);
        for (index, numbers) in std::iter::repeat_n(numbers.clone(), 3).enumerate() {
            numbers[index].add(1);
            s.submit((), move |()| numbers[index].add(1));
        }
        [mover, popper].into_iter().for_each(|thread| thread.join().unwrap());
        s.run_all();
        assert_eq!(numbers.each_ref().map(Checked::get), [2; 3]);
    });
}

#[test]
fn a_task_moves_from_gate_to_gate_while_they_open() {
    for keeps_handle in [false, true] {
        model(2, move || {
            let (s, mut values) = (in_order(), [(); 3].map(|()| Async::new(Checked::new())));
            let [a, b, sum] = &mut values;
            let guards = [&mut *a, b].map(|value| value.write().try_acquire().unwrap().unwrap());
            let task = s.submit((a.read(), b.read(), sum.write()), |(a, b, sum)| {
                sum.add(a.get() + b.get())
            });
            let _task = keeps_handle.then_some(task);
            let writers = guards.map(|guard| thread::spawn(|| (guard.add(1), guard.commit())));
            s.run_all();
            writers.into_iter().for_each(|writer| _ = writer.join().unwrap());
            s.run_all();
            assert_eq!(block_on(sum.read().into_future()).unwrap().get(), 2);
        });
    }
}

#[test]
fn a_task_that_is_cancelled_as_it_moves_ends_once() {
    model(3, || {
        let (s, mut gate, mut value) = (in_order(), Async::new(()), Async::new(Checked::new()));
        let key = gate.write();
        let task = s.submit((gate.read(), value.write()), |(_, value)| value.add(1));
        drop(gate);
        let (worker, opener) = (run_elsewhere(&s), thread::spawn(|| key.skip()));
        task.cancel();
        [worker, opener].into_iter().for_each(|thread| thread.join().unwrap());
        s.run_all();
        assert_eq!(block_on(task).is_ok(), block_on(value.read().into_future()).is_ok());
    });
}

#[test]
fn a_write_is_settled_while_the_epoch_before_it_ends() {
    model(3, || {
        let (s, mut value) = (in_order(), Async::new(Checked::new()));
        let guard = value.write().try_acquire().unwrap().unwrap();
        let read = value.read();
        let task = s.submit(value.write(), |value| (value.add(1), value.get()).1);
        drop(value);
        let writer = thread::spawn(|| (guard.add(1), guard.commit()).1);
        let reader = thread::spawn(|| drop(read.try_acquire().map(|read| read.unwrap().get())));
        s.run_all();
        [writer, reader].into_iter().for_each(|thread| thread.join().unwrap());
        s.run_all();
        assert_eq!(block_on(task).unwrap(), 2);
    });
}

#[test]
fn two_threads_that_ask_for_a_writes_turn_settle_it_once() {
    model(3, || {
        let mut value = Async::new(Checked::new());
        let write = Arc::new(value.write());
        let theirs = write.clone();
        let other = thread::spawn(move || _ = theirs.is_ready());
        write.is_ready();
        other.join().unwrap();
        Arc::into_inner(write).unwrap().try_acquire().unwrap().unwrap().commit();
    });
}

#[test]
fn readers_from_the_owner_and_from_another_thread_all_come_before_the_next_write() {
    model(3, || {
        let (s, value) = (in_order(), Arc::new(Async::new(Checked::new())));
        let theirs = value.clone();
        let other = thread::spawn(move || theirs.read());
        let reads = [value.read(), value.read(), other.join().unwrap()];
        let task = s.submit(Arc::into_inner(value).unwrap().write(), |value| value.add(1));
        let reader = thread::spawn(|| reads.map(|read| read.try_acquire().unwrap().unwrap().get()));
        s.run_all();
        assert_eq!(reader.join().unwrap(), [0; 3]);
        s.run_all();
        block_on(task).unwrap();
    });
}

#[test]
fn a_waiting_task_is_cancelled_at_once_while_it_is_taken_and_moves() {
    model(3, || {
        let (s, [mut closed, mut opening]) = (in_order(), [(); 2].map(|()| Async::new(())));
        let (last_key, first_key, theirs) = (closed.write(), opening.write(), s.clone());
        let task = s.submit((closed.write(), opening.read()), |_| ());
        let worker = thread::spawn(move || (theirs.run_all(), first_key.skip()));
        task.cancel();
        assert!(task.is_finished());
        worker.join().unwrap();
        last_key.skip();
    });
}

#[test]
fn a_ready_task_that_is_cancelled_as_it_is_taken_is_ended_by_its_taker() {
    model(3, || {
        let (s, mut value) = (in_order(), Async::new(Checked::new()));
        let task = Arc::new(s.submit(value.write(), |value| value.add(1)));
        let theirs = task.clone();
        let worker = thread::spawn(move || (s.run_all(), theirs.is_finished()).1);
        task.cancel();
        assert!(worker.join().unwrap());
    });
}
