//! What a scope knows of its tasks: how many are alive, which they are, and how they failed.
//!
//! None of it depends on a handle or buffer being dropped, so leaking those is safe.

use crate::bag::Bag;
use crate::scheduler::Route;
use crate::scheduler::wait::{self, Terms};
use crate::sync::{AcqRel, Acquire, AtomicUsize, Guarded, Relaxed};
use crate::task::{Reason, TaskRef};
use crate::waker_slot::{FIRED, WakerSlot};
use crate::{Error, ErrorKind, observe, unwind};
use alloc::{collections::BTreeSet, sync::Arc, vec::Vec};
use core::future::poll_fn;
use core::ptr::NonNull;
use core::task::Poll;

/// The list is swept of spent tasks after this many more than survived the last sweep.
const SWEEP_AFTER: usize = if cfg!(loom) { 2 } else { 64 };

pub(crate) struct Members {
    /// Live tasks, and one for the scope until it waits. Its updates pair with each other.
    alive: AtomicUsize,
    /// Set by the scope before it gives up its count, and taken by whoever gives up the last.
    all_gone: Guarded<Option<Arc<Latch>>>,
    tasks: Bag<TaskRef>,
    /// These two only save work, so they are Relaxed.
    until_sweep: AtomicUsize,
    last_failure: AtomicUsize,
    failures: Bag<Error>,
    /// Not zero once the scope's wait has failed. Relaxed, since it guards no memory.
    cancelling: AtomicUsize,
}

// SAFETY: `alive` guards `all_gone`, and the rest is atomic.
unsafe impl Sync for Members {}

/// A task's count in its scope.
pub(crate) struct Member(NonNull<Members>);

impl Member {
    #[cfg(feature = "std")]
    pub(crate) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// # Safety
    /// The task has not left.
    #[cold]
    pub(crate) unsafe fn record(&self, error: &Error) {
        // SAFETY: the scope waits for the task to leave.
        let members = unsafe { self.0.as_ref() };
        // One failure often passes through many tasks. The bag keeps its identity from reuse.
        if members.last_failure.swap(error.identity(), Relaxed) != error.identity() {
            members.failures.add(error.clone());
        }
    }

    /// The scope may be gone before this returns.
    ///
    /// # Safety
    /// It is called once.
    #[inline]
    pub(crate) unsafe fn leave(&self) {
        // SAFETY: only the last to leave goes on, and the scope waits until that one sets the latch.
        unsafe {
            if self.0.as_ref().alive.fetch_sub(1, AcqRel) == 1 {
                self.0.as_ref().all_gone.replace(None).expect("the scope is waiting").set();
            }
        }
    }
}

impl Members {
    pub(super) fn new() -> Self {
        Self {
            alive: AtomicUsize::new(1),
            all_gone: Guarded::new(None),
            tasks: Bag::new(),
            until_sweep: AtomicUsize::new(SWEEP_AFTER),
            last_failure: AtomicUsize::new(0),
            failures: Bag::new(),
            cancelling: AtomicUsize::new(0),
        }
    }

    /// Only the scope's closure and what it has started can call this, so the count is not zero.
    #[inline]
    pub(crate) fn join(&self) -> Member {
        self.alive.fetch_add(1, Relaxed);
        Member(self.into())
    }

    #[inline]
    pub(crate) fn list(&self, task: TaskRef) {
        self.tasks.add(task);
        if self.until_sweep.fetch_sub(1, Relaxed) == 1 {
            let kept = self.tasks.retain(|task| !task.is_spent());
            self.until_sweep.store(kept + SWEEP_AFTER, Relaxed);
        }
        // The scope's own pass has missed this task, and any that the sweep had taken out.
        if self.cancelling.load(Relaxed) != 0 {
            self.cancel_all();
        }
    }

    #[cold]
    fn cancel_all(&self) {
        self.tasks.retain(|task| {
            task.cancel(Reason::Requested);
            !task.is_spent()
        });
    }

    /// Returns once every body and unclaimed result is destroyed. If the wait failed, the tasks were
    /// cancelled, and this gives the reason.
    pub(super) fn end(&self, route: Route, terms: Terms) -> Result<(), Error> {
        let mut outcome = Ok(());
        // The destructor of a result can start more tasks.
        loop {
            outcome = outcome.and(self.wait_for_all(route, terms));
            let mut any = false;
            for task in self.tasks.take() {
                any = true;
                // SAFETY: the scope still lasts, and this reference is ours.
                unsafe { task.discard_result() };
            }
            if !any {
                observe::joined(core::ptr::from_ref(self).addr());
                return outcome;
            }
        }
    }

    fn wait_for_all(&self, route: Route, terms: Terms) -> Result<(), Error> {
        // Acquire pairs with `leave`.
        if self.alive.load(Acquire) == 1 {
            return Ok(());
        }
        let latch = Arc::new(Latch { word: AtomicUsize::new(0), slot: WakerSlot::new() });
        // SAFETY: nobody reads it while we have our count, which we then give up once.
        unsafe {
            self.all_gone.replace(Some(latch.clone()));
            Member(self.into()).leave();
        }
        let outcome = latch.wait(self, route, terms);
        if outcome.is_err() {
            self.cancelling.store(1, Relaxed);
            self.cancel_all();
            if let Err(error) = latch.wait(self, route, terms.insistent()) {
                unwind::abort(format_args!(
                    "a scope can neither wait for its tasks nor cancel them: {error}"
                ));
            }
        }
        self.alive.store(1, Relaxed);
        outcome
    }

    /// Each distinct failure, oldest first.
    pub(super) fn take_failures(&self) -> Vec<Error> {
        let mut seen = BTreeSet::new();
        self.failures.take().filter(|error| seen.insert(error.identity())).collect()
    }
}

struct Latch {
    word: AtomicUsize,
    slot: WakerSlot,
}

// SAFETY: `word` guards `slot`.
unsafe impl Sync for Latch {}

impl Latch {
    fn set(&self) {
        // SAFETY: this is the update that `fired` asks for.
        if let Some(waker) = unsafe { self.slot.fired(self.word.fetch_or(FIRED, AcqRel)) } {
            waker.wake();
        }
    }

    /// Only the scope calls this. It does not unwind.
    fn wait(&self, scope: &Members, route: Route, terms: Terms) -> Result<(), Error> {
        let location = terms.location;
        let set = poll_fn(|cx| {
            // SAFETY: `word` guards the slot, and the scope is its only waiter.
            if unsafe { self.slot.arm(&self.word, cx.waker()) } {
                observe::pending::scope(core::ptr::from_ref(scope).addr(), location);
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        unwind::catch(|| wait::block_on(route, terms, set))
            .unwrap_or_else(|panic| Err(panic.into_error(ErrorKind::CleanUpPanicked, location)))
    }
}
