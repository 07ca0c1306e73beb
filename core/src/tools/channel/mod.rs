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

use super::wait_queue::{Deferred, WaitQueue};
use crate::sys::lock::Lock;
use alloc::{collections::VecDeque, sync::Arc};
use core::panic::Location;

/// A queue that is larger than this shrinks as it drains.
const KEPT_BYTES: usize = 256 << 10;

/// Makes a channel that holds up to `capacity` messages. It takes memory only as they come.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel needs room for at least one message");
    let shared = Arc::new(Lock::new(State {
        queue: VecDeque::new(),
        room: WaitQueue::new(capacity).without_yields(),
        messages: WaitQueue::new(0),
        senders: 1,
        receivers: 1,
        is_closed: false,
    }));
    let made_at = Location::caller();
    (Sender::new(shared.clone(), made_at), Receiver::new(shared, made_at))
}

type Shared<T> = Arc<Lock<State<T>>>;

/// What an observer knows a channel by.
fn number<T>(shared: &Shared<T>) -> usize {
    Arc::as_ptr(shared).addr()
}

/// A message stays in the queue until a receiver's poll returns it, so a cancelled one loses none.
struct State<T> {
    queue: VecDeque<T>,
    room: WaitQueue,
    messages: WaitQueue,
    senders: usize,
    receivers: usize,
    is_closed: bool,
}

impl<T> State<T> {
    /// The caller has taken a unit of `room`.
    #[inline]
    fn push(&mut self, message: T, deferred: &mut Deferred) {
        self.queue.push_back(message);
        self.messages.give(deferred);
    }

    /// The caller has taken a unit of `messages`.
    #[inline]
    fn pop(&mut self, deferred: &mut Deferred) -> T {
        let message = self.queue.pop_front().expect("there is a message for each unit");
        let capacity = self.queue.capacity();
        if capacity * size_of::<T>() > KEPT_BYTES && self.queue.len() < capacity / 4 {
            self.queue.shrink_to(capacity / 2);
        }
        self.room.give(deferred);
        if self.has_ended() {
            self.messages.dismiss(deferred);
        }
        message
    }

    /// Receivers wait on until then, since one that has been served may yet be cancelled.
    fn has_ended(&self) -> bool {
        self.is_closed && self.queue.is_empty()
    }

    fn close(&mut self, deferred: &mut Deferred) {
        self.is_closed = true;
        self.room.dismiss(deferred);
        if self.has_ended() {
            self.messages.dismiss(deferred);
        }
    }
}
