//! Values that state their size. Each has a footprint behind its content, which a write that can fill it charges to a budget.
//!
//! A hold may have lost its value's type, so only `Sizing` looks at the content.

use super::storage::{Storage, ValueCell, ValueHeader};
use super::{Chain, Claim, EpochPtr, Heap};
use crate::raw::{Budget, Footprint, contain};
use crate::sys::block;
use core::ptr::NonNull;
use core::task::Waker;

/// The footprint is dropped last, so that the bytes count until they are free.
#[repr(C)]
struct SizedCell<T> {
    cell: ValueCell<T>,
    footprint: Footprint,
}

/// What a sized value's storage knows of its `SizedCell`.
pub(super) struct Sizing {
    footprint_offset: usize,
    is_empty: unsafe fn(NonNull<ValueHeader>) -> bool,
}

impl<T: 'static> Chain<T, Heap> {
    const SIZED: Storage = Storage {
        has_destructor: true,
        sizing: Some(&Sizing {
            footprint_offset: core::mem::offset_of!(SizedCell<T>, footprint),
            // SAFETY: `sized` made this block, and the caller has its turn.
            is_empty: |value| unsafe {
                (*value.cast::<ValueCell<T>>().as_ref().content.get()).is_none()
            },
        }),
        // SAFETY: `sized` made this block, and the last epoch is gone.
        ..Self::storage(true, |value| unsafe {
            contain(|| value.cast::<SizedCell<T>>().drop_in_place());
            block::free(value.cast::<SizedCell<T>>());
        })
    };

    pub(crate) fn sized(bytes: usize) -> Self {
        let cell = ValueCell::<T>::new(None, const { &Self::SIZED });
        let cell = block::boxed(SizedCell { cell, footprint: Footprint::new(bytes) });
        // SAFETY: both blocks are new, and the storage frees them.
        unsafe { Self::start(cell.cast(), block::allocate(), Heap) }
    }
}

/// # Safety
/// The caller holds the epoch. For the last two that is as its writer, and no view of it is in use.
impl EpochPtr {
    #[inline(always)]
    unsafe fn sizing(self) -> Option<&'static Sizing> {
        // SAFETY: the hold keeps the value.
        unsafe { (*self.value().as_ptr()).storage.sizing }
    }

    #[inline(always)]
    pub(crate) unsafe fn footprint<'a>(self) -> Option<&'a Footprint> {
        // SAFETY: the hold keeps the value, whose storage knows its layout.
        unsafe { Some(self.value().byte_add(self.sizing()?.footprint_offset).cast().as_ref()) }
    }

    /// For the taking of a write that can fill the value.
    #[inline(always)]
    pub(crate) unsafe fn begin_fill(self) {
        if Budget::any_has_limit() {
            // SAFETY: passed on from the caller.
            unsafe { self.footprint() }.inspect(|it| it.take_number());
        }
    }

    /// See `Footprint::poll_room`. The turn has come. A value that has content makes nobody wait.
    #[inline(always)]
    pub(crate) unsafe fn poll_room(self, waker: Option<&Waker>) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            let Some((sizing, footprint)) = self.sizing().zip(self.footprint()) else {
                return true;
            };
            footprint.poll_room(waker.filter(|_| (sizing.is_empty)(self.value())))
        }
    }

    /// Gives the value's bytes back if the write leaves it empty.
    #[inline(always)]
    pub(crate) unsafe fn end_fill(self) {
        // SAFETY: passed on from the caller. Before its turn, the content and the charge are an earlier write's.
        unsafe {
            if let Some((sizing, footprint)) = self.sizing().zip(self.footprint())
                && (Claim { epoch: self, writes: true }).has_turn()
            {
                footprint.end_write((sizing.is_empty)(self.value()));
            }
        }
    }
}
