//! Choosing the current scheduler by hand: for a stretch of one thread, or for the process.
#![forbid(unsafe_code)]

use super::{AtomicRoute, Route, Scheduler, context};
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::marker::PhantomData;

/// The overrides made in one frame, or outside all frames, oldest first.
#[derive(Default)]
pub(super) struct List(Vec<(u64, Route)>);

impl List {
    pub(super) fn innermost(&self) -> Option<Route> {
        self.0.last().map(|&(_, route)| route)
    }

    fn remove(&mut self, id: u64) -> Option<()> {
        let index = self.0.iter().rposition(|&(other, _)| other == id)?;
        self.0.remove(index);
        Some(())
    }
}

crate::sync::local! {
    static OUTSIDE_FRAMES: RefCell<List> = RefCell::new(List(Vec::new()));
}
crate::sync::local! {
    static MADE: Cell<u64> = Cell::new(0);
}

#[cfg(not(loom))]
static GLOBAL: AtomicRoute = AtomicRoute::unset_static();
#[cfg(loom)]
loom::lazy_static! {
    static ref GLOBAL: AtomicRoute = AtomicRoute::unset();
}

/// Makes `route` the current scheduler wherever no task, batch item or override gives another.
pub fn set_global_route(route: Option<Route>) {
    GLOBAL.store(route);
}

pub(super) fn outside_frames() -> Option<Route> {
    let overridden = OUTSIDE_FRAMES.try_with(|list| list.borrow().innermost());
    overridden.ok().flatten().or_else(Route::global)
}

impl Route {
    /// The scheduler of the innermost running task, batch item, `block_on` or [`ScopedScheduler`]
    /// on this thread, or else the global one if that has been set.
    #[inline]
    pub fn current() -> Option<Self> {
        context::current()
    }

    /// The global scheduler, if one has been set.
    #[doc(hidden)]
    pub fn global() -> Option<Self> {
        if cfg!(loom) { None } else { GLOBAL.load() }
    }
}

/// Makes a scheduler the current one on this thread, until this is dropped.
///
/// Other threads are not affected, and a task or batch item that runs meanwhile still has its own
/// scheduler. It does not keep the scheduler running. Overrides may be dropped in any order, and
/// one made in a task ends with that activation at the latest.
#[derive(Debug)]
#[must_use = "the override ends when this is dropped"]
pub struct ScopedScheduler {
    id: u64,
    this_thread: PhantomData<*const ()>,
}

impl ScopedScheduler {
    /// Starts the override.
    pub fn new(scheduler: &impl Scheduler) -> Self {
        let id = MADE.with(|made| made.replace(made.get() + 1));
        let entry = (id, scheduler.route());
        context::innermost(|frame| match frame {
            Some(frame) => frame.edit_notes(|notes| notes.overrides.0.push(entry)),
            None => OUTSIDE_FRAMES.with(|list| list.borrow_mut().0.push(entry)),
        });
        Self { id, this_thread: PhantomData }
    }
}

impl Drop for ScopedScheduler {
    fn drop(&mut self) {
        let id = self.id;
        if context::find(|frame| frame.edit_any_notes(|notes| notes.overrides.remove(id))).is_none()
        {
            let _ = OUTSIDE_FRAMES.try_with(|list| list.borrow_mut().remove(id));
        }
    }
}
