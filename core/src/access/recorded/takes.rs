//! Matches the places that a recording's closure takes with those that it records.
#![forbid(unsafe_code)]

use crate::access::AccessKind;
use crate::raw::context::Take;
use crate::trace::Stamp;
use alloc::vec::Vec;

/// A value's address, an epoch's stamp, and whether it is the write.
type Place = (usize, Stamp, bool);

#[derive(Default)]
pub(crate) struct Takes {
    /// In order. One that has been recorded is `None`.
    open: Vec<Option<Take>>,
    /// Places that were recorded long after they were taken, or have no take, and how many takes came before.
    unmatched: Vec<(Place, usize)>,
}

impl Takes {
    #[inline(always)]
    pub(crate) fn add(&mut self, take: Take) {
        self.open.push(Some(take));
    }

    /// A task's buffers are mostly the last that were taken.
    #[inline]
    pub(super) fn recorded(&mut self, place: Place, kind: AccessKind) {
        const RECENT: usize = 8;
        let is_match = |take: &&mut Option<Take>| take.as_ref().is_some_and(|it| is_for(it, place));
        if let Some(take) = self.open.iter_mut().rev().take(RECENT).find(is_match) {
            *take = None;
            // The counts in `unmatched` must stay true.
            let least = self.unmatched.last().map_or(0, |&(_, before)| before);
            while self.open.len() > least && self.open.pop_if(|take| take.is_none()).is_some() {}
        } else if kind != AccessKind::Parts || !self.open.is_empty() {
            self.unmatched.push((place, self.open.len()));
        }
    }

    pub(super) fn unrecorded(&mut self) -> Vec<Take> {
        let takes = self.open.drain(..).zip(0..).filter_map(|(take, at)| Some((take?, at)));
        let takes = takes.map(|(take, at)| (place(&take), 2 * at + 1, Some(take)));
        let uses = self.unmatched.drain(..).map(|(place, before)| (place, 2 * before, None));
        let (mut all, mut left) = (Vec::from_iter(takes.chain(uses)), Vec::new());
        all.sort_by_key(|&(place, order, _)| (place, order));
        for (place, _, take) in all {
            match take {
                Some(take) => left.push(take),
                None => _ = left.pop_if(|take| is_for(take, place)),
            }
        }
        self.open.extend(left.iter().copied().map(Some));
        left
    }
}

#[inline]
fn place(take: &Take) -> Place {
    (take.address, take.stamp, take.writes)
}

#[inline]
fn is_for(take: &Take, recorded: Place) -> bool {
    place(take) == recorded && !take.is_immediate
}
