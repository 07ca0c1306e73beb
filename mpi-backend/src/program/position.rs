//! How far this rank has come in the program.

use crate::transport::{Key, Receiving, Sending};
use crate::{Cluster, Site};
use mpi::Rank;
use rustc_hash::FxHashSet;
use std::cell::{Cell, RefCell};

#[derive(Default)]
pub(crate) struct Position {
    values: Cell<u64>,
    transfers: Cell<u64>,
    /// Counts the tasks that were looked at, even if they were refused.
    checks: Cell<u64>,
    /// A hash of every step so far, by which two ranks notice that their programs differ.
    fingerprint: Cell<u64>,
    /// The addresses of those that the endpoint has been told of.
    sites: RefCell<FxHashSet<usize>>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Value = 1,
    Size,
    Task,
    Read,
    Write,
    Overwrite,
    Reduce,
    DropCopies,
}

/// This rank's end of a transfer.
pub(super) enum Role {
    Sender(Sending),
    Receiver(Receiving),
    Bystander,
}

impl Position {
    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint.get()
    }

    pub(super) fn note(&self, step: Step, subject: u64) {
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        self.fingerprint.update(|hash| mix(mix(hash, step as u64), subject));
    }

    pub(super) fn next_value(&self, owner: Rank, bytes: usize) -> u64 {
        self.note(Step::Value, owner as u64);
        self.note(Step::Size, bytes as u64);
        self.values.replace(self.values.get() + 1)
    }

    /// It is never zero.
    pub(super) fn next_check(&self) -> u64 {
        self.checks.update(|checks| checks + 1);
        self.checks.get()
    }
}

impl Cluster {
    pub(super) fn note_task(&self, rank: Rank, site: Site) {
        self.position.note(Step::Task, rank as u64);
        if self.position.sites.borrow_mut().insert(std::ptr::from_ref(site).addr()) {
            self.endpoint.sites.note(site);
        }
    }

    /// The program's next transfer, between two different ranks.
    pub(super) fn transfer(&self, from: Rank, to: Rank, site: Site) -> Role {
        let Position { transfers, fingerprint, .. } = &self.position;
        let name = (Key::Transfer(transfers.replace(transfers.get() + 1)), fingerprint.get());
        let role = match self.rank() {
            own if own == from => Role::Sender(Sending::open(self, to, name, site)),
            own if own == to => Role::Receiver(Receiving::open(self, from, name, site)),
            _ => Role::Bystander,
        };
        self.endpoint.pass(transfers.get());
        role
    }
}
