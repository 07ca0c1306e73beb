//! A thread's state in an arena, found through a thread-local. A worker has one context for life, and the
//! caller of a batch has one for that batch. Of a thread's contexts in one group, all but the innermost
//! are lending.

use super::arena::Arena;
use super::group::Group;
use super::slot::Permit;
use super::worker::Worker;
use std::cell::{Cell, RefCell};
use std::ptr;

#[derive(Default)]
pub(super) struct WorkerContext {
    /// It outlives the context.
    group: *const Group,
    outer: *const WorkerContext,
    pub(super) arena: usize,
    /// Whether the thread is the group's own.
    pub(super) is_worker: bool,
    /// `None` while the slot is lent, or the thread has given up waiting for one, and runs over budget.
    pub(super) permit: RefCell<Option<Box<Permit>>>,
    pub(super) is_lending: Cell<bool>,
    pub(super) is_over_budget: Cell<bool>,
    pub(super) in_item: Cell<bool>,
    pub(super) has_ticket: Cell<bool>,
    /// Tasks that the current activation has admitted.
    pub(super) admitted: Cell<usize>,
    /// Tasks that it has made ready, by admitting or releasing them.
    pub(super) readied: Cell<usize>,
    /// Admissions while the window was full, and the submitter that the last sample of them found.
    pub(super) admitted_while_full: Cell<usize>,
    pub(super) followed: Cell<usize>,
    /// Whether its long run of admissions goes into the thread's backlog.
    pub(super) uses_backlog: Cell<bool>,
    /// Turns of waits since the slot was last lent.
    pub(super) busy_turns: Cell<usize>,
    /// The slot that the task in hand is pinned to.
    pub(super) task_slot: Cell<Option<usize>>,
    /// The slot on whose CPU the thread runs.
    pub(super) cpu_slot: Cell<Option<usize>>,
    turns: Cell<usize>,
}

#[cfg(not(loom))]
thread_local!(static INNERMOST: Cell<*const WorkerContext> = const { Cell::new(ptr::null()) });
#[cfg(loom)]
loom::thread_local!(static INNERMOST: Cell<*const WorkerContext> = Cell::new(ptr::null()));

impl WorkerContext {
    /// Gives this thread a new context, with no permit yet, while `f` runs.
    pub(super) fn enter<R>(
        arena: Arena<'_>,
        is_worker: bool,
        f: impl FnOnce(Worker<'_>) -> R,
    ) -> R {
        struct Leave(*const WorkerContext);
        impl Drop for Leave {
            fn drop(&mut self) {
                INNERMOST.with(|innermost| innermost.set(self.0));
            }
        }
        let (group, outer) = (ptr::from_ref(arena.group), INNERMOST.with(Cell::get));
        let context = Self { group, outer, arena: arena.index, is_worker, ..Self::default() };
        let _leave = Leave(outer);
        INNERMOST.with(|innermost| innermost.set(&context));
        f(Worker { arena, context: &context })
    }

    /// Calls `f` with this thread's innermost context in `group`.
    #[inline(always)]
    pub(super) fn find<R>(group: &Group, f: impl FnOnce(Option<&Self>) -> R) -> R {
        Self::find_by(|context| ptr::eq(context.group, group), f)
    }

    pub(super) fn innermost<R>(f: impl FnOnce(Option<&Self>) -> R) -> R {
        Self::find_by(|_| true, f)
    }

    /// Calls `f` with the group that this thread is a worker of, if there is one.
    pub(super) fn with_own_group<R>(f: impl FnOnce(&Group) -> R) -> Option<R> {
        // SAFETY: `enter` borrows the group for as long as the context lasts.
        Self::find_by(|it| it.is_worker, |it| it.map(|context| f(unsafe { &*context.group })))
    }

    #[inline(always)]
    fn find_by<R>(matches: impl Fn(&Self) -> bool, f: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: a context stays on the stack until everything called inside `enter` has returned.
        let mut context = unsafe { INNERMOST.with(Cell::get).as_ref() };
        while let Some(other) = context.filter(|it| !matches(it)) {
            // SAFETY: an outer context outlives an inner one.
            context = unsafe { other.outer.as_ref() };
        }
        f(context)
    }

    /// Each thread starts with its own arena.
    pub(super) fn next_turn(&self) -> usize {
        self.turns.replace(self.turns.get().wrapping_add(1)).wrapping_add(self.arena)
    }

    /// `f` runs no code of the user's, which could come back here.
    #[inline(always)]
    pub(super) fn with_permit<R>(&self, f: impl FnOnce(&mut Permit) -> R) -> Option<R> {
        self.permit.borrow_mut().as_deref_mut().map(f)
    }
}
