//! How ranks part, and what becomes of the transfers between them.
//!
//! A rank that finishes says `Done` once it has asked for everything, which tells the others that their
//! remaining sends have no partner. Every rank's last frame is `Leave`, whether it finished or not, and
//! it listens until it has had one from each. So no message is left in MPI when the wire closes.

use super::MatchTable;
use crate::transport::frame::{Frame, Ticket};
use crate::transport::waits::Stop;
use epochal::ErrorKind::{Cancelled, Refused};
use mpi::Rank;

impl MatchTable {
    /// Notes that this rank will open nothing more. The ticket is settled once all have left.
    pub(in crate::transport) fn start_finishing(&mut self, fingerprint: u64) -> Ticket {
        let ticket = self.waits.open();
        if !self.has_left {
            (self.finishing, self.farewell) = (Some(fingerprint), Some(ticket));
            self.pass(u64::MAX);
            self.say_done_if_so();
        } else {
            self.stops_at_once(self.rank, ticket);
        }
        ticket
    }

    /// Leaves once no ask can come any more, so that each has had its own answer.
    pub(in crate::transport) fn leave_when_all_are_done(&mut self) {
        self.is_ready_to_leave = true;
        if self.peers.iter().all(|peer| peer.done.is_some() || peer.barred.is_some()) {
            self.leave(None);
        }
    }

    pub(in crate::transport) fn leave(&mut self, why: Option<&str>) {
        if !std::mem::replace(&mut self.has_left, true) {
            for peer in 0..self.peers.len() as Rank {
                self.bar(peer, departure(self.rank, why));
                self.say(peer, &Frame::Leave(why));
            }
        }
    }

    /// Closes the wire once no frame will come or be made any more.
    pub(super) fn close_if_over(&mut self) {
        let have_all_left = self.has_left && self.departures == self.peers.len();
        if !have_all_left || !self.wire.is_idle() || self.wire.is_closed() {
            return;
        }
        self.wire.close();
        let mut peers = (0..).zip(&self.peers);
        let odd = peers.find(|(_, peer)| peer.done != self.finishing).map(|(rank, _)| rank);
        let trouble = self.trouble.take().or(odd.map(|rank| divergence(self.rank, rank)));
        if let Some(ticket) = self.farewell {
            self.waits.settle(ticket, trouble.map_or(Ok(None), Err));
        }
    }

    pub(super) fn hear_leave(&mut self, from: Rank, why: Option<&str>) {
        self.departures += 1;
        let stop = departure(from, why);
        if why.is_some() {
            self.trouble.get_or_insert(stop.clone());
        }
        self.bar(from, stop);
    }

    pub(super) fn hear_done(&mut self, from: Rank, fingerprint: u64) {
        self.peers[from as usize].done = Some(fingerprint);
        let unpaired = self.unpaired_sends.extract_if(.., |(_, to), _| *to == from);
        for ((key, _), tickets) in Vec::from_iter(unpaired) {
            tickets.into_iter().for_each(|ticket| self.refuse_send(ticket, key, from));
        }
    }

    pub(super) fn diverge(&mut self, peer: Rank) {
        if self.peers[peer as usize].barred.is_none() {
            self.say(peer, &Frame::Diverged);
            self.trouble.get_or_insert(divergence(self.rank, peer));
            self.bar(peer, divergence(self.rank, peer));
        }
    }

    /// Ends every transfer with `peer`, now and later. Replies on the wire still go out.
    fn bar(&mut self, peer: Rank, stop: Stop) {
        let stop = self.peers[peer as usize].barred.get_or_insert(stop);
        let sends = self.sends.extract_if(|_, send| send.to == peer).map(|(ticket, _)| ticket);
        let receives = self.receives.extract_if(|_, it| it.from == peer).map(|(ticket, _)| ticket);
        sends.chain(receives).for_each(|ticket| self.waits.settle(ticket, Err(stop.clone())));
        self.unpaired_sends.retain(|(_, to), _| *to != peer);
        self.unpaired_asks.retain(|(_, from), _| *from != peer);
        self.unsent_asks.retain(|(_, from), _| *from != peer);
        self.say_done_if_so();
    }

    pub(super) fn say_done_if_so(&mut self) {
        if let Some(fingerprint) = self.finishing
            && self.unsent_asks.is_empty()
            && !(self.has_said_done || self.has_left)
        {
            self.has_said_done = true;
            (0..self.peers.len() as Rank).for_each(|to| self.say(to, &Frame::Done(fingerprint)));
        }
    }
}

fn departure(rank: Rank, why: Option<&str>) -> Stop {
    match why {
        Some(why) => (Cancelled, format!("rank {rank} left the cluster: {why}")),
        None => (Refused, format!("rank {rank} finished with no partner for this send or receive")),
    }
}

fn divergence(a: Rank, b: Rank) -> Stop {
    let (a, b) = (a.min(b), a.max(b));
    let advice = "every rank must make the same values and tasks, in the same order";
    (Refused, format!("the programs of ranks {a} and {b} differ, here or earlier; {advice}"))
}
