//! Stands in for `trace` without `std`: nothing is observed, and none of this takes room.
#![forbid(unsafe_code)]

#[path = "event.rs"]
mod event;

pub(crate) use event::{Access, Admission, Awaited, Event, Interest, Observed, Observer, Resource};

use crate::sys::Site;

pub(crate) type Name = ();

#[derive(Debug)]
pub enum Probe {}

pub(crate) enum TaskTrace {}

impl TaskTrace {
    pub(crate) fn observed(&self) -> Observed {
        match *self {}
    }
}

#[derive(Default)]
pub(crate) struct HoldTrace(());

impl HoldTrace {
    pub(crate) fn is_empty(&self) -> bool {
        true
    }
}

#[derive(Default)]
pub(crate) struct DebugInfo;

impl DebugInfo {
    pub(crate) fn count_write(&self) {}
}

#[derive(Clone, Copy)]
pub struct Stamp;

impl Stamp {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn may_share_value(self, _: Self) -> bool {
        true
    }

    pub(crate) fn next(self) -> Self {
        self
    }
}

#[derive(Clone, Copy)]
pub struct Provenance(pub(crate) Stamp);

impl Provenance {
    pub(crate) fn stamp(self) -> Stamp {
        Stamp
    }

    pub(crate) fn new(stamp: Stamp, _: Option<Site>) -> Self {
        Self(stamp)
    }
}

pub(crate) fn observer() -> Option<&'static dyn Observer> {
    None
}

pub(crate) fn tell(_: Option<Observed>, _: Event<'_>) {}
