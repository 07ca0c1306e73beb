//! Epochs: one write of a value, and the reads that follow it.
//!
//! A value's epochs form a chain, which owns the value. An epoch is held by its writer, by each
//! of its readers, and by the `Async` while it is the last in the chain.
//!
//! ```text
//!  write gate opens ─▶ writer ends ─▶ read gate opens ─▶ last holder leaves ─▶ next write gate
//! ```
//!
//! Every step is a release that the next one acquires, which orders all access to the value.

mod gate;
mod waiter;

pub(crate) use waiter::{Waiter, WakerNode};

use crate::observe::Ledger;
use crate::stack::Stack;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Guarded, Relaxed, check_count};
use crate::task::Released;
use crate::{Error, nesting};
use core::panic::Location;
use core::ptr::NonNull;
use gate::Gate;

/// The seam between epochs and the storage of a value, which is all that knows its type.
pub(crate) struct Storage {
    pub(crate) new_waker_node: unsafe fn(NonNull<ValueHeader>) -> Option<NonNull<WakerNode>>,
    pub(crate) free_epoch: unsafe fn(NonNull<Epoch>),
    /// Drops the value. It does not unwind.
    pub(crate) destroy: unsafe fn(NonNull<ValueHeader>),
    pub(crate) has_destructor: bool,
    /// Whether `destroy` is sound even after the last buffer's borrows have ended.
    pub(crate) may_outlive_buffers: bool,
}

/// The untyped start of a value.
pub(crate) struct ValueHeader {
    pub(crate) storage: &'static Storage,
    /// Guarded by the epochs, like the content.
    pub(crate) failure: Guarded<Option<Error>>,
    pub(crate) ledger: Ledger,
}

pub(crate) struct Epoch {
    write_gate: Gate,
    read_gate: Gate,
    /// Nodes in the read gate whose wait was abandoned, for later waits to reuse.
    spare_nodes: Stack<WakerNode>,
    holders: AtomicUsize,
    /// Set by the `Async` before it lets go.
    next: Guarded<Option<EpochPtr>>,
    value: NonNull<ValueHeader>,
    /// Set by a writer that fails before its turn.
    early_failure: Guarded<Option<Error>>,
    taken_at: &'static Location<'static>,
}

#[cfg(all(not(loom), feature = "alloc", target_pointer_width = "64"))]
static_assertions::assert_eq_size!(Epoch, [usize; 8]);

/// A pointer to an epoch.
///
/// # Safety
/// The unsafe methods require that the caller holds the epoch. After one that gives up the hold,
/// and even before it returns, another thread may free the epoch and the value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct EpochPtr(NonNull<Epoch>);

impl EpochPtr {
    /// Starts a chain, held by the `Async` and open to readers.
    ///
    /// # Safety
    /// `place` is room for an epoch from `value`'s storage, and the chain takes over both.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn first(place: NonNull<Epoch>, value: NonNull<ValueHeader>) -> Self {
        let written = Epoch {
            read_gate: Gate::new(true),
            holders: AtomicUsize::new(1),
            ..Epoch::unwritten(value, true)
        };
        // SAFETY: passed on from the caller.
        unsafe { place.write(written) };
        Self(place)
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
    pub(crate) unsafe fn taken_at(self) -> &'static Location<'static> {
        // SAFETY: passed on from the caller.
        unsafe { self.get().taken_at }
    }

    /// The writer, the readers and the `Async`, a moment ago.
    #[cfg(feature = "alloc")]
    pub(crate) unsafe fn holders(self) -> usize {
        // SAFETY: passed on from the caller. Acquire pairs with `drop_holder`.
        unsafe { self.get() }.holders.load(Acquire)
    }

    /// Appends an epoch, held by its writer and the `Async`. The caller is the `Async`, with
    /// exclusive access, and gives up its hold on this one, unless there is no room.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn advance(
        self,
        allocate: impl FnOnce() -> Option<NonNull<Epoch>>,
    ) -> Option<Self> {
        // SAFETY: nobody reads `next` before our release, and a sole holder may reuse the epoch.
        unsafe {
            let epoch = self.get();
            if epoch.has_one_holder() {
                WakerNode::release_spares(&epoch.spare_nodes);
                self.0.write(Epoch::unwritten(epoch.value, true));
                return Some(self);
            }
            let next = allocate()?;
            next.write(Epoch::unwritten(epoch.value, false));
            epoch.next.replace(Some(Self(next)));
            Released::dispatch_after(|released| self.release(released));
            Some(Self(next))
        }
    }

    /// Adds a hold, for a reader.
    #[inline]
    pub(crate) unsafe fn add_reader(self) {
        // SAFETY: passed on from the caller. Relaxed as in `Arc::clone`: its hold keeps the epoch.
        check_count(unsafe { self.get() }.holders.fetch_add(1, Relaxed));
    }

    /// Gives up a reader's hold or the `Async`'s.
    #[inline]
    pub(crate) unsafe fn release(self, released: &mut Released) {
        // SAFETY: only the last holder goes on.
        unsafe {
            if self.get().has_one_holder() || self.drop_holder() {
                self.retire(released);
            }
        }
    }

    /// Ends the write, whose turn has come, and gives up the writer's hold.
    #[inline]
    pub(crate) unsafe fn end_write(self, failure: Option<Error>, released: &mut Released) {
        // SAFETY: only the last holder goes on.
        unsafe {
            if self.admit_readers(failure, released) {
                self.retire(released);
            }
        }
    }

    /// Ends the write whether or not its turn has come, and gives up the writer's hold.
    pub(crate) unsafe fn leave_write(self, failure: Option<Error>, released: &mut Released) {
        // SAFETY: `early_failure` is the writer's until `leave` passes it, with the hold, to
        // whoever opens the gate.
        unsafe {
            let epoch = self.get();
            epoch.early_failure.replace(failure);
            if !epoch.write_gate.leave() {
                self.end_write(epoch.early_failure.replace(None), released);
            }
        }
    }

    /// Gives up the hold of a writer whose turn has come. Returns whether it was the last.
    #[inline]
    unsafe fn admit_readers(self, failure: Option<Error>, released: &mut Released) -> bool {
        // SAFETY: the value is the writer's until the read gate opens. The waiters do not live in
        // the epoch, so they can be notified after the hold is gone; by then a woken reader that
        // lets go can be the last, and the value is dropped when it expects.
        unsafe {
            let epoch = self.get();
            if let Some(failure) = failure {
                epoch.value.as_ref().fail(failure);
            }
            epoch.value.as_ref().ledger.count_write();
            let (waiters, last) = if epoch.has_one_holder() {
                (epoch.read_gate.take_unshared(), true)
            } else {
                let waiters = epoch.read_gate.open().0;
                WakerNode::release_spares(&epoch.spare_nodes);
                (waiters, self.drop_holder())
            };
            Waiter::notify_all(waiters, released);
            last
        }
    }

    /// Returns whether that was the last. A `&Epoch` argument would outlive the hold.
    #[inline]
    unsafe fn drop_holder(self) -> bool {
        // SAFETY: passed on from the caller. These pair with each other, so the last holder comes
        // after every access in the epoch.
        unsafe { &(*self.0.as_ptr()).holders }.fetch_sub(1, AcqRel) == 1
    }

    /// Frees an epoch that nobody holds, and passes the value on. It loops, rather than recurses,
    /// through writers that left before their turn.
    unsafe fn retire(mut self, released: &mut Released) {
        // SAFETY: `self` is ours alone in each round. A writer that left passed its hold to us.
        unsafe {
            loop {
                let (next, value) = (self.get().next.get(), self.value());
                let storage = value.as_ref().storage;
                WakerNode::release_spares(&self.get().spare_nodes);
                (storage.free_epoch)(self.0);
                let Some(next) = next else {
                    if !storage.has_destructor && value.as_ref().failure.with(Option::is_none) {
                        return (storage.destroy)(value);
                    }
                    released.dispatch();
                    let destroy = move || (storage.destroy)(value);
                    return if storage.may_outlive_buffers {
                        nesting::run(destroy)
                    } else {
                        destroy()
                    };
                };
                let (waiters, writer_left) = next.get().write_gate.open();
                Waiter::notify_all(waiters, released);
                if !writer_left
                    || !next.admit_readers(next.get().early_failure.replace(None), released)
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
            holders: AtomicUsize::new(2),
            next: Guarded::new(None),
            value,
            early_failure: Guarded::new(None),
            taken_at: Location::caller(),
        }
    }

    /// Only a holder can add another, so a sole holder stays so and needs no atomic update.
    #[inline]
    fn has_one_holder(&self) -> bool {
        // Acquire pairs with `drop_holder`.
        self.holders.load(Acquire) == 1
    }
}

impl ValueHeader {
    #[inline]
    pub(crate) fn new(storage: &'static Storage) -> Self {
        Self { storage, failure: Guarded::new(None), ledger: Ledger::new() }
    }

    /// The first failure stands. The caller has exclusive access to the value.
    #[cold]
    unsafe fn fail(&self, failure: Error) {
        // SAFETY: passed on from the caller.
        unsafe {
            if self.failure.with(Option::is_none) {
                self.failure.replace(Some(failure));
            }
        }
    }
}

/// A hold on an epoch, and whether it is the writer's.
#[derive(Clone, Copy)]
pub struct Claim {
    pub(crate) epoch: EpochPtr,
    pub(crate) writes: bool,
}

/// # Safety
/// As for [`EpochPtr`].
impl Claim {
    #[inline]
    unsafe fn gate<'a>(self) -> &'a Gate {
        // SAFETY: passed on from the caller.
        let epoch = unsafe { self.epoch.get() };
        if self.writes { &epoch.write_gate } else { &epoch.read_gate }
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
