//! Epochal's tasks on tokio's threads, and each side awaiting the other.
#![forbid(unsafe_code)]

use epochal::backend::{Backend, Blocking, Link, Port, Runnable};
use epochal::{Async, BoxError, Error, FailureHook, Scheduler};
use std::time::Duration;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;

struct Spawner {
    handle: Handle,
    failure_hook: Option<FailureHook>,
}

impl Backend for Spawner {
    /// A runtime that has shut down drops the future, which cancels the task.
    fn queue(&self, task: Runnable) {
        // A blocked task never returns to tokio, so it must not be held to tokio's budget of polls.
        self.handle.spawn(tokio::task::unconstrained(async { task.run() }));
    }

    /// Lets tokio move the thread's other work elsewhere. It panics on a current-thread runtime.
    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        tokio::task::block_in_place(|| wait.block())
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.failure_hook.clone()
    }
}

struct OnTokio {
    runtime: Runtime,
    port: Port<Spawner>,
}

impl OnTokio {
    fn new(failure_hook: Option<FailureHook>) -> std::io::Result<Self> {
        // Each task that is blocked in a wait takes one of the blocking threads.
        let runtime =
            Builder::new_multi_thread().max_blocking_threads(4096).enable_time().build()?;
        let port = Port::new(|_route| Spawner { handle: runtime.handle().clone(), failure_hook });
        Ok(Self { runtime, port })
    }
}

impl Scheduler for OnTokio {
    fn link(&self) -> Link<'_> {
        self.port.link()
    }
}

/// A tokio task sends numbers to a task of `s`, and another awaits its buffer and its handle.
fn mixed(s: &impl Scheduler, runtime: &Runtime) -> Result<(u32, u32), BoxError> {
    let (sender, mut numbers) = mpsc::channel(4);
    runtime.spawn(async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        for number in 1..=100 {
            sender.send(number).await.expect("the receiver takes them all");
        }
    });

    let mut sum = Async::new(0);
    s.submit_async(sum.write(), async move |sum| {
        while let Some(number) = numbers.recv().await {
            *sum += number;
        }
        Ok(())
    });
    let (read, doubled) = (sum.read(), s.submit(sum.read(), |sum| 2 * sum));

    let both = runtime.spawn(async { Ok::<_, Error>((*read.await?, doubled.await?)) });
    Ok(runtime.block_on(both)??)
}

fn main() -> Result<(), BoxError> {
    let on_tokio = OnTokio::new(None)?;
    println!("{:?}", mixed(&on_tokio, &on_tokio.runtime)?);
    Ok(())
}

#[cfg(test)]
epochal_contract::suite!(contract, |hook| OnTokio::new(Some(hook)).unwrap());

#[test]
fn each_side_awaits_the_other_on_this_backend_and_on_a_pool() {
    epochal_contract::support::within_deadline(|| {
        let (on_tokio, pool) =
            (OnTokio::new(None).unwrap(), epochal::PoolScheduler::new(2).unwrap());
        assert_eq!(mixed(&on_tokio, &on_tokio.runtime).unwrap(), (5050, 10100));
        assert_eq!(mixed(&pool, &on_tokio.runtime).unwrap(), (5050, 10100));
    });
}

#[test]
fn a_task_can_block_on_more_messages_than_tokios_budget() {
    epochal_contract::support::within_deadline(|| {
        let (on_tokio, (sender, mut numbers)) = (OnTokio::new(None).unwrap(), mpsc::channel(1000));
        (0..1000).for_each(|number| sender.try_send(number).unwrap());
        drop(sender);
        let count = move |()| std::iter::from_fn(|| epochal::block_on(numbers.recv())).count();
        assert_eq!(on_tokio.block_on(on_tokio.submit((), count)).unwrap(), 1000);
    });
}
