//! Races that are too narrow to leave to chance. The timer is off, so a lost wake is a hang.

use crate::{EXECUTOR, Shared};
use core::cell::{Cell, RefCell};
use core::future::poll_fn;
use core::task::{Poll, Waker};
use cortex_m::peripheral::SCB;
use cortex_m_rt::exception;
use critical_section::Mutex;
use epochal_core::fixed::{TaskPool, ValueStorage};
use epochal_core::{Error, WriteBuffer, yield_now};

static ONE_PLACE: TaskPool<24, 1> = TaskPool::new();
static VALUE: ValueStorage<u32, 2> = ValueStorage::new();

static STALE: Shared<Waker> = Mutex::new(RefCell::new(None));
static HELD: Shared<WriteBuffer<u32>> = Mutex::new(RefCell::new(None));
static INTERRUPT_BEFORE_SLEEP: Mutex<Cell<bool>> = Mutex::new(Cell::new(false));

/// Called after the executor's last look at its queue.
pub fn before_sleep() {
    if critical_section::with(|cs| INTERRUPT_BEFORE_SLEEP.borrow(cs).take()) {
        SCB::set_pendsv();
        cortex_m::asm::isb();
    }
}

#[exception]
fn PendSV() {
    let write = critical_section::with(|cs| HELD.take(cs)).unwrap();
    let mut value = write.try_acquire().unwrap().unwrap();
    *value = 2;
    value.commit();
}

pub async fn check() -> Result<(), Error> {
    let keep_waker = poll_fn(|cx| {
        critical_section::with(|cs| STALE.replace(cs, Some(cx.waker().clone())));
        Poll::Ready(())
    });
    ONE_PLACE.spawn(EXECUTOR.route(), keep_waker).unwrap();
    yield_now().await;
    let stale = critical_section::with(|cs| STALE.take(cs)).unwrap();

    let mut value = VALUE.start(1).unwrap();
    let (first, second) = (value.try_write().unwrap(), value.try_write().unwrap());
    assert!(value.try_write().is_err());
    ONE_PLACE.submit(EXECUTOR.route(), second, |value| *value *= 10).unwrap();
    stale.wake();
    yield_now().await;

    critical_section::with(|cs| {
        HELD.replace(cs, Some(first));
        INTERRUPT_BEFORE_SLEEP.borrow(cs).set(true);
    });
    assert_eq!(*value.read().await?, 20);
    Ok(())
}
