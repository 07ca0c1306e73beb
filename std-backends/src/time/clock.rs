//! Clocks and their timers: the real one, and a virtual one for each debug scheduler.

use crate::backend::{PendingWork, Watcher};
use crate::process::Origin;
use crate::sync::{ignore_panic, lock_std};
use crate::{OutsideWake, Route};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A deadline, and a number that orders equal ones.
pub(super) type Key = (Instant, u64);

#[derive(Default)]
pub(crate) struct Clock {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` in the real clock.
    virtual_now: Option<Instant>,
    numbers: u64,
    /// Where the timers' thread was last roused. The child of a `fork` has the timers, but no thread.
    watched_in: Option<Origin>,
    /// A real timer is a wake from outside. A virtual one fires before any wait could be stuck.
    timers: BTreeMap<Key, (Waker, Option<OutsideWake>, Option<PendingWork>)>,
}

impl State {
    fn now(&self) -> Instant {
        self.virtual_now.unwrap_or_else(Instant::now)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((deadline, _), _)| *deadline)
    }
}

static REAL: LazyLock<Arc<Clock>> = LazyLock::new(Arc::default);
static VIRTUAL: LazyLock<Mutex<HashMap<Route, Arc<Clock>>>> = LazyLock::new(Mutex::default);

impl Clock {
    pub(super) fn current() -> Arc<Self> {
        let virtual_clock =
            Route::current().and_then(|route| lock_std(&VIRTUAL).get(&route).cloned());
        virtual_clock.unwrap_or_else(|| REAL.clone())
    }

    pub(super) fn now(&self) -> Instant {
        lock_std(&self.state).now()
    }

    /// Sees to it that `waker` is woken at the deadline. Returns false if that has come.
    pub(super) fn set(
        &self,
        deadline: Instant,
        key: &mut Option<Key>,
        waker: &Waker,
        work: Option<PendingWork>,
    ) -> bool {
        let state = lock_std(&self.state);
        let is_ahead = state.now() < deadline;
        if is_ahead && Self::insert(state, deadline, key, waker, work) {
            TIMER_THREAD.rouse();
        }
        is_ahead
    }

    /// Returns whether the timers' thread must be roused.
    fn insert(
        mut state: MutexGuard<'_, State>,
        deadline: Instant,
        key: &mut Option<Key>,
        waker: &Waker,
        work: Option<PendingWork>,
    ) -> bool {
        let is_real = state.virtual_now.is_none();
        let is_earliest = state.next_deadline().is_none_or(|next| deadline < next);
        state.numbers += 1;
        let key = *key.get_or_insert((deadline, state.numbers));
        let _old = state
            .timers
            .insert(key, (waker.clone(), is_real.then(OutsideWake::announce_deadline), work));
        let is_watched = state.watched_in.replace(Origin::here()).is_some_and(|it| it.is_here());
        drop(state);
        is_real && (is_earliest || !is_watched)
    }

    pub(super) fn unset(&self, key: Key) {
        let _timer = lock_std(&self.state).timers.remove(&key);
    }

    /// Wakes the timers that are due, outside the lock, since a wake can run destructors.
    fn fire(&self) {
        let due = || {
            let mut state = lock_std(&self.state);
            let now = state.now();
            state.timers.first_entry().filter(|timer| timer.key().0 <= now).map(|it| it.remove())
        };
        while let Some((waker, _announced, _work)) = due() {
            ignore_panic(|| waker.wake());
        }
    }
}

/// Has the timers' thread wake `waker` then, or at once if that has come. It runs no code of the user's.
pub(crate) fn wake_at(time: Instant, waker: &Waker) {
    if Clock::insert(lock_std(&REAL.state), time, &mut None, waker, None) {
        TIMER_THREAD.rouse();
    }
}

static TIMER_THREAD: Watcher = Watcher::new("epochal-timers", || {
    REAL.fire();
    let next = lock_std(&REAL.state).next_deadline()?;
    Some(next.saturating_duration_since(Instant::now()))
});

/// The clock of the scheduler at the end of a route, for as long as this lasts.
pub(crate) struct VirtualClock {
    route: Route,
    clock: Arc<Clock>,
    started: Instant,
}

impl VirtualClock {
    pub(crate) fn new(route: Route) -> Self {
        let clock = Arc::<Clock>::default();
        lock_std(&clock.state).virtual_now = Some(Instant::now());
        lock_std(&VIRTUAL).insert(route, clock.clone());
        Self { route, clock, started: Instant::now() }
    }

    /// It goes on both when virtual time does, and when real time does.
    pub(crate) fn now_with_real_time(&self) -> Instant {
        let now = self.clock.now();
        now.checked_add(self.started.elapsed()).unwrap_or(now)
    }

    /// Whether any of its timers is not a timeout's.
    pub(crate) fn has_sleepers(&self) -> bool {
        lock_std(&self.clock.state).timers.values().any(|(.., work)| work.is_some())
    }

    pub(crate) fn advance(&self, step: Duration) {
        self.move_to(|state| state.now().checked_add(step));
    }

    /// Returns false if there is no timer.
    pub(crate) fn skip_to_next_timer(&self) -> bool {
        self.move_to(State::next_deadline)
    }

    fn move_to(&self, time: impl FnOnce(&State) -> Option<Instant>) -> bool {
        let mut state = lock_std(&self.clock.state);
        let Some(time) = time(&state) else { return false };
        state.virtual_now = state.virtual_now.max(Some(time));
        drop(state);
        self.clock.fire();
        true
    }
}

impl Drop for VirtualClock {
    /// A timer that has been passed to another scheduler's task goes off, instead of never.
    fn drop(&mut self) {
        lock_std(&VIRTUAL).remove(&self.route);
        while self.skip_to_next_timer() {}
    }
}
