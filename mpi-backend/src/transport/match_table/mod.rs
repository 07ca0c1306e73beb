//! Pairing sends with receives.
//!
//! The sends of one key to one rank pair with that rank's asks in order, so a receive asks only once
//! the earlier ones of its key have. Nothing is kept about a key that has nothing pending.
#![forbid(unsafe_code)]

mod ending;
mod polling;
mod replies;

use super::frame::{Ask, Frame, Head, Key, Ticket};
use super::memory::Sink;
use super::waits::{ByTicket, Stop, Waits};
use super::wire::Wire;
use crate::Counters;
use crate::remote::Failure;
use epochal::ErrorKind::{Cancelled, Refused};
use mpi::Rank;
use polling::Spins;
use replies::Meaning;
use std::collections::{BTreeMap, VecDeque};

pub(super) use replies::Reply;

/// Real ones start at 1.
const NO_TICKET: Ticket = 0;

/// No queue in it is empty.
type Queues<T> = BTreeMap<(Key, Rank), VecDeque<T>>;

/// A send that has not been handed to the wire.
struct Send {
    to: Rank,
    fingerprint: u64,
    asked_by: Option<Ticket>,
    reply: Option<Reply>,
}

/// A receive that has had no reply.
struct Receive {
    from: Rank,
    /// The name of a type, and where to put its bytes. It has them from its ask until it is cancelled.
    expects: Option<(&'static [u8], Sink)>,
}

#[derive(Default)]
struct Peer {
    /// Why nothing more passes to or from it.
    barred: Option<Stop>,
    /// Its program's fingerprint, once it will ask for nothing more.
    done: Option<u64>,
}

pub(super) struct MatchTable {
    rank: Rank,
    peers: Vec<Peer>,
    sends: ByTicket<Send>,
    receives: ByTicket<Receive>,
    /// The sends whose bulks are on the wire, and the receives with what theirs will be.
    on_the_wire: ByTicket<Option<Meaning>>,
    unpaired_sends: Queues<Ticket>,
    unpaired_asks: Queues<Ask>,
    /// Receives that have not asked yet, and whether each is ready to.
    unsent_asks: Queues<(Ask, bool)>,
    /// How many of the program's transfers this rank has passed.
    passed: u64,
    /// The program's fingerprint, once this rank is finishing.
    finishing: Option<u64>,
    has_said_done: bool,
    /// Its tasks have ended, but other ranks may still ask for something.
    is_ready_to_leave: bool,
    has_left: bool,
    departures: usize,
    /// The first sign that some rank did not run the whole program.
    trouble: Option<Stop>,
    /// Settled once every rank has left.
    farewell: Option<Ticket>,
    pub(super) waits: Waits,
    pub(super) wire: Wire,
    pub(super) counters: Counters,
    spins: Spins,
    /// The last frame, kept for its capacity.
    heard: Vec<u8>,
}

impl MatchTable {
    pub(super) fn new(rank: Rank, size: Rank, wire: Wire) -> Self {
        Self {
            rank,
            peers: (0..size).map(|_| Peer::default()).collect(),
            sends: ByTicket::default(),
            receives: ByTicket::default(),
            on_the_wire: ByTicket::default(),
            unpaired_sends: Queues::new(),
            unpaired_asks: Queues::new(),
            unsent_asks: Queues::new(),
            passed: 0,
            finishing: None,
            has_said_done: false,
            is_ready_to_leave: false,
            has_left: false,
            departures: 0,
            trouble: None,
            farewell: None,
            waits: Waits::default(),
            wire,
            counters: Counters::default(),
            spins: Spins::default(),
            heard: Vec::new(),
        }
    }

    /// Whether anything is expected from another rank, or is on the wire.
    pub(super) fn is_pending(&self) -> bool {
        let is_ending = (self.has_left || self.finishing.is_some()) && !self.wire.is_closed();
        is_ending || !(self.sends.is_empty() && self.receives.is_empty() && self.wire.is_idle())
    }

    pub(super) fn open_send(&mut self, to: Rank, key: Key, fingerprint: u64) -> Ticket {
        let ticket = self.waits.open();
        if !self.stops_at_once(to, ticket) {
            self.sends.insert(ticket, Send { to, fingerprint, asked_by: None, reply: None });
            match pop(&mut self.unpaired_asks, (key, to)) {
                Some(ask) => self.pair(ticket, ask),
                None if self.peers[to as usize].done.is_some() => self.refuse_send(ticket, key, to),
                None => self.unpaired_sends.entry((key, to)).or_default().push_back(ticket),
            }
        }
        ticket
    }

    /// Sets what a send replies, unless it has replied.
    pub(super) fn supply(&mut self, ticket: Ticket, reply: impl FnOnce() -> Reply) {
        if let Some(send) = self.sends.get_mut(&ticket) {
            send.reply = Some(reply());
            self.reply_if_ready(ticket);
        }
    }

    /// Sends a short reply straight from `bytes`, if it has been asked for. Returns whether it has, and closes the ticket then.
    pub(super) fn reply_now(&mut self, ticket: Ticket, head: Head<'_>, bytes: &[u8]) -> bool {
        let asker = |table: &mut Self| {
            table.sends.get(&ticket).and_then(|send| Some((send.to, send.asked_by?)))
        };
        let Some(asker) = self.is_short(bytes).then(|| self.spin(asker)).flatten() else {
            return false;
        };
        self.send_inline(asker, head, bytes);
        self.sends.remove(&ticket);
        self.waits.close(ticket);
        true
    }

    pub(super) fn open_receive(&mut self, from: Rank, key: Key, fingerprint: u64) -> Ticket {
        let ticket = self.waits.open();
        if !self.stops_at_once(from, ticket) {
            self.receives.insert(ticket, Receive { from, expects: None });
            let ask = Ask { ticket, fingerprint, is_wanted: true };
            self.unsent_asks.entry((key, from)).or_default().push_back((ask, false));
        }
        ticket
    }

    /// Has a receive ask for its message, or with no expectation decline it. One that has asked only gives up its sink.
    pub(super) fn ask(
        &mut self,
        ticket: Ticket,
        from: Rank,
        key: Key,
        expects: Option<(&'static [u8], Sink)>,
    ) {
        let is_wanted = expects.is_some();
        self.receives
            .get_mut(&ticket)
            .into_iter()
            .zip([expects])
            .for_each(|(it, new)| it.expects = new);
        let Some(line) = self.unsent_asks.get_mut(&(key, from)) else { return };
        let search = || line.binary_search_by_key(&ticket, |(ask, _)| ask.ticket);
        let Ok(place) = (if line[0].0.ticket == ticket { Ok(0) } else { search() }) else { return };
        line[place] = (Ask { is_wanted, ..line[place].0 }, true);
        if !is_wanted {
            self.receives.remove(&ticket);
        }
        while self.unsent_asks.get(&(key, from)).is_some_and(|line| line[0].1) {
            let (ask, _) = pop(&mut self.unsent_asks, (key, from)).expect("it was just seen");
            self.say(from, &Frame::Ask(key, ask));
        }
        self.say_done_if_so();
    }

    /// Notes that this rank has opened its sends among the first `transfers` of the program.
    pub(super) fn pass(&mut self, transfers: u64) {
        self.passed = transfers;
        while let Some(&(key, from)) = self.unpaired_asks.keys().next()
            && self.will_never_send(key)
        {
            let ask = pop(&mut self.unpaired_asks, (key, from)).expect("it was just seen");
            self.refuse_ask(ask, key, from);
        }
    }

    fn hear(&mut self, from: Rank, message: &[u8]) {
        let Ok((frame, payload)) = postcard::take_from_bytes(message) else {
            return self.diverge(from);
        };
        match frame {
            Frame::Leave(why) => self.hear_leave(from, why),
            Frame::Done(fingerprint) => self.hear_done(from, fingerprint),
            Frame::Reply(ticket, head, bulk) => {
                self.hear_reply(from, ticket, head, bulk.ok_or(payload))
            }
            _ if self.peers[from as usize].barred.is_some() => {}
            Frame::Diverged => self.diverge(from),
            Frame::Ask(key, ask) => match pop(&mut self.unpaired_sends, (key, from)) {
                Some(ticket) => self.pair(ticket, ask),
                None if self.will_never_send(key) => self.refuse_ask(ask, key, from),
                None => self.unpaired_asks.entry((key, from)).or_default().push_back(ask),
            },
        }
        if self.is_ready_to_leave {
            self.leave_when_all_are_done();
        }
    }

    /// A failure came for a receive that was cancelled. Its sender has passed it on, so `finish` reports it.
    pub(super) fn note_unreceived(&mut self, failure: &Failure) {
        self.trouble = self.trouble.take().or_else(|| failure.of_a_task());
    }

    fn stops_at_once(&mut self, peer: Rank, ticket: Ticket) -> bool {
        let stop = self.peers[peer as usize].barred.clone();
        stop.map(|stop| self.waits.settle(ticket, Err(stop))).is_some()
    }

    fn will_never_send(&self, key: Key) -> bool {
        self.finishing.is_some() || key < Key::Transfer(self.passed)
    }

    fn pair(&mut self, ticket: Ticket, ask: Ask) {
        let send = self.sends.get_mut(&ticket).expect("an unpaired send has not replied");
        let to = send.to;
        if send.fingerprint != ask.fingerprint {
            self.diverge(to);
        } else if ask.is_wanted {
            send.asked_by = Some(ask.ticket);
            self.waits.note_ask(ticket);
            self.reply_if_ready(ticket);
        } else {
            self.sends.remove(&ticket);
            self.waits.settle(ticket, Err((Cancelled, format!("rank {to} cancelled its receive"))));
        }
    }

    fn reply_if_ready(&mut self, ticket: Ticket) {
        let send = self.sends.get_mut(&ticket).expect("the caller has just changed it");
        let Some(asked_by) = send.asked_by else { return };
        let Some(reply) = send.reply.take() else { return };
        let to = send.to;
        self.sends.remove(&ticket);
        self.send_reply(ticket, (to, asked_by), reply);
    }

    fn refuse_send(&mut self, ticket: Ticket, key: Key, to: Rank) {
        let Key::Tag(tag) = key else { return self.diverge(to) };
        self.sends.remove(&ticket);
        let why = format!("rank {to} finished with no receive for this send of tag {tag}");
        self.waits.settle(ticket, Err((Refused, why)));
    }

    fn refuse_ask(&mut self, ask: Ask, key: Key, from: Rank) {
        let Key::Tag(tag) = key else { return self.diverge(from) };
        let why = format!("the rank finished with no send for this receive of tag {tag}");
        let reply = Reply::failure(&Failure::new(Refused, self.rank, None, why));
        self.send_reply(NO_TICKET, (from, ask.ticket), reply);
    }

    fn say(&mut self, to: Rank, frame: &Frame<'_>) {
        self.wire.say(to, frame, &[]);
    }
}

fn pop<T>(queues: &mut Queues<T>, key: (Key, Rank)) -> Option<T> {
    let queue = queues.get_mut(&key)?;
    let first = queue.pop_front();
    if queue.is_empty() {
        queues.remove(&key);
    }
    first
}
