//! What ranks say to each other.
#![forbid(unsafe_code)]

use crate::remote::Failure;
use serde::{Deserialize, Serialize};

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

/// The name of a value's type and its bytes, or why there is no value.
pub(crate) type Reply = Result<(String, Vec<u8>), Failure>;

#[derive(Serialize, Deserialize)]
pub(super) enum Frame {
    Ask(Key, Ask),
    /// The value's bytes come before the frame.
    Reply(Ticket, Result<String, Failure>),
    /// The two ranks' programs differ.
    Diverged,
    /// The rank is finishing, and will ask for nothing more. It has its program's fingerprint.
    Done(u64),
    /// The last frame to a rank. It says why, unless `finish` came to its end.
    Leave(Option<String>),
}

impl Frame {
    /// The frame and its length go last, so that the payload need not move.
    pub(super) fn after(&self, payload: Vec<u8>) -> Vec<u8> {
        let start = payload.len() as u64;
        let mut message = postcard::to_extend(self, payload).expect("a frame can be serialised");
        message.extend(start.to_le_bytes());
        message
    }

    pub(super) fn split_off(mut message: Vec<u8>) -> Option<(Self, Vec<u8>)> {
        let (rest, start) = message.split_last_chunk()?;
        let start = usize::try_from(u64::from_le_bytes(*start)).ok()?;
        let frame = postcard::from_bytes(rest.get(start..)?).ok()?;
        message.truncate(start);
        Some((frame, message))
    }
}
