//! A limit on how many tasks do something at once.

use super::line::{Line, Ticket, update};
use crate::lock::Lock;
use alloc::sync::Arc;
use core::fmt;
use core::future::poll_fn;
use core::task::Poll;

/// Hands out a fixed number of permits, in arrival order. Its clones share them.
#[derive(Clone)]
pub struct Semaphore(Arc<Lock<Line>>);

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
        Self(Arc::new(Lock::new(Line::new(permits))))
    }

    /// Waits for a permit. Dropping the future gives up its place, and loses no permit.
    pub async fn acquire(&self) -> Permit {
        let mut wait = Waiting(self, Ticket::default());
        poll_fn(|cx| {
            let taken = update(&self.0, |line, then| line.take(&mut wait.1, cx.waker(), then));
            if taken { Poll::Ready(Permit(self.clone())) } else { Poll::Pending }
        })
        .await
    }

    /// A permit, if one is free and nobody is waiting for it.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.0.with(|line| line.try_take(&mut Ticket::default())).then(|| Permit(self.clone()))
    }

    /// How many permits were free a moment ago.
    pub fn available(&self) -> usize {
        self.0.with(|line| line.free())
    }
}

struct Waiting<'a>(&'a Semaphore, Ticket);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.1.is_held() {
            update(&self.0.0, |line, then| line.leave(&mut self.1, then));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        update(&self.0.0, Line::give);
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available()).finish()
    }
}
