//! A driver for embassy-time that counts ticks. On a real board its HAL has one.

use core::{cell::RefCell, task::Waker};
use critical_section::Mutex;
use embassy_time_queue_utils::Queue;

struct Ticks(Mutex<RefCell<(u64, Queue)>>);

embassy_time_driver::time_driver_impl!(static TICKS: Ticks = Ticks(Mutex::new(RefCell::new((0, Queue::new())))));

impl embassy_time_driver::Driver for Ticks {
    fn now(&self) -> u64 {
        critical_section::with(|cs| self.0.borrow_ref(cs).0)
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|cs| self.0.borrow_ref_mut(cs).1.schedule_wake(at, waker));
    }
}

pub fn advance() {
    critical_section::with(|cs| {
        let (now, queue) = &mut *TICKS.0.borrow_ref_mut(cs);
        *now += 1;
        queue.next_expiration(*now);
    });
}
