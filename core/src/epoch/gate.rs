//! A gate is one word: a list of waiters while it is closed, then "open" for good.

use super::Waiter;
use crate::stack::{Linked, List};
use crate::sync::{AcqRel, Acquire, AtomicPtr, Relaxed};
use core::ptr::{self, NonNull};

const OPEN: *mut Waiter = ptr::without_provenance_mut(1);
/// Beside the list of a closed write gate: the writer has gone, and the opener ends its write.
const LEFT: usize = 2;

/// `open` releases the value to every load that finds the gate open, and acquires the waiters and
/// the early failure that `push` and `leave` released.
pub(super) struct Gate(AtomicPtr<Waiter>);

impl Gate {
    #[inline]
    pub(super) fn new(open: bool) -> Self {
        Self(AtomicPtr::new(if open { OPEN } else { ptr::null_mut() }))
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0.load(Acquire) == OPEN
    }

    /// Returns false if the gate is open.
    ///
    /// # Safety
    /// `waiter` is in no list and stays valid until it is notified. The writer has not left.
    #[inline]
    pub(super) unsafe fn push(&self, waiter: NonNull<Waiter>) -> bool {
        let link = |head| {
            (head != OPEN).then(|| {
                // SAFETY: the waiter is ours until the update succeeds.
                unsafe { waiter.as_ref().next().replace(NonNull::new(head)) };
                waiter.as_ptr()
            })
        };
        self.0.fetch_update(AcqRel, Acquire, link).is_ok()
    }

    /// Returns false if the gate is open.
    pub(super) fn leave(&self) -> bool {
        let mark = |head: *mut Waiter| (head != OPEN).then(|| head.map_addr(|addr| addr | LEFT));
        self.0.fetch_update(AcqRel, Acquire, mark).is_ok()
    }

    /// Returns the waiters, newest first, and whether the writer left.
    ///
    /// # Safety
    /// The gate is closed.
    #[inline]
    pub(super) unsafe fn open(&self) -> (List<Waiter>, bool) {
        let head = self.0.swap(OPEN, AcqRel);
        // SAFETY: the swap made the list ours.
        (unsafe { List::from_head(head.map_addr(|addr| addr & !LEFT)) }, head.addr() & LEFT != 0)
    }

    /// The waiters, all abandoned, of a read gate that nobody else will look at again.
    ///
    /// # Safety
    /// The gate is closed, and the caller has acquired the release of every other holder.
    #[inline]
    pub(super) unsafe fn take_unshared(&self) -> List<Waiter> {
        // SAFETY: passed on from the caller, which is also why Relaxed is enough.
        unsafe { List::from_head(self.0.load(Relaxed)) }
    }
}
