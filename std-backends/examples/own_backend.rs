//! A complete backend: a few threads that share one queue.
#![forbid(unsafe_code)]

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use epochal::backend::{Backend, Blocking, Link, Port, Runnable};
use epochal::{Async, Error, FailureHook, Scheduler};
use std::sync::{Arc, Weak};

struct SharedQueue {
    channel: (Sender<Runnable>, Receiver<Runnable>),
    /// Each worker holds this, so its channel closes when the last one has exited.
    alive: Weak<Sender<()>>,
    failure_hook: Option<FailureHook>,
}

impl Backend for SharedQueue {
    /// The one required method.
    fn queue(&self, task: Runnable) {
        self.channel.0.send(task).expect("we hold a receiver");
    }

    /// Tasks could block every worker, so another stands in meanwhile.
    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        let _stand_in = self.start_worker();
        wait.block()
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.failure_hook.clone()
    }
}

impl SharedQueue {
    /// The worker runs until the returned sender is dropped.
    fn start_worker(&self) -> Sender<()> {
        let ((keep_going, stopped), tasks) = (bounded(0), self.channel.1.clone());
        let alive = self.alive.upgrade();
        std::thread::spawn(move || {
            let next = || select_biased! { recv(stopped) -> _ => None, recv(tasks) -> t => t.ok() };
            std::iter::from_fn(next).for_each(Runnable::run);
            drop((tasks, alive));
        });
        keep_going
    }
}

struct Threads {
    port: Port<SharedQueue>,
    workers: Vec<Sender<()>>,
    all_exited: Receiver<()>,
}

impl Threads {
    fn new(count: usize, failure_hook: Option<FailureHook>) -> Self {
        let (sender, all_exited) = bounded(0);
        let sender = Arc::new(sender);
        let alive = Arc::downgrade(&sender);
        let port = Port::new(|_route| SharedQueue { channel: unbounded(), alive, failure_hook });
        Self { workers: (0..count).map(|_| port.start_worker()).collect(), port, all_exited }
    }
}

/// This gives it `submit`, `spawn`, `scope`, `execute_batch`, `block_on` and `run_all`.
impl Scheduler for Threads {
    fn link(&self) -> Link<'_> {
        self.port.link()
    }
}

/// The port goes next, and the tasks that are still queued are cancelled with it.
impl Drop for Threads {
    fn drop(&mut self) {
        self.workers.clear();
        let _ = self.all_exited.recv();
    }
}

fn main() -> Result<(), Error> {
    let (threads, mut value) = (Threads::new(2, None), Async::new(20));
    threads.submit(value.write(), |value| *value += 1);
    threads.submit(value.write(), |value| *value *= 2);
    println!("{}", value.get_wait()?);
    Ok(())
}

#[cfg(test)]
epochal_contract::suite!(contract, |hook| Threads::new(2, Some(hook)));
