//! A place for one waker, guarded by two bits of a word that its owner keeps anyway.
//!
//! While `ARMED` is clear the slot is the waiter's. Setting `ARMED` offers the waker. Whoever sets
//! `FIRED` and finds `ARMED` takes it, and after `FIRED` the waiter never changes either bit.

use super::sync::{AcqRel, Acquire, AtomicUsize, Guarded};
use core::task::Waker;

pub(crate) const ARMED: usize = 1;
pub(crate) const FIRED: usize = 1 << 1;

pub(crate) struct WakerSlot(Guarded<Option<Waker>>);

impl WakerSlot {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(Guarded::new(None))
    }

    /// Makes `waker` the one to wake. Returns false if the event has already happened.
    ///
    /// # Safety
    /// `word` guards this slot, and the caller is its only waiter.
    #[inline]
    #[must_use]
    pub(crate) unsafe fn arm(&self, word: &AtomicUsize, waker: &Waker) -> bool {
        // SAFETY: passed on from the caller.
        if unsafe { !self.disarm(word) } {
            return false;
        }
        // SAFETY: `ARMED` is clear, so the slot is ours.
        unsafe { self.0.replace(Some(waker.clone())) };
        if update_unless_fired(word, |bits| bits | ARMED) {
            return true;
        }
        // SAFETY: `ARMED` stayed clear.
        drop(unsafe { self.0.replace(None) });
        false
    }

    /// Withdraws and drops the waker. Returns false if the event has already happened.
    ///
    /// # Safety
    /// As for [`Self::arm`].
    #[inline]
    pub(crate) unsafe fn disarm(&self, word: &AtomicUsize) -> bool {
        // Acquire pairs with the update that sets `FIRED`.
        let bits = word.load(Acquire);
        if bits & (ARMED | FIRED) != ARMED {
            return bits & FIRED == 0;
        }
        let disarmed = update_unless_fired(word, |bits| bits & !ARMED);
        if disarmed {
            // SAFETY: `ARMED` is clear again, so the slot is ours.
            drop(unsafe { self.0.replace(None) });
        }
        disarmed
    }

    /// Takes the waker to wake, if one was offered.
    ///
    /// # Safety
    /// The caller set `FIRED` with an `AcqRel` update, which returned `before`.
    #[inline]
    pub(crate) unsafe fn fired(&self, before: usize) -> Option<Waker> {
        // SAFETY: the waiter offered the slot and can no longer withdraw it.
        (before & ARMED != 0).then(|| unsafe { self.0.replace(None) }).flatten()
    }
}

#[inline]
fn update_unless_fired(word: &AtomicUsize, f: impl Fn(usize) -> usize) -> bool {
    // Release offers the waker to the update that sets `FIRED`; Acquire pairs with that update.
    word.fetch_update(AcqRel, Acquire, |bits| (bits & FIRED == 0).then(|| f(bits))).is_ok()
}
