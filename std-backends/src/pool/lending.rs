//! A thread that blocks lends its slot, and claims one again when it wakes. So a wait is never
//! buried under other tasks, and at most N threads run at once.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::group::Group;
use super::seat::Seat;
use super::slot::{Bell, Permit};
use super::spin::Spin;
use crate::backend::Blocking;
use crate::sync::{AtomicUsize, Mutex, SeqCst, fence_after_update, lock, park_timeout, thread};
use crate::{Error, ErrorKind};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const BUSY_TURNS: usize = 64;
const LONGEST_TURN: Duration = Duration::from_millis(1);

pub(super) struct Lending {
    /// Threads that wait for a slot, oldest first. They come before queued tasks.
    claimants: Mutex<VecDeque<Bell>>,
    /// Threads of this arena that have no slot to attend.
    pub(super) spares: Mutex<Vec<Bell>>,
    over_budget_now: AtomicUsize,
    /// These two are only statistics, so Relaxed.
    pub(super) loans: AtomicU64,
    pub(super) over_budget: AtomicU64,
}

impl Lending {
    pub(super) fn new() -> Self {
        Self {
            claimants: Mutex::default(),
            spares: Mutex::default(),
            over_budget_now: AtomicUsize::new(0),
            loans: AtomicU64::new(0),
            over_budget: AtomicU64::new(0),
        }
    }

    pub(super) fn any_over_budget(&self) -> bool {
        self.over_budget_now.load(SeqCst) > 0
    }
}

/// Takes the slot back when it is dropped.
pub(super) struct Loan<'a> {
    arena: Arena<'a>,
    seat: &'a Seat,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Self { arena, seat } = *self;
        if seat.is_worker {
            arena.group.crew.count_unblocked();
        }
        // The ticket first, since a thread that waits for one must not keep a slot meanwhile.
        if seat.in_item.get() {
            arena.await_ticket(seat);
        }
        arena.claim_slot(seat);
        seat.is_lending.set(false);
    }
}

impl Group {
    pub(super) fn block(&self, blocking: Blocking<'_>) -> Result<(), Error> {
        Seat::find(self, |seat| {
            let wait = blocking.wait();
            let limit = if wait.can_fail() { self.options.max_blocked_waits } else { usize::MAX };
            let _loan = self.lend(seat, limit).map_err(|OverLimit| {
                let why = format!(
                    "{limit} tasks of this scheduler are blocked already, each on a thread of its \
                     own; await instead of blocking, or raise max_blocked_waits"
                );
                Error::new(ErrorKind::WaitLimit, wait.location(), why)
            })?;
            blocking.block()
        })
    }

    /// Counts a turn of a wait. One that keeps being woken never blocks, so now and then it lends
    /// its slot until another task has had a turn.
    pub(super) fn share_slot_of_busy_wait(&self) {
        Seat::find(self, |seat| {
            let Some(seat) = seat.filter(|seat| !seat.is_lending.get()) else { return };
            let arena = self.arena(seat.arena);
            seat.busy_turns.set(seat.busy_turns.get() + 1);
            if seat.busy_turns.get().is_multiple_of(BUSY_TURNS)
                && (arena.has_queued_tasks() || arena.has_tied_tasks())
                && let (before, start) = (arena.progress(), Instant::now())
                && let Ok(_loan) = self.lend(Some(seat), self.options.max_blocked_waits)
            {
                while arena.progress() == before && start.elapsed() < LONGEST_TURN {
                    thread::yield_now();
                }
            }
        });
    }

    /// Lends the seat's slot, if there is one to lend, unless `limit` workers are blocked already.
    pub(super) fn lend<'a>(
        &'a self,
        seat: Option<&'a Seat>,
        limit: usize,
    ) -> Result<Option<Loan<'a>>, OverLimit> {
        let Some(seat) = seat.filter(|seat| !seat.is_lending.get()) else { return Ok(None) };
        if seat.is_worker && !self.crew.count_blocked(limit) {
            return Err(OverLimit);
        }
        let arena = self.arena(seat.arena);
        seat.is_lending.set(true);
        seat.busy_turns.set(0);
        arena.lending.loans.fetch_add(1, Relaxed);
        self.return_ticket(seat);
        arena.vacate(seat);
        Ok(Some(Loan { arena, seat }))
    }
}

impl Arena<'_> {
    /// Frees the seat's slot for other threads.
    pub(super) fn vacate(self, seat: &Seat) {
        if let Some(mut permit) = self.unseat(seat) {
            if permit.attendant.is_none() && !self.control.get().is_closed() {
                permit.attendant = Some(self.find_attendant());
            }
            self.free_slot(permit, false);
        }
    }

    /// Takes the seat's permit, or ends its run over budget.
    pub(super) fn unseat(self, seat: &Seat) -> Option<Box<Permit>> {
        if seat.is_over_budget.take() {
            self.lending.over_budget_now.fetch_sub(1, SeqCst);
            fence_after_update();
            self.group.window.pool_rested();
        }
        seat.permit.take()
    }

    /// Gets the seat a slot. If nothing completes for too long the thread goes on without one,
    /// since it may hold a lock that the participants want.
    pub(super) fn claim_slot(self, seat: &Seat) {
        let permit = match seat.tied_to.get() {
            Some(slot) => self.queue_for_own_slot(slot),
            None => self.claim_free_slot().or_else(|| self.queue_for_slot()),
        };
        let Some(permit) = permit else {
            seat.is_over_budget.set(true);
            self.lending.over_budget_now.fetch_add(1, SeqCst);
            self.lending.over_budget.fetch_add(1, Relaxed);
            return;
        };
        self.seat(seat, permit);
    }

    /// A free slot, unless other threads are waiting for one.
    pub(super) fn claim_free_slot(self) -> Option<Box<Permit>> {
        (!self.control.get().is_claimed()).then(|| self.idle.claim())?
    }

    fn queue_for_slot(self) -> Option<Box<Permit>> {
        let bell = Bell::for_this_thread();
        let mut claimants = lock(&self.lending.claimants);
        claimants.push_back(bell.clone());
        self.control.set_claimed(true);
        drop(claimants);
        self.serve_claimants();
        self.await_ring(&bell).or_else(|| {
            let mut claimants = lock(&self.lending.claimants);
            claimants.retain(|other| !other.is(&bell));
            self.control.set_claimed(!claimants.is_empty());
            bell.mail.take()
        })
    }

    /// Returns `None` if the patience runs out.
    pub(super) fn await_ring(self, bell: &Bell) -> Option<Box<Permit>> {
        let take = || bell.mail.take();
        let mut permit = Spin::new().until(take);
        let mut patience = Patience::new(self.group, || self.progress());
        while let (None, Some(left)) = (&permit, patience.left()) {
            park_timeout(left);
            permit = take();
        }
        permit
    }

    pub(super) fn serve_claimants(self) {
        let mut claimants = lock(&self.lending.claimants);
        while let Some(first) = claimants.front() {
            let Some(permit) = self.idle.claim() else { return };
            // Before the ring, or the claimant could see a claim that is only its own.
            if claimants.len() == 1 {
                self.control.set_claimed(false);
            }
            first.ring(permit);
            claimants.pop_front();
        }
    }
}

pub(super) struct OverLimit;

/// Runs out once a count of completions has stood still for a whole period.
pub(super) struct Patience<F> {
    period: Duration,
    progress: F,
    seen: u64,
    since: Instant,
}

impl<F: Fn() -> u64> Patience<F> {
    pub(super) fn new(group: &Group, progress: F) -> Self {
        Self { period: group.options.patience, seen: progress(), since: Instant::now(), progress }
    }

    /// How long to sleep before asking again.
    pub(super) fn left(&mut self) -> Option<Duration> {
        self.period.checked_sub(self.since.elapsed()).or_else(|| {
            self.since = Instant::now();
            let before = std::mem::replace(&mut self.seen, (self.progress)());
            (self.seen != before).then_some(self.period)
        })
    }
}
