//! A thread's place in an arena, found through a thread-local. A worker has one for life, and the
//! caller of a batch has one for that batch. Of a thread's seats in one group, all but the innermost
//! are lending.

use super::arena::Arena;
use super::group::Group;
use super::slot::Permit;
use std::cell::{Cell, RefCell};
use std::ptr;

pub(super) struct Seat {
    /// It outlives the seat.
    group: *const Group,
    pub(super) arena: usize,
    outer: *const Seat,
    pub(super) is_worker: bool,
    /// `None` while the slot is lent, or the thread runs over budget.
    pub(super) permit: RefCell<Option<Box<Permit>>>,
    pub(super) is_lending: Cell<bool>,
    pub(super) is_over_budget: Cell<bool>,
    pub(super) in_item: Cell<bool>,
    pub(super) has_ticket: Cell<bool>,
    /// Tasks that the current activation has admitted.
    pub(super) admitted: Cell<usize>,
    /// Turns of waits since the slot was last lent.
    pub(super) busy_turns: Cell<usize>,
    /// The slot that the task in hand is tied to.
    pub(super) tied_to: Cell<Option<usize>>,
    /// The slot whose CPU the thread is pinned to.
    pub(super) pinned_for: Cell<Option<usize>>,
    turn: Cell<usize>,
}

#[cfg(not(loom))]
thread_local!(static INNERMOST: Cell<*const Seat> = const { Cell::new(ptr::null()) });
#[cfg(loom)]
loom::thread_local!(static INNERMOST: Cell<*const Seat> = Cell::new(ptr::null()));

impl Seat {
    /// Gives this thread a new seat, with no permit yet, while `f` runs.
    pub(super) fn take<R>(arena: Arena<'_>, is_worker: bool, f: impl FnOnce(&Self) -> R) -> R {
        struct Leave(*const Seat);
        impl Drop for Leave {
            fn drop(&mut self) {
                INNERMOST.with(|innermost| innermost.set(self.0));
            }
        }
        let seat = Self {
            group: arena.group,
            arena: arena.index,
            outer: INNERMOST.with(Cell::get),
            is_worker,
            permit: RefCell::new(None),
            is_lending: Cell::new(false),
            is_over_budget: Cell::new(false),
            in_item: Cell::new(false),
            has_ticket: Cell::new(false),
            admitted: Cell::new(0),
            busy_turns: Cell::new(0),
            tied_to: Cell::new(None),
            pinned_for: Cell::new(None),
            turn: Cell::new(arena.index),
        };
        let _leave = Leave(seat.outer);
        INNERMOST.with(|innermost| innermost.set(&seat));
        f(&seat)
    }

    /// Calls `f` with this thread's innermost seat in `group`.
    #[inline(always)]
    pub(super) fn find<R>(group: &Group, f: impl FnOnce(Option<&Self>) -> R) -> R {
        Self::innermost(
            #[inline(always)]
            |mut seat| {
                while let Some(other) = seat.filter(|seat| !ptr::eq(seat.group, group)) {
                    // SAFETY: an outer seat outlives an inner one.
                    seat = unsafe { other.outer.as_ref() };
                }
                f(seat)
            },
        )
    }

    #[inline(always)]
    pub(super) fn innermost<R>(f: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: a seat stays on the stack until everything called inside `take` has returned.
        f(unsafe { INNERMOST.with(Cell::get).as_ref() })
    }

    /// Calls `f` with the group that this thread is a worker of, if there is one.
    pub(super) fn with_employer(f: impl FnOnce(&Group)) {
        Self::innermost(|seat| {
            // SAFETY: an outer seat outlives an inner one.
            let mut seats = std::iter::successors(seat, |seat| unsafe { seat.outer.as_ref() });
            if let Some(seat) = seats.find(|seat| seat.is_worker) {
                // SAFETY: `take` borrows the group for as long as the seat lasts.
                f(unsafe { &*seat.group });
            }
        });
    }

    pub(super) fn next_turn(&self) -> usize {
        self.turn.replace(self.turn.get().wrapping_add(1))
    }

    /// `f` runs no code of the user's, which could come back here.
    #[inline(always)]
    pub(super) fn with_permit<R>(&self, f: impl FnOnce(&mut Permit) -> R) -> Option<R> {
        self.permit.borrow_mut().as_deref_mut().map(f)
    }
}
