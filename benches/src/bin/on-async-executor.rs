//! The workloads on async-executor, in its faster, static form.

use async_executor::StaticExecutor;
use epochal_benches::Run;
use epochal_benches::executor::{self, Executor};
use futures_lite::future;

static SHARED: StaticExecutor = StaticExecutor::new();

struct AsyncExecutor;

impl Executor for AsyncExecutor {
    fn spawn<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        SHARED.spawn(future)
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        SHARED.spawn(future).detach();
    }

    fn yield_now() -> impl Future<Output = ()> + Send {
        future::yield_now()
    }
}

fn main() {
    let run = Run::from_arguments();
    for _ in 0..run.threads {
        std::thread::spawn(|| future::block_on(SHARED.run(future::pending::<()>())));
    }
    run.measure(executor::run::<AsyncExecutor>);
}
