//! A limit on how many tasks do something at once.

use super::wait_queue::{Ticket, WaitQueue, update};
use crate::raw::{Checkpoint, observe};
use crate::sys::{Site, lock::Lock};
use crate::trace::{Awaited, Event};
use alloc::sync::Arc;
use core::future::poll_fn;
use core::panic::Location;
use core::task::Poll;

/// Hands out a fixed number of permits, in arrival order. Its clones share them.
#[derive(Clone)]
pub struct Semaphore {
    queue: Arc<Lock<WaitQueue>>,
    made_at: Site,
}

/// One of a [`Semaphore`]'s permits. Dropping it gives it back.
#[derive(Debug)]
#[must_use = "the permit goes back when this is dropped"]
pub struct Permit(Semaphore);

impl Semaphore {
    /// # Panics
    /// If `permits` is zero.
    #[track_caller]
    pub fn new(permits: usize) -> Self {
        assert!(permits > 0, "a semaphore needs at least one permit");
        Self { queue: Arc::new(Lock::new(WaitQueue::new(permits))), made_at: Location::caller() }
    }

    /// Waits for a permit. Dropping the future gives up its place, and loses no permit.
    #[track_caller]
    pub fn acquire(&self) -> impl Future<Output = Permit> {
        let (mut wait, at) = (Waiting(self, Ticket::default()), Location::caller());
        poll_fn(move |cx| {
            let Waiting(this, ticket) = &mut wait;
            let taker = (cx.waker(), Checkpoint::default().is_due(cx));
            if update(&this.queue, |queue, then| queue.take(ticket, taker, then)) {
                return Poll::Ready(Permit(this.clone()));
            }
            observe::note(|| Event::Awaits(Awaited::Permit(this.made_at), Some(at)));
            Poll::Pending
        })
    }

    /// A permit, if one is free and nobody is waiting for it.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.queue
            .with(|queue| queue.try_take(&mut Ticket::default()))
            .then(|| Permit(self.clone()))
    }

    /// How many permits were free a moment ago.
    pub fn available(&self) -> usize {
        self.queue.with(|queue| queue.free())
    }
}

struct Waiting<'a>(&'a Semaphore, Ticket);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.1.is_held() {
            observe::note(|| Event::Abandons(Awaited::Permit(self.0.made_at)));
            update(&self.0.queue, |queue, then| queue.leave(&mut self.1, then));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        update(&self.0.queue, WaitQueue::give);
    }
}

impl_debug!([] Semaphore, |it| { available: it.available() });
