//! The sending end.

use super::{SendError, Shared, State, TrySendError, number};
use crate::raw::{Checkpoint, context, observe};
use crate::sys::Site;
use crate::tools::wait_queue::{Deferred, Ticket, update};
use crate::trace::{Awaited, Event, Resource};
use core::future::poll_fn;
use core::mem;
use core::panic::Location;
use core::task::{Context, Poll};

/// Sends messages. The channel closes when the last clone is dropped.
pub struct Sender<T>(Shared<T>, Site);

impl<T> Sender<T> {
    pub(super) fn new(shared: Shared<T>, made_at: Site) -> Self {
        observe::note(|| Event::Took(Resource::Sender(number(&shared))));
        Self(shared, made_at)
    }

    /// Waits for room, and queues `message`. Dropping the future drops the message unsent; to keep
    /// it, [`reserve`](Self::reserve) first.
    ///
    /// # Errors
    /// With the message, if the channel is closed.
    #[track_caller]
    pub fn send(&self, message: T) -> impl Future<Output = Result<(), SendError<T>>> {
        let (mut wait, mut unsent) = (Waiting::new(self), Some(message));
        poll_fn(move |cx| {
            let push = |state: &mut State<T>, then: &mut Deferred| {
                state.push(unsent.take().expect("a send was polled after it ended"), then);
            };
            wait.poll(cx, push).map(|_| unsent.take().map_or(Ok(()), |it| Err(SendError(it))))
        })
    }

    /// Waits for room, and keeps it for one message. Dropping the future loses nothing.
    ///
    /// # Errors
    /// If the channel is closed.
    #[track_caller]
    pub fn reserve(&self) -> impl Future<Output = Result<Room<'_, T>, SendError<()>>> {
        let mut wait = Waiting::new(self);
        poll_fn(move |cx| {
            wait.poll(cx, |_, _| ()).map(|room| room.map(|()| Room(self)).ok_or(SendError(())))
        })
    }

    /// Queues `message` if there is room now.
    ///
    /// # Errors
    /// With the message, if the channel is full or closed.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        update(&self.0, |state, then| {
            if state.is_closed {
                return Err(TrySendError::Closed(message));
            } else if !state.room.try_take(&mut Ticket::default()) {
                return Err(TrySendError::Full(message));
            }
            state.push(message, then);
            Ok(())
        })
    }

    /// Closes the channel for every sender.
    pub fn close(&self) {
        update(&self.0, State::close);
    }

    /// Whether sending would fail for good.
    pub fn is_closed(&self) -> bool {
        self.0.with(|state| state.is_closed)
    }
}

struct Waiting<'a, T>(&'a Sender<T>, Ticket, Site, Checkpoint);

impl<'a, T> Waiting<'a, T> {
    #[track_caller]
    fn new(sender: &'a Sender<T>) -> Self {
        Self(sender, Ticket::default(), Location::caller(), Checkpoint::default())
    }

    /// Calls `with_room` under the lock, or gives `None` if the channel is closed.
    #[inline]
    fn poll(
        &mut self,
        cx: &Context<'_>,
        with_room: impl FnOnce(&mut State<T>, &mut Deferred),
    ) -> Poll<Option<()>> {
        let taker = (cx.waker(), self.3.is_due(cx) && context::sends_in_a_loop(cx.waker()));
        let room = update(&self.0.0, |state, then| {
            if state.is_closed {
                return then.yield_if(taker).map(|()| None);
            } else if !state.room.take(&mut self.1, taker, then) {
                return Poll::Pending;
            }
            with_room(state, then);
            Poll::Ready(Some(()))
        });
        if room.is_pending() {
            observe::note(|| {
                Event::Awaits(Awaited::Room(self.0.1, number(&self.0.0)), Some(self.2))
            });
        }
        room
    }
}

impl<T> Drop for Waiting<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.1.is_held() {
            observe::note(|| Event::Abandons(Awaited::Room(self.0.1, number(&self.0.0))));
            update(&self.0.0, |state, then| state.room.leave(&mut self.1, then));
        }
    }
}

/// Room for one message. Dropping it gives the room to the next sender.
#[must_use = "the room is given up when this is dropped"]
pub struct Room<'a, T>(&'a Sender<T>);

impl<T> Room<'_, T> {
    /// Queues `message`.
    ///
    /// # Errors
    /// With the message, if the channel has closed meanwhile.
    pub fn send(self, message: T) -> Result<(), SendError<T>> {
        update(&mem::ManuallyDrop::new(self).0.0, |state, then| {
            if state.is_closed {
                return Err(SendError(message));
            }
            state.push(message, then);
            Ok(())
        })
    }
}

impl<T> Drop for Room<'_, T> {
    fn drop(&mut self) {
        update(&self.0.0, |state, then| state.room.give(then));
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.with(|state| state.senders += 1);
        Self::new(self.0.clone(), self.1)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        update(&self.0, |state, then| {
            state.senders -= 1;
            if state.senders == 0 {
                state.close(then);
            }
        });
    }
}

impl_debug!([T] Sender<T>, |it| { closed: it.is_closed(), .. });
impl_debug!([T] Room<'_, T>, |it| (it.0));
