//! The program whose API is fixed: it must compile as it stands.
#![cfg(not(loom))]

use epochal::prelude::*; // Async, Scheduler, DebugScheduler, Order, PoolScheduler

fn program(s: &impl Scheduler) -> Result<u64, epochal::Error> {
    let a = Async::new(2u64);
    let mut b = Async::new(3u64);
    let mut c = Async::new(0u64);

    // Declared tasks: the closure gets &T for a read and &mut T for a write.
    s.submit(b.write(), |b| *b += 1);
    s.submit((a.read(), b.write()), |(a, b)| *b *= *a);

    // A free-form task. epochal::{spawn, submit, execute_batch, block_on} use the current scheduler.
    let (from, to): (epochal::ReadBuffer<u64>, epochal::WriteBuffer<u64>) = (b.read(), c.write());
    let handle = s.spawn(async move {
        let x = *from.await?;
        let mut to = to.await?;
        *to = x + epochal::spawn(async { 1 }).await?;
        to.commit();
        Ok::<_, epochal::Error>(x)
    });

    s.execute_batch(4, |i| assert!(i < 4));
    assert_eq!(s.block_on(handle)??, 8); // any IntoFuture, buffers included
    s.run_all();
    let result = *c.get_wait()?;
    Ok(result)
}

fn main() -> Result<(), epochal::Error> {
    assert_eq!(program(&PoolScheduler::new(2)?)?, 9);
    assert_eq!(program(&DebugScheduler::with_order(Order::Random { seed: 7 }))?, 9);
    Ok(())
}

fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = epochal::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn repeats(s: &impl Scheduler) -> Result<u64, epochal::Error> {
    let (step, mut total) = (Async::new(2), Async::new(0));
    s.repeat(1000, |g| {
        g.submit((step.read(), total.write()), |(step, total)| *total += step);
    });
    s.submit(total.write(), |total| *total += 1);
    assert_eq!(s.join(|| fib(20), || fib(10)), (6765, 55));
    Ok(*total.get_wait()?)
}

#[test]
fn a_repeated_graph_gives_2001_on_both() {
    epochal_contract::support::within_deadline(|| {
        assert_eq!(repeats(&PoolScheduler::new(2).unwrap()).unwrap(), 2001);
        assert_eq!(repeats(&DebugScheduler::new()).unwrap(), 2001);
    });
}

#[test]
fn gives_nine_on_a_pool_and_on_the_debug_scheduler() {
    epochal_contract::support::within_deadline(|| main().unwrap());
}
