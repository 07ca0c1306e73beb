//! A worker's life: sleep until it gets a slot, search, run, and give the slot up.
#![forbid(unsafe_code)]

use super::arena::Arena;
use super::batch::{Helper, Leader};
use super::context::WorkerContext;
use super::flags::{ANY_SLOT_WANTED, CLOSED, Flags, MULTI_QUEUE, ONE_SLOT_WANTED, PAUSED, PINNING};
use super::options::ThreadHook;
use super::queues::Level::{self, Normal, Pinned};
use super::queues::{Stolen, Taken, WATCH_PERIOD};
use super::sleep::{Spin, Unparker};
use super::slot::Permit;
use crate::backend::{Activation, Domain, Runnable};
use crate::sync::{ignore_panic, in_search, thread};
use crate::{Route, local};
use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

/// A thread in an arena: one of its own, or the caller of a batch.
#[derive(Clone, Copy)]
pub(super) struct Worker<'a> {
    pub(super) arena: Arena<'a>,
    pub(super) context: &'a WorkerContext,
}

enum Found {
    Task(Runnable),
    Batch(Helper),
    DelegatedBatch(Leader),
}

/// Starts a thread that sleeps until it is sent a permit.
pub(super) fn start(arena: Arena<'_>) -> std::io::Result<Unparker> {
    let (group, index) = (arena.group.shared(), arena.index);
    arena.group.threads.start(&arena.group.options, move |number, own| {
        let (arena, options) = (group.arena(index), &group.options);
        // The panic hook prints a panic in one of these, and the thread goes on.
        let call =
            |hook: &Option<ThreadHook>| hook.iter().for_each(|hook| ignore_panic(|| hook(number)));
        arena.plan.on_entry.iter().for_each(|enter| enter());
        // The last route is the quickest to find.
        keep_during(&[group.arena_routes(), &[group.route]].concat(), &|| {
            call(&options.on_thread_start);
            let work = || WorkerContext::enter(arena, true, |worker| worker.live(&own));
            match &arena.plan.device {
                Some(device) => device.enter(Box::new(work)),
                None => work(),
            }
            call(&options.on_thread_exit);
        });
        // Spares are joined as they go, or their stacks would pile up.
        if group.is_closed() {
            group.let_go_if_no_task_is_left()
        } else {
            group.threads.join_exited()
        }
        group.threads.count_out();
    })
}

fn keep_during(routes: &[Route], f: &dyn Fn()) {
    match routes {
        [] => f(),
        [first, rest @ ..] => first.keep_during(|| keep_during(rest, f)),
    }
}

impl Worker<'_> {
    fn live(self, own: &Unparker) {
        let (arena, mut spin, mut is_spare) = (self.arena, Spin::new(), false);
        let (leases, is_watcher) = (&arena.queues.leases, Cell::new(false));
        let watch = || {
            if !arena.queues.watch_leases() {
                is_watcher.set(false);
                leases.end_watch();
            }
            arena.wake_if_work(0);
            is_watcher.get()
        };
        loop {
            let (asleep_since, spare_in) = (Instant::now(), is_spare.then_some(arena.index));
            let is_closed = || arena.flags.has(CLOSED);
            let watch = is_watcher.get().then_some((WATCH_PERIOD, watch));
            let Some(permit) = arena.group.threads.await_permit(own, spare_in, is_closed, watch)
            else {
                return;
            };
            is_watcher.take().then(|| leases.end_watch());
            #[cfg(epochal_counts)]
            crate::sync::receive_wake(permit.wake_step);
            spin.slept(asleep_since.elapsed());
            self.take_permit(permit);
            let was_searching = self.work(&mut spin);
            is_spare = true;
            if let Some(mut permit) = self.give_up_permit() {
                is_spare = !permit.parked_worker.get_or_insert_with(|| own.clone()).is(own);
                permit.queues.trim(arena.levels());
                permit.stats.sleeps.bump();
                arena.queues.run_dry(&mut permit.queues);
                is_watcher.set(leases.begin_watch());
                arena.free_slot(permit, was_searching);
                arena.group.forget_idle_leads();
            }
        }
    }

    /// Works until there is nothing to do, or the slot is wanted. Unless its permit came with a batch to lead, the
    /// thread starts out counted as searching. Returns whether it is so at the end.
    fn work(self, spin: &mut Spin) -> bool {
        let Self { arena, context } = self;
        let mut delegated = context.with_permit(|permit| permit.delegated_batch.take()).flatten();
        loop {
            match delegated.take().map(Found::DelegatedBatch).or_else(|| self.search(spin)) {
                None => return true,
                Some(Found::Task(task)) => {
                    self.run_tasks(task);
                    context.task_slot.set(None);
                    arena.group.activity.leave();
                }
                Some(Found::Batch(helper)) => self.help_batch(helper),
                Some(Found::DelegatedBatch(leader)) => self.lead_batch(leader),
            }
            if local::has_tasks() {
                let _loan = self.lend(usize::MAX);
                local::finish_tasks();
            }
            if context.is_over_budget.get() || !arena.sleep.begin_search() {
                return false;
            }
        }
    }

    /// With a task, the thread has entered the group's activity. Finding anything ends its search.
    fn search(self, spin: &mut Spin) -> Option<Found> {
        let mut noticed = None;
        loop {
            if let Break(found) = spin.until(|| self.look(&mut noticed))? {
                return found.inspect(|_| self.arena.spread_work());
            }
            thread::yield_now();
        }
    }

    /// A batch is joined only at the second look. Helping one that ends sooner would slow it down.
    fn look(self, noticed: &mut Option<u64>) -> Option<ControlFlow<Option<Found>>> {
        let (arena, flags) = (self.arena, self.arena.flags.get());
        if self.must_give_up_slot(flags) {
            return Some(Break(None));
        }
        let batch = arena.batch_wanting_help();
        if batch.is_some()
            && std::mem::replace(noticed, batch) == batch
            && let Some(helper) = arena.join_batch()
        {
            return Some(Break(Some(Found::Batch(helper))));
        }
        if !flags.has(PAUSED)
            && (arena.offers_tasks() || flags.has(PINNING) && self.has_tasks(Pinned))
        {
            arena.group.activity.enter();
            if let Some(task) = self.next_task() {
                return Some(Break(Some(Found::Task(task))));
            }
            arena.group.activity.leave();
            // A backlog's newest place may be unfilled. Outside a model, the spin yields.
            (cfg!(loom) && arena.queues.backlogs(Normal).any(|it| !it.is_empty()))
                .then(thread::yield_now);
        }
        batch.map(|_| Continue(()))
    }

    pub(super) fn must_give_up_slot(self, flags: Flags) -> bool {
        let is_wanted =
            || self.context.with_permit(|it| self.arena.sleep.is_wanted(it.index)) == Some(true);
        flags.has(CLOSED | ANY_SLOT_WANTED) || flags.has(ONE_SLOT_WANTED) && is_wanted()
    }

    fn run_tasks(self, mut task: Runnable) {
        let (Self { arena, context }, mut handed_over) = (self, false);
        let has_other_arenas = !arena.plan.neighbours.is_empty() || arena.group.has_devices();
        loop {
            // The flags are read with the task in hand, so one admitted after a pause never starts.
            let flags = arena.flags.get();
            if flags.has(!0)
                && (flags.has(PAUSED) || self.must_give_up_slot(flags) || local::has_tasks())
            {
                return self.put_back(task, handed_over);
            }
            context.admitted.set(0);
            context.readied.set(0);
            let (mut next, finished, yielded) = match task.activate() {
                Activation::Finished(next) => (next, true, false),
                Activation::Suspended => (None, false, false),
                // Behind the others, it could keep a thread blocked while each of those blocks one more.
                Activation::Yielded(task) => (Some(task), false, !arena.group.is_strained()),
            };
            if has_other_arenas {
                next = next.and_then(|task| self.unless_it_belongs_elsewhere(task));
            }
            let has_levels = arena.flags.has(MULTI_QUEUE);
            handed_over = finished && next.is_some();
            let Some((slot, is_due)) = context.with_permit(|permit| {
                self.count_activation(permit, finished);
                if next.is_some() {
                    permit.stats.dispatches.bump();
                } else if !has_levels {
                    next = permit.queues.pop(Normal);
                }
                let queued = || permit.queues.len(arena.levels());
                (permit.index, permit.fairness.is_due(finished, handed_over, queued))
            }) else {
                // The task blocked, and went on without a slot.
                finished.then(|| arena.group.count_end_outside_slots());
                return next.into_iter().for_each(|task| self.put_back(task, true));
            };
            if is_due || yielded {
                self.relieve_backlogs(next.is_none());
            }
            if has_levels {
                next = self.choose_among_levels(next, yielded, is_due);
            } else if is_due || yielded {
                next = next.and_then(|task| self.go_behind(Normal, task, is_due));
            }
            if next.is_none() && !is_due {
                context.task_slot.set(None);
                let level = if has_levels { Level::High } else { Normal };
                next = self.next_of(arena.queues.chunk(level, slot), level);
            }
            let Some(next) = next.or_else(|| self.next_task()) else { return };
            task = next;
        }
    }

    #[inline(always)]
    pub(super) fn count_activation(self, permit: &Permit, finished: bool) {
        permit.stats.activations.bump();
        if finished {
            self.arena.group.window.count_in_slot(&permit.stats, -1)
        } else {
            permit.stats.suspensions.bump()
        }
    }

    /// The slot's newest task, or else the oldest from outside, another slot or a neighbour, by rank.
    #[inline(never)]
    fn next_task(self) -> Option<Runnable> {
        let levels = self.arena.group.by_rank(self.arena.levels());
        let from_here = levels.iter().find_map(|&level| self.take(level, self.arena));
        let task = from_here.or_else(|| {
            let mut shared = levels.iter().filter(|&&level| level != Pinned);
            shared.find_map(|&level| {
                self.arena.overloaded_neighbours().find_map(|it| self.take(level, it))
            })
        });
        if task.is_none() {
            self.context.with_permit(|permit| self.arena.queues.run_dry(&mut permit.queues));
        }
        task
    }

    /// Also notes whether the task is pinned.
    pub(super) fn take(self, level: Level, from: Arena<'_>) -> Option<Runnable> {
        let Self { arena, context } = self;
        let (slot, taken) = context.with_permit(|permit| {
            let taken = arena.queues.take_own(level, &mut permit.queues).or_else(|| {
                if permit.queues.len(arena.levels()) == 0 {
                    permit.fairness.queue_emptied();
                }
                arena.queues.take_injected(level, &from.queues, &mut permit.queues)
            });
            (permit.index, taken)
        })?;
        let (task, brought_more) = taken.or_else(|| self.steal(level, from, slot))?;
        context.task_slot.set((level == Pinned).then_some(slot));
        brought_more.then(|| arena.announce_tasks());
        Some(task)
    }

    /// Goes on until a task is ready, since those in a backlog may all have to wait.
    fn steal(self, level: Level, from: Arena<'_>, slot: usize) -> Taken {
        let Self { arena, context } = self;
        let (own, queues) = (arena.queues.chunk(level, slot), &arena.queues);
        let (mut backlog, mut has_stolen) = (own, false);
        loop {
            if let Some(task) = backlog
                .pop(arena.group.route)
                .and_then(|it| it.or_else(|| self.next_of(own, level)))
            {
                return Some((task, false));
            } else if std::mem::replace(&mut has_stolen, true)
                && let flags = arena.flags.get()
                && (flags.has(PAUSED) || self.must_give_up_slot(flags))
            {
                return None;
            }
            backlog = match context.with_permit(|it| {
                in_search(|| queues.steal(level, &from.queues, &mut it.queues))
            })?? {
                Stolen::Task(task, brought_more) => return Some((task, brought_more)),
                Stolen::OneOf(backlog) => backlog,
                Stolen::Chunk => (from.announce_unless_watched(), own).1,
            };
        }
    }

    pub(super) fn has_tasks(self, level: Level) -> bool {
        self.context.with_permit(|permit| self.arena.queues.has_tasks_for(level, permit.index))
            == Some(true)
    }

    #[inline(always)]
    pub(super) fn go_behind(
        self,
        level: Level,
        task: Runnable,
        looks_around: bool,
    ) -> Option<Runnable> {
        let queues = &self.arena.queues;
        let (next, any_moved) = self
            .context
            .with_permit(|it| queues.go_behind(level, &mut it.queues, task, looks_around))?;
        any_moved.then(|| self.arena.announce_tasks());
        next
    }

    /// Makes it the slot's newest again, which does not count as a dispatch.
    pub(super) fn requeue(self, level: Level, task: Runnable) {
        let mut permit = self.context.permit.borrow_mut();
        self.arena.queues.push(level, permit.as_mut().map(|it| &mut it.queues), task);
        drop(permit);
        self.arena.announce_tasks();
    }

    /// A task that was handed over continues a chain, so any slot runs it first. Others go back to this slot's
    /// queue: elsewhere they would interrupt a recursion, whose ancestors may each be holding a thread.
    #[cold]
    fn put_back(self, task: Runnable, was_handed_over: bool) {
        match (self.context.task_slot.get(), self.arena.group.level_of(&task)) {
            (Some(slot), _) => self.arena.push_pinned(slot, task),
            (None, Normal) if was_handed_over => {
                self.arena.queues.push_interrupted(task);
                self.arena.announce_tasks();
            }
            (None, level) => {
                (level != Normal).then(|| self.arena.group.use_all_levels());
                self.requeue(level, task);
            }
        }
    }

    /// Dispatches a task of another domain or device, and one that a task stolen from a neighbour hands over.
    pub(super) fn unless_it_belongs_elsewhere(self, task: Runnable) -> Option<Runnable> {
        let Arena { group, parts } = self.arena;
        let home = match task.domain() {
            Domain::Host => group.entered_by(task.route()),
            domain => Some(group.device_arena(domain)?),
        };
        if home.map_or(parts.plan.device.is_none(), |home| home == parts.index) {
            return Some(task);
        }
        group.dispatch(home, task);
        None
    }
}
