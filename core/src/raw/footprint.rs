//! What a sized value keeps: its size, and its charge in the budget of the scheduler that made it.
#![forbid(unsafe_code)]

use super::budget::{Budget, Charge};
use super::{context, observe};
use crate::sys::lock::Lock;
use crate::trace::{Awaited, Event};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::task::Waker;

/// They only order values in a budget, so Relaxed.
fn next_number() -> u64 {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    TAKEN.fetch_add(1, Relaxed) + 1
}

pub(crate) struct Footprint {
    bytes: usize,
    /// When the next write that can fill it was taken, or zero.
    number: AtomicU64,
    /// Using a charge can wake tasks, so it is taken out for that.
    charge: Lock<Option<Charge>>,
}

impl Footprint {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, number: AtomicU64::new(0), charge: Lock::new(None) }
    }

    /// For the taking of a write that can fill the value.
    #[inline(never)]
    pub(crate) fn take_number(&self) {
        let _ = self.number.compare_exchange(0, next_number(), Relaxed, Relaxed);
    }

    /// For the admission of a task that writes the value.
    pub(crate) fn expect_in(&self, budget: &Budget) {
        self.charge.with(|charge| {
            if charge.is_none()
                && let number @ 1.. = self.number.swap(0, Relaxed)
            {
                *charge = Some(budget.expect(number, self.bytes));
            }
        });
    }

    /// For a write that can fill the value, and whose turn has come. Returns whether it may go on. If not, `waker` is woken
    /// when it may. Only a task waits, since only its scheduler knows when to give way.
    #[cold]
    pub(crate) fn poll_room(&self, waker: Option<&Waker>) -> bool {
        let mut charge = self.charge.with(Option::take);
        let taken = Some(self.number.swap(0, Relaxed)).filter(|&number| number != 0);
        if !charge.as_ref().is_some_and(|it| it.has_room) {
            let task_route = context::with_running_task(|_, route| route).flatten();
            charge = task_route.or_else(context::current).and_then(|route| {
                route.with_backend(|backend| {
                    let budget = backend?.budget()?;
                    charge.take_if(|it| it.is_in(budget)).or_else(|| {
                        Some(budget.expect(taken.unwrap_or_else(next_number), self.bytes))
                    })
                })
            });
            charge.iter_mut().for_each(|it| it.poll(task_route.and(waker)));
        }
        let has_room = charge.as_ref().is_none_or(|it| it.has_room);
        drop(self.charge.with(|place| core::mem::replace(place, charge)));
        if !has_room {
            observe::note(|| Event::Awaits(Awaited::Memory(self.bytes), None));
        }
        has_room
    }

    /// For the end of such a write.
    #[cold]
    pub(crate) fn end_write(&self, is_empty: bool) {
        drop(self.charge.with(|charge| charge.take_if(|it| is_empty || !it.has_room)));
    }
}
