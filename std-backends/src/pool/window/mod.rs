//! Holds back a submitter that runs far ahead of the workers, which bounds the graph's memory and keeps it in cache.
//!
//! This file counts the unfinished tasks. The count is rough, since threads report in steps. While the window is full, `leads`
//! finds out who is ahead, and `hold` keeps those waiting until half of it is free or it gives way. `producers` does so for
//! async ones.
//!
//! Nothing here orders other memory, and a missed wake costs only a nap. So it is Relaxed, and models leave it out.
#![forbid(unsafe_code)]

mod hold;
mod leads;
mod producers;

use super::context::WorkerContext;
use super::group::Group;
use super::outside::OutsideCount;
use super::slot::Stats;
use super::watchers::Watchers;
use crate::backend::TaskRef;
use crate::sync::unmodelled::{AtomicBool, AtomicIsize, AtomicUsize};
use crate::sync::{Relaxed, fence_after_update};
use crate::time;
use crossbeam_utils::CachePadded;
use leads::Leads;
use producers::Producers;
use std::task::Waker;
use std::time::Instant;

/// The most tasks between two reports to the shared count, which is twice this with more than `FEW_SLOTS`.
const LARGEST_STEP: usize = 64;
const FEW_SLOTS: usize = 16;
/// Any count fits in an `isize`, and so does the sum of two.
const UNLIMITED: usize = usize::MAX / 8;

#[derive(Clone, Copy, Debug)]
pub(crate) enum WindowSize {
    Adaptive,
    Fixed(usize),
    Strict(usize),
    Off,
}

pub(super) struct Window {
    smallest: usize,
    largest: usize,
    is_strict: bool,
    /// A power of two.
    step: usize,
    /// Reports of ends can overtake those of admissions by this much. Static tasks have only ends, so the count stops there.
    lowest_count: isize,
    /// As of the last report.
    is_full: AtomicBool,
    /// Admissions by threads that hold no slot.
    outside: CachePadded<OutsideCount>,
    shared: CachePadded<Shared>,
    leads: Leads,
    producers: Producers,
    /// Has the group look at `producers`, on another thread.
    recheck: Waker,
}

#[derive(Default)]
struct Shared {
    unfinished: AtomicIsize,
    size: AtomicUsize,
    /// The tasks that it has given way for, which come on top of its size until it is next half empty.
    excused: AtomicUsize,
    /// Lets a held submitter go even if another has filled the window again.
    openings: AtomicUsize,
    held: Watchers,
}

pub(super) fn default_size(slots: usize) -> usize {
    2048 + 256 * slots
}

impl Window {
    pub(super) fn new(size: WindowSize, slots: usize, recheck: Waker) -> Self {
        let (smallest, largest) = match size {
            WindowSize::Adaptive => (default_size(slots), 16 * default_size(slots)),
            WindowSize::Fixed(tasks) | WindowSize::Strict(tasks) => {
                (tasks.min(UNLIMITED), tasks.min(UNLIMITED))
            }
            WindowSize::Off => (UNLIMITED, UNLIMITED),
        };
        let step = (smallest / (4 * slots)).clamp(1, LARGEST_STEP).next_power_of_two();
        let step = if step == LARGEST_STEP && slots > FEW_SLOTS && smallest >= default_size(slots) {
            2 * step
        } else {
            step
        };
        Self {
            smallest,
            largest,
            is_strict: matches!(size, WindowSize::Strict(_)),
            step,
            lowest_count: -(2 * (step + 1) * (slots + 8)).cast_signed(),
            is_full: AtomicBool::new(false),
            outside: OutsideCount::new().into(),
            shared: Shared { size: AtomicUsize::new(smallest), ..Shared::default() }.into(),
            leads: Leads::default(),
            producers: Producers::default(),
            recheck,
        }
    }

    #[inline]
    pub(super) fn count_in_slot(&self, stats: &Stats, change: isize) {
        let unreported = stats.unreported.load(Relaxed) + change;
        stats.unreported.store(unreported, Relaxed);
        if unreported.unsigned_abs() >= self.step {
            self.report_all(stats);
        }
    }

    pub(super) fn report_all(&self, stats: &Stats) {
        let unreported = stats.unreported.load(Relaxed);
        if unreported != 0 {
            stats.unreported.store(0, Relaxed);
            stats.reported.store(stats.reported.load(Relaxed).wrapping_add(unreported), Relaxed);
            self.report(unreported);
        }
    }

    /// It runs no code of the user's.
    #[inline(never)]
    pub(super) fn report(&self, change: isize) {
        let add = |count: isize| Some((count + change).max(self.lowest_count));
        let _ = self.shared.unfinished.fetch_update(Relaxed, Relaxed, add);
        fence_after_update();
        if self.is_half_empty() {
            (self.excused() != 0).then(|| self.shared.excused.store(0, Relaxed));
            if self.shared.held.any() || self.producers.any() {
                self.open();
            }
        }
        self.check_if_full();
    }

    /// Cancelled tasks keep their memory until a worker takes them, so a strict window counts them.
    pub(super) fn withdraw(&self, change: isize) {
        (!self.is_strict).then(|| self.report(-change));
    }

    pub(super) fn admitted_outside(&self) -> u64 {
        self.outside.total()
    }

    fn count(&self) -> usize {
        self.shared.unfinished.load(Relaxed).max(0).cast_unsigned()
    }

    fn size(&self) -> usize {
        self.shared.size.load(Relaxed)
    }

    fn excused(&self) -> usize {
        self.shared.excused.load(Relaxed)
    }

    fn check_if_full(&self) -> bool {
        let is_full = self.count() >= self.size() + self.excused();
        if self.is_full.load(Relaxed) != is_full {
            self.is_full.store(is_full, Relaxed);
        }
        is_full
    }

    fn is_half_empty(&self) -> bool {
        self.count() <= self.size() / 2
    }

    fn open(&self) {
        self.check_if_full();
        self.shared.openings.fetch_add(1, Relaxed);
        fence_after_update();
        self.rouse();
    }

    /// Has those who are held look again. The caller has fenced.
    pub(super) fn rouse(&self) {
        self.shared.held.wake();
        if self.producers.take_attention() {
            time::wake_at(Instant::now(), &self.recheck);
        }
    }

    /// Returns whether the size changed.
    fn resize(&self, new: impl FnOnce(usize) -> usize) -> bool {
        let old = self.size();
        let new = new(old).clamp(self.smallest, self.largest);
        self.shared.size.store(new, Relaxed);
        new != old
    }
}

impl Group {
    /// Counts an admission, and holds its submitter back if the window is full and that is ahead.
    #[inline]
    pub(super) fn pace_submitter(&self, task: &TaskRef) {
        let window = &self.window;
        WorkerContext::find(self, |context| {
            let in_slot = context.filter(|it| {
                it.with_permit(|permit| window.count_in_slot(&permit.stats, 1)).is_some()
            });
            match in_slot {
                Some(context) => context.admitted.update(|count| count + 1),
                None if window.outside.bump() & (window.step - 1) == 0 => {
                    window.report(window.step.cast_signed())
                }
                None => {}
            }
            if window.is_full.load(Relaxed) {
                self.follow_submitter(task, in_slot);
            }
        });
    }

    /// The admissions that the window has counted, less the tasks that have ended in a slot.
    pub(super) fn window_balance(&self) -> isize {
        let of_slot =
            |it: &Stats| it.reported.load(Relaxed).wrapping_add(it.unreported.load(Relaxed));
        let stats = self.stats().map(of_slot);
        stats.fold(self.window.admitted_outside() as isize, isize::wrapping_add)
    }

    /// With what the slots have yet to report.
    fn unfinished(&self) -> isize {
        let unreported = self.stats().map(|stats| stats.unreported.load(Relaxed));
        self.window.shared.unfinished.load(Relaxed) + unreported.sum::<isize>()
    }
}
