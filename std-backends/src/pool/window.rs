//! Holds back a submitter that runs far ahead of the workers, which bounds the graph's memory and
//! keeps it in cache.
//!
//! The count of unfinished tasks is rough: slots report in steps, and whenever the window gives way
//! it starts again from zero. Nothing here orders other memory, so it is Relaxed.
#![forbid(unsafe_code)]

use super::context::WorkerContext;
use super::group::Group;
use super::outside::OutsideCount;
use super::slot::Stats;
use super::watchers::Watchers;
use super::worker::Worker;
use crate::sync::{AtomicUsize, Relaxed, fence_after_update};
use crossbeam_utils::CachePadded;
use std::time::{Duration, Instant};

/// The most tasks between two reports to the shared count, which is twice this with more than `FEW_SLOTS`.
const LARGEST_STEP: usize = 64;
const FEW_SLOTS: usize = 16;
/// Tasks are coarse if they take this long to open the smallest window, and so on in proportion.
const COARSE_HOLD: Duration = Duration::from_millis(2);
/// A held submitter looks at least this often for idle slots and for a stall.
const LONGEST_NAP: Duration = Duration::from_millis(32);

#[derive(Clone, Copy, Debug)]
pub(crate) enum WindowSize {
    Adaptive,
    Fixed(usize),
    Off,
}

pub(super) struct Window {
    smallest: usize,
    largest: usize,
    /// A power of two.
    step: usize,
    /// Admissions by threads that hold no slot.
    outside: CachePadded<OutsideCount>,
    shared: CachePadded<Shared>,
}

#[derive(Default)]
struct Shared {
    unfinished: AtomicUsize,
    size: AtomicUsize,
    /// Lets a held submitter go even if another has filled the window again.
    openings: AtomicUsize,
    held_tasks: AtomicUsize,
    held: Watchers,
}

pub(super) fn default_size(slots: usize) -> usize {
    2048 + 256 * slots
}

impl Window {
    pub(super) fn new(size: WindowSize, slots: usize) -> Self {
        let (smallest, largest) = match size {
            WindowSize::Adaptive => (default_size(slots), 16 * default_size(slots)),
            WindowSize::Fixed(tasks) => (tasks, tasks),
            WindowSize::Off => (usize::MAX, usize::MAX),
        };
        let shared = Shared { size: AtomicUsize::new(smallest), ..Shared::default() };
        let step = (smallest / (4 * slots)).clamp(1, LARGEST_STEP).next_power_of_two();
        let step = if step == LARGEST_STEP && slots > FEW_SLOTS && smallest >= default_size(slots) {
            2 * step
        } else {
            step
        };
        Self { smallest, largest, step, outside: OutsideCount::new().into(), shared: shared.into() }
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

    pub(super) fn report(&self, change: isize) {
        let add = |count: usize| Some(count.saturating_add_signed(change));
        let _ = self.shared.unfinished.fetch_update(Relaxed, Relaxed, add);
        fence_after_update();
        if self.shared.held.any() && self.is_half_empty() {
            self.open();
        }
    }

    pub(super) fn admitted_outside(&self) -> u64 {
        self.outside.total()
    }

    fn is_full(&self) -> bool {
        self.shared.unfinished.load(Relaxed) >= self.shared.size.load(Relaxed)
    }

    fn is_half_empty(&self) -> bool {
        self.shared.unfinished.load(Relaxed) <= self.shared.size.load(Relaxed) / 2
    }

    fn open(&self) {
        self.shared.openings.fetch_add(1, Relaxed);
        fence_after_update();
        self.shared.held.wake();
    }

    fn give_way(&self) {
        self.shared.unfinished.store(0, Relaxed);
        self.open();
    }

    /// Returns whether the size changed.
    fn resize(&self, new: impl FnOnce(usize) -> usize) -> bool {
        let old = self.shared.size.load(Relaxed);
        let new = new(old).clamp(self.smallest, self.largest);
        self.shared.size.store(new, Relaxed);
        new != old
    }

    /// The pool may have nothing left that can run. The caller has fenced.
    pub(super) fn pool_rested(&self) {
        self.shared.held.wake();
    }
}

impl Group {
    /// Counts an admission, and holds its submitter back if the window is full.
    #[inline]
    pub(super) fn pace_submitter(&self) {
        let window = &self.window;
        WorkerContext::find(self, |context| {
            let in_slot = context.and_then(|context| {
                context.with_permit(|permit| window.count_in_slot(&permit.stats, 1))?;
                context.admitted.set(context.admitted.get() + 1);
                Some(context.admitted.get())
            });
            let admitted = in_slot.unwrap_or_else(|| window.outside.bump());
            if admitted & (window.step - 1) == 0 {
                self.end_step(in_slot, context.is_some());
            }
        });
    }

    /// `in_slot` is how many tasks the caller's activation has admitted, if it holds a slot.
    #[cold]
    fn end_step(&self, in_slot: Option<usize>, is_inside: bool) {
        if in_slot.is_none() {
            self.window.report(self.window.step.cast_signed());
        }
        // A task that admits only a few is not the one running ahead.
        if in_slot.is_none_or(|count| count >= LARGEST_STEP) && self.window.is_full() {
            self.hold_back(is_inside);
        }
    }

    fn hold_back(&self, is_inside: bool) {
        let held_tasks = &self.window.shared.held_tasks;
        if !is_inside {
            return self.await_opening();
        }
        // Each held task costs a thread, and its stand-in may start the next such task.
        if held_tasks.fetch_add(1, Relaxed) < 4 * self.participants {
            self.with_worker(|worker| {
                let _loan = worker.and_then(|worker @ Worker { arena, context }| {
                    // The queue only drains by half before we refill it. Run newest first, its older half would starve,
                    // and keep its values alive.
                    context.with_permit(|permit| permit.queues.reverse(arena.levels()));
                    arena.announce_tasks();
                    worker.lend(usize::MAX)
                });
                self.await_opening();
            });
        }
        held_tasks.fetch_sub(1, Relaxed);
    }

    fn await_opening(&self) {
        let (window, shared) = (&self.window, &*self.window.shared);
        let openings = shared.openings.load(Relaxed);
        let has_opened = || shared.openings.load(Relaxed) != openings || window.is_half_empty();
        let nothing_can_run = || self.is_at_rest() || self.is_closed();
        let start = Instant::now();
        let times_smallest = shared.size.load(Relaxed) / window.smallest;
        let nap = COARSE_HOLD * times_smallest as u32;
        let (mut fewest, mut fewest_since) = (self.unfinished(), start);
        let may_go = || has_opened() || nothing_can_run();
        while !shared
            .held
            .wait(Instant::now().checked_add(nap.max(start.elapsed()).min(LONGEST_NAP)), may_go)
        {
            // Coarse tasks and idle slots: the window may be hiding work that could run.
            if self.arenas().any(|arena| arena.sleep.any_idle())
                && window.resize(|size| size.saturating_mul(2))
            {
                return window.open();
            }
            let unfinished = self.unfinished();
            if unfinished < fewest {
                (fewest, fewest_since) = (unfinished, Instant::now());
            } else if fewest_since.elapsed() >= self.options.patience {
                return window.give_way();
            }
        }
        if !has_opened() {
            window.give_way();
        } else if start.elapsed() < nap / 2 {
            window.resize(|size| size / 2);
        }
    }

    /// The admissions that the window has counted, less the tasks that have ended in a slot.
    pub(super) fn window_balance(&self) -> isize {
        let of_slot =
            |it: &Stats| it.reported.load(Relaxed).wrapping_add(it.unreported.load(Relaxed));
        let stats = self.stats().map(of_slot);
        stats.fold(self.window.admitted_outside() as isize, isize::wrapping_add)
    }

    fn unfinished(&self) -> isize {
        let unreported = self.stats().map(|stats| stats.unreported.load(Relaxed));
        self.window.shared.unfinished.load(Relaxed).cast_signed() + unreported.sum::<isize>()
    }
}
