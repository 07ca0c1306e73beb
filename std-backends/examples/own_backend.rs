//! A complete backend: a few threads that share one queue.
#![forbid(unsafe_code)]

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use epochal::backend::{Backend, Blocking, Link, Port, Runnable};
use epochal::{Async, Error, FailureHook, Scheduler};
use std::thread::{self, JoinHandle};

struct SharedQueue {
    channel: (Sender<Runnable>, Receiver<Runnable>),
    failure_hook: Option<FailureHook>,
}

impl Backend for SharedQueue {
    /// The one required method.
    fn queue(&self, task: Runnable) {
        self.channel.0.send(task).expect("we hold a receiver");
    }

    /// Tasks could block every worker, so another stands in meanwhile.
    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        let _stand_in = start_worker(self.channel.1.clone());
        wait.block()
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.failure_hook.clone()
    }
}

/// The worker runs until the returned sender is dropped.
fn start_worker(tasks: Receiver<Runnable>) -> (Sender<()>, JoinHandle<()>) {
    let (keep_going, stopped) = bounded(0);
    let next =
        move || select_biased! { recv(stopped) -> _ => None, recv(tasks) -> task => task.ok() };
    (keep_going, thread::spawn(|| std::iter::from_fn(next).for_each(Runnable::run)))
}

struct Threads {
    port: Port<SharedQueue>,
    workers: Vec<(Sender<()>, JoinHandle<()>)>,
}

impl Threads {
    fn new(count: usize, failure_hook: Option<FailureHook>) -> Self {
        let port = Port::new(|_route| SharedQueue { channel: unbounded(), failure_hook });
        Self { workers: (0..count).map(|_| start_worker(port.channel.1.clone())).collect(), port }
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
        for (keep_going, thread) in self.workers.drain(..) {
            drop(keep_going);
            thread.join().expect("running a task never unwinds");
        }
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
