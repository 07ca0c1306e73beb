//! Putting a reply on the wire, and taking one off it.

use super::MatchTable;
use crate::remote::Failure;
use crate::transport::frame::{Bulk, Frame, Head, LONGEST_INLINE, Ticket};
use crate::transport::memory::{Block, Landing, Source};
use crate::transport::waits::Arrival;
use crate::transport::wire::Through;
use epochal::ErrorKind::Failed;
use mpi::Rank;

pub(in crate::transport) struct Reply(pub Head<'static>, pub Source);

impl Reply {
    pub(in crate::transport) fn failure(failure: &Failure) -> Self {
        Self(
            Head::Failure,
            Source::Owned(postcard::to_stdvec(failure).expect("it can be serialised")),
        )
    }
}

/// What a payload will be to its receive.
pub(super) enum Meaning {
    Value,
    Empty,
    Failure,
    /// It does not suit the receive, for this reason.
    Misfit(String),
}

impl MatchTable {
    /// Answers the receive `asked_by`. The send `ticket` is settled once the payload is no longer borrowed.
    pub(super) fn send_reply(
        &mut self,
        ticket: Ticket,
        (to, asked_by): (Rank, Ticket),
        Reply(head, payload): Reply,
    ) {
        if self.is_short(&payload) {
            self.send_inline((to, asked_by), head, &payload);
            return self.waits.settle(ticket, Ok(None));
        }
        self.count_sent(head, &payload);
        let bulk = Bulk { len: payload.len(), piece_size: self.wire.limits.piece_size };
        self.say(to, &Frame::Reply(asked_by, head, Some(bulk)));
        self.wire.send_bulk(to, payload, ticket);
        self.on_the_wire.insert(ticket, None);
    }

    /// Whether it goes in its frame's message.
    pub(in crate::transport) fn is_short(&self, payload: &[u8]) -> bool {
        payload.len() <= LONGEST_INLINE.min(self.wire.limits.piece_size)
    }

    pub(super) fn send_inline(
        &mut self,
        (to, asked_by): (Rank, Ticket),
        head: Head<'_>,
        payload: &[u8],
    ) {
        self.wire.say(to, &Frame::Reply(asked_by, head, None), payload);
        self.count_sent(head, payload);
    }

    fn count_sent(&mut self, head: Head<'_>, payload: &[u8]) {
        if !matches!(head, Head::Failure) {
            self.counters.values_sent += 1;
            self.counters.bytes_sent += payload.len() as u64;
        }
    }

    /// A bulk must be taken off the wire even if nobody wants it.
    pub(super) fn hear_reply(
        &mut self,
        from: Rank,
        ticket: Ticket,
        head: Head<'_>,
        payload: Result<Bulk, &[u8]>,
    ) {
        let len = payload.map_or_else(<[u8]>::len, |bulk| bulk.len);
        let receive = self.receives.remove(&ticket);
        if receive.is_some() && !matches!(head, Head::Failure) {
            self.counters.values_received += 1;
            self.counters.bytes_received += len as u64;
        }
        let text = String::from_utf8_lossy;
        let (meaning, landing) = match (head, receive.map(|it| it.expects)) {
            (_, None) | (Head::Value(_) | Head::Empty(_), Some(None)) => (None, None),
            (Head::Failure, _) => (Some(Meaning::Failure), None),
            (Head::Value(sent) | Head::Empty(sent), Some(Some((name, _)))) if sent != name => {
                let why = format!(
                    "rank {from} sent a `{}`, but this receive is for a `{}`",
                    text(sent),
                    text(name)
                );
                (Some(Meaning::Misfit(why)), None)
            }
            (Head::Empty(_), _) => (Some(Meaning::Empty), None),
            (Head::Value(_), Some(Some((_, sink)))) => match sink.landing(len) {
                None => (
                    Some(Meaning::Misfit(format!(
                        "rank {from} sent {len} bytes, and this rank's size differs"
                    ))),
                    None,
                ),
                landing => (Some(Meaning::Value), landing),
            },
        };
        let landing = landing.unwrap_or_else(|| Landing::new(len, 1));
        match (payload, meaning) {
            (Err(inline), Some(meaning)) => self.arrive(ticket, meaning, landing.fill(inline)),
            (Err(_), None) => {}
            (Ok(bulk), meaning) => {
                self.wire.receive_bulk(from, landing, bulk, meaning.is_some().then_some(ticket));
                self.on_the_wire.extend(meaning.map(|meaning| (ticket, Some(meaning))));
            }
        }
    }

    pub(super) fn end_bulk(&mut self, Through(ticket, block): Through) {
        match self.on_the_wire.remove(&ticket).flatten() {
            Some(meaning) => self.arrive(ticket, meaning, block),
            None => self.waits.settle(ticket, Ok(None)),
        }
    }

    /// Whether the wire has the payload of that send or receive.
    pub(in crate::transport) fn is_on_the_wire(&self, ticket: Ticket) -> bool {
        self.on_the_wire.contains_key(&ticket)
    }

    fn arrive(&mut self, ticket: Ticket, meaning: Meaning, block: Option<Block>) {
        let arrival = match meaning {
            Meaning::Value => Ok(Arrival::Value(block)),
            Meaning::Empty => Ok(Arrival::Empty),
            Meaning::Misfit(why) => Err(why),
            Meaning::Failure => postcard::from_bytes(&block.expect("a failure has a block"))
                .map(Arrival::Failure)
                .map_err(|why| format!("a failure could not be deserialised: {why}")),
        };
        if let (Ok(Arrival::Failure(failure)), false) = (&arrival, self.waits.is_open(ticket)) {
            self.note_unreceived(failure);
        }
        self.waits.settle(ticket, arrival.map(Some).map_err(|why| (Failed, why)));
    }
}
