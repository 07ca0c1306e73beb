//! Pairing sends with receives.
//!
//! The sends of one key to one rank pair with that rank's asks in order, so a receive asks only once
//! the earlier ones of its key have. Nothing is kept about a key that has nothing pending.
#![forbid(unsafe_code)]

mod ending;

use super::frame::{Ask, Frame, Key, Reply, Ticket};
use super::waits::{Stop, Waits};
use super::wire::Outgoing;
use crate::Counters;
use crate::remote::Failure;
use epochal::ErrorKind::{Cancelled, Refused};
use mpi::Rank;
use std::collections::{BTreeMap, HashMap, VecDeque};

/// No queue in it is empty.
type Queues<T> = BTreeMap<(Key, Rank), VecDeque<T>>;

/// A send that has not been handed to the wire.
struct Send {
    to: Rank,
    fingerprint: u64,
    asked_by: Option<Ticket>,
    reply: Option<Reply>,
}

#[derive(Default)]
struct Peer {
    /// Why nothing more passes to or from it.
    barred: Option<Stop>,
    /// Its program's fingerprint, once it will ask for nothing more.
    done: Option<u64>,
}

#[derive(Default)]
pub(super) struct MatchTable {
    rank: Rank,
    peers: Vec<Peer>,
    sends: HashMap<Ticket, Send>,
    /// Whom each unanswered receive is from.
    receives: HashMap<Ticket, Rank>,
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
    pub(super) outbox: Vec<Outgoing>,
    pub(super) counters: Counters,
}

impl MatchTable {
    pub(super) fn new(rank: Rank, size: Rank) -> Self {
        Self { rank, peers: (0..size).map(|_| Peer::default()).collect(), ..Self::default() }
    }

    /// Whether anything is expected from another rank, or has yet to go to the wire.
    pub(super) fn is_pending(&self) -> bool {
        self.has_left
            || self.finishing.is_some()
            || !(self.sends.is_empty() && self.receives.is_empty() && self.outbox.is_empty())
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

    pub(super) fn open_receive(&mut self, from: Rank, key: Key, fingerprint: u64) -> Ticket {
        let ticket = self.waits.open();
        if !self.stops_at_once(from, ticket) {
            self.receives.insert(ticket, from);
            let ask = Ask { ticket, fingerprint, is_wanted: true };
            self.unsent_asks.entry((key, from)).or_default().push_back((ask, false));
        }
        ticket
    }

    /// Has a receive ask for its message or decline it, unless it has asked.
    pub(super) fn ask(&mut self, ticket: Ticket, from: Rank, key: Key, is_wanted: bool) {
        let Some(line) = self.unsent_asks.get_mut(&(key, from)) else { return };
        let Ok(place) = line.binary_search_by_key(&ticket, |(ask, _)| ask.ticket) else { return };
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

    pub(super) fn hear(&mut self, from: Rank, message: Vec<u8>) {
        let Some((frame, payload)) = Frame::split_off(message) else { return self.diverge(from) };
        match frame {
            Frame::Leave(why) => self.hear_leave(from, why),
            Frame::Done(fingerprint) => self.hear_done(from, fingerprint),
            _ if self.peers[from as usize].barred.is_some() => {}
            Frame::Diverged => self.diverge(from),
            Frame::Ask(key, ask) => match pop(&mut self.unpaired_sends, (key, from)) {
                Some(ticket) => self.pair(ticket, ask),
                None if self.will_never_send(key) => self.refuse_ask(ask, key, from),
                None => self.unpaired_asks.entry((key, from)).or_default().push_back(ask),
            },
            Frame::Reply(ticket, head) => {
                self.receives.remove(&ticket);
                if let (Err(failure), false) = (&head, self.waits.is_open(ticket)) {
                    self.note_unreceived(failure);
                }
                self.counters.values_received += u64::from(head.is_ok());
                self.counters.bytes_received += payload.len() as u64;
                self.waits.settle(ticket, Ok(Some(head.map(|type_name| (type_name, payload)))));
            }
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
        let (head, payload) = match reply {
            Ok((type_name, payload)) => (Ok(type_name), payload),
            Err(failure) => (Err(failure), Vec::new()),
        };
        self.counters.values_sent += u64::from(head.is_ok());
        self.counters.bytes_sent += payload.len() as u64;
        let bytes = Frame::Reply(asked_by, head).after(payload);
        self.outbox.push(Outgoing { to, bytes, ticket: Some(ticket) });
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
        let failure = Failure::new(Refused, self.rank, None, why);
        self.say(from, &Frame::Reply(ask.ticket, Err(failure)));
    }

    fn say(&mut self, to: Rank, frame: &Frame) {
        self.outbox.push(Outgoing { to, bytes: frame.after(Vec::new()), ticket: None });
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
