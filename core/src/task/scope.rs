//! What a scope knows of its tasks: how many are alive, which they are, and how they failed.
//!
//! None of it depends on a handle or buffer being dropped, so leaking those is safe.

use super::{JoinHandle, body::Body, heap};
use crate::raw::wait::{self, WaitOptions};
use crate::raw::{Attributes, Link, Reason, TaskRef, context, observe};
use crate::sys::sync::{AcqRel, Acquire, AtomicUsize, Guarded, Relaxed};
use crate::sys::waker_slot::{FIRED, WakerSlot};
use crate::sys::{Error, ErrorKind, Route, list::Bag, unwind};
use crate::trace::{Awaited, Event};
use alloc::{sync::Arc, vec::Vec};
use core::future::poll_fn;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::task::Poll;

/// The list is swept of spent tasks after this many more than survived the last sweep.
const SWEEP_AFTER: usize = if cfg!(loom) { 2 } else { 64 };

pub(crate) struct ScopeState {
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
unsafe impl Sync for ScopeState {}

/// Starts tasks that may borrow whatever outlives the call of
/// [`Scheduler::scope`](crate::Scheduler::scope). Its tasks can use it to start more.
///
/// Each method is like the [`Scheduler`](crate::Scheduler) method of the same name.
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) link: Link<'scope>,
    state: &'scope ScopeState,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn with(&self, edit: impl FnOnce(&mut Attributes<'scope>)) -> Self {
        Self { link: self.link.with(edit), ..*self }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn admit<B: Body + 'scope>(
        &self,
        buffers: B::Buffers,
        body: B,
    ) -> JoinHandle<B::Output> {
        // SAFETY: `run` destroys the body and the result before `'scope` ends.
        unsafe { heap::start_borrowing(self.link, buffers, body, Some(self.state)) }
    }
}

#[track_caller]
pub(crate) fn run<'env, F, R>(link: Link<'env>, f: F) -> Result<R, Error>
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
{
    let state = ScopeState::new();
    let scope = Scope { link, state: &state, invariant: PhantomData };
    let (output, options) = (unwind::catch(|| f(&scope)), WaitOptions::user(None));
    let waited = unwind::catch(|| state.end(link.route(), options))
        .unwrap_or_else(|_panic| unwind::abort(format_args!("the end of a scope panicked")));
    let failures = Vec::from_iter(state.failures.take());
    match (output, waited) {
        (Err(panic), _) => panic.resume(),
        (_, Err(error)) if error.kind() == ErrorKind::Deadlock => panic!("{error}"),
        (Ok(output), waited) => {
            let all = Vec::from_iter(waited.err().into_iter().chain(failures));
            Error::all_of(&all).map_or(Ok(output), |error| Err(context::deliver(error)))
        }
    }
}

/// A task's count in its scope.
pub(crate) struct ScopeRef(NonNull<ScopeState>);

impl ScopeRef {
    pub(crate) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// # Safety
    /// The task has not left.
    #[cold]
    pub(crate) unsafe fn record(&self, error: &Error) {
        // SAFETY: the scope waits for the task to leave.
        let scope = unsafe { self.0.as_ref() };
        // One failure often passes through many tasks. The bag keeps its identity from reuse.
        if scope.last_failure.swap(error.identity(), Relaxed) != error.identity() {
            scope.failures.add(error.clone());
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

impl ScopeState {
    fn new() -> Self {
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
    pub(crate) fn join(&self) -> ScopeRef {
        self.alive.fetch_add(1, Relaxed);
        ScopeRef(self.into())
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
    fn end(&self, route: Route, options: WaitOptions) -> Result<(), Error> {
        let mut outcome = Ok(());
        // The destructor of a result can start more tasks.
        loop {
            outcome = outcome.and(self.wait_for_all(route, options));
            let mut any = false;
            for task in self.tasks.take() {
                any = true;
                // SAFETY: the scope still lasts, and this reference is ours.
                unsafe { task.discard_result() };
            }
            if !any {
                observe::note(|| Event::Joined(core::ptr::from_ref(self).addr()));
                return outcome;
            }
        }
    }

    fn wait_for_all(&self, route: Route, options: WaitOptions) -> Result<(), Error> {
        // Acquire pairs with `leave`.
        if self.alive.load(Acquire) == 1 {
            return Ok(());
        }
        let latch = Arc::new(Latch { word: AtomicUsize::new(0), slot: WakerSlot::new() });
        // SAFETY: nobody reads it while we have our count, which we then give up once.
        unsafe {
            self.all_gone.replace(Some(latch.clone()));
            ScopeRef(self.into()).leave();
        }
        let outcome = latch.wait(self, route, options);
        if outcome.is_err() {
            self.cancelling.store(1, Relaxed);
            self.cancel_all();
            if let Err(error) = latch.wait(self, route, options.insistent()) {
                unwind::abort(format_args!(
                    "a scope can neither wait for its tasks nor cancel them: {error}"
                ));
            }
        }
        self.alive.store(1, Relaxed);
        outcome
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
    fn wait(&self, scope: &ScopeState, route: Route, options: WaitOptions) -> Result<(), Error> {
        let (location, address) = (options.location, core::ptr::from_ref(scope).addr());
        let set = poll_fn(|cx| {
            // SAFETY: `word` guards the slot, and the scope is its only waiter.
            if unsafe { self.slot.arm(&self.word, cx.waker()) } {
                observe::note(|| Event::Awaits(Awaited::Scope(address), Some(location)));
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        unwind::catch(|| wait::block_on(route, options.for_scope(address), set))
            .unwrap_or_else(|panic| Err(panic.into_error(ErrorKind::CleanUpPanicked, location)))
    }
}
