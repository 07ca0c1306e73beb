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

#[test]
fn gives_nine_on_a_pool_and_on_the_debug_scheduler() {
    epochal_contract::support::within_deadline(|| main().unwrap());
}
