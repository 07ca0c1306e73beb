//! The workloads that every executor of futures runs, from the same source.

use crate::{take_tallies, tally};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

pub trait Executor: 'static {
    fn spawn<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send;

    fn detach(future: impl Future<Output = ()> + Send + 'static);

    fn yield_now() -> impl Future<Output = ()> + Send;
}

/// Each call spawns one branch, computes the other and awaits the first.
pub fn fib<E: Executor>(n: usize) -> Pin<Box<dyn Future<Output = u64> + Send>> {
    Box::pin(async move {
        if n < 2 {
            return n as u64;
        }
        let spawned = E::spawn(fib::<E>(n - 1));
        fib::<E>(n - 2).await + spawned.await
    })
}

pub async fn yields<E: Executor>(count: usize) -> u64 {
    for _ in 0..count {
        E::yield_now().await;
        tally();
    }
    take_tallies()
}

/// Two tasks pass a number back and forth, `count` times in all.
pub async fn ping_pong<E: Executor>(count: usize) -> u64 {
    let ((ping, pinged), (pong, ponged)) = (async_channel::bounded(1), async_channel::bounded(1));
    E::detach(async move {
        while let Ok(number) = pinged.recv().await {
            pong.send(crate::step(number)).await.unwrap();
        }
    });
    let mut number = 1;
    for _ in 0..count / 2 {
        ping.send(crate::step(number)).await.unwrap();
        number = ponged.recv().await.unwrap();
    }
    number
}

/// What the channel workload needs of a channel.
pub trait Channel: 'static {
    type Sender: Clone + Send + Sync + 'static;
    type Receiver: Send + 'static;

    fn bounded(capacity: usize) -> (Self::Sender, Self::Receiver);

    fn send(sender: &Self::Sender, message: u64) -> impl Future<Output = bool> + Send;

    fn recv(receiver: &mut Self::Receiver) -> impl Future<Output = Option<u64>> + Send;
}

/// Each sender is a task, and together they send `count` messages to the calling one.
pub async fn channel<E: Executor, C: Channel>(
    count: usize,
    senders: usize,
    capacity: usize,
) -> u64 {
    let (sender, mut receiver) = C::bounded(capacity);
    for (first, sender) in vec![sender; senders].into_iter().enumerate() {
        E::detach(async move {
            for number in (first..count).step_by(senders) {
                assert!(C::send(&sender, crate::step(number as u64)).await);
            }
        });
    }
    let mut sum = 0u64;
    while let Some(message) = C::recv(&mut receiver).await {
        sum = sum.wrapping_add(message);
    }
    sum
}

/// For executors that cannot wait for detached tasks: counts down as each of them ends.
pub struct Countdown {
    left: AtomicUsize,
    done: (async_channel::Sender<()>, async_channel::Receiver<()>),
}

impl Countdown {
    /// It is leaked, so that the tasks need no reference count.
    pub fn new(tasks: usize) -> &'static Self {
        Box::leak(Box::new(Self { left: AtomicUsize::new(tasks), done: async_channel::bounded(1) }))
    }

    pub fn detach_empty_task<E: Executor>(&'static self) {
        E::detach(async {
            tally();
            if self.left.fetch_sub(1, AcqRel) == 1 {
                self.done.0.close();
            }
        });
    }

    pub async fn tallies(&self) -> u64 {
        self.done.1.recv().await.unwrap_err();
        take_tallies()
    }
}

/// Runs a workload that starts from one task.
pub async fn in_task<E: Executor>(run: crate::Run) -> u64 {
    match run.workload {
        "fib" => fib::<E>(run.size).await,
        "yield" => yields::<E>(run.size).await,
        "ping-pong" => ping_pong::<E>(run.size).await,
        "spawn" => {
            let countdown = Countdown::new(run.size);
            (0..run.size).for_each(|_| countdown.detach_empty_task::<E>());
            countdown.tallies().await
        }
        _ => run.unknown(),
    }
}

/// The senders of a workload that is a channel's. Its capacity is the grain.
pub fn senders(run: crate::Run) -> Option<usize> {
    run.workload.strip_prefix("channel-")?.parse().ok()
}

/// Runs any of the workloads from the application's thread.
pub fn run<E: Executor>(run: crate::Run) -> u64 {
    use futures_lite::future::block_on;
    match run.workload {
        "round-trip" => {
            (0..run.size).fold(1, |x, _| block_on(E::spawn(async move { crate::step(x) })))
        }
        "idle" => {
            let countdown = Countdown::new(run.size);
            crate::every_millisecond(run.size, || countdown.detach_empty_task::<E>());
            block_on(countdown.tallies())
        }
        _ => block_on(E::spawn(in_task::<E>(run))),
    }
}
