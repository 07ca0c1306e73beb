//! Awaiting a buffer.

use crate::Error;
use crate::epoch::{Claim, WakerNode};
use crate::observe::{Lease, Origin};
use crate::scheduler::{Checkpoint, context};
use core::fmt;
use core::panic::Location;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll, Waker};

/// A read or write buffer. Users cannot name this trait.
pub trait Buffer: Sized {
    type Guard;

    fn claim(&self) -> Claim;

    fn origin(&self) -> Origin;

    /// # Safety
    /// The buffer's turn has come.
    unsafe fn enter(self, location: &'static Location<'static>) -> Result<Self::Guard, Error>;
}

#[track_caller]
pub(super) fn try_acquire<B: Buffer>(buffer: B) -> Result<Result<B::Guard, Error>, B> {
    // SAFETY: the buffer holds its claim, and enters only once its turn has come.
    unsafe {
        if !buffer.claim().has_turn() {
            return Err(buffer);
        }
        Ok(buffer.enter(Location::caller()).map_err(context::deliver))
    }
}

/// A buffer that is being awaited. Any executor can poll it. Dropping it drops the buffer.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Acquire<B: Buffer> {
    buffer: Option<B>,
    node: Option<NonNull<WakerNode>>,
    lease: Lease,
    checkpoint: Checkpoint,
    location: &'static Location<'static>,
}

// SAFETY: the node holds only a waker, and has its own protocol.
unsafe impl<B: Buffer + Send> Send for Acquire<B> {}
// SAFETY: a shared `Acquire` does not touch the node.
unsafe impl<B: Buffer + Sync> Sync for Acquire<B> {}
impl<B: Buffer> Unpin for Acquire<B> {}

const SPENT: &str = "a buffer was polled after it gave its guard";

impl<B: Buffer> Acquire<B> {
    #[inline]
    #[track_caller]
    pub(super) fn new(buffer: B) -> Self {
        let (checkpoint, location) = (Checkpoint::default(), Location::caller());
        Self { buffer: Some(buffer), node: None, lease: Lease::NONE, checkpoint, location }
    }

    fn poll_turn(&mut self, waker: &Waker) -> bool {
        let buffer = self.buffer.as_ref().expect(SPENT);
        // SAFETY: the buffer holds the claim, the node was only ever used with it, and
        // `take_buffer` ends the lease.
        unsafe {
            let has_turn = buffer.claim().poll_turn(&mut self.node, waker);
            if !has_turn {
                self.lease.begin_wait(buffer.claim(), buffer.origin(), self.location);
            }
            has_turn
        }
    }

    fn take_buffer(&mut self) -> Option<B> {
        self.lease = Lease::NONE;
        let buffer = self.buffer.take()?;
        if let Some(node) = self.node.take() {
            // SAFETY: as in `poll_turn`.
            unsafe { buffer.claim().stop_waiting(node) };
        }
        Some(buffer)
    }

    #[cfg(feature = "std")]
    pub(super) fn into_buffer(mut self) -> B {
        self.take_buffer().expect(SPENT)
    }

    /// Returns `Ok` only if the turn has come.
    #[cfg(feature = "std")]
    pub(super) fn wait_for_turn(
        &mut self,
        terms: crate::scheduler::wait::Terms,
    ) -> Result<(), Error> {
        crate::scheduler::wait::until(terms, |waker| self.poll_turn(waker))
    }
}

impl<B: Buffer> Future for Acquire<B> {
    type Output = Result<B::Guard, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.poll_turn(cx.waker()) || self.checkpoint.poll(cx).is_pending() {
            return Poll::Pending;
        }
        let buffer = self.take_buffer().expect(SPENT);
        // SAFETY: the turn has come.
        Poll::Ready(unsafe { buffer.enter(self.location) }.map_err(context::deliver))
    }
}

impl<B: Buffer> Drop for Acquire<B> {
    fn drop(&mut self) {
        self.take_buffer();
    }
}

impl<B: Buffer + fmt::Debug> fmt::Debug for Acquire<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Acquire").field(&self.buffer).finish()
    }
}
