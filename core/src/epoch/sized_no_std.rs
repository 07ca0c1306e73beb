//! Stands in for `sized` without `std`, where no value has a size.

use super::EpochPtr;
use core::task::Waker;

impl EpochPtr {
    #[inline(always)]
    pub(crate) unsafe fn begin_fill(self) {}

    #[inline(always)]
    pub(crate) unsafe fn poll_room(self, _: Option<&Waker>) -> bool {
        true
    }

    #[inline(always)]
    pub(crate) unsafe fn end_fill(self) {}
}
