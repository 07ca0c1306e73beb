//! Stands in for `sized` without `std`, where no value has a size.

use super::EpochPtr;
use core::task::Waker;

#[allow(clippy::extra_unused_type_parameters, reason = "as with `std`")]
impl EpochPtr {
    #[inline(always)]
    pub(crate) unsafe fn poll_room<T>(self, _: Option<&Waker>) -> bool {
        true
    }

    #[inline(always)]
    pub(crate) unsafe fn end_fill<T>(self) {}
}
