//! A thread that blocks lends its slot, and claims one again when it wakes. So a wait is never
//! buried under other tasks, and at most N threads run at once.
#![forbid(unsafe_code)]

use super::context::WorkerContext;
use super::flags::CLOSED;
use super::group::Group;
use super::sleep::{Spin, Unparker};
use super::slot::Permit;
use super::threads::Stop;
use super::worker::{self, Worker};
use crate::backend::Blocking;
use crate::sync::{AtomicUsize, SeqCst, fatal, fence_after_update, park_timeout, thread};
use crate::sync::{Relaxed, unmodelled::AtomicU64};
use crate::{Error, ErrorKind};
use std::time::{Duration, Instant};

const BUSY_TURNS: usize = 64;
const LONGEST_TURN: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct LendingCounts {
    over_budget_now: AtomicUsize,
    /// These two are only statistics, so Relaxed.
    pub(super) loans: AtomicU64,
    pub(super) over_budget: AtomicU64,
}

impl LendingCounts {
    pub(super) fn any_over_budget(&self) -> bool {
        self.over_budget_now.load(SeqCst) > 0
    }
}

/// Takes a slot back when it is dropped.
pub(super) struct Loan<'a>(Worker<'a>, Stop);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Worker { arena, context } = self.0;
        if context.is_worker {
            arena.group.threads.count_unblocked(self.1);
        }
        // The ticket first, since a thread that waits for one must not keep a slot meanwhile.
        if context.in_item.get() {
            self.0.await_ticket();
        }
        self.0.claim_slot();
        context.is_lending.set(false);
    }
}

impl Group {
    /// Calls `f` with this thread as a worker of ours, unless it is none or has lent its slot.
    pub(super) fn with_worker<R>(&self, f: impl FnOnce(Option<Worker<'_>>) -> R) -> R {
        WorkerContext::find(self, |context| {
            let context = context.filter(|context| !context.is_lending.get());
            f(context.map(|context| Worker { arena: self.arena(context.arena), context }))
        })
    }

    pub(super) fn block(&self, blocking: Blocking<'_>) -> Result<(), Error> {
        self.with_worker(|worker| {
            let wait = blocking.wait();
            let limit = if wait.can_fail() { self.options.max_blocked_waits } else { usize::MAX };
            let loan = worker.map(|worker| worker.lend(limit));
            if let Some(None) = loan {
                let why = format!(
                    "{limit} tasks of this scheduler are blocked already, each on a thread of its \
                     own; await instead of blocking, or raise max_blocked_waits"
                );
                return Err(Error::new(ErrorKind::WaitLimit, wait.location(), why));
            }
            blocking.block()
        })
    }
}

impl<'a> Worker<'a> {
    /// Counts a turn of a wait. One that keeps being woken never blocks, so now and then it lends
    /// its slot until another task has had a turn.
    pub(super) fn share_slot_of_busy_wait(self) {
        let Self { arena, context } = self;
        context.busy_turns.update(|turns| turns + 1);
        if context.busy_turns.get().is_multiple_of(BUSY_TURNS)
            && arena.has_tasks()
            && let (before, start) = (arena.progress(), Instant::now())
            && let Some(_loan) = self.lend(arena.group.options.max_blocked_waits)
        {
            while arena.progress() == before && start.elapsed() < LONGEST_TURN {
                thread::yield_now();
            }
        }
    }

    /// Lends its slot, unless `limit` workers are blocked already. It is not lending yet.
    pub(super) fn lend(self, limit: usize) -> Option<Loan<'a>> {
        let may_block =
            !self.context.is_worker || self.arena.group.threads.count_blocked(Stop::Wait, limit);
        may_block.then(|| self.begin_loan(Stop::Wait))
    }

    /// For a worker that a window holds back. It lends its slot unless `limit` are held already, or no thread can stand in.
    pub(super) fn lend_while_held(self, limit: usize) -> Option<Loan<'a>> {
        let threads = &self.arena.group.threads;
        threads.count_blocked(Stop::Held, limit).then_some(())?;
        let has_stand_in = self.context.with_permit(|permit| {
            permit.parked_worker =
                permit.parked_worker.take().or_else(|| self.try_find_stand_in().ok());
            permit.parked_worker.is_some()
        });
        if has_stand_in == Some(false) {
            threads.count_unblocked(Stop::Held);
            return None;
        }
        Some(self.begin_loan(Stop::Held))
    }

    /// Keeps the waits of `wait`, which does not unwind, from lending the slot.
    pub(super) fn keeping_slot(self, wait: impl FnOnce()) {
        self.context.is_lending.set(true);
        wait();
        self.context.is_lending.set(false);
    }

    fn begin_loan(self, why: Stop) -> Loan<'a> {
        let Self { arena, context } = self;
        context.is_lending.set(true);
        context.busy_turns.set(0);
        arena.lending.loans.fetch_add(1, Relaxed);
        self.return_ticket();
        self.vacate();
        Loan(self, why)
    }

    /// Frees its slot for other threads.
    pub(super) fn vacate(self) {
        if let Some(mut permit) = self.give_up_permit() {
            if permit.parked_worker.is_none() && !self.arena.flags.has(CLOSED) {
                permit.parked_worker = Some(self.find_stand_in());
            }
            self.arena.free_slot(permit, false);
        }
    }

    fn try_find_stand_in(self) -> std::io::Result<Unparker> {
        let spare = self.arena.group.threads.take_spare(self.arena.index);
        spare.map_or_else(|| worker::start(self.arena), Ok)
    }

    fn find_stand_in(self) -> Unparker {
        let (arena, options) = (self.arena, &self.arena.group.options);
        self.try_find_stand_in().unwrap_or_else(|error| {
            let device =
                arena.plan.device_number().map(|it| crate::backend::Domain::Cuda(Some(it)));
            let on = device.map(|domain| format!(" on {domain}")).unwrap_or_default();
            fatal(format_args!(
                "the {} \"{}\" cannot start a thread to stand in for a blocked task{on}: \
                 {error}; lower max_blocked_waits or stack_size",
                options.kind, options.name
            ))
        })
    }

    /// A thread of the group's own also moves to that slot's CPU.
    pub(super) fn take_permit(self, permit: Box<Permit>) {
        let (cpus, context) = (&self.arena.plan.cpus, self.context);
        if context.is_worker
            && !cpus.is_empty()
            && context.cpu_slot.replace(Some(permit.index)) != Some(permit.index)
        {
            // It fails only if the CPU has been taken from the process since.
            core_affinity::set_for_current(cpus[permit.index % cpus.len()]);
        }
        context.permit.replace(Some(permit));
    }

    /// Takes its permit away, or ends its run over budget.
    pub(super) fn give_up_permit(self) -> Option<Box<Permit>> {
        if self.context.is_over_budget.take() {
            self.arena.lending.over_budget_now.fetch_sub(1, SeqCst);
            fence_after_update();
            self.arena.group.rested();
        }
        self.context.permit.take()
    }

    /// Gets a slot: that of its task, if that is pinned. If nothing completes for too long the thread goes on
    /// without one, since it may hold a lock that the participants want.
    pub(super) fn claim_slot(self) {
        let (arena, slot) = (self.arena, self.context.task_slot.get());
        let free = slot.is_none().then(|| arena.claim_free_slot()).flatten();
        let Some(permit) = free.or_else(|| self.wait_for_slot(slot)) else {
            self.context.is_over_budget.set(true);
            arena.lending.over_budget_now.fetch_add(1, SeqCst);
            arena.lending.over_budget.fetch_add(1, Relaxed);
            return;
        };
        self.take_permit(permit);
    }

    /// Returns `None` if the patience runs out.
    fn wait_for_slot(self, slot: Option<usize>) -> Option<Box<Permit>> {
        let (arena, waiter) = (self.arena, (Unparker::for_this_thread(), slot));
        arena.sleep.add_waiter(&arena.flags, waiter.clone());
        arena.sleep.serve_waiters(&arena.flags);
        if arena.flags.has(super::flags::PINNING) {
            arena.wake_if_work(0);
        }
        let take = || waiter.0.mailbox.take();
        let mut permit = Spin::new().until(take);
        let mut patience = Patience::new(arena.group, || arena.progress());
        while let (None, Some(left)) = (&permit, patience.left()) {
            park_timeout(left);
            permit = take();
        }
        permit.or_else(|| (arena.sleep.remove_waiter(&arena.flags, &waiter), take()).1)
    }
}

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
