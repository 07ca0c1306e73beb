//! fib on chili, whose only primitive is `join`.

use epochal_benches::Run;

fn fib(scope: &mut chili::Scope<'_>, n: usize) -> u64 {
    if n < 2 {
        return n as u64;
    }
    let halves = scope.join(|scope| fib(scope, n - 1), |scope| fib(scope, n - 2));
    halves.0 + halves.1
}

fn main() {
    let run = Run::from_arguments();
    let config = chili::Config { thread_count: run.threads.try_into().ok(), ..Default::default() };
    let pool = chili::ThreadPool::with_config(config);
    run.measure(|run| {
        if run.workload == "fib" { fib(&mut pool.scope(), run.size) } else { run.unknown() }
    });
}
