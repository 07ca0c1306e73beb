//! A scheduler's count of the bytes in sized values, and the queue of tasks that wait to make more.
//!
//! Values are numbered as their writes are taken, and get room in that order. A younger one always leaves room for the
//! oldest that has a declared maker and is not made yet. Otherwise those could fill the budget, while the tasks that would free them wait for that one.
#![forbid(unsafe_code)]

use super::pending::Stake;
use super::{contain, observe};
use crate::sys::{Route, lock::Lock};
use crate::trace::{Event, tell};
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use core::task::Waker;
use core::time::Duration;
use std::time::Instant;

/// How long work with no known stake, such as a heartbeat, can keep one more value from being made.
const PATIENCE: Duration = Duration::from_secs(1);

/// Less than this is not worth a trim.
const SMALLEST_TRIM: usize = 8 << 20;

/// The budgets that have a limit. It only spares admissions a look, so Relaxed.
static LIMITED: AtomicUsize = AtomicUsize::new(0);

/// Counts the bytes of the [sized](crate::Async::sized) values that a scheduler's tasks have made, and suspends the tasks that
/// would take them past a limit. See [`Backend::budget`](super::Backend::budget).
///
/// While it [holds tasks](Self::holds_tasks) and nothing can run, its backend must keep calling [`give_way`](Self::give_way).
pub struct Budget(Arc<Shared>);

struct Shared {
    route: Route,
    has_limit: bool,
    trim: Option<fn()>,
    state: Lock<State>,
    /// The tasks that wait, and those whose wake has not returned.
    held: AtomicUsize,
}

#[derive(Default)]
struct State {
    limit: usize,
    /// Sizes are the user's, and may add up to more than a `usize`.
    alive: u128,
    peak: u128,
    /// Bytes that have gone since the last trim.
    freed: usize,
    /// How often `alive` has changed.
    changes: u64,
    /// The size of each value that has no room yet.
    unmade: BTreeMap<u64, usize>,
    /// Those of them whose makers are ready.
    waiting: BTreeMap<u64, Waker>,
    /// When it was first asked to give way after the last change.
    stalled_since: Option<Instant>,
}

fn saturated(bytes: u128) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

impl State {
    fn set_alive(&mut self, bytes: u128) {
        (self.alive, self.peak) = (bytes, self.peak.max(bytes));
        (self.changes, self.stalled_since) = (self.changes + 1, None);
    }

    fn has_room_for(&self, number: u64) -> bool {
        let older = self.unmade.range(..number).next().map(|(_, &bytes)| bytes);
        let reserved = older.filter(|&bytes| bytes <= self.limit).unwrap_or(0);
        let needed = self.alive + self.unmade[&number] as u128 + reserved as u128;
        saturated(needed) <= self.limit || self.alive == 0 && older.is_none()
    }

    /// Returns the waker, if it was waiting.
    fn grant(&mut self, number: u64) -> Option<Waker> {
        let bytes = self.unmade.remove(&number)?;
        self.set_alive(self.alive + bytes as u128);
        self.waiting.remove(&number)
    }

    fn oldest_waiting(&self) -> Option<u64> {
        self.waiting.keys().next().copied()
    }
}

impl Shared {
    /// Applies `edit`, and gives room to the oldest that fit. Each waker that leaves the queue goes in the list, to be woken.
    fn update<R>(&self, edit: impl FnOnce(&mut State, &mut Vec<Waker>) -> R) -> R {
        let mut woken = Vec::new();
        let (result, change) = self.state.with(|state| {
            let (changes, waiting) = (state.changes, state.waiting.len());
            let result = edit(state, &mut woken);
            while let Some(oldest) = state.oldest_waiting().filter(|&it| state.has_room_for(it)) {
                woken.extend(state.grant(oldest));
            }
            self.held.fetch_add(state.waiting.len() + woken.len() - waiting, SeqCst);
            (result, (state.changes != changes).then_some((saturated(state.alive), state.changes)))
        });
        if let Some((bytes, change)) = change.filter(|_| observe::is_observed(self.route)) {
            tell(None, Event::BytesAlive(self.route.interest(), bytes, change));
        }
        for waker in woken {
            contain(|| waker.wake());
            self.held.fetch_sub(1, SeqCst);
        }
        result
    }
}

impl Budget {
    /// For the scheduler that `route` leads to. With no `limit` it only counts.
    ///
    /// It calls `trim` each time that a quarter of the limit has been freed, and at least 8 MiB. An allocator that keeps free memory
    /// for each thread would otherwise keep up to the limit for each.
    pub fn new(route: Route, limit: Option<usize>, trim: Option<fn()>) -> Self {
        let state = Lock::new(State { limit: limit.unwrap_or(usize::MAX), ..State::default() });
        limit.inspect(|_| _ = LIMITED.fetch_add(1, Relaxed));
        Self(Arc::new(Shared {
            route,
            has_limit: limit.is_some(),
            trim,
            state,
            held: AtomicUsize::new(0),
        }))
    }

    /// The bytes that are alive now, and the most that have been.
    pub fn bytes_alive_and_peak(&self) -> (usize, usize) {
        self.0.state.with(|state| (saturated(state.alive), saturated(state.peak)))
    }

    /// Whether any task waits for room. One that has got it counts until it has been queued.
    #[inline]
    pub fn holds_tasks(&self) -> bool {
        self.0.held.load(SeqCst) != 0
    }

    /// Lets the oldest value that waits go past the limit, if the backend `is_idle` and has no
    /// [`PendingWork`](super::PendingWork). Returns whether it did. `is_idle` is called under a lock, and must only look.
    ///
    /// Work that was not begun by a task with buffers may never free a value, so that delays each value by only a second.
    /// `now` is the time on the scheduler's clock.
    pub fn give_way(&self, now: Instant, is_idle: impl FnOnce() -> bool) -> bool {
        self.0.update(|state, woken| {
            let is_stuck = self.0.held.load(SeqCst) == state.waiting.len()
                && is_idle()
                && match self.0.route.pending_stake() {
                    None => true,
                    Some(Stake::Unknown) => {
                        now - *state.stalled_since.get_or_insert(now) >= PATIENCE
                    }
                    Some(Stake::Values) => false,
                };
            let oldest = state.oldest_waiting().filter(|_| is_stuck);
            oldest.map(|it| woken.extend(state.grant(it))).is_some()
        })
    }

    /// Lifts the limit and wakes the tasks that wait, for a shutdown. Dropping it does so too.
    pub fn lift(&self) {
        if self.0.has_limit {
            self.0.update(|state, woken| {
                state.limit = usize::MAX;
                woken.extend(core::mem::take(&mut state.waiting).into_values());
            });
        }
    }

    #[inline(always)]
    pub(crate) fn any_has_limit() -> bool {
        LIMITED.load(Relaxed) != 0
    }

    pub(crate) fn has_limit(&self) -> bool {
        self.0.has_limit
    }

    /// Gives a value its place in the order. No other has that number.
    pub(super) fn expect(&self, number: u64, bytes: usize) -> Charge {
        self.0.state.with(|state| state.unmade.insert(number, bytes));
        Charge { budget: self.0.clone(), number, bytes, has_room: false }
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.lift();
        self.0.has_limit.then(|| LIMITED.fetch_sub(1, Relaxed));
    }
}

impl_debug!([] Budget, |it| { bytes_alive: it.bytes_alive_and_peak().0, .. });

/// A value's place in a budget's order, and then its bytes there.
pub(super) struct Charge {
    budget: Arc<Shared>,
    number: u64,
    bytes: usize,
    /// As of its last poll.
    pub(super) has_room: bool,
}

impl Charge {
    pub(super) fn is_in(&self, budget: &Budget) -> bool {
        Arc::ptr_eq(&self.budget, &budget.0)
    }

    /// Takes its room, or sees to it that `waker` is woken once it has. With no waker it takes it regardless.
    pub(super) fn poll(&mut self, waker: Option<&Waker>) {
        let (number, mut waker) = (self.number, waker.cloned());
        self.has_room = self.budget.update(|state, woken| {
            let is_next = state.oldest_waiting().is_none_or(|oldest| number < oldest);
            if state.unmade.contains_key(&number) {
                if waker.is_none() || is_next && state.has_room_for(number) {
                    woken.extend(state.grant(number));
                } else {
                    // The one that it replaces is dropped outside the lock.
                    waker = waker.take().and_then(|it| state.waiting.insert(number, it));
                }
            }
            !state.unmade.contains_key(&number)
        });
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let needs_trim = self.budget.update(|state, woken| {
            match state.unmade.remove(&self.number) {
                Some(_) => woken.extend(state.waiting.remove(&self.number)),
                None => {
                    state.set_alive(state.alive - self.bytes as u128);
                    state.freed = state.freed.saturating_add(self.bytes);
                }
            }
            let needs_trim = state.freed >= SMALLEST_TRIM.max(state.limit / 4);
            needs_trim.then(|| state.freed = 0).is_some()
        });
        self.budget
            .trim
            .filter(|_| needs_trim && self.budget.has_limit)
            .into_iter()
            .for_each(contain);
    }
}
