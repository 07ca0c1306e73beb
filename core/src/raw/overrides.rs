//! Choosing the current scheduler by hand: for a stretch of one thread, or for the process.
#![forbid(unsafe_code)]

use super::{context, route::AtomicRoute};
use crate::sys::Route;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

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

crate::sys::sync::local! {
    static OUTSIDE_FRAMES: RefCell<List> = RefCell::new(List(Vec::new()));
    static MADE: Cell<u64> = Cell::new(0);
}

#[cfg(not(loom))]
static GLOBAL: AtomicRoute = AtomicRoute::unset();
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
    /// The scheduler of the innermost running task, batch item, `block_on` or [`ScopedScheduler`](crate::ScopedScheduler)
    /// on this thread, or else the global one if that has been set.
    #[inline]
    pub fn current() -> Option<Self> {
        context::current()
    }

    /// The global scheduler, if [`set_global_route`](crate::backend::set_global_route) has set one.
    pub fn global() -> Option<Self> {
        if cfg!(loom) { None } else { GLOBAL.load() }
    }
}

/// Makes `route` current on this thread. Returns the number to `remove` it by.
pub(crate) fn add(route: Route) -> u64 {
    let id = MADE.with(|made| made.replace(made.get() + 1));
    context::innermost(|frame| match frame {
        Some(frame) => frame.edit_notes(|notes| notes.overrides.0.push((id, route))),
        None => OUTSIDE_FRAMES.with(|list| list.borrow_mut().0.push((id, route))),
    });
    id
}

pub(crate) fn remove(id: u64) {
    if context::find(|frame| frame.edit_any_notes(|notes| notes.overrides.remove(id))).is_none() {
        let _ = OUTSIDE_FRAMES.try_with(|list| list.borrow_mut().remove(id));
    }
}
