//! Long runs of submissions. Each goes into its thread's backlog, and a slot takes a *chunk* of the oldest into its own.
#![forbid(unsafe_code)]

use super::offers::each_place;
use super::steal::{SMALL_STEAL, back_off, spin_for};
use super::{Level, LocalQueues, RunQueues, SlotQueues, Stolen};
use crate::backend::Backlog;
use crate::pool::outside::thread_number;
use crate::sync::Relaxed;
use std::time::{Duration, Instant};

pub(in crate::pool) const LARGEST_CHUNK: usize = if cfg!(loom) { 2 } else { 128 };
/// A larger one would mostly wait for the chunks that other workers have.
pub(super) const SHARED_CHUNK: usize = 32;
/// A lease's holder stays this far behind a fast submitter, so that its chunks are whole.
const DISTANCE: usize = 2 * LARGEST_CHUNK;
const PAUSE: Duration = Duration::from_micros(5);
/// What a fast submitter adds in one pause, at least.
const FAST: usize = 16;

/// Room for a default window.
pub(super) fn submitter_capacity(slots: usize) -> usize {
    if cfg!(loom) {
        2
    } else {
        (crate::pool::window::default_size(slots) + 1024).next_power_of_two().min(1 << 17)
    }
}

impl RunQueues {
    /// Threads share one once there are more of them than backlogs.
    #[inline]
    pub(super) fn own_submitter(&self) -> usize {
        thread_number() & (self.submitters.len() - 1)
    }

    #[inline]
    pub(in crate::pool) fn backlog_of_thread(&self, level: Level) -> &Backlog {
        &self.submitters[self.own_submitter()][level]
    }

    /// Follows a push to `backlog_of_thread`.
    #[inline]
    pub(in crate::pool) fn offer_backlog(&self, level: Level) {
        self.submitter_offers[level].add(1 << self.own_submitter());
    }

    #[inline]
    pub(in crate::pool) fn chunk(&self, level: Level, slot: usize) -> &Backlog {
        &self.slots[slot].chunks[level]
    }

    /// Those whose backlogs may have tasks that the holder of `own_lease` can take.
    #[inline]
    pub(super) fn open_submitters(&self, level: Level, own_lease: u64) -> u64 {
        self.submitter_offers[level].places() & (own_lease | !self.leases.held())
    }

    fn submitters_in_turn(
        &self,
        offered: u64,
        local: &LocalQueues,
    ) -> impl Iterator<Item = usize> + use<> {
        let most = if self.is_large() { super::MOST_PROBES } else { self.submitters.len() };
        each_place(offered, local.last_submitter + 1).take(most)
    }

    /// How many tasks a backlog must have to draw that slot away from less urgent ones. In a large arena the slots take turns
    /// to come for a few, so that together they come as often as four slots would.
    #[inline]
    pub(super) fn fewest_worth_a_switch(&self, slot: usize) -> usize {
        let turn = || self.slots[slot].stats.activations.get().wrapping_add(slot as u64) as usize;
        if !self.is_large() || turn().is_multiple_of(self.slots.len() / 4) {
            1
        } else {
            LARGEST_CHUNK
        }
    }

    /// The thread's own backlog comes first, which keeps a recursion depth-first.
    pub(super) fn take_from_submitters(
        &self,
        level: Level,
        fewest: usize,
        local: &mut LocalQueues,
    ) -> Option<Stolen<'_>> {
        let open = self.open_submitters(level, self.lease_of(local.slot));
        let own = if open.is_power_of_two() { 0 } else { open & 1 << self.own_submitter() };
        let others = self.submitters_in_turn(open & !own, local);
        each_place(own, 0).chain(others).find_map(|submitter| {
            local.last_submitter = submitter;
            let backlog = &self.submitters[submitter][level];
            if backlog.len() >= fewest {
                return self.take_chunk(level, submitter, local);
            }
            let offers = &self.submitter_offers[level];
            (self.may_withdraw(local) && offers.withdraw_if(submitter, || backlog.is_empty()))
                .then_some(Stolen::Chunk)
        })
    }

    fn take_chunk(
        &self,
        level: Level,
        submitter: usize,
        local: &mut LocalQueues,
    ) -> Option<Stolen<'_>> {
        let (backlog, lease) = (&self.submitters[submitter][level], 1 << submitter);
        let activations = self.slots[local.slot].stats.activations.get();
        let has_lease = self.lease_of(local.slot) == lease;
        let most = if local.timer.wants_lease(activations, has_lease)
            && (has_lease || self.take_lease(local, lease))
        {
            self.keep_distance(backlog, lease, &mut local.left_behind);
            LARGEST_CHUNK
        } else {
            self.end_lease(local);
            local.small_steal.take().into_iter().for_each(back_off);
            self.shared_chunk(backlog)
        };
        local.small_steal = (most < SMALL_STEAL && !cfg!(loom)).then(Instant::now);
        if most == 1 && !cfg!(loom) {
            return Some(Stolen::OneOf(backlog));
        }
        let chunk = self.move_chunk(level, backlog, local.slot, most);
        local.timer.start(activations);
        chunk
    }

    pub(super) fn move_chunk(
        &self,
        level: Level,
        from: &Backlog,
        slot: usize,
        most: usize,
    ) -> Option<Stolen<'_>> {
        let own = self.chunk(level, slot);
        (from.move_to(own, most.min(LARGEST_CHUNK - own.len())) > 0).then(|| {
            if self.lease_of(slot) == 0 {
                self.offer_slot(level, slot);
            }
            Stolen::Chunk
        })
    }

    fn keep_distance(&self, backlog: &Backlog, lease: u64, left_behind: &mut usize) {
        let (mut before, mut length) = (*left_behind, backlog.len());
        self.leases.renew(lease);
        while !cfg!(loom) && (before + FAST..DISTANCE).contains(&length) {
            spin_for(PAUSE);
            self.leases.renew(lease);
            (before, length) = (length, backlog.len());
        }
        *left_behind = length.saturating_sub(LARGEST_CHUNK);
    }

    /// Its bit, or zero. It covers the slot's chunk too.
    #[inline]
    pub(super) fn lease_of(&self, slot: usize) -> u64 {
        self.slots[slot].lease.load(Relaxed) & self.leases.held()
    }

    fn take_lease(&self, local: &mut LocalQueues, lease: u64) -> bool {
        self.end_lease(local);
        self.leases
            .take(lease)
            .then(|| self.slots[local.slot].lease.store(lease, Relaxed))
            .is_some()
    }

    fn end_lease(&self, local: &mut LocalQueues) {
        local.timer.stop();
        let own = &self.slots[local.slot].lease;
        if let lease @ 1.. = own.load(Relaxed) {
            own.store(0, Relaxed);
            self.leases.end(lease);
            Level::SHARED.iter().for_each(|&level| self.offer_slot(level, local.slot));
        }
    }

    /// For a slot that has found nothing, or is given up. The caller then looks for work, or announces it.
    pub(in crate::pool) fn run_dry(&self, local: &mut LocalQueues) {
        local.small_steal = None;
        local.vain_searches = local.vain_searches.saturating_add(1);
        self.end_lease(local);
    }

    /// For the watcher. Returns whether it is still that.
    pub(in crate::pool) fn watch_leases(&self) -> bool {
        let stale = self.leases.end_stale();
        if stale != 0 {
            for (slot, SlotQueues { lease, .. }) in self.slots.iter().enumerate() {
                // Kept, it would hide the slot's chunk again under the next holder.
                if lease.fetch_update(Relaxed, Relaxed, |it| (it & stale != 0).then_some(0)).is_ok()
                {
                    Level::SHARED.iter().for_each(|&level| self.offer_slot(level, slot));
                }
            }
        }
        self.leases.has_watcher() && self.leases.held() != 0
    }

    /// Takes from the backlogs that a busy slot must look at now and then, since no worker may be idle to do so. Returns the
    /// slot's chunk if its tasks should be queued now.
    pub(in crate::pool) fn take_neglected(
        &self,
        level: Level,
        local: &mut LocalQueues,
        is_streaming: bool,
    ) -> Option<&Backlog> {
        let (own, activations) =
            (self.chunk(level, local.slot), self.slots[local.slot].stats.activations.get());
        let since_chunk = local.timer.activations_since_start(activations);
        let will_come = is_streaming && since_chunk.is_some_and(|it| it < 2 * LARGEST_CHUNK as u64);
        let offered = if will_come { 0 } else { self.submitter_offers[level].places() };
        let submitter = self
            .submitters_in_turn(offered, local)
            .inspect(|&submitter| local.last_submitter = submitter)
            .map(|submitter| &self.submitters[submitter][level])
            .find(|backlog| !backlog.is_empty());
        let take = |from: &Backlog| {
            from.move_to(own, self.shared_chunk(from).min(LARGEST_CHUNK - own.len()))
        };
        let moved: usize = submitter.map_or(0, take);
        (moved > 0 || !is_streaming && !own.is_empty()).then_some(own)
    }

    /// With many workers, they take large chunks and share those, to spare the submitter's backlog.
    pub(super) fn shared_chunk(&self, backlog: &Backlog) -> usize {
        if self.is_large() {
            backlog.len().min(2 * SHARED_CHUNK)
        } else {
            backlog.len().div_ceil(2).min(SHARED_CHUNK)
        }
    }
}
