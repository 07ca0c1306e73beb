//! What values and buffers keep so that an observer can describe them later.

use crate::sys::Site;
use crate::sys::sync::{Relaxed, unmodelled::AtomicU32};
use alloc::{string::String, sync::Arc};
use core::cell::Cell;
use std::sync::OnceLock;

pub(crate) type Name = Arc<String>;

/// A value's part.
#[derive(Default)]
pub(crate) struct DebugInfo {
    /// Only the writer whose turn it is changes it, and it guards nothing, so Relaxed.
    writes_ended: AtomicU32,
    /// Zero, or a number that no other value at this address ever has. It is set once, so Relaxed.
    pub(crate) mark: AtomicU32,
    pub(crate) name: OnceLock<Name>,
}

impl DebugInfo {
    #[inline(always)]
    pub(crate) fn count_write(&self) {
        self.writes_ended.store(self.writes_ended().wrapping_add(1), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn writes_ended(&self) -> u32 {
        self.writes_ended.load(Relaxed)
    }
}

/// A buffer's part: its value's serial number, and above that its epoch's number. It travels in the buffer, so
/// that a submitter never has to read the value's own cache line, which the workers are writing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Stamp(u64);

impl Stamp {
    /// That of a new value's first epoch.
    #[inline]
    pub(crate) fn new() -> Self {
        std::thread_local!(static MADE: Cell<u32> = const { Cell::new(0) });
        MADE.with(|made| {
            // Each thread starts somewhere else.
            let start = (core::ptr::from_ref(made).addr() as u32 >> 4).wrapping_mul(0x9e37_79b9);
            Self(start.wrapping_add(made.replace(made.get().wrapping_add(1))).into())
        })
    }

    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1 << 32))
    }

    #[inline(always)]
    pub(crate) fn may_share_value(self, other: Self) -> bool {
        self.serial() == other.serial()
    }

    #[inline]
    pub(crate) fn serial(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn epoch(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The numbers of the value that has `info`, and of the epoch.
    pub(crate) fn numbers(self, info: &DebugInfo) -> (u64, u32) {
        (core::ptr::from_ref(info).addr() as u64 >> 4 ^ self.0 << 40, self.epoch())
    }
}

/// For a write, also where the one before it was taken.
#[derive(Clone, Copy)]
pub struct Provenance(pub(crate) Stamp, pub(crate) Option<Site>);

impl Provenance {
    #[inline(always)]
    pub(crate) fn new(stamp: Stamp, previous_write: Option<Site>) -> Self {
        Self(stamp, previous_write)
    }

    #[inline(always)]
    pub(crate) fn stamp(self) -> Stamp {
        self.0
    }
}
