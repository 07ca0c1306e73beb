//! A buffer inside a task, and the steps that a task takes with all of its own.

use super::mode::{self, Mode};
use super::{AccessKind, Buffers, EachInput, Inputs, Lend, View};
use crate::epoch::{Borrowed, Claim, EpochPtr, Hold, Kind, Reads, ValuePtr, Waiter, Writes};
use crate::raw::{Home, RawTask, ReadyTasks};
use crate::sys::{Error, ErrorKind, Site};
use crate::trace::{Provenance, Stamp};
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::task::{Context, Poll, ready};

pub(super) type Readiness = Poll<Result<(), Error>>;

/// One access of a task. Users cannot name this trait.
///
/// # Safety
/// The unsafe methods are for whoever is running or ending the task, in this order.
pub trait Input {
    /// The turn that it waits for. Any thread may ask, for as long as it is held.
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        None
    }

    /// What the task must take before it runs, if it must run alone.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    fn contender(&self) -> Option<&super::shared::Contender> {
        None
    }

    /// The reason, if any, why the task cannot run. Every input's turn has come, and its contenders have won.
    unsafe fn check(&self, _: Site) -> Result<(), Error> {
        Ok(())
    }

    /// Readies whatever needs more than its turn. Every input has passed `check`.
    #[inline(always)]
    unsafe fn poll_ready(&self, _: Site, _: &mut Context<'_>) -> Readiness {
        Poll::Ready(Ok(()))
    }

    /// Undoes `poll_ready`, if that was reached. The views are gone. It does not unwind.
    #[inline(always)]
    unsafe fn finish(&self) {}

    /// Gives up its hold, once. `had_turn` may be false if the caller does not know. It does not unwind.
    unsafe fn release(&self, _had_turn: bool, _failure: Option<&Error>, _: &mut ReadyTasks) {}
}

/// Proof that some inputs are ready, are lent once, and stay held while their views are used. Users cannot
/// name this type.
#[derive(Clone, Copy)]
pub struct Granted(());

/// A hold, and its place in the gate. It has no destructor. Users cannot name this type.
#[repr(C)]
pub struct Dependency {
    node: UnsafeCell<Node>,
    pub(crate) epoch: EpochPtr,
}

/// The provenance is needed only until the task is admitted, and the waiter only from then on.
#[repr(C)]
union Node {
    provenance: Provenance,
    waiter: ManuallyDrop<Waiter>,
}

impl Dependency {
    #[inline(always)]
    pub(crate) fn new((epoch, provenance): (EpochPtr, Provenance)) -> Self {
        Self { node: UnsafeCell::new(Node { provenance }), epoch }
    }

    #[inline(always)]
    pub(crate) fn claim(&self, kind: AccessKind) -> Claim {
        Claim { epoch: self.epoch, writes: kind != AccessKind::Read }
    }

    /// # Safety
    /// It is held, and `wait_in` has not been called.
    pub(crate) unsafe fn borrow(&self, kind: AccessKind) -> Borrowed<'_> {
        // SAFETY: passed on from the caller, so the node still holds the provenance.
        unsafe { Borrowed::new(self.claim(kind), (*self.node.get()).provenance) }
    }

    /// # Safety
    /// `wait_in` has not been called.
    #[inline(always)]
    unsafe fn stamp(&self) -> Stamp {
        // SAFETY: passed on from the caller, so the node still holds the provenance.
        unsafe { (*self.node.get()).provenance }.stamp()
    }

    /// Puts its node in the claim's gate, which will tell `task` of its turn. Returns false if that has come.
    ///
    /// # Safety
    /// The claim is held. The node is in no gate, and stays where it is until then. The task may be freed before
    /// this returns.
    #[inline]
    pub(crate) unsafe fn wait_in(this: *const Self, claim: Claim, task: RawTask) -> bool {
        // SAFETY: the node is in no gate, and the waiter lies at its start.
        unsafe {
            let waiter = NonNull::new_unchecked((*this).node.get()).cast::<Waiter>();
            waiter.write(Waiter::new(Some(task)));
            claim.enqueue(waiter)
        }
    }
}

/// Whether an access in mode `M` can go ahead. Only a mode that needs content looks at it.
///
/// # Safety
/// The caller holds `epoch`, whose value is a `T`, and its turn has come.
#[inline(always)]
pub(crate) unsafe fn check<T, M: Mode>(epoch: EpochPtr, location: Site) -> Result<(), Error> {
    // SAFETY: no other writer has its turn.
    unsafe { mode::check::<M>(|| epoch.failure(), || (*epoch.content::<T>()).is_none(), location) }
}

/// An ordinary read or write. Users cannot name this type.
pub struct Plain<T, M, K: Kind>(Dependency, PhantomData<fn(T, M, K)>);

impl<T, M: Mode, K: Kind> Plain<T, M, K> {
    const CAN_FILL: bool = K::WRITES && !M::NEEDS_CONTENT;

    #[inline(always)]
    pub(super) fn new(hold: Hold<T, K>) -> Self {
        Self(Dependency::new(hold.into_raw()), PhantomData)
    }
}

impl<'a, T: 'a, M: Mode> Plain<T, M, Reads> {
    #[inline(always)]
    pub(super) fn lend(&self, _: Granted) -> &'a M::Content<T> {
        // SAFETY: it has passed its check, and its hold keeps writers out.
        unsafe { M::project(&*self.0.epoch.content()).unwrap_unchecked() }
    }
}

impl<'a, T: 'a, M: Mode> Plain<T, M, Writes> {
    #[inline(always)]
    pub(super) fn lend_mut(&self, _: Granted) -> &'a mut M::Content<T> {
        // SAFETY: it has passed its check, and its hold keeps every other access out.
        unsafe {
            if M::DISCARDS_CONTENT {
                ValuePtr::<T>::of(self.0.epoch).clear();
            }
            M::project_mut(&mut *self.0.epoch.content()).unwrap_unchecked()
        }
    }
}

impl<T, M: Mode, K: Kind> Input for Plain<T, M, K> {
    #[inline(always)]
    fn dependency(&self) -> Option<(&Dependency, AccessKind)> {
        let write = if M::DISCARDS_CONTENT { AccessKind::Overwrite } else { AccessKind::Write };
        Some((&self.0, if K::WRITES { write } else { AccessKind::Read }))
    }

    #[inline(always)]
    unsafe fn check(&self, location: Site) -> Result<(), Error> {
        // SAFETY: passed on from the caller.
        unsafe { check::<T, M>(self.0.epoch, location) }
    }

    #[inline(always)]
    unsafe fn poll_ready(&self, _: Site, cx: &mut Context<'_>) -> Readiness {
        // SAFETY: passed on from the caller.
        let waits = Self::CAN_FILL && !unsafe { self.0.epoch.poll_room(Some(cx.waker())) };
        if waits { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    #[inline(always)]
    unsafe fn finish(&self) {
        // SAFETY: passed on from the caller.
        Self::CAN_FILL.then(|| unsafe { self.0.epoch.end_fill() });
    }

    #[inline(always)]
    unsafe fn release(&self, had_turn: bool, failure: Option<&Error>, ready: &mut ReadyTasks) {
        // SAFETY: passed on from the caller.
        unsafe {
            match (K::WRITES, had_turn) {
                (false, _) => self.0.epoch.release(ready),
                (true, true) => self.0.epoch.end_write(failure.cloned(), ready),
                (true, false) => self.0.epoch.leave_write(failure.cloned(), ready),
            }
        }
    }
}

/// # Safety
/// Every input's turn has come, and they stay held while the views are used. The caller is running
/// their task, and does not call this again once it is ready.
#[inline(always)]
pub(crate) unsafe fn poll_views<'a, B: Buffers + 'a>(
    inputs: &Inputs<B>,
    location: Site,
    cx: &mut Context<'_>,
) -> Poll<Result<View<'a, B>, Error>> {
    #[cfg(feature = "alloc")]
    if B::SUSPENDS {
        ready!(super::shared::poll_contenders(inputs, location, cx))?;
    }
    let mut failure = None;
    inputs.each(|input| {
        // SAFETY: passed on from the caller.
        failure = failure.take().or_else(|| unsafe { input.check(location) }.err());
    });
    failure.map_or(Ok(()), Err)?;
    // SAFETY: they have passed their checks.
    ready!(unsafe { poll_all_ready(inputs, location, cx) })?;
    Poll::Ready(Ok(<B as Lend<'a>>::lend(inputs, Granted(()))))
}

/// Ready once all are, or one has failed. Polling them all lets their transfers overlap.
///
/// # Safety
/// As for `Input::poll_ready`.
#[inline(always)]
pub(crate) unsafe fn poll_all_ready(
    inputs: &impl EachInput,
    at: Site,
    cx: &mut Context<'_>,
) -> Readiness {
    let mut all = Poll::Ready(Ok(()));
    inputs.each(|input| {
        if !matches!(all, Poll::Ready(Err(_))) {
            // SAFETY: passed on from the caller.
            match unsafe { input.poll_ready(at, cx) } {
                Poll::Ready(Ok(())) => {}
                other => all = other,
            }
        }
    });
    all
}

/// Turns a task's buffers into its inputs.
///
/// # Panics
/// If the task would wait for itself. Its writes fail.
#[inline(always)]
#[track_caller]
pub(crate) fn declare<B: Buffers>(buffers: B, home: &mut Home, location: Site) -> Inputs<B> {
    let inputs = buffers.into_inputs(home);
    if waits_for_itself(&inputs) {
        refuse(inputs, location);
    }
    inputs
}

#[cold]
#[track_caller]
fn refuse(inputs: impl EachInput, location: Site) -> ! {
    let why = "it names one value twice, or a whole and its part, so it would wait for itself; \
               only reads with no write taken between them may overlap";
    let error = Error::new(ErrorKind::Refused, location, why);
    // SAFETY: nothing was lent, there is no task, and the inputs are never used again.
    ReadyTasks::dispatch_after(|ready| unsafe {
        inputs.each(|input| input.finish());
        inputs.each(|input| input.release(false, Some(&error), ready));
    });
    panic!("{error}");
}

/// Calls `f` for each turn that the inputs wait for.
#[inline(always)]
pub(crate) fn each_dependency<'a>(
    inputs: &'a impl EachInput,
    mut f: impl FnMut(&'a Dependency, AccessKind),
) {
    inputs.each(|input| {
        if let Some((dependency, kind)) = input.dependency() {
            f(dependency, kind);
        }
    });
}

#[inline(always)]
pub(crate) fn count_dependencies(inputs: &impl EachInput) -> usize {
    let mut count = 0;
    each_dependency(inputs, |_, _| count += 1);
    count
}

/// The inputs are held, and new. Their stamps mostly spare it the epochs, which workers may be using.
#[inline(always)]
fn waits_for_itself(inputs: &impl EachInput) -> bool {
    // SAFETY: see above.
    let value = |epoch: EpochPtr| unsafe { epoch.value() };
    // Up to 16, comparing every pair beats sorting. For a tuple it compiles to straight code.
    #[cfg(feature = "alloc")]
    if let count @ 17.. = count_dependencies(inputs) {
        assert!(count < u32::MAX as usize, "a task can declare at most 2^32 - 2 buffers");
        let mut all = alloc::vec::Vec::with_capacity(count);
        each_dependency(inputs, |it, kind| all.push((value(it.epoch).cast(), (it.epoch, kind))));
        return any_clash(&mut all);
    }
    let mut found = false;
    each_dependency(inputs, |a, a_kind| {
        let (mut passed, own) = (false, (a.epoch, a_kind));
        each_dependency(inputs, |b, kind| {
            found |= passed
                && !can_repeat(own, (b.epoch, kind))
                // SAFETY: they have not been linked.
                && unsafe { a.stamp().may_share_value(b.stamp()) }
                && value(a.epoch) == value(b.epoch);
            passed |= core::ptr::eq(a, b);
        });
    });
    found
}

type Turn = (EpochPtr, AccessKind);

#[inline(always)]
fn can_repeat(a: Turn, b: Turn) -> bool {
    a == b && matches!(a.1, AccessKind::Read | AccessKind::Parts)
}

/// In a function that is generic over the inputs, the sort would be compiled again for each type of task.
#[cfg(feature = "alloc")]
fn any_clash(turns: &mut [(NonNull<()>, Turn)]) -> bool {
    turns.sort_unstable_by_key(|(value, _)| *value);
    turns.array_windows().any(|[a, b]| a.0 == b.0 && !can_repeat(a.1, b.1))
}
