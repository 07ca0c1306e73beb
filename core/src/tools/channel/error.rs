//! Why a message was not sent or received.

use core::{error, fmt};

const CLOSED: &str = "the channel is closed";

/// The channel is closed. This holds the message that was not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

/// Why [`try_send`](super::Sender::try_send) gave the message back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room, or it is promised to senders that came earlier.
    Full(T),
    /// The channel is closed.
    Closed(T),
}

/// Why [`try_recv`](super::Receiver::try_recv) gave no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none, or it is promised to receivers that came earlier.
    Empty,
    /// The channel is closed, and every message has been received.
    Closed,
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(CLOSED)
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Full(_) = self { "the channel is full" } else { CLOSED })
    }
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Empty = self { "the channel is empty" } else { CLOSED })
    }
}

// The same as `Display`, so that a message need not be `Debug`.
impl_debug!([T] SendError<T>, |it| [it]);
impl_debug!([T] TrySendError<T>, |it| [it]);

impl<T> error::Error for SendError<T> {}
impl<T> error::Error for TrySendError<T> {}
impl error::Error for TryRecvError {}
