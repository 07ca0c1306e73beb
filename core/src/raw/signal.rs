//! What a blocked thread sleeps on.
#![forbid(unsafe_code)]

use crate::sys::sync::{AcqRel, Acquire, AtomicUsize};
use alloc::{sync::Arc, task::Wake};
use core::task::Waker;
#[cfg(loom)]
pub(super) use loom::thread;
#[cfg(all(feature = "std", not(loom)))]
pub(super) use std::thread;

/// What the thread waits for may have happened.
const WOKEN: usize = 1;
/// A backend has work for the thread to help with.
const NUDGED: usize = 2;
/// The thread is in `while_blocked`.
const BLOCKED: usize = 4;

pub(crate) struct Signal {
    /// Setting a bit pairs with taking it.
    bits: AtomicUsize,
    #[cfg(feature = "std")]
    thread: thread::Thread,
    /// The scheduler whose task or batch item is blocked.
    #[cfg(feature = "std")]
    blocked_in: std::sync::OnceLock<crate::sys::Route>,
}

impl Signal {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            bits: AtomicUsize::new(0),
            #[cfg(feature = "std")]
            thread: thread::current(),
            #[cfg(feature = "std")]
            blocked_in: Default::default(),
        })
    }

    /// Lends `f` a signal that no earlier wait's waker can reach.
    #[cfg(all(feature = "std", not(loom)))]
    pub(crate) fn with<R>(f: impl FnOnce(&Arc<Self>) -> R) -> R {
        use core::cell::Cell;
        std::thread_local!(static SPARE: Cell<Option<Arc<Signal>>> = const { Cell::new(None) });

        let reset = |mut spare: Arc<Self>| {
            let Self { bits, blocked_in, .. } = Arc::get_mut(&mut spare)?;
            (*bits.get_mut(), _) = (0, blocked_in.take());
            Some(spare)
        };
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let signal = spare.and_then(reset).unwrap_or_else(Self::new);
        let result = f(&signal);
        let _ = SPARE.try_with(|spare| spare.set(Some(signal)));
        result
    }

    #[cfg(any(not(feature = "std"), loom))]
    pub(crate) fn with<R>(f: impl FnOnce(&Arc<Self>) -> R) -> R {
        f(&Self::new())
    }

    fn raise(&self, bit: usize) {
        let _before = self.bits.fetch_or(bit, AcqRel);
        #[cfg(feature = "std")]
        {
            if _before == BLOCKED {
                self.count_as_moving(true);
            }
            self.thread.unpark();
        }
    }

    #[cfg(feature = "std")]
    fn count_as_moving(&self, moves: bool) {
        use super::{pending::Stake, stall};
        if moves {
            stall::begin_announcement()
        } else {
            stall::end_announcement()
        }
        self.blocked_in
            .get()
            .inspect(|it| it.count_pending(Stake::Values, if moves { 1 } else { -1 }));
    }

    /// Runs `block`. From a raise until that returns, the thread counts as moving, so that a slow start after
    /// its wake is not taken for a deadlock, or for a reason to give way in `route`.
    #[cfg(feature = "std")]
    pub(super) fn while_blocked<R>(
        &self,
        route: Option<crate::sys::Route>,
        block: impl FnOnce() -> R,
    ) -> R {
        struct Unblock<'a>(&'a Signal);
        impl Drop for Unblock<'_> {
            fn drop(&mut self) {
                if self.0.bits.fetch_and(!BLOCKED, AcqRel) != BLOCKED {
                    self.0.count_as_moving(false);
                }
            }
        }
        route.inspect(|route| _ = self.blocked_in.set(route.last_whole()));
        if self.bits.fetch_or(BLOCKED, AcqRel) != 0 {
            self.count_as_moving(true);
        }
        let _unblock = Unblock(self);
        block()
    }

    fn take(&self, bit: usize) -> bool {
        self.bits.load(Acquire) & bit != 0 && self.bits.fetch_and(!bit, AcqRel) & bit != 0
    }

    pub(super) fn take_wake(&self) -> bool {
        self.take(WOKEN)
    }

    pub(super) fn clear_nudge(&self) {
        self.take(NUDGED);
    }

    #[cfg(feature = "std")]
    pub(super) fn is_woken(&self) -> bool {
        self.bits.load(Acquire) & WOKEN != 0
    }

    pub(super) fn is_raised(&self) -> bool {
        self.bits.load(Acquire) & !BLOCKED != 0
    }

    pub(super) fn nudge_waker(self: &Arc<Self>) -> Waker {
        Arc::new(Nudge(self.clone())).into()
    }

    /// Returns once the signal is raised, or at the deadline.
    #[cfg(feature = "std")]
    pub(super) fn sleep(&self, deadline: Option<std::time::Instant>) {
        // A short task ends sooner than a sleeping thread wakes. Yielding lets it have our core.
        const YIELDS: u32 = if cfg!(loom) { 0 } else { 24 };
        let mut yields = 0..YIELDS;
        while !self.is_raised() {
            let left = deadline.map(|at| at.saturating_duration_since(std::time::Instant::now()));
            match left {
                Some(core::time::Duration::ZERO) => return,
                _ if yields.next().is_some() => thread::yield_now(),
                #[cfg(not(loom))]
                Some(left) => thread::park_timeout(left),
                _ => thread::park(),
            }
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise(WOKEN);
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise(WOKEN);
    }
}

struct Nudge(Arc<Signal>);

impl Wake for Nudge {
    fn wake(self: Arc<Self>) {
        self.0.raise(NUDGED);
    }
}
