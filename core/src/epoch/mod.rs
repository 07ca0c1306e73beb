//! Epochs: one write of a value, and the reads that follow it.
//!
//! A value's epochs form a chain, which owns the value. An epoch is held by its writer until its read gate opens. It counts
//! the holds of its readers, and those of the `Async` while it is the last in the chain. `hold` wraps those in safe types, and
//! `storage` is where epochs and values live.
//!
//! ```text
//!  write gate opens ─▶ writer ends ─▶ read gate opens ─▶ last holder leaves ─▶ next write gate
//! ```
//!
//! Every step is a release that the next one acquires, which orders all access to the value.
//!
//! By the time that the next write is taken, a worker on another core may have the last epoch. So the `Async` leaves its holds
//! on that to the new write, as a *debt*, which is *settled* by whoever first asks whether that write's turn has come.

mod credit;
mod gate;
mod hold;
#[cfg_attr(not(feature = "std"), path = "sized_no_std.rs")]
mod sized;
mod statics;
mod storage;

pub(crate) use gate::Waiter;
pub use hold::{Borrowed, Claimant, Kind, Reads, Writes};
pub(crate) use hold::{Chain, Hold, Shares, Turn, TurnWait};
pub(crate) use statics::{StaticEpochs, StaticValue};
pub use storage::ValuePtr;
pub(crate) use storage::{Ending, EpochSource, Heap};

use crate::raw::ReadyTasks;
use crate::sys::list::Stack;
use crate::sys::sync::{AcqRel, Acquire, AtomicUsize, Guarded, Relaxed, check_count};
use crate::sys::{Error, HAS_ALLOC, Site, kept, nesting};
use core::panic::Location;
use core::ptr::NonNull;
use credit::CREDIT;
use gate::{Debt, Gate, WakerNode};
use storage::{ValueCell, ValueHeader};

/// A debt needs the low bits of its address.
#[cfg_attr(feature = "std", repr(align(64)))]
pub(crate) struct Epoch {
    write_gate: Gate,
    read_gate: Gate,
    /// Nodes in the read gate whose wait was abandoned, for later waits to reuse.
    spare_nodes: Stack<WakerNode>,
    holders: AtomicUsize,
    /// Set before the `Async`'s holds are given up.
    next: Guarded<Option<EpochPtr>>,
    value: NonNull<ValueHeader>,
    /// Set by a writer that fails before its turn.
    early_failure: Guarded<Option<Error>>,
    taken_at: Site,
}

#[cfg(all(not(loom), feature = "alloc", target_pointer_width = "64"))]
static_assertions::assert_eq_size!(Epoch, [usize; 8]);

/// A pointer to an epoch. Users cannot name this type.
///
/// # Safety
/// The unsafe methods require that the caller holds the epoch. After one that gives up the hold,
/// and even before it returns, another thread may free the epoch and the value.
#[derive(Clone, Copy, PartialEq)]
pub struct EpochPtr(NonNull<Epoch>);

// SAFETY: an epoch has its own protocol. Whoever reaches the value through it has the value's bounds.
unsafe impl Send for EpochPtr {}
// SAFETY: as above.
unsafe impl Sync for EpochPtr {}

impl EpochPtr {
    /// Starts a chain, held by the `Async` and open to readers.
    ///
    /// # Safety
    /// `place` is room for an epoch from `value`'s storage, and the chain takes over both.
    #[inline]
    #[track_caller]
    unsafe fn first(place: NonNull<Epoch>, value: NonNull<ValueHeader>) -> Self {
        let written = Epoch { read_gate: Gate::new(true), ..Epoch::unwritten(value, true) };
        // SAFETY: passed on from the caller.
        unsafe { place.write(written) };
        Self(place)
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn address(self) -> NonNull<u8> {
        self.0.cast()
    }

    #[inline]
    unsafe fn get<'a>(self) -> &'a Epoch {
        // SAFETY: the caller's hold keeps the epoch alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) unsafe fn value(self) -> NonNull<ValueHeader> {
        // SAFETY: passed on from the caller.
        unsafe { self.get().value }
    }

    #[inline]
    pub(crate) unsafe fn taken_at(self) -> Site {
        // SAFETY: passed on from the caller.
        unsafe { self.get().taken_at }
    }

    /// The value's failure. The caller's turn has come too.
    #[inline]
    pub(crate) unsafe fn failure(self) -> Option<Error> {
        // SAFETY: it changes only as a write begins or ends, and the caller's turn keeps other writes out.
        unsafe { self.value().as_ref().failure.with(Clone::clone) }
    }

    /// The value, which is a `T`. Only an access whose turn has come may follow the pointer.
    #[inline]
    pub(crate) unsafe fn content<T>(self) -> *mut Option<T> {
        // SAFETY: passed on from the caller.
        unsafe { ValuePtr::of(self).content() }
    }

    /// Appends an epoch, held by its writer and the `Async`. The caller is the `Async`, with
    /// exclusive access, and gives up its `holds` on this one, unless there is no room.
    #[inline]
    #[track_caller]
    unsafe fn advance(
        self,
        holds: usize,
        allocate: impl FnOnce() -> Option<NonNull<Epoch>>,
    ) -> Option<Self> {
        // SAFETY: nobody reads `next` before our release, and a sole holder may reuse the epoch.
        unsafe {
            let epoch = self.get();
            if epoch.is_idle(holds) {
                WakerNode::release_spares(&epoch.spare_nodes);
                self.0.write(Epoch::unwritten(epoch.value, true));
                return Some(self);
            }
            let next = allocate()?;
            next.write(Epoch::unwritten(epoch.value, false));
            self.pass_on(holds, Self(next));
            Some(Self(next))
        }
    }

    /// Appends an epoch as `advance` does, but does not touch the one before.
    ///
    /// # Safety
    /// `place` is room for an epoch of `value`, and gets the `Async`'s debt.
    #[cfg(feature = "std")]
    #[inline(always)]
    #[track_caller]
    unsafe fn indebted(place: NonNull<Epoch>, value: NonNull<ValueHeader>, debt: Debt) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            place.write(Epoch {
                write_gate: Gate::unsettled(debt),
                ..Epoch::unwritten(value, false)
            })
        };
        Self(place)
    }

    /// Gives up the `Async`'s holds, now that `next` follows.
    #[inline(never)]
    unsafe fn pass_on(self, holds: usize, next: Self) {
        // SAFETY: nobody reads `next` before this release.
        unsafe {
            self.get().next.replace(Some(next));
            ReadyTasks::dispatch_after(|ready| self.release_holds(holds, ready));
        }
    }

    /// The caller has the writer's hold, or borrows it.
    #[inline(always)]
    unsafe fn settle(self) {
        #[cold]
        unsafe fn settle(this: EpochPtr) {
            // SAFETY: the debt's holds pass to whoever takes it.
            unsafe {
                this.get()
                    .write_gate
                    .take_debt()
                    .map(|it| it.epoch.pass_on(CREDIT - it.spent, this))
            };
        }
        // SAFETY: passed on from the caller.
        unsafe { self.get().write_gate.debt().map(|_| settle(self)) };
    }

    /// Like `settle`, and mostly with no atomic update. No other thread can reach the writer's hold meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn settle_alone(self) {
        // SAFETY: the debt's holds are ours. If they are the last, that epoch is too.
        unsafe {
            let gate = &self.get().write_gate;
            let Some(Debt { epoch: before, spent }) = gate.debt() else { return };
            let is_idle = before.get().is_idle(CREDIT - spent);
            gate.reset(is_idle);
            if is_idle { before.free_pooled() } else { before.pass_on(CREDIT - spent, self) }
        }
    }

    /// It is on the heap, as every epoch with a debt is, and nobody holds it.
    #[inline(always)]
    unsafe fn free_pooled(self) {
        // SAFETY: passed on from the caller.
        #[cfg(feature = "std")]
        unsafe {
            WakerNode::release_spares(&self.get().spare_nodes);
            crate::sys::block::free(self.0);
        }
    }

    /// Adds a hold, for a reader.
    #[inline]
    unsafe fn add_reader(self) {
        // SAFETY: passed on from the caller. Relaxed as in `Arc::clone`: its hold keeps the epoch.
        check_count(unsafe { self.get() }.holders.fetch_add(1, Relaxed));
    }

    /// Gives up a reader's hold.
    #[inline]
    pub(crate) unsafe fn release(self, ready: &mut ReadyTasks) {
        // SAFETY: passed on from the caller.
        unsafe { self.release_holds(1, ready) }
    }

    #[inline]
    unsafe fn release_holds(self, holds: usize, ready: &mut ReadyTasks) {
        // SAFETY: only the last holder goes on. If the write has not ended, it leaves the epoch to the writer.
        unsafe {
            let read_gate = &raw const (*self.0.as_ptr()).read_gate;
            if (HAS_ALLOC && self.get().has_only(holds) || self.drop_holds(holds))
                && !(*read_gate).leave()
            {
                self.retire(ready);
            }
        }
    }

    /// Ends the write, whose turn has come, and gives up the writer's hold.
    #[inline]
    pub(crate) unsafe fn end_write(self, failure: Option<Error>, ready: &mut ReadyTasks) {
        // SAFETY: only the last holder goes on.
        unsafe {
            if self.admit_readers(failure, ready) {
                self.retire(ready);
            }
        }
    }

    /// Ends the write whether or not its turn has come, and gives up the writer's hold.
    pub(crate) unsafe fn leave_write(self, failure: Option<Error>, ready: &mut ReadyTasks) {
        // SAFETY: `early_failure` is the writer's until `leave` passes it, with the hold, to
        // whoever opens the gate.
        unsafe {
            self.settle();
            let epoch = self.get();
            epoch.early_failure.replace(failure);
            if !epoch.write_gate.leave() {
                self.end_write(epoch.early_failure.replace(None), ready);
            }
        }
    }

    /// Gives up the hold of a writer whose turn has come. Returns whether it was the last.
    #[inline]
    unsafe fn admit_readers(self, failure: Option<Error>, ready: &mut ReadyTasks) -> bool {
        // SAFETY: the value is the writer's until the read gate opens. The waiters do not live in
        // the epoch, so they can be notified after the hold is gone; by then a woken reader that
        // lets go can be the last, and the value is dropped when it expects.
        unsafe {
            let epoch = self.get();
            if let Some(failure) = failure {
                epoch.value.as_ref().fail(failure);
            }
            epoch.value.as_ref().debug_info.count_write();
            let gate = &epoch.read_gate;
            let (waiters, last) = if HAS_ALLOC && gate.is_left() {
                (gate.take_unshared(), true)
            } else {
                gate.open()
            };
            Waiter::notify_all(waiters, ready);
            last
        }
    }

    /// Returns whether those were the last. A `&Epoch` argument would outlive the hold.
    #[inline]
    unsafe fn drop_holds(self, holds: usize) -> bool {
        // SAFETY: passed on from the caller. These pair with each other, so the last holder comes
        // after every access in the epoch.
        unsafe { &(*self.0.as_ptr()).holders }.fetch_sub(holds, AcqRel) == holds
    }

    /// Frees an epoch that nobody holds, and passes the value on. It loops, rather than recurses,
    /// through writers that left before their turn.
    unsafe fn retire(mut self, ready: &mut ReadyTasks) {
        // SAFETY: `self` is ours alone in each round. A writer that left passed its hold to us.
        unsafe {
            loop {
                let (next, value) = (self.get().next.get(), self.value());
                let storage = value.as_ref().storage;
                WakerNode::release_spares(&self.get().spare_nodes);
                (storage.free_epoch)(self.0);
                let Some(next) = next else {
                    if HAS_ALLOC
                        && !storage.has_destructor
                        && value.as_ref().failure.with(Option::is_none)
                    {
                        return (storage.destroy)(value);
                    }
                    ready.dispatch();
                    let destroy = move || (storage.destroy)(value);
                    return if storage.may_outlive_buffers {
                        nesting::run(destroy)
                    } else {
                        destroy()
                    };
                };
                let (waiters, writer_left) = next.get().write_gate.open();
                Waiter::notify_all(waiters, ready);
                if !writer_left
                    || !next.admit_readers(next.get().early_failure.replace(None), ready)
                {
                    return;
                }
                self = next;
            }
        }
    }
}

impl Epoch {
    #[inline]
    #[track_caller]
    fn unwritten(value: NonNull<ValueHeader>, writer_may_start: bool) -> Self {
        Self {
            write_gate: Gate::new(writer_may_start),
            read_gate: Gate::new(false),
            spare_nodes: Stack::new(),
            holders: AtomicUsize::new(CREDIT),
            next: Guarded::new(None),
            value,
            early_failure: Guarded::new(None),
            taken_at: kept(Location::caller()),
        }
    }

    /// Only a holder can add another, so a sole holder stays so and needs no atomic update.
    #[inline]
    fn has_only(&self, own_holds: usize) -> bool {
        // Acquire pairs with `drop_holds`.
        self.holders.load(Acquire) == own_holds
    }

    /// Whether its write and its reads have all ended.
    #[inline]
    fn is_idle(&self, own_holds: usize) -> bool {
        self.has_only(own_holds) && self.read_gate.is_open()
    }
}

/// A hold on an epoch, and whether it is the writer's.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) epoch: EpochPtr,
    pub(crate) writes: bool,
}

/// # Safety
/// As for [`EpochPtr`].
impl Claim {
    #[inline]
    unsafe fn gate<'a>(self) -> &'a Gate {
        // SAFETY: passed on from the caller.
        unsafe {
            if !self.writes {
                return &self.epoch.get().read_gate;
            }
            self.epoch.settle();
            &self.epoch.get().write_gate
        }
    }

    #[inline]
    pub(crate) unsafe fn has_turn(self) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.gate().is_open() }
    }

    /// Returns false if the turn has come. Otherwise `waiter` must stay valid until it is notified.
    #[inline]
    pub(crate) unsafe fn enqueue(self, waiter: NonNull<Waiter>) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.gate().push(waiter) }
    }
}
