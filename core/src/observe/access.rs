//! Describing a buffer: which value, which epoch, and where its write was taken.

use super::{Mark, Site, Stamp};
use crate::epoch::Claim;
use crate::sync::Guarded;
use alloc::{string::String, sync::Arc};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A place in a value's order of access.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access {
    /// Tells the value from others, and from earlier ones at its address.
    pub value: u64,
    /// Its name, if it had one when the buffer was taken.
    pub name: Option<Arc<String>>,
    /// How many writes had been taken, this one included. It wraps around.
    pub epoch: u32,
    /// Whether it is that epoch's write, and not one of its reads.
    pub writes: bool,
    /// Whether others share that write: it is commutative, a reduction's, or a partition's.
    pub is_shared: bool,
    /// Where that write was taken.
    pub write_taken_at: Site,
    /// For a write, where the one before it was taken.
    pub previous_write: Option<Site>,
    /// As [`Admission::captured`](super::Admission::captured) would give it.
    pub mark: Mark,
}

/// What a buffer carries for its [`Access`].
#[derive(Clone, Copy)]
pub struct Origin {
    stamp: Stamp,
    previous_write: Option<Site>,
}

impl Origin {
    #[inline(always)]
    pub(crate) fn new(stamp: Stamp, previous_write: Option<Site>) -> Self {
        Self { stamp, previous_write }
    }

    /// `None` for a value in a static.
    ///
    /// # Safety
    /// The claim is held, by the buffer that this came from.
    #[inline]
    pub(crate) unsafe fn describe(self, claim: Claim) -> Option<Access> {
        if self.stamp.is_none() {
            return None;
        }
        // SAFETY: the claim keeps the epoch and the value. A name is set before any stamp says so.
        unsafe {
            let value = claim.epoch.value();
            let name = || value.as_ref().ledger.name();
            Some(Access {
                value: value.addr().get() as u64 >> 4 ^ self.stamp.serial() << 40,
                name: self.stamp.is_named().then(name).flatten(),
                epoch: self.stamp.epoch(),
                writes: claim.writes,
                is_shared: false,
                write_taken_at: claim.epoch.taken_at(),
                previous_write: self.previous_write,
                mark: self.stamp.mark(),
            })
        }
    }
}

/// What a value keeps for its observers.
pub(crate) struct Ledger {
    /// Only the writer whose turn it is changes it, and it guards nothing, so Relaxed.
    writes_ended: AtomicU32,
    name: Guarded<Option<Arc<String>>>,
}

impl Ledger {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { writes_ended: AtomicU32::new(0), name: Guarded::new(None) }
    }

    #[inline(always)]
    pub(crate) fn count_write(&self) {
        self.writes_ended.store(self.writes_ended().wrapping_add(1), Relaxed);
    }

    #[inline(always)]
    pub(super) fn writes_ended(&self) -> u32 {
        self.writes_ended.load(Relaxed)
    }

    /// # Safety
    /// The name is not being set.
    pub(crate) unsafe fn name(&self) -> Option<Arc<String>> {
        // SAFETY: passed on from the caller.
        unsafe { self.name.with(Clone::clone) }
    }

    /// # Safety
    /// No stamp of the value says that it is named.
    pub(crate) unsafe fn set_name(&self, name: String) {
        // SAFETY: only the holder of such a stamp reads it.
        unsafe { self.name.replace(Some(Arc::new(name))) };
    }
}
