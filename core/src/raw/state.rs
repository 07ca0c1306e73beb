//! A task's state word: flags, and a count of references above them.
//!
//! ```text
//!             wake                 start              finish
//!   idle ─────────────▶ QUEUED ─────────────▶ RUNNING ─────────▶ DONE
//!    ▲ │                   ▲   suspend, woken   │ │ ▲
//!    │ │                   └────────────────────┘ │ │
//!    │ └────────────────── cancel ────────────────│─┘
//!    └──────────────────── suspend ───────────────┘
//! ```
//!
//! A task starts idle, and its last input to become ready wakes it.
//!
//! | Field | Who may touch it |
//! |---|---|
//! | body, inputs' claims, extension | whoever set `RUNNING`; before admission, the submitter |
//! | queue link, `queued_on` | the `Runnable` while `QUEUED`; whoever set `RUNNING` |
//! | result | written before `DONE`; then whoever clears `RESULT` |
//! | joiner's waker | see `waker_slot`, whose `FIRED` is our `DONE` |
//!
//! A reference is held by each waker, handle, roster slot, `TaskRef` and `Runnable`, and one by the unready
//! inputs together. Every update is `AcqRel` and every load `Acquire`; they pair with each other,
//! so each owner of a field sees what the one before it wrote, and a poll sees what its wakers
//! wrote. The holder of the only reference skips the update, since nobody can race with it.
//!
//! Without `alloc` a task's place holds a reference to the end, and only dropping its `Runnable` cancels it. Flash counts for
//! more there than atomic updates do, so the short cuts that spare one are left out, here and in the epochs.
#![forbid(unsafe_code)]

use crate::sys::HAS_ALLOC;
use crate::sys::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release, check_count};
use crate::sys::waker_slot::{ARMED, FIRED};

const DONE: usize = FIRED;
/// A `Runnable` exists; or, beside `RUNNING`, the task was woken meanwhile.
const QUEUED: usize = 1 << 2;
/// Stays set beside `DONE`.
const RUNNING: usize = 1 << 3;
const HANDLE: usize = 1 << 4;
const RESULT: usize = 1 << 5;
const REASON_SHIFT: u32 = 6;
/// Not zero once the task is cancelled.
const REASON: usize = 0b111 << REASON_SHIFT;
/// The activation that found it cancelled tells its backend that it has finished.
const ENDS_IN_ACTIVATION: usize = 1 << 9;
/// Its handle has passed its checkpoint.
const HANDLE_YIELDED: usize = 1 << 10;
/// Its slot in a roster holds a reference.
const LISTED: usize = 1 << 11;
/// Nobody knows yet whether its inputs are ready. Idle, it is in a backlog. Otherwise one thread is finding out, which runs
/// no user code and so can be waited for.
const UNCHECKED: usize = 1 << 12;
/// It was cancelled in its backend's queues, and that has been told. Only with `std`.
const WITHDRAWN: usize = 1 << 13;
/// Its route is being changed. A count of 32 bits cannot spare this one, and without `std` nothing may wait for it.
const REROUTING: usize =
    if cfg!(all(feature = "std", target_pointer_width = "64")) { 1 << 14 } else { 0 };
const REFERENCE: usize = REROUTING + if cfg!(feature = "std") { WITHDRAWN << 1 } else { WITHDRAWN };

/// Why a task is cancelled.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Requested = 1,
    Shutdown = 2,
    Forgotten = 3,
    /// By `when_any`.
    Lost = 4,
}

#[must_use]
pub(crate) enum Suspended {
    /// The runner's reference is gone.
    Idle,
    /// The runner's reference is a `Runnable`'s again.
    Woken,
    /// Still `RUNNING`: the runner must destroy the body.
    Cancelled,
}

#[cfg(feature = "std")]
#[must_use]
#[derive(PartialEq)]
pub(crate) enum Look {
    /// It is still idle, and nobody else can reach it.
    Alone,
    /// The caller's reference is a `Runnable`'s. Cancellations wait for `end_look` or `end_move`.
    Queued,
    /// Another thread has it, or it has been cancelled. The caller releases its reference.
    Busy,
}

#[must_use]
pub(crate) enum Cancellation {
    /// The task was waiting. The caller holds it `RUNNING`, with a new reference, and destroys its body.
    Claimed,
    /// It is queued, and whoever takes it destroys it. The caller tells its backend.
    Withdrawn,
    /// It is in a backlog. The caller finds out whether it is waiting, and tells `cancel_checked`.
    #[cfg(feature = "std")]
    Unchecked,
    /// Whoever is running it does so.
    Noted,
}

#[must_use]
pub(crate) enum Dropped {
    Shared,
    /// The caller frees the task.
    Last,
    /// Nothing can wake the task. The caller holds it `RUNNING`, and destroys its body.
    Forgotten,
}

#[derive(Clone, Copy)]
pub(crate) struct Snapshot(pub(crate) usize);

impl Snapshot {
    pub(crate) fn is_done(self) -> bool {
        self.0 & DONE != 0
    }

    pub(crate) fn is_queued(self) -> bool {
        self.0 & QUEUED != 0
    }

    pub(crate) fn is_backlogged(self) -> bool {
        cfg!(feature = "std") && self.0 & (UNCHECKED | QUEUED | RUNNING) == UNCHECKED
    }

    fn is_being_checked(self) -> bool {
        cfg!(feature = "std") && self.0 & UNCHECKED != 0 && !self.is_idle()
    }

    pub(crate) fn is_running(self) -> bool {
        self.0 & RUNNING != 0
    }

    pub(crate) fn has_handle(self) -> bool {
        self.0 & HANDLE != 0
    }

    pub(crate) fn has_result(self) -> bool {
        self.0 & RESULT != 0
    }

    pub(crate) fn ends_in_activation(self) -> bool {
        self.0 & ENDS_IN_ACTIVATION != 0
    }

    pub(crate) fn is_withdrawn(self) -> bool {
        cfg!(feature = "std") && self.0 & WITHDRAWN != 0
    }

    pub(crate) fn has_one_reference(self) -> bool {
        self.0 < 2 * REFERENCE
    }

    pub(crate) fn cancelled(self) -> Option<Reason> {
        match (self.0 & REASON) >> REASON_SHIFT {
            0 => None,
            1 => Some(Reason::Requested),
            2 => Some(Reason::Shutdown),
            4 => Some(Reason::Lost),
            _ => Some(Reason::Forgotten),
        }
    }

    fn is_idle(self) -> bool {
        self.0 & (QUEUED | RUNNING) == 0
    }

    /// The first reason stands.
    fn with_reason(self, reason: Reason) -> usize {
        self.0 | (self.cancelled().unwrap_or(reason) as usize) << REASON_SHIFT
    }
}

pub(crate) struct State(AtomicUsize);

impl State {
    /// An idle task with one reference, its handle's.
    #[inline]
    pub(crate) fn with_handle() -> Self {
        Self(AtomicUsize::new(HANDLE | REFERENCE))
    }

    #[inline]
    pub(crate) fn word(&self) -> &AtomicUsize {
        &self.0
    }

    /// The word, and the bits of which one is set once the task is cancelled.
    #[cfg(feature = "std")]
    pub(crate) fn cancellation_bits(&self) -> (&AtomicUsize, usize) {
        (&self.0, REASON)
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Applies `f`, and returns the state before. For callers whose reference no other thread
    /// borrows, so that being the only one means being alone.
    #[inline(always)]
    fn update_owned(&self, f: impl Fn(Snapshot) -> usize) -> Snapshot {
        let before = self.load();
        if before.has_one_reference() {
            self.0.store(f(before), Relaxed);
            return before;
        }
        self.update(f)
    }

    #[inline(always)]
    fn update(&self, f: impl Fn(Snapshot) -> usize) -> Snapshot {
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(AcqRel, Acquire, |bits| Some(f(Snapshot(bits))));
        Snapshot(before)
    }

    /// Like `update`, once the state is not `busy`.
    #[inline(always)]
    fn update_unless(
        &self,
        busy: impl Fn(Snapshot) -> bool,
        f: impl Fn(Snapshot) -> usize,
    ) -> Snapshot {
        let update = |bits| (!busy(Snapshot(bits))).then(|| f(Snapshot(bits)));
        loop {
            if let Ok(before) = self.0.fetch_update(AcqRel, Acquire, update) {
                return Snapshot(before);
            }
            #[cfg(feature = "std")]
            super::signal::thread::yield_now();
        }
    }

    /// Takes a static task's place, whose word is zero while it is vacant. It has two references:
    /// the caller's, and the place's own until the task ends.
    #[must_use]
    pub(crate) fn occupy(&self) -> bool {
        self.0.compare_exchange(0, HANDLE | (2 * REFERENCE), AcqRel, Relaxed).is_ok()
    }

    pub(crate) fn vacate(&self) {
        self.0.store(0, Release);
    }

    /// `wake_by_ref` for a static task, whose wakers hold no reference and may be an earlier
    /// task's. It does nothing unless the place holds a task that has dropped `HANDLE` to say that
    /// it may be polled at any time. That task has the place's reference too, so no holder is alone.
    #[inline]
    #[must_use]
    pub(crate) fn wake_uncounted(&self) -> bool {
        let wake = |bits| match bits & (HANDLE | DONE | QUEUED | RUNNING) {
            RUNNING => Some(bits + QUEUED),
            0 if bits != 0 => Some(bits + QUEUED + REFERENCE),
            // This still publishes the waker's writes to the next poll.
            flags => (flags & !RUNNING == QUEUED).then_some(bits),
        };
        self.0.fetch_update(AcqRel, Acquire, wake).is_ok_and(|bits| Snapshot(bits).is_idle())
    }

    /// Adds the reference of the inputs to a task that is still unshared, and that of its slot if it `is_listed`.
    #[inline]
    pub(crate) fn admit(&self, is_listed: bool) {
        let slot = if is_listed { LISTED + REFERENCE } else { 0 };
        self.0.store(self.0.load(Relaxed) + REFERENCE + slot, Relaxed);
    }

    /// For a task that is still unshared.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn enter_backlog(&self) {
        self.0.store(self.0.load(Relaxed) | UNCHECKED, Relaxed);
    }

    /// For a task that leaves a backlog, or whose watched gate has opened.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn look_at_inputs(&self) -> Look {
        let state = self.load();
        if state.has_one_reference() && state.0 & (QUEUED | RUNNING | REASON) == 0 {
            self.0.store(state.0 & !UNCHECKED, Relaxed);
            return Look::Alone;
        }
        // A cancellation that finds it ready leaves it to us, so that `run_all` never misses it.
        let cancellation_checks = |it: Snapshot| it.is_being_checked() && it.cancelled().is_some();
        let look = |it: Snapshot| it.0 | QUEUED | if it.is_idle() { UNCHECKED } else { 0 };
        if self.update_unless(cancellation_checks, look).is_idle() {
            Look::Queued
        } else {
            Look::Busy
        }
    }

    /// After `Look::Queued`, for a task whose inputs are ready.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn end_look(&self) {
        self.0.fetch_sub(UNCHECKED, AcqRel);
    }

    /// Turns the reference of the inputs into a `Runnable`'s, while the task is still unshared.
    #[inline]
    pub(crate) fn admit_ready(&self) {
        self.0.store(self.0.load(Relaxed) | QUEUED, Relaxed);
    }

    #[inline]
    pub(crate) fn add_reference(&self) {
        // Relaxed: the caller's own reference keeps the task alive, as in `Arc::clone`.
        check_count(self.0.fetch_add(REFERENCE, Relaxed));
    }

    #[inline]
    pub(crate) fn drop_reference(&self) -> Dropped {
        let mut before = self.load();
        if !HAS_ALLOC || !before.has_one_reference() {
            before = Snapshot(self.0.fetch_sub(REFERENCE, AcqRel));
        }
        if !before.has_one_reference() {
            Dropped::Shared
        } else if !HAS_ALLOC || before.is_done() {
            Dropped::Last
        } else {
            self.0.store(before.with_reason(Reason::Forgotten) | RUNNING, Relaxed);
            Dropped::Forgotten
        }
    }

    /// Returns whether the caller's reference is now a `Runnable`'s. The word is written even if
    /// the task is queued already, which publishes the waker's writes to the next poll.
    #[inline]
    #[must_use]
    pub(crate) fn wake(&self) -> bool {
        match HAS_ALLOC {
            true => self.update_owned(|state| state.0 | QUEUED).is_idle(),
            false => Snapshot(self.0.fetch_or(QUEUED, AcqRel)).is_idle(),
        }
    }

    /// Like `wake`, but a new `Runnable` gets a reference of its own.
    #[inline]
    #[must_use]
    pub(crate) fn wake_by_ref(&self) -> bool {
        let was_idle = Snapshot(self.0.fetch_or(QUEUED, AcqRel)).is_idle();
        if was_idle {
            self.add_reference();
        }
        was_idle
    }

    /// `QUEUED` to `RUNNING`. Returns whether the task was cancelled meanwhile.
    #[inline]
    #[must_use]
    pub(crate) fn start(&self) -> bool {
        self.update_owned(|state| state.0 ^ (QUEUED | RUNNING)).cancelled().is_some()
    }

    /// The same, for a task that cannot have been cancelled.
    #[inline(always)]
    pub(crate) fn start_static(&self) {
        self.0.fetch_add(RUNNING - QUEUED, AcqRel);
    }

    /// Returns whether such a task was woken, so that the runner's reference is a `Runnable`'s again. If not, the runner releases it.
    #[inline(always)]
    #[must_use]
    pub(crate) fn suspend_static(&self) -> bool {
        Snapshot(self.0.fetch_sub(RUNNING, AcqRel)).is_queued()
    }

    /// After `Look::Queued`: `QUEUED` to `RUNNING` with one more reference, to put the task in another gate.
    #[cfg(feature = "std")]
    pub(crate) fn begin_move(&self) {
        self.0.fetch_add(RUNNING - QUEUED + REFERENCE, AcqRel);
    }

    /// Returns whether the look goes on, since that gate has opened. Otherwise the caller's reference is gone, and the
    /// gate's is left.
    #[cfg(feature = "std")]
    #[must_use]
    pub(crate) fn end_move(&self) -> bool {
        let end =
            |it: Snapshot| it.0 - RUNNING - if it.is_queued() { 0 } else { REFERENCE + UNCHECKED };
        self.update(end).is_queued()
    }

    /// `QUEUED` to `RUNNING`, only to destroy the body.
    pub(crate) fn start_cancelled(&self) {
        self.update_owned(|state| state.with_reason(Reason::Shutdown) ^ (QUEUED | RUNNING));
    }

    #[inline]
    pub(crate) fn suspend(&self) -> Suspended {
        let outcome = |state: Snapshot| match state.cancelled() {
            Some(_) => (state.0, Suspended::Cancelled),
            None if state.is_queued() => (state.0 - RUNNING, Suspended::Woken),
            None if state.has_one_reference() => {
                (state.with_reason(Reason::Forgotten), Suspended::Cancelled)
            }
            None => (state.0 - RUNNING - REFERENCE, Suspended::Idle),
        };
        outcome(self.update_owned(|state| outcome(state).0)).1
    }

    /// Ends the task with no result, if the runner's reference is the only one.
    #[inline]
    #[must_use]
    pub(crate) fn finish_if_alone(&self) -> bool {
        let state = self.load();
        if state.has_one_reference() {
            self.0.store(state.0 | DONE, Relaxed);
        }
        state.has_one_reference()
    }

    /// For a task that has left its rosters: gives up its slot's reference, and ends it with no result unless it has ended.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn finish_unlisted(&self) {
        let finish = |it: Snapshot| (it.0 | DONE) - if it.0 & LISTED == 0 { 0 } else { REFERENCE };
        match self.load() {
            state if Snapshot(finish(state)).has_one_reference() => {
                self.0.store(finish(state), Relaxed)
            }
            _ => _ = self.update(finish),
        }
    }

    /// Publishes the result. Returns the state before.
    #[inline]
    pub(crate) fn finish(&self) -> Snapshot {
        Snapshot(self.0.fetch_add(DONE | RESULT, AcqRel))
    }

    /// It waits for a look at the inputs, since only that tells a waiting task from a queued one.
    pub(crate) fn cancel(&self, reason: Reason) -> Cancellation {
        let is_looked_at = |it: Snapshot| it.is_being_checked() && it.cancelled().is_none();
        let outcome = |state: Snapshot| match state.0 & (RUNNING | REASON) {
            #[cfg(feature = "std")]
            0 if state.is_backlogged() => (RUNNING, Cancellation::Unchecked),
            _ if state.is_idle() && !state.is_backlogged() => {
                (RUNNING + REFERENCE, Cancellation::Claimed)
            }
            0 if cfg!(feature = "std") => (WITHDRAWN, Cancellation::Withdrawn),
            _ => (0, Cancellation::Noted),
        };
        outcome(self.update_unless(is_looked_at, |it| it.with_reason(reason) + outcome(it).0)).1
    }

    /// After `Cancellation::Unchecked`. The task keeps its place in the backlog either way.
    #[cfg(feature = "std")]
    pub(crate) fn cancel_checked(&self, is_waiting: bool) -> Cancellation {
        let (change, outcome) = match is_waiting {
            true => (REFERENCE - UNCHECKED, Cancellation::Claimed),
            false => (WITHDRAWN - RUNNING, Cancellation::Withdrawn),
        };
        self.0.fetch_add(change, AcqRel);
        outcome
    }

    /// Calls `change` unless the task has ended or been cancelled. So its end counts on the old route or the new one, and not on both.
    #[cfg(feature = "alloc")]
    pub(crate) fn reroute<R>(&self, change: impl FnOnce() -> R) -> Option<R> {
        let begin = |bits| (bits & (DONE | REASON | REROUTING) == 0).then_some(bits | REROUTING);
        while let Err(bits) = self.0.fetch_update(AcqRel, Acquire, begin) {
            (bits & (DONE | REASON) == 0).then(|| self.settle_route())?;
        }
        let result = change();
        self.0.fetch_sub(REROUTING, AcqRel);
        Some(result)
    }

    /// Waits for a change of route that has begun. Once the task has ended or been cancelled, no other follows.
    #[inline(always)]
    pub(crate) fn settle_route(&self) {
        #[cfg(feature = "std")]
        while self.load().0 & REROUTING != 0 {
            super::signal::thread::yield_now();
        }
    }

    /// Returns whether the task was withdrawn, the first time. The caller holds it `RUNNING`.
    pub(crate) fn end_withdrawal(&self) -> bool {
        self.load().is_withdrawn() && Snapshot(self.0.fetch_and(!WITHDRAWN, AcqRel)).is_withdrawn()
    }

    pub(crate) fn end_in_activation(&self) {
        if cfg!(feature = "alloc") {
            self.0.fetch_or(ENDS_IN_ACTIVATION, AcqRel);
        }
    }

    /// Returns true the first time.
    pub(crate) fn note_handle_yielded(&self) -> bool {
        self.0.fetch_or(HANDLE_YIELDED, AcqRel) & HANDLE_YIELDED == 0
    }

    /// Leaves the cancellation to whoever runs the task next.
    pub(crate) fn cancel_later(&self, reason: Reason) {
        self.update(|state| state.with_reason(reason));
    }

    /// Returns whether the result was there, and is now the caller's to move out.
    #[inline]
    #[must_use]
    pub(crate) fn claim_result(&self) -> bool {
        self.update_owned(|state| state.0 & !RESULT).has_result()
    }

    /// Gives up the handle and its reference in one step, if the task lives on unfinished and
    /// holds no waker of the handle's.
    #[inline]
    #[must_use]
    pub(crate) fn try_detach(&self) -> bool {
        let detach = |bits| {
            let simple = bits & (DONE | ARMED) == 0 && !Snapshot(bits).has_one_reference();
            simple.then(|| bits - HANDLE - REFERENCE)
        };
        self.0.fetch_update(AcqRel, Acquire, detach).is_ok()
    }

    /// Lets a static task's wakers in.
    #[inline]
    pub(crate) fn admit_wakers(&self) {
        self.0.fetch_sub(HANDLE, AcqRel);
    }

    /// Gives up the handle but not its reference. Returns the state before.
    pub(crate) fn detach(&self) -> Snapshot {
        self.update_owned(|state| state.0 & !HANDLE)
    }
}
