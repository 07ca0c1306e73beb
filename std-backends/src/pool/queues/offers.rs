//! One word that says where a search is worth its while, so that it need not look everywhere.
//!
//! Whoever adds tasks writes, fences, and sets their place's bit if it is clear. A searcher that finds a place empty clears
//! its bit, fences, and looks again. So one of them leaves it set.
#![forbid(unsafe_code)]

use crate::sync::{AcqRel, AtomicU64, Relaxed, fence_after_update};
use crossbeam_utils::CachePadded;

#[derive(Default)]
pub(super) struct Offers(CachePadded<AtomicU64>);

impl Offers {
    /// The callers' fences order it.
    #[inline]
    pub(super) fn places(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Follows the atomic update that added tasks there.
    #[inline]
    pub(super) fn add(&self, places: u64) {
        fence_after_update();
        if self.places() & places != places {
            self.0.fetch_or(places, AcqRel);
        }
    }

    /// Returns whether tasks came meanwhile. Others may have missed those, so the caller announces them.
    pub(super) fn withdraw_if(&self, place: usize, is_empty: impl Fn() -> bool) -> bool {
        if !is_empty() {
            return false;
        }
        self.0.fetch_and(!(1 << place), AcqRel);
        fence_after_update();
        (!is_empty()).then(|| self.0.fetch_or(1 << place, AcqRel)).is_some()
    }
}

/// The numbers of the bits that are set, from `first` upwards and round.
#[inline]
pub(super) fn each_place(places: u64, first: usize) -> impl Iterator<Item = usize> {
    let mut left = places.rotate_right(first as u32);
    std::iter::from_fn(move || {
        let place = (left != 0).then(|| (left.trailing_zeros() as usize + first) % 64);
        left &= left.wrapping_sub(1);
        place
    })
}

#[cfg(all(test, loom))]
#[test]
fn a_place_that_gets_tasks_while_its_offer_is_withdrawn_stays_on_offer() {
    loom::model(|| {
        let shared = std::sync::Arc::new((Offers::default(), AtomicU64::new(0)));
        shared.0.add(1);
        let theirs = shared.clone();
        let pusher = loom::thread::spawn(move || (theirs.1.fetch_add(1, AcqRel), theirs.0.add(1)));
        shared.0.withdraw_if(0, || shared.1.load(Relaxed) == 0);
        pusher.join().unwrap();
        assert_eq!(shared.0.places(), 1);
    });
}
