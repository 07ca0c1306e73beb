//! Values that state their size. Each has a footprint behind its content, which a write that can fill it charges to a budget.

use super::storage::{Storage, ValueCell};
use super::{Chain, Claim, EpochPtr, Heap};
use crate::raw::{Footprint, contain};
use crate::sys::block;
use core::task::Waker;

/// The footprint is dropped last, so that the bytes count until they are free.
#[repr(C)]
struct SizedCell<T> {
    cell: ValueCell<T>,
    footprint: Footprint,
}

impl<T: 'static> Chain<T, Heap> {
    const SIZED: Storage = Storage {
        has_destructor: true,
        footprint_offset: core::mem::offset_of!(SizedCell<T>, footprint),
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
/// The caller holds the epoch. For the last two that is as its writer, with no view or guard in use, and its value is a `T`.
impl EpochPtr {
    #[inline(always)]
    pub(crate) unsafe fn footprint<'a>(self) -> Option<&'a Footprint> {
        // SAFETY: the hold keeps the value, whose storage knows its layout.
        unsafe {
            let offset = (*self.value().as_ptr()).storage.footprint_offset;
            (offset != 0).then(|| self.value().byte_add(offset).cast().as_ref())
        }
    }

    /// See `Footprint::poll_room`. The turn has come. A value that has content makes nobody wait.
    #[inline(always)]
    pub(crate) unsafe fn poll_room<T>(self, waker: Option<&Waker>) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            let is_empty = |_: &_| (*self.content::<T>()).is_none();
            self.footprint().is_none_or(|it| it.poll_room(waker.filter(is_empty)))
        }
    }

    /// Gives the value's bytes back if the write leaves it empty.
    #[inline(always)]
    pub(crate) unsafe fn end_fill<T>(self) {
        // SAFETY: passed on from the caller. Before its turn, the content and the charge are an earlier write's.
        unsafe {
            if let Some(footprint) = self.footprint()
                && (Claim { epoch: self, writes: true }).has_turn()
            {
                footprint.end_write((*self.content::<T>()).is_none());
            }
        }
    }
}
