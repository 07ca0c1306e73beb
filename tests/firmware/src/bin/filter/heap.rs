//! With `alloc` and no `std`: heap values and tasks, handles, scopes, batches and waits.

use crate::EXECUTOR;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use cortex_m_semihosting::hprintln;
use embedded_alloc::LlffHeap;
use epochal_core::{Async, Error, ErrorKind, JoinHandle, Scheduler};

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

struct CancelsAndWaits(JoinHandle<()>);

impl Drop for CancelsAndWaits {
    fn drop(&mut self) {
        self.0.cancel();
        assert!(EXECUTOR.route().block_on(&mut self.0).is_err());
    }
}

pub async fn check() -> Result<(), Error> {
    #[allow(unsafe_code, reason = "the allocator's own set-up")]
    // SAFETY: this runs once, before anything is allocated.
    unsafe {
        embedded_alloc::init!(HEAP, 4096);
    }
    on_the_heap().await?;
    assert_eq!(HEAP.used(), 0);
    hprintln!("heap tasks ran, and freed all that they took");
    Ok(())
}

async fn on_the_heap() -> Result<(), Error> {
    let (s, mut value, sum) = (EXECUTOR.route(), Async::new(1), AtomicUsize::new(0));
    s.submit(value.write(), |value| *value += 1);
    s.submit(value.write(), |value| *value *= 10);
    assert_eq!(s.submit(value.read(), |value| *value).await?, 20);

    s.scope(|scope| drop(scope.submit(value.read(), |value| sum.fetch_add(*value, Relaxed))))?;
    s.execute_batch(4, |index| _ = sum.fetch_add(index, Relaxed));
    assert_eq!(sum.into_inner(), 26);

    let waits_in_its_destructor = CancelsAndWaits(s.spawn(core::future::pending()));
    let never = value.write();
    epochal_core::yield_now().await;
    s.submit(value.read(), move |_| drop(waits_in_its_destructor)).cancel();
    never.skip();

    s.try_submit(value.write(), |_| Err::<(), _>("no sample".into()));
    assert_eq!(s.block_on(value.read()).unwrap_err().kind(), ErrorKind::Failed);
    Ok(())
}
