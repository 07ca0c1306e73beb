//! The workloads on tokio's multi-thread runtime.

use epochal_benches::executor::{self, Executor};
use epochal_benches::{Run, step};
use std::pin::Pin;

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

fn main() {
    let run = Run::from_arguments();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(run.threads).build().unwrap();
    let _entered = runtime.enter();
    let round_trip = |x, _| runtime.block_on(runtime.spawn(async move { step(x) })).unwrap();
    run.measure(|run| match run.workload {
        "round-trip" => (0..run.size).fold(1, round_trip),
        _ => executor::run::<Tokio>(run),
    });
}
