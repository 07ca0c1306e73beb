//! The receiving end.

use super::{Shared, State, TryRecvError, number};
use crate::raw::{Checkpoint, observe};
use crate::sys::Site;
use crate::tools::wait_queue::{Ticket, update};
use crate::trace::{Awaited, Event, Resource};
use core::future::poll_fn;
use core::panic::Location;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::{fmt, mem};
use futures_core::{FusedStream, Stream};

/// Receives messages. Each goes to one of its clones. When the last is dropped, the channel closes
/// and the queued messages are dropped.
///
/// As a `Stream` it cannot tell that a `next()` was abandoned, so it keeps its place, and the
/// message that comes to it, until it is used again or dropped. With several receivers, race
/// [`recv`](Self::recv) instead.
pub struct Receiver<T> {
    shared: Shared<T>,
    made_at: Site,
    ticket: Ticket,
    checkpoint: Checkpoint,
    has_given_none: bool,
}

impl<T> Receiver<T> {
    pub(super) fn new(shared: Shared<T>, made_at: Site) -> Self {
        observe::note(|| Event::Took(Resource::Receiver(number(&shared))));
        let (ticket, checkpoint) = Default::default();
        Self { shared, made_at, ticket, checkpoint, has_given_none: false }
    }

    /// Waits for the next message. `None` means that the channel is closed and empty. Dropping the
    /// future gives up its place, and loses no message.
    #[track_caller]
    pub fn recv(&mut self) -> impl Future<Output = Option<T>> {
        let (wait, at) = (Waiting(self), Location::caller());
        poll_fn(move |cx| wait.0.poll_recv(cx, Some(at)))
    }

    /// The next message, if there is one now.
    ///
    /// # Errors
    /// If the channel is empty.
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        update(&self.shared, |state, then| {
            if state.has_ended() {
                Err(TryRecvError::Closed)
            } else if state.messages.try_take(&mut self.ticket) {
                Ok(state.pop(then))
            } else {
                Err(TryRecvError::Empty)
            }
        })
    }

    /// Closes the channel. The queued messages can still be received.
    pub fn close(&self) {
        update(&self.shared, State::close);
    }

    #[inline]
    fn poll_recv(&mut self, cx: &Context<'_>, at: Option<Site>) -> Poll<Option<T>> {
        let taker = (cx.waker(), self.checkpoint.is_due(cx));
        let message = update(&self.shared, |state, then| {
            if state.has_ended() {
                then.yield_if(taker).map(|()| None)
            } else if state.messages.take(&mut self.ticket, taker, then) {
                Poll::Ready(Some(state.pop(then)))
            } else {
                Poll::Pending
            }
        });
        if message.is_pending() {
            observe::note(|| {
                Event::Awaits(Awaited::Message(self.made_at, number(&self.shared)), at)
            });
        }
        message
    }

    #[inline]
    fn leave_queue(&mut self) {
        if self.ticket.is_held() {
            observe::note(|| Event::Abandons(Awaited::Message(self.made_at, number(&self.shared))));
            update(&self.shared, |state, then| state.messages.leave(&mut self.ticket, then));
        }
    }
}

struct Waiting<'a, T>(&'a mut Receiver<T>);

impl<T> Drop for Waiting<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.leave_queue();
    }
}

impl<T> Stream for Receiver<T> {
    type Item = T;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let next = self.poll_recv(cx, None);
        self.has_given_none = matches!(next, Poll::Ready(None));
        next
    }
}

impl<T> FusedStream for Receiver<T> {
    fn is_terminated(&self) -> bool {
        self.has_given_none
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.shared.with(|state| state.receivers += 1);
        Self::new(self.shared.clone(), self.made_at)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.leave_queue();
        // A message may hold what its sender is waiting on, such as the way to reply.
        let _unread = update(&self.shared, |state, then| {
            state.receivers -= 1;
            (state.receivers == 0).then(|| {
                state.close(then);
                mem::take(&mut state.queue)
            })
        });
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (queued, closed) = self.shared.with(|state| (state.queue.len(), state.is_closed));
        f.debug_struct("Receiver").field("queued", &queued).field("closed", &closed).finish()
    }
}
