//! The workloads on a pool with default settings. The application's thread submits, unless `SUBMIT`
//! is "from a task". It can also be "repeated", "forks", "high priority", "under a token", "in a scope",
//! "reads in a Vec", "recorded" or "registry on".

use epochal::diagnostics::Recording;
use epochal::prelude::*;
use epochal::{Priority, StopToken, Sum, channel, when_all};
use epochal_benches::declared::{
    new_cells, repeat_graph, scope_graph, submit_graph, submit_stencil_with_vecs,
};
use epochal_benches::executor::{self, Channel, Executor};
use epochal_benches::*;

struct Epochal;

impl Executor for Epochal {
    fn spawn<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        futures_lite::future::poll_fn({
            let mut handle = epochal::spawn(future);
            move |cx| std::pin::Pin::new(&mut handle).poll(cx).map(Result::unwrap)
        })
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        epochal::spawn(future);
    }

    fn yield_now() -> impl Future<Output = ()> + Send {
        epochal::yield_now()
    }
}

impl forks::Forks for Epochal {
    #[inline(always)]
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        epochal::join(a, b)
    }

    fn for_each(count: usize, body: impl Fn(usize) + Send + Sync) {
        epochal::parallel_for(0..count, body);
    }

    fn sum(count: usize, term: impl Fn(usize) -> u64 + Send + Sync) -> u64 {
        epochal::parallel_reduce(0..count, term, |a, b| a + b).unwrap_or(0)
    }
}

impl Channel for Epochal {
    type Sender = channel::Sender<u64>;
    type Receiver = channel::Receiver<u64>;

    fn bounded(capacity: usize) -> (Self::Sender, Self::Receiver) {
        channel::bounded(capacity)
    }

    async fn send(sender: &Self::Sender, message: u64) -> bool {
        sender.send(message).await.is_ok()
    }

    fn recv(receiver: &mut Self::Receiver) -> impl Future<Output = Option<u64>> + Send {
        receiver.recv()
    }
}

/// Spawns and joins `size` tasks, `grain` at a time.
async fn join_groups(run: Run) -> u64 {
    let mut sum = 0u64;
    for first in (0..run.size).step_by(run.grain) {
        let spawn = |number| epochal::spawn(async move { step(number as u64) });
        let group = (first..first + run.grain).map(spawn);
        let results = match run.workload {
            "when-all" => when_all(group).await,
            _ => when_all(Vec::from_iter(group)).await,
        };
        sum = results.unwrap().into_iter().fold(sum, u64::wrapping_add);
    }
    sum
}

/// Each task reads `grain` cells and writes the next, for `size` inputs in all.
fn submit_wide_tasks(s: &impl Scheduler, run: Run) -> Vec<Async<u64>> {
    let mut cells = new_cells(run.grain + 1);
    for _ in 0..run.size / run.grain {
        let (last, others) = cells.split_last_mut().unwrap();
        let buffers = (Vec::from_iter(others.iter().map(Async::read)), last.write());
        s.submit(buffers, |(others, x)| *x = step(others.into_iter().fold(*x, |x, y| x ^ y)));
        cells.swap(0, run.grain);
    }
    cells
}

/// Each task adds its number to one value.
fn submit_additions(s: &impl Scheduler, run: Run) -> Async<u64> {
    let (mut sum, mut parts) = (Async::new(0), Async::new([0; 2]).partition(2, 1));
    for term in 0..run.size as u64 {
        match run.workload {
            "add-write" => s.submit(sum.write(), move |sum| *sum += term),
            "add-commute" => s.submit(sum.commute(), move |sum| *sum += term),
            "add-reduce" => s.submit(sum.reduce(Sum), move |sum| *sum += term),
            "add-in-order" => s.submit(sum.reduce_in_order(Sum), move |sum| *sum += term),
            _ => s.submit(parts.write(0), move |part| part[0] += term),
        };
    }
    s.submit((parts.read(0), sum.write()), |(part, sum)| *sum += part[0]);
    sum
}

/// Each temporary states its size. The grain is the budget in MiB, or zero for none.
fn submit_temporaries(s: &impl Scheduler, run: Run) -> Async<u64> {
    let mut sum = Async::new(0);
    for number in 0..run.size {
        let mut term = Async::sized(TEMPORARY_BYTES);
        s.submit(term.overwrite(), move |term| *term = Some(temporary(number)));
        s.submit((term.read(), sum.write()), |(term, sum)| *sum = add_temporary(*sum, term));
    }
    sum
}

/// Returns the cells to check.
fn submit(s: &impl Scheduler, run: Run) -> Vec<Async<u64>> {
    match run.workload {
        "spawn" => (0..run.size).for_each(|_| drop(s.submit((), |()| tally()))),
        "idle" => every_millisecond(run.size, || drop(s.submit((), |()| tally()))),
        "batch" => {
            (0..run.size).for_each(|_| s.execute_batch(BATCH_ITEMS, |i| batch_item(i, run.grain)))
        }
        "add-write" | "add-commute" | "add-reduce" | "add-in-order" | "add-part" => {
            return vec![submit_additions(s, run)];
        }
        "temporaries" => return vec![submit_temporaries(s, run)],
        "inputs" => return submit_wide_tasks(s, run),
        "round-trip" => {
            let mut cells = new_cells(1);
            for _ in 0..run.size {
                s.submit(cells[0].write(), |x| *x = step(*x));
                cells[0].get_wait().unwrap();
            }
            return cells;
        }
        name => {
            let cells = with_graph!(name, |rule| submit_graph(s, run, rule));
            return cells.unwrap_or_else(|| run.unknown());
        }
    }
    Vec::new()
}

fn work(pool: &PoolScheduler, run: Run, submitter: &str) -> u64 {
    if submitter == "forks" {
        let task = pool.submit((), move |()| forks::work::<Epochal>(run));
        return pool.block_on(task).unwrap().unwrap_or_else(|| run.unknown());
    } else if let "fib" | "yield" | "ping-pong" = run.workload {
        return pool.block_on(pool.spawn(executor::in_task::<Epochal>(run))).unwrap();
    } else if let "when-all" | "when-all-vec" = run.workload {
        return pool.block_on(pool.spawn(join_groups(run))).unwrap();
    } else if let Some(senders) = executor::senders(run) {
        let task = executor::channel::<Epochal, Epochal>(run.size, senders, run.grain);
        return pool.block_on(pool.spawn(task)).unwrap();
    }
    let cells = if submitter == "from a task" {
        let task = pool.submit((), move |()| submit(&epochal::current_scheduler(), run));
        pool.block_on(task).unwrap()
    } else if submitter == "repeated" {
        let cells = with_graph!(run.workload, |rule| repeat_graph(pool, run, rule));
        cells.unwrap_or_else(|| run.unknown())
    } else if submitter == "in a scope" {
        let cells = with_graph!(run.workload, |rule| scope_graph(pool, run, rule));
        cells.unwrap_or_else(|| run.unknown())
    } else if submitter == "reads in a Vec" && run.workload == "stencil" {
        submit_stencil_with_vecs(pool, run)
    } else if submitter == "high priority" {
        submit(&pool.with_priority(Priority::High), run)
    } else if submitter == "under a token" {
        submit(&pool.under(&StopToken::new()), run)
    } else {
        submit(pool, run)
    };
    pool.run_all();
    let mut values = cells.iter().map(|cell| *cell.get_wait().unwrap());
    match run.workload {
        "spawn" | "idle" => take_tallies(),
        "batch" => take_batch_digest(),
        "round-trip" | "temporaries" => values.next().unwrap(),
        name if name.starts_with("add-") => values.next().unwrap(),
        _ => graphs::checksum(values),
    }
}

fn main() {
    let (run, submitter) = (Run::from_arguments(), std::env::var("SUBMIT").unwrap_or_default());
    let mut builder = PoolScheduler::builder().participants(run.threads);
    if run.workload == "temporaries" && run.grain > 0 {
        builder = builder.memory_budget(run.grain << 20);
    }
    let pool = builder.registry(submitter == "registry on").build().unwrap();
    let counters = || {
        let all = pool.counters();
        vec![("steals", all.steals), ("wakes", all.wakes), ("sleeps", all.sleeps)]
    };
    let work = |run| {
        let _recording = (submitter == "recorded").then(|| Recording::start(&pool).unwrap());
        work(&pool, run, &submitter)
    };
    run.measure_counting(work, counters);
}
