//! The workloads on tokio's multi-thread runtime.

use epochal_benches::executor::{self, Channel, Executor};
use epochal_benches::{Run, step};
use std::pin::Pin;
use tokio::sync::mpsc;

struct Tokio;

impl Executor for Tokio {
    fn spawn<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        let mut handle = tokio::spawn(future);
        std::future::poll_fn(move |cx| Pin::new(&mut handle).poll(cx).map(Result::unwrap))
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(future);
    }

    fn yield_now() -> impl Future<Output = ()> + Send {
        tokio::task::yield_now()
    }
}

impl Channel for Tokio {
    type Sender = mpsc::Sender<u64>;
    type Receiver = mpsc::Receiver<u64>;

    fn bounded(capacity: usize) -> (Self::Sender, Self::Receiver) {
        mpsc::channel(capacity)
    }

    async fn send(sender: &Self::Sender, message: u64) -> bool {
        sender.send(message).await.is_ok()
    }

    fn recv(receiver: &mut Self::Receiver) -> impl Future<Output = Option<u64>> + Send {
        receiver.recv()
    }
}

fn main() {
    let run = Run::from_arguments();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(run.threads).build().unwrap();
    let _entered = runtime.enter();
    let round_trip = |x, _| runtime.block_on(runtime.spawn(async move { step(x) })).unwrap();
    run.measure(|run| match run.workload {
        "round-trip" => (0..run.size).fold(1, round_trip),
        _ if let Some(senders) = executor::senders(run) => {
            let task = executor::channel::<Tokio, Tokio>(run.size, senders, run.grain);
            runtime.block_on(runtime.spawn(task)).unwrap()
        }
        _ => executor::run::<Tokio>(run),
    });
}
