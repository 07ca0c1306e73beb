//! Without `std` nothing is observed, and all of this takes no room.
#![cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "heap values use the rest"))]

use crate::epoch::Claim;

type Site = &'static core::panic::Location<'static>;

#[derive(Clone, Copy)]
pub(crate) struct Stamp;

impl Stamp {
    pub(crate) const NONE: Self = Self;

    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn of_read(self) -> Self {
        Self
    }

    pub(crate) fn of_next_write(&mut self) -> Self {
        Self
    }

    pub(crate) fn of_sender(self) -> Self {
        Self
    }

    pub(crate) fn of_receiver(self) -> Self {
        Self
    }
}

#[derive(Clone, Copy)]
pub struct Origin;

impl Origin {
    pub(crate) fn new(_: Stamp, _: Option<Site>) -> Self {
        Self
    }
}

pub(crate) struct Ledger;

impl Ledger {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn count_write(&self) {}
}

pub(crate) struct Lease;

impl Lease {
    pub(crate) const NONE: Self = Self;

    pub(crate) unsafe fn begin_wait(&mut self, _: Claim, _: Origin, _: Site) {}

    pub(crate) unsafe fn of_guard(_: Claim, _: Origin, _: Site) -> Self {
        Self
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Caller;

pub(crate) fn batch(_: crate::Route, run: impl FnOnce(Caller)) {
    run(Caller);
}

pub(crate) fn items<R>(_: crate::Route, _: Caller, run: impl FnOnce() -> R) -> R {
    run()
}

pub(crate) fn joined(_: usize) {}

pub(crate) mod pending {
    use super::{Site, Stamp};

    pub(crate) fn task(_: usize, _: Site, _: Option<Site>) {}
    pub(crate) fn scope(_: usize, _: Site) {}
    pub(crate) fn room(_: Site, _: Stamp, _: Site) {}
    pub(crate) fn message(_: Site, _: Stamp, _: Option<Site>) {}
    pub(crate) fn permit(_: Site, _: Site) {}
    pub(crate) fn commute(_: Site, _: Site) {}
}

pub(crate) mod abandoned {
    use super::{Site, Stamp};

    pub(crate) fn task(_: usize, _: Site) {}
    pub(crate) fn room(_: Site, _: Stamp) {}
    pub(crate) fn message(_: Site, _: Stamp) {}
    pub(crate) fn permit(_: Site) {}
}
