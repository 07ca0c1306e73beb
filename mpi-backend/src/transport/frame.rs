//! What ranks say to each other.
#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

/// A longer payload follows its frame in messages of its own, and is not copied.
pub(super) const LONGEST_INLINE: usize = 2048;
/// Types' names are compared only this far.
const LONGEST_NAME: usize = 4096;
/// With its payload.
pub(super) const LONGEST_FRAME: usize = LONGEST_INLINE + LONGEST_NAME + 256;

/// Names one send or receive on the rank that made it.
pub(super) type Ticket = u64;

/// What pairs a send with a receive. Transfers sort first, and the oldest of them first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Key {
    /// The number of a transfer in the program that all ranks share.
    Transfer(u64),
    /// The user's own tag.
    Tag(u64),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ask {
    pub(super) ticket: Ticket,
    /// Of the program up to this transfer; zero for a tag.
    pub(super) fingerprint: u64,
    /// False if the receive was cancelled. It still uses up its send, to keep later ones paired.
    pub(super) is_wanted: bool,
}

/// What a reply's payload is. A value comes with the name of its type.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Head<'a> {
    Value(&'a [u8]),
    Empty(&'a [u8]),
    Failure,
}

/// A payload that follows its frame.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Bulk {
    pub(super) len: usize,
    pub(super) piece_size: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Frame<'a> {
    Ask(Key, Ask),
    /// Unless it is a bulk, the payload is the rest of the message.
    Reply(Ticket, Head<'a>, Option<Bulk>),
    /// The two ranks' programs differ.
    Diverged,
    /// The rank is finishing, and will ask for nothing more. It has its program's fingerprint.
    Done(u64),
    /// The last frame to a rank. It says why, unless `finish` came to its end.
    Leave(Option<&'a str>),
}

/// What two ranks compare to see that they mean the same type.
pub(super) fn name_of<T: ?Sized>() -> &'static [u8] {
    let name = std::any::type_name::<T>().as_bytes();
    &name[..name.len().min(LONGEST_NAME)]
}
