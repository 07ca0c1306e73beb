//! Waiting for room in the window, and when it gives way.
#![forbid(unsafe_code)]

use super::super::context::WorkerContext;
use super::super::group::Group;
use super::default_size;
use crate::sync::{Relaxed, lock_std, unmodelled::AtomicBool};
use std::sync::Mutex;
use std::task::Waker;
use std::time::{Duration, Instant};

/// Tasks are coarse if they take this long to open the smallest window, and so on in proportion.
const COARSE_HOLD: Duration = Duration::from_millis(2);
/// A held submitter looks at least this often for idle slots and for a stall.
const LONGEST_NAP: Duration = Duration::from_millis(32);
/// Each held task costs a thread, and its stand-in may start the next such task.
const HELD_PER_SLOT: usize = 4;

/// One wait for room.
struct Hold {
    openings: usize,
    start: Instant,
    first_nap: Duration,
    fewest: (isize, Instant),
}

impl Hold {
    fn begin(group: &Group) -> Self {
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

    /// Makes room if it is due, and returns whether the wait is over.
    fn try_end(&mut self, group: &Group, has_caught_up: &dyn Fn() -> bool) -> bool {
        let (window, excused) = (&group.window, &group.window.shared.excused);
        if self.has_opened(group) {
            (self.start.elapsed() < self.first_nap / 2).then(|| window.resize(|size| size / 2));
            return true;
        }
        if group.only_excused_are_left() && (group.is_at_rest() || has_caught_up()) {
            excused.fetch_min(window.count(), Relaxed);
        } else if group.window_must_give_way() {
            excused.store(window.count(), Relaxed);
        } else if self.has_stalled(group) && !window.is_strict {
            let limit = window.count() + default_size(group.participants);
            excused.fetch_max(limit.saturating_sub(window.size()), Relaxed);
        } else {
            // Coarse tasks and idle slots: the window may be hiding work that could run.
            let may_hide_work = self.start.elapsed() >= self.first_nap
                && group.arenas().any(|arena| arena.sleep.any_idle())
                && !group.budget.holds_tasks();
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

/// Async producers that await room. They share one hold, which the group's rechecks look after.
#[derive(Default)]
pub(super) struct Producers {
    /// Whether the next opening or rest must start a recheck.
    want_attention: AtomicBool,
    waiting: Mutex<Option<(Hold, Vec<Waker>)>>,
}

impl Producers {
    pub(super) fn any(&self) -> bool {
        self.want_attention.load(Relaxed)
    }

    pub(super) fn take_attention(&self) -> bool {
        self.any() && self.want_attention.swap(false, Relaxed)
    }
}

impl Group {
    /// Whether no task will end unless the submitter goes on.
    pub(super) fn window_must_give_way(&self) -> bool {
        let expects_progress = || self.route.has_pending_work() || self.budget.holds_tasks();
        !self.window.is_strict && (self.is_paused() || !expects_progress()) && self.is_at_rest()
    }

    fn only_excused_are_left(&self) -> bool {
        self.window.count() <= self.window.excused() + self.window.size() / 2
    }

    /// Blocks a submitter. `has_caught_up` says whether its newest tasks have ended.
    pub(super) fn hold_back(&self, has_caught_up: &dyn Fn() -> bool) {
        let is_inside = self.with_worker(|worker| {
            // The queue only drains by half before we refill it. Run newest first, its older half would starve,
            // and keep its values alive.
            worker.inspect(|it| {
                _ = it.context.with_permit(|own| own.queues.reverse(it.arena.levels()))
            });
            worker.map(|it| it.arena.announce_tasks()).is_some()
        });
        let wait = || self.await_opening(has_caught_up);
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
                    None => worker.keeping_slot(wait),
                }
                Some(())
            })
        });
        of_worker.flatten().unwrap_or_else(wait);
    }

    fn await_opening(&self, has_caught_up: &dyn Fn() -> bool) {
        let mut hold = Hold::begin(self);
        while !hold.try_end(self, has_caught_up) {
            let nap = hold.first_nap.max(hold.start.elapsed()).min(LONGEST_NAP);
            self.window.shared.held.wait(Instant::now().checked_add(nap), || {
                hold.has_opened(self)
                    || self.window_must_give_way()
                    || self.only_excused_are_left() && self.is_at_rest()
            });
        }
    }

    pub(in crate::pool) fn has_room(&self, waker: &Waker) -> bool {
        if !self.window.is_full.load(Relaxed) || !self.window.check_if_full() || self.is_closed() {
            return true;
        }
        let (producers, waker) = (&self.window.producers, waker.clone());
        let mut waiting = lock_std(&producers.waiting);
        let (_, wakers) = waiting.get_or_insert_with(|| (Hold::begin(self), Vec::new()));
        // The caller still has its own, so dropping this one runs no destructor of a task's.
        if !wakers.iter().any(|other| other.will_wake(&waker)) {
            wakers.push(waker);
        }
        producers.want_attention.store(true, Relaxed);
        drop(waiting);
        self.recheck_soon();
        false
    }

    /// Wakes the async producers if their wait is over.
    pub(in crate::pool) fn recheck_producers(&self) {
        let producers = &self.window.producers;
        let mut waiting = lock_std(&producers.waiting);
        producers.want_attention.store(false, Relaxed);
        let ended = waiting.take_if(|(hold, _)| hold.try_end(self, &|| false));
        if waiting.is_some() {
            producers.want_attention.store(true, Relaxed);
            self.recheck_soon();
        }
        drop(waiting);
        ended
            .into_iter()
            .flat_map(|(_, wakers)| wakers)
            .for_each(|it| crate::sync::ignore_panic(|| it.wake()));
    }
}
