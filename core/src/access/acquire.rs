//! Awaiting a buffer.
#![forbid(unsafe_code)]

use super::{WriteBuffer, mode::Mode};
use crate::epoch::{Claimant, TurnWait};
use crate::raw::{Checkpoint, context};
use crate::sys::{Error, Site, detail, kept};
use core::panic::Location;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

/// A read or write buffer. Users cannot name this trait.
pub trait Buffer: Claimant + Sized {
    type Guard;

    /// Whether it may go on now that its turn has come. If not, `waker` is woken when it may.
    #[inline(always)]
    fn poll_room(&self, _waker: &Waker) -> bool {
        true
    }

    /// Gives the buffer back if its turn has not come.
    fn enter(self, location: Site) -> Result<Result<Self::Guard, Error>, Self>;
}

#[track_caller]
pub(super) fn try_acquire<B: Buffer>(buffer: B) -> Result<Result<B::Guard, Error>, B> {
    Ok(buffer.enter(Location::caller())?.map_err(context::deliver))
}

/// A buffer that is being awaited. Any executor can poll it. Dropping it drops the buffer.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Acquire<B: Buffer> {
    wait: TurnWait<B>,
    checkpoint: Checkpoint,
    location: Site,
}

impl<B: Buffer> Unpin for Acquire<B> {}

impl<B: Buffer> Acquire<B> {
    #[inline]
    #[track_caller]
    pub(super) fn new(buffer: B) -> Self {
        let (checkpoint, location) = (Checkpoint::default(), kept(Location::caller()));
        Self { wait: TurnWait::new(buffer), checkpoint, location }
    }
}

impl<T, M: Mode> Acquire<WriteBuffer<T, M>> {
    /// Gives the write up and passes the value on unchanged, as after a timeout. It does nothing once it has given its guard.
    pub fn skip(mut self) {
        self.wait.end().into_iter().for_each(WriteBuffer::skip);
    }
}

impl<B: Buffer> Future for Acquire<B> {
    type Output = Result<B::Guard, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { wait, checkpoint, location } = &mut *self;
        if !wait.poll(cx.waker(), location)
            || wait.claimant().is_some_and(|buffer| !buffer.poll_room(cx.waker()))
            || checkpoint.poll(cx).is_pending()
        {
            return Poll::Pending;
        }
        let guard = wait.end().and_then(|buffer| buffer.enter(location).ok());
        Poll::Ready(guard.expect(const { detail("its turn has come") }).map_err(context::deliver))
    }
}

impl_debug!([B: Buffer] Acquire<B>, |it| { location: it.location, .. });
