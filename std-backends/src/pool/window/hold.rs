//! Waiting for room in the window, and when it gives way.
#![forbid(unsafe_code)]

use super::super::context::WorkerContext;
use super::super::group::Group;
use super::default_size;
use super::leads::{is_unfinished, keep_unfinished};
use crate::backend::TaskRef;
use crate::sync::Relaxed;
use std::time::{Duration, Instant};

/// Tasks are coarse if they take this long to open the smallest window, and so on in proportion.
const COARSE_HOLD: Duration = Duration::from_millis(2);
/// A held submitter looks at least this often for idle slots and for a stall.
const LONGEST_NAP: Duration = Duration::from_millis(32);
/// Each held task costs a thread, and its stand-in may start the next such task.
const HELD_PER_SLOT: usize = 4;

/// One wait for room.
pub(super) struct Hold {
    openings: usize,
    start: Instant,
    first_nap: Duration,
    fewest: (isize, Instant),
}

impl Hold {
    pub(super) fn begin(group: &Group) -> Self {
        let (window, start) = (&group.window, Instant::now());
        Self {
            openings: window.shared.openings.load(Relaxed),
            start,
            first_nap: COARSE_HOLD * (window.size() / window.smallest) as u32,
            fewest: (group.unfinished(), start),
        }
    }

    fn has_opened(&self, group: &Group) -> bool {
        let window = &group.window;
        window.shared.openings.load(Relaxed) != self.openings
            || window.is_half_empty()
            || group.is_closed()
    }

    /// Makes room if it is due, and returns whether the wait is over. `has_caught_up` if the submitter's lead has ended.
    pub(super) fn try_end(&mut self, group: &Group, has_caught_up: bool) -> bool {
        let (window, excused) = (&group.window, &group.window.shared.excused);
        if self.has_opened(group) {
            (self.start.elapsed() < self.first_nap / 2).then(|| window.resize(|size| size / 2));
            return true;
        }
        if group.may_go_on(has_caught_up) {
            excused.fetch_min(window.count(), Relaxed);
            // Others may still be ahead.
            if window.check_if_full() {
                return true;
            }
        } else if group.window_must_give_way() {
            excused.store(window.count(), Relaxed);
        } else if self.has_stalled(group) && !window.is_strict {
            let limit = window.count() + default_size(group.participants);
            excused.fetch_max(limit.saturating_sub(window.size()), Relaxed);
        } else {
            // Coarse tasks and idle slots: the window may be hiding work that could run, unless they wait for something else.
            let may_hide_work = self.start.elapsed() >= self.first_nap
                && group.arenas().any(|arena| arena.sleep.any_idle() && !arena.has_shared_tasks())
                && !(group.budget.holds_tasks() || group.route.has_pending_values());
            if !(may_hide_work && window.resize(|size| 2 * size)) {
                return false;
            }
        }
        window.open();
        true
    }

    fn has_stalled(&mut self, group: &Group) -> bool {
        let unfinished = group.unfinished();
        if unfinished < self.fewest.0 {
            self.fewest = (unfinished, Instant::now());
        }
        self.fewest.1.elapsed() >= group.options.patience
    }
}

impl Group {
    /// Whether no task will end unless the submitter goes on.
    pub(super) fn window_must_give_way(&self) -> bool {
        let expects_progress = || self.route.has_pending_work() || self.budget.holds_tasks();
        !self.window.is_strict && (self.is_paused() || !expects_progress()) && self.is_at_rest()
    }

    /// Whether what is left is no reason to hold a submitter, though the window is not half empty.
    fn may_go_on(&self, has_caught_up: bool) -> bool {
        let window = &self.window;
        if window.is_strict {
            return has_caught_up || window.count() < window.size() && self.is_at_rest();
        }
        window.count() <= window.excused() + window.size() / 2
            && (has_caught_up || self.is_at_rest())
    }

    /// Blocks a submitter.
    pub(super) fn hold_back(&self, lead: &mut Vec<TaskRef>) {
        let is_inside = self.with_worker(|worker| {
            // The queue only drains by half before we refill it. Run newest first, its older half would starve,
            // and keep its values alive.
            worker.inspect(|it| {
                _ = it.context.with_permit(|own| own.queues.reverse(it.arena.levels()))
            });
            worker.map(|it| it.arena.announce_tasks()).is_some()
        });
        let mut wait = || self.await_opening(lead);
        let of_worker = WorkerContext::with_own_group(|own| {
            let most = HELD_PER_SLOT * own.participants;
            let most =
                if self.window.is_strict { most.max(own.options.max_blocked_waits) } else { most };
            own.with_worker(|worker| {
                let worker = worker?;
                match worker.lend_while_held(most) {
                    Some(_loan) => wait(),
                    // The tasks that it would wait for may need its slot.
                    None if is_inside => {}
                    None => worker.keeping_slot(&mut wait),
                }
                Some(())
            })
        });
        of_worker.flatten().unwrap_or_else(wait);
    }

    fn await_opening(&self, lead: &mut Vec<TaskRef>) {
        let mut hold = Hold::begin(self);
        loop {
            drop(keep_unfinished(lead));
            if hold.try_end(self, lead.is_empty()) {
                return;
            }
            let nap = hold.first_nap.max(hold.start.elapsed()).min(LONGEST_NAP);
            self.window.shared.held.wait(Instant::now().checked_add(nap), || {
                hold.has_opened(self)
                    || self.window_must_give_way()
                    || self.may_go_on(!lead.iter().any(is_unfinished))
            });
        }
    }
}
