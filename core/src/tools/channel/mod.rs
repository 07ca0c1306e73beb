//! A bounded queue of messages, with any number of senders and receivers.
//!
//! Senders get room, and receivers messages, in arrival order. Senders that get room together queue
//! their messages in whichever order they next run.
//!
//! The channel closes when either side calls `close`, or drops
//! its last handle. Messages that were queued by then still arrive, unless no receiver is left.
//!
//! One in 128 receives that need not wait yields all the same, so that a loop over a channel
//! that is always ready lets other tasks run. So drain it with `try_recv`, not `now_or_never`.

mod error;
mod receiver;
mod sender;

pub use error::{SendError, TryRecvError, TrySendError};
pub use receiver::Receiver;
pub use sender::{Room, Sender};

use super::line::{Afterwards, Line};
use crate::lock::Lock;
use crate::observe::Stamp;
use alloc::{collections::VecDeque, sync::Arc};
use core::panic::Location;

/// Makes a channel that holds up to `capacity` messages. It takes memory only as they come.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel needs room for at least one message");
    let shared = Arc::new(Lock::new(State {
        queue: VecDeque::new(),
        room: Line::new(capacity).without_yields(),
        messages: Line::new(0),
        senders: 1,
        receivers: 1,
        is_closed: false,
    }));
    let (stamp, made_at) = (Stamp::new(), Location::caller());
    let end = |stamp| End { stamp, made_at };
    (
        Sender(shared.clone(), end(stamp.of_sender())),
        Receiver::new(shared, end(stamp.of_receiver())),
    )
}

type Shared<T> = Arc<Lock<State<T>>>;
type Site = &'static Location<'static>;

/// What a report says of one end.
#[derive(Clone, Copy)]
struct End {
    stamp: Stamp,
    made_at: Site,
}

/// A message stays in the queue until a receiver's poll returns it, so a cancelled one loses none.
struct State<T> {
    queue: VecDeque<T>,
    room: Line,
    messages: Line,
    senders: usize,
    receivers: usize,
    is_closed: bool,
}

impl<T> State<T> {
    /// The caller has taken a unit of `room`.
    #[inline]
    fn push(&mut self, message: T, afterwards: &mut Afterwards) {
        self.queue.push_back(message);
        self.messages.give(afterwards);
    }

    /// The caller has taken a unit of `messages`.
    #[inline]
    fn pop(&mut self, afterwards: &mut Afterwards) -> T {
        let message = self.queue.pop_front().expect("there is a message for each unit");
        self.room.give(afterwards);
        if self.has_ended() {
            self.messages.dismiss(afterwards);
        }
        message
    }

    /// Receivers wait on until then, since one that has been served may yet be cancelled.
    fn has_ended(&self) -> bool {
        self.is_closed && self.queue.is_empty()
    }

    fn close(&mut self, afterwards: &mut Afterwards) {
        self.is_closed = true;
        self.room.dismiss(afterwards);
        if self.has_ended() {
            self.messages.dismiss(afterwards);
        }
    }
}
