//! One buffer inside a task: how it waits for its turn, and how it is released.

#[cfg(feature = "alloc")]
use super::shared::{Member, Seat};
use crate::Error;
use crate::epoch::{Claim, EpochPtr, Waiter};
use crate::observe::Origin;
use crate::task::{RawTask, Released};
use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

/// A buffer inside a task: its hold, and its place in the gate. It has no destructor.
#[repr(C)]
pub struct Slot {
    room: UnsafeCell<Room>,
    pub(super) epoch: EpochPtr,
}

impl Slot {
    #[inline(always)]
    pub(super) fn new(epoch: EpochPtr, origin: Origin) -> Self {
        Self { room: UnsafeCell::new(Room { origin }), epoch }
    }
}

/// The origin is needed only until the task is admitted, and the waiter only from then on.
#[repr(C)]
union Room {
    origin: Origin,
    waiter: ManuallyDrop<Waiter>,
}

/// A slot and its role. The types know the role, so a task pays nothing for those that it lacks.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub(super) slot: &'a Slot,
    role: Role<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Read,
    Write,
    /// It has a share in a write.
    #[cfg(feature = "alloc")]
    Member(&'a dyn Member),
    /// It waits for the write that a partition shares, which its parts hold for it.
    #[cfg(feature = "alloc")]
    Whole,
    #[cfg(not(feature = "alloc"))]
    #[expect(dead_code, reason = "it only uses the lifetime")]
    Never(&'a core::convert::Infallible),
}

/// # Safety
/// The input is still held.
impl<'a> Input<'a> {
    #[inline(always)]
    pub(super) fn new(slot: &'a Slot, role: Role<'a>) -> Self {
        Self { slot, role }
    }

    #[inline(always)]
    pub(crate) fn claim(self) -> Claim {
        Claim { epoch: self.slot.epoch, writes: !matches!(self.role, Role::Read) }
    }

    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub(super) fn seat(self) -> Option<&'a Seat> {
        if let Role::Member(member) = self.role { member.seat() } else { None }
    }

    /// Whether a task that has both would wait for itself.
    #[inline(always)]
    pub(super) unsafe fn clashes_with(self, other: Input<'_>) -> bool {
        let (own, others) = (self.slot.epoch, other.slot.epoch);
        let can_repeat = match (self.role, other.role) {
            (Role::Read, Role::Read) => true,
            #[cfg(feature = "alloc")]
            (Role::Whole, Role::Whole) => true,
            _ => false,
        };
        // SAFETY: passed on from the caller.
        unsafe { own.value() == others.value() && !(can_repeat && own == others) }
    }

    /// `wait_for_turn` has not been called.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) unsafe fn describe(self) -> Option<crate::observe::Access> {
        // SAFETY: passed on from the caller, so the room still holds the origin.
        let mut access = unsafe { (*self.slot.room.get()).origin.describe(self.claim()) }?;
        access.is_shared = !matches!(self.role, Role::Read | Role::Write);
        Some(access)
    }

    /// Returns false if the turn has come. Otherwise the gate will count an input of `task` as
    /// ready, and the slot must stay where it is until then. Call it once.
    #[inline]
    pub(crate) unsafe fn wait_for_turn(self, task: RawTask) -> bool {
        // SAFETY: the room is in no gate yet, and the waiter lies at its start.
        unsafe {
            let waiter = NonNull::new_unchecked(self.slot.room.get()).cast::<Waiter>();
            waiter.write(Waiter::new(Some(task)));
            self.claim().enqueue(waiter)
        }
    }

    /// Gives up the hold. `had_turn` may be false if the caller does not know.
    #[inline(always)]
    pub(crate) unsafe fn release(self, had_turn: bool, failure: Option<&Error>, to: &mut Released) {
        let epoch = self.slot.epoch;
        // SAFETY: passed on from the caller.
        unsafe {
            match self.role {
                Role::Read => epoch.release(to),
                Role::Write if had_turn => epoch.end_write(failure.cloned(), to),
                Role::Write => epoch.leave_write(failure.cloned(), to),
                #[cfg(feature = "alloc")]
                Role::Member(member) => member.leave(failure, to),
                _ => {}
            }
        }
    }
}
