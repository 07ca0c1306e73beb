//! Routes that lead to one part of a group.
#![forbid(unsafe_code)]

use super::group::Group;
use crate::backend::{Backend, Batch, Blocking, Domain, Help, InFlight, Runnable, TaskRef, Wait};
use crate::{Error, FailureHook, Route};
use std::sync::Arc;

/// The backend of a route that leads into one host arena, or into one slot of that.
pub(super) struct Entrance {
    pub(super) group: Arc<Group>,
    pub(super) arena: usize,
    pub(super) reason: Reason,
}

/// Why its tasks go to that arena.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Preferred,
    Home,
    /// To this slot.
    Tied(usize),
}

impl Backend for Entrance {
    fn queue(&self, task: Runnable) {
        match self.reason {
            Reason::Tied(slot) => self.group.arena(self.arena).push_tied(slot, task),
            _ => self.group.dispatch(Some(self.arena), task),
        }
    }

    fn keeps_own_count(&self) -> bool {
        true
    }

    fn run_all(&self, in_flight: InFlight) {
        self.group.run_all(in_flight);
    }

    fn accepts(&self, domain: Domain) -> bool {
        self.group.accepts(domain) && domain == Domain::Host
    }

    fn route_to_node(&self, node: usize) -> Option<Route> {
        self.group.route_to_node(node).filter(|_| self.reason == Reason::Home)
    }

    fn route_to_slot(&self, index: usize) -> Option<Route> {
        self.group.route_to_slot(index)
    }

    fn admitted(&self, task: &TaskRef) {
        self.group.admitted(task);
    }

    fn departed(&self) {
        self.group.departed();
    }

    fn cancelled(&self) {
        self.group.cancelled();
    }

    fn run_batch(&self, batch: &Batch<'_>) {
        self.group.run_batch_in(Some(self.arena), batch);
    }

    fn wait(&self, wait: Blocking<'_>) -> Result<(), Error> {
        self.group.wait(wait)
    }

    fn help(&self, wait: &Wait<'_>) -> Result<Help, Error> {
        self.group.help(wait)
    }

    fn idle_mark(&self) -> Option<u64> {
        self.group.idle_mark()
    }

    fn failure_hook(&self) -> Option<FailureHook> {
        self.group.failure_hook()
    }
}
