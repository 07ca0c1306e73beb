//! A task's state: inputs, wakes, cancellation, handles and scopes.

use crate::{Checked, model};
use epochal::backend::{Activation, Backend, InFlight, Port, Runnable, TaskRef, TaskStack};
use epochal::{Async, JoinHandle, Route, Scheduler, StopToken};
use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

/// The least that a backend can be, so that it orders as little as possible.
#[derive(Default)]
pub struct Plain(TaskStack);

impl Backend for Plain {
    fn queue(&self, task: Runnable) {
        self.0.push(task);
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, _: InFlight) {
        while !self.0.is_empty() {
            self.0.take_all().for_each(Runnable::run);
        }
    }
}

pub fn plain() -> Arc<Port<Plain>> {
    Arc::new(Port::new(|_| Plain::default()))
}

pub fn run_elsewhere(s: &Arc<Port<Plain>>) -> thread::JoinHandle<()> {
    let s = s.clone();
    thread::spawn(move || s.run_all())
}

#[test]
fn a_task_is_queued_once_when_its_inputs_come_during_admission() {
    model(3, || {
        let (s, mut values) = (plain(), [(); 2].map(|()| Async::new(Checked::new())));
        let writers = values.each_mut().map(|value| {
            let guard = value.write().try_acquire().unwrap().unwrap();
            thread::spawn(|| (guard.add(1), guard.commit()))
        });
        let task = s.submit(values.each_ref().map(Async::read), |[a, b]| a.get() + b.get());
        s.run_all();
        writers.into_iter().for_each(|writer| _ = writer.join().unwrap());
        s.run_all();
        assert_eq!(block_on(task).unwrap(), 2);
    });
}

#[test]
fn a_wake_in_any_state_publishes_the_wakers_writes() {
    model(4, || {
        let (s, flag) = (plain(), Arc::new(AtomicBool::new(false)));
        let (send, receive) = std::sync::mpsc::channel();
        let task = s.spawn(poll_fn(move |cx| {
            if Arc::strong_count(&flag) == 1 && !flag.load(Relaxed) {
                let (flag, waker) = (flag.clone(), cx.waker().clone());
                cx.waker().wake_by_ref();
                let set = move || (flag.store(true, Relaxed), waker.wake(), flag).2;
                send.send(Unshared(thread::spawn(set))).unwrap();
            }
            if flag.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        }));
        s.run_all();
        let _flag = receive.recv().unwrap().0.join().unwrap();
        s.run_all();
        assert!(task.is_finished());
    });
}

struct Unshared<T>(T);

// SAFETY: loom's threads all run on one real thread.
unsafe impl<T> Send for Unshared<T> {}

#[test]
fn a_result_is_handed_to_its_handle() {
    model(4, || {
        let s = plain();
        let task = s.spawn(async { Checked::new() });
        let runner = run_elsewhere(&s);
        block_on(task).unwrap().add(1);
        runner.join().unwrap();
    });
}

#[test]
fn a_body_and_a_result_are_dropped_once_when_cancelling_races_with_a_wake_and_a_run() {
    model(3, || {
        let (s, alive, mut gate) = (plain(), Arc::new(()), Async::new(()));
        let (key, read, held) = (gate.write(), gate.read(), (alive.clone(), Checked::new()));
        let task = s.spawn(async move { (read.await.is_ok(), held.1.add(1), held) });
        let (runner, waker) = (run_elsewhere(&s), thread::spawn(|| key.skip()));
        task.cancel();
        drop(task);
        runner.join().unwrap();
        waker.join().unwrap();
        s.run_all();
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

#[test]
fn a_wake_that_races_with_the_end_of_its_route_runs_or_cancels_the_task() {
    model(4, || {
        let (s, mut gate) = (plain(), Async::new(()));
        let key = gate.write();
        let task = s.submit(gate.read(), |_| ());
        let waker = thread::spawn(|| key.skip());
        drop(s);
        assert!(block_on(task).is_err());
        waker.join().unwrap();
    });
}

#[test]
fn the_default_run_all_waits_for_a_task_and_its_successor_on_another_thread() {
    #[derive(Default)]
    struct OnlyQueues(TaskStack);
    impl Backend for OnlyQueues {
        fn queue(&self, task: Runnable) {
            self.0.push(task);
        }
    }
    model(4, || {
        let (s, number) = (Port::new(|_| OnlyQueues::default()), Arc::new(Checked::new()));
        let (backend, shared) = (Arc::clone(&s), number.clone());
        s.submit((), |()| drop(epochal::submit((), move |()| shared.add(1))));
        thread::spawn(move || (0..2).for_each(|_| backend.0.take_all().for_each(Runnable::run)));
        s.run_all();
        assert_eq!(number.get(), 1);
    });
}

#[test]
fn a_scope_ends_after_its_tasks_and_their_results() {
    model(3, || {
        let (s, borrowed) = (plain(), [Checked::new(), Checked::new()]);
        let runners = s.scope(|scope| {
            borrowed.each_ref().map(|number| {
                scope.submit((), move |()| epochal_contract::support::on_drop(|| number.add(1)));
                run_elsewhere(&s)
            })
        });
        assert_eq!(borrowed.each_ref().map(Checked::get), [1, 1]);
        runners.unwrap().into_iter().for_each(|runner| runner.join().unwrap());
    });
}

/// Counts the tasks that it has admitted and not heard the end of.
#[derive(Default)]
struct Counting(TaskStack, std::sync::atomic::AtomicIsize);

impl Backend for Counting {
    fn queue(&self, task: Runnable) {
        self.0.push(task);
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn admitted(&self, _: &TaskRef) {
        self.1.fetch_add(1, Relaxed);
    }

    fn departed(&self) {
        self.1.fetch_sub(1, Relaxed);
    }

    fn cancelled(&self) {
        self.departed();
    }
}

#[test]
fn a_task_that_is_rerouted_as_it_ends_is_counted_out_once() {
    for is_cancelled in [false, true] {
        model(3, move || {
            let [old, new] = [(); 2].map(|()| Arc::new(Port::new(|_| Counting::default())));
            let (handle, theirs) = (old.spawn(async {}), old.clone());
            let task = old.0.take_all().next().unwrap();
            let worker = thread::spawn(move || {
                if is_cancelled {
                    drop(task);
                } else if let Activation::Finished(_) = task.activate() {
                    theirs.departed();
                }
            });
            handle.reroute(new.route()).unwrap();
            worker.join().unwrap();
            assert_eq!((old.1.load(Relaxed), new.1.load(Relaxed)), (0, 0));
            assert_eq!(block_on(handle).is_err(), is_cancelled);
        });
    }
}

#[test]
fn a_task_that_is_rerouted_as_its_token_stops_is_counted_out_once() {
    /// A token wakes its waiters before it marks its tasks, so this reroutes between the two.
    struct Mover(JoinHandle<()>, Route);
    impl Wake for Mover {
        fn wake(self: Arc<Self>) {
            self.0.reroute(self.1).unwrap();
        }
    }
    model(2, || {
        let [old, new] = [(); 2].map(|()| Arc::new(Port::new(|_| Counting::default())));
        let (token, theirs) = (StopToken::new(), old.clone());
        let mover = Waker::from(Arc::new(Mover(old.under(&token).spawn(async {}), new.route())));
        let mut stopped = pin!(token.stopped());
        assert!(stopped.as_mut().poll(&mut Context::from_waker(&mover)).is_pending());
        let task = old.0.take_all().next().unwrap();
        let worker = thread::spawn(move || {
            if let Activation::Finished(_) = task.activate() {
                theirs.departed();
            }
        });
        token.stop();
        worker.join().unwrap();
        assert_eq!((old.1.load(Relaxed), new.1.load(Relaxed)), (0, 0));
    });
}
